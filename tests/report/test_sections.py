"""Sections follow from what was varied, and unlike cells are never merged."""

import numpy as np
import pytest

from osrank.report.blocks import Chart, Table
from osrank.report.build import build_report
from osrank.results.store import SweepFolder
from tests.report.reading import blocks, drawn, entries, lead, names, prose, table, values
from tests.report.sweeps import SKILLS, grid, save_sweep


def accuracies(path, decider):
    return [result.metrics[decider]["accuracy"] for result in SweepFolder(path).load().results]


def lines(panels):
    return [line.get_xydata() for line in panels[0].lines]


def test_one_cell_has_only_what_it_supports(tmp_path):
    report = build_report([save_sweep(tmp_path)])
    assert names(report, Chart) == ["ranking", "fnir-against-fpir", "cmc", "rank-patterns"]
    assert not {"results", "seeds", "dir", "table-1", "table-v"} & set(names(report, Table))


def test_any_swept_number_gets_a_table_and_a_figure(tmp_path):
    cells = grid({"condition": "blur"}, condition__sigma=[1.0, 7.0, 3.0])
    save_sweep(tmp_path, cells, skills=lambda s: {"mean": 7 / s["condition.sigma"]}, subjects=400)
    report = build_report([tmp_path])
    expected = np.array(accuracies(tmp_path, "mean"))[[0, 2, 1]]
    found = table(report, "by-condition.sigma")
    assert found.heads == ["sigma=1", "sigma=3", "sigma=7"]
    assert list(values(found).values()) == pytest.approx(expected)
    (line,) = lines(drawn(report, "by-condition.sigma"))
    assert line == pytest.approx(np.transpose([[1, 3, 7], 100 * expected]))
    change = entries(table(report, "change-by-condition.sigma"))["Mean classifier", "sigma=7"]
    assert (change.values[""], change.tone) == (pytest.approx(expected[2] - expected[0]), "bad")


def test_figure_7_counts_ranks_and_gallery_size_counts_subjects(tmp_path):
    report = build_report([save_sweep(tmp_path / "a", grid(protocol__enrolled=[2, 4, 8]))])
    assert lines(drawn(report, "by-protocol.enrolled"))[1][:, 0].tolist() == [1, 3, 7]
    cells = grid(protocol__subject_share=[0.5, 1.0])
    save_sweep(tmp_path / "b", cells, subjects=lambda s: int(90 * s["protocol.subject_share"]))
    panels = drawn(build_report([tmp_path / "b"]), "by-protocol.subject_share")
    assert lines(panels)[1][:, 0].tolist() == [45, 90]


def test_a_deciders_own_setting_splits_that_decider_alone(tmp_path):
    def skills(settings):
        return SKILLS | {"rank_mlp": 1 + settings["mlp.dropout"]}

    report = build_report([save_sweep(tmp_path, grid(mlp__dropout=[0.0, 0.5]), skills=skills)])
    assert {row.labels[0] for row in table(report, "ranking").rows} == {
        *("Rank MLP (dropout=0)", "Rank MLP (dropout=0.5)", "Tuned max score", "Tuned NAC")
    }


def test_defaults_go_unsaid_where_several_settings_were_swept(tmp_path):
    usual = {"mlp.dropout": 0.1, "mlp.permute": True}
    cells = [usual, usual | {"mlp.dropout": 0.5}, usual | {"mlp.permute": False}]
    report = build_report([save_sweep(tmp_path, cells, skills={"rank_mlp": 2})])
    found = [row.labels[0] for row in table(report, "ranking").rows]
    assert found == ["Rank MLP", "Rank MLP (dropout=0.5)", "Rank MLP (permute=false)"]


def test_a_setting_that_moves_another_decider_splits_it_too(tmp_path):
    cells = grid(nac__k=[2, 4])
    report = build_report([save_sweep(tmp_path, cells, skills=lambda s: {"adapted": s["nac.k"]})])
    found = values(table(report, "ranking"))
    scores = [found[f"Adapted (k={k})", "Accuracy"] for k in (2, 4)]
    assert scores == pytest.approx(accuracies(tmp_path, "adapted"))


def test_a_setting_that_only_some_cells_have_keeps_them_apart(tmp_path):
    cells = [{"seed": 0}, {"seed": 1, "align.margin": 0.2}]
    found = table(build_report([save_sweep(tmp_path, cells, skills={"nac": 2})]), "results")
    assert found.heads == ["unset", "margin=0.2"]
    assert list(values(found).values()) == pytest.approx(accuracies(tmp_path, "nac"))


def test_each_protocol_and_dataset_has_its_own_answer(tmp_path):
    cells = grid(protocol=["inout", "openset"], dataset=["lfw", "casia"])
    report = build_report([save_sweep(tmp_path, cells)])
    assert ["accuracy" in lead(report, index) for index in range(4)] == [True, True, False, False]
    assert len({chapter.name for chapter in report.chapters[:4]}) == 4


def test_swept_paths_are_told_apart_but_not_shown(tmp_path):
    cells = grid(matcher__weights=["private_a.onnx", "/home/private_b.onnx"])

    def provenance(settings):
        return {"matcher_sha256": settings["matcher.weights"][-6] * 64}

    report = build_report([save_sweep(tmp_path, cells, provenance=provenance)])
    assert table(report, "results").heads == [
        "weights=path 1 (sha256 aaaaaaaa)",
        "weights=path 2 (sha256 bbbbbbbb)",
    ]
    assert [row.labels[1] for row in table(report, "weights").rows] == ["a" * 64, "b" * 64]


def test_the_heat_map_holds_every_setup(tmp_path):
    cells = grid(matcher=["m", "n"], group=["a", "b"], condition=["original", "blur", "jpeg"])
    panels = drawn(build_report([save_sweep(tmp_path, cells, subjects=40)]), "heat-map")
    assert [axes.get_title() for axes in panels] == ["Tuned NAC", "Rank MLP"]
    shown = [float(text.get_text()) for text in panels[1].texts]
    assert shown == pytest.approx(100 * np.array(accuracies(tmp_path, "rank_mlp")), abs=0.051)


def test_rank_patterns_count_every_search(tmp_path):
    found = entries(table(build_report([save_sweep(tmp_path, subjects=500)]), "rank-patterns"))
    assert sum(entry.values.get("in gallery", 0) for entry in found.values()) == 500
    assert found["Rank 2",].values[""] == pytest.approx(0.7 / 0.75, abs=0.03)


@pytest.mark.parametrize(
    ("groups", "subjects", "skill", "verdict"),
    [
        ({"easy": 1, "hard": 0.4}, 800, 4, "hard above easy by "),
        ({"a": 1, "b": 1}, 60, 4, "too few to tell"),
        ({"a": 1, "b": 1}, 8000, 9, "close"),
    ],
)
def test_groups_searched_together_are_reported_apart(tmp_path, groups, subjects, skill, verdict):
    path = save_sweep(tmp_path, skills={"nac": skill}, groups=groups, subjects=subjects)
    report = build_report([path])
    assert entries(table(report, "group-gaps"))["NAC", "FNIR"].text.startswith(verdict)
    misses = [entries(table(report, "errors"))["NAC", group, "Misses"].values for group in groups]
    (result,) = SweepFolder(path).load().results
    assert sum(each["searches"] for each in misses) == result.metrics["nac"]["n_mated"]
    pooled = sum(each[""] for each in misses) / result.metrics["nac"]["n_mated"]
    assert pooled == pytest.approx(result.metrics["nac"]["fnir"])


def test_groups_in_their_own_cells_are_compared(tmp_path):
    cells = grid(group=["aam", "cf"])
    save_sweep(tmp_path, cells, skills=lambda s: {"nac": len(s["group"]) ** 2 / 2}, subjects=600)
    report = build_report([tmp_path])
    assert entries(table(report, "group-gaps"))["NAC", "FPIR"].text.startswith("cf above aam by ")
    assert "For NAC, the gap in FPIR between groups is clear." in prose(report)


def test_an_fpir_clearly_above_its_target_is_marked(tmp_path):
    cell = {"protocol": "openset", "protocol.fpir": 0.01}
    path = save_sweep(tmp_path, [cell], skills={"max_score": 2, "adapted": 6}, subjects=500)
    found = entries(table(build_report([path]), "errors"))
    assert (found["Max score", "FPIR"].tone, found["Adapted", "FPIR"].tone) == ("bad", "")


def test_the_exhibits_of_park_et_al(tmp_path):
    tuned = grid({"finetune": "bn"}, finetune__init=["imprint", "random"])
    cells = [
        {"protocol": "fewshot", "condition": condition, **tuning}
        for condition in ("original", "blur")
        for tuning in ({}, *tuned)
    ]
    geometry = {"inter_class": 70.0, "intra_class": 25.0, "top2_gap_known": 0.4}

    def curves(settings):
        tuning = {"finetune/inter_class": [60.0, 70.0], "finetune/intra_class": [30.0, 25.0]}
        return tuning if "finetune.init" in settings else {}

    skills = {"cosine": 2, "nac": 4}
    save_sweep(tmp_path, cells, skills=skills, extra={"cosine": geometry}, curves=curves)
    report, metrics = build_report([tmp_path]), SweepFolder(tmp_path).load().results[1].metrics
    everything = table(report, "results")
    assert (everything.heads, len(everything.rows)) == (["original", "blur"], 6)
    assert (
        "The reference is the plain score, Cosine (pretrained)" in table(report, "ranking").caption
    )
    row = ("original", "bn", "imprint")
    table_4, table_5 = values(table(report, "dir")), values(table(report, "table-v"))
    assert table_4[*row, "NAC", "DIR at FAR 10%"] == metrics["nac"]["dir_at_far_0.1"]
    assert table_4[*row, "NAC", "DIR at FAR 0.1%"] is None
    gain = metrics["nac"]["auc"] - metrics["cosine"]["auc"]
    assert table_5[*row, "NAC's gain in AUC"] == pytest.approx(gain)
    assert table_5[*row, "Intra-class variance, °"] == 25
    assert values(table(report, "top-two-gap"))[*row, "Known probes"] == 0.4
    assert [line[:, 1].tolist() for line in lines(drawn(report, "figure-2"))] == [[60, 70]] * 2


def test_figure_5_of_park_et_al_draws_auc_against_k(tmp_path):
    cells = grid({"protocol": "fewshot"}, finetune=["none", "bn"], nac__k=[1, 4, 16])
    save_sweep(tmp_path, cells, skills=lambda s: {"nac": s["nac.k"] ** 0.3})
    areas = [100 * result.metrics["nac"]["auc"] for result in SweepFolder(tmp_path).load().results]
    curves = lines(drawn(build_report([tmp_path]), "by-nac.k"))
    assert np.concatenate(curves)[:, 1] == pytest.approx(areas)


def test_sweeps_are_compared_on_the_setups_that_they_share(tmp_path):
    old = save_sweep(tmp_path / "a", grid(condition=["original", "blur"]), skills={"nac": 1})
    new = save_sweep(tmp_path / "b", [{"condition": "blur", "matcher": "new"}], skills={"nac": 4})
    report = build_report([old, new])
    found = table(report, "comparison")
    before, after = accuracies(old, "nac")[1], accuracies(new, "nac")[0]
    assert found.heads[:2] == ["trial (1)", "trial (2)"]
    assert list(values(found).values()) == pytest.approx([before, after, after - before])
    assert ("matcher", "onnx", "new") in [row.labels for row in table(report, "what-differs").rows]


def test_sweeps_with_no_setup_in_common_get_no_difference(tmp_path):
    paths = [
        save_sweep(tmp_path / name, grid(condition=conditions), name=name)
        for name, conditions in (("a", ["original", "blur"]), ("b", ["jpeg"]))
    ]
    found = table(build_report(paths), "comparison")
    assert {row.entries[2].text for row in found.rows} == {"–"}


def test_drops_are_counted_for_a_cell_not_summed_over_cells(tmp_path):
    extra = {"rank_mlp": {"n_mated_no_face": 2}}
    save_sweep(tmp_path, grid(seed=[0, 1, 2]), dropped={"image: no face": 7}, extra=extra)
    rows = table(build_report([tmp_path]), "dropped").rows
    assert [[entry.text for entry in row.entries] for row in rows] == [["7", "3"], ["2", "3"]]


def test_table_names_are_unique_within_a_chapter(tmp_path):
    cells = grid(matcher=["adaface", "caface"], protocol__enrolled=[2, 3], seed=[0, 1])
    found = [block.name for block in blocks(build_report([save_sweep(tmp_path, cells)]), Table)]
    assert "table-3" in found
    assert len(set(found)) == len(found)
