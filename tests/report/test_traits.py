"""A user's own protocol and deciders get the whole report, through their traits alone."""

import csv

import pytest
from markdown_it import MarkdownIt

from osrank.report.blocks import Chart, Table
from osrank.report.build import build_report
from osrank.results.table import load_results
from tests.report.reading import blocks, entries, lead, names, prose, table
from tests.report.sweeps import grid, save_sweep

HOSTILE = "=<b>Gap</b> & *co* 5%\n_x_"


def traits(deciders, *, labelled=False, headline="fnir", paths=(), **others):
    """`deciders` maps each name to those of its traits that matter to a test."""
    usual = {"description": "Made up", "tuned": False, "settings": {}}
    return {
        "labelled": labelled,
        "protocol_title": "a watch list",
        "headline": headline,
        "deciders": {n: usual | {"title": n.title()} | own for n, own in deciders.items()},
        "paths": list(paths),
        **others,
    }


def ranked(report):
    return {row.labels[0] for row in table(report, "ranking").rows}


def everything(report):
    tables = [(t.caption, t.label_heads, t.heads, t.rows) for t in blocks(report, Table)]
    return repr(tables) + prose(report)


@pytest.mark.parametrize(
    ("labelled", "headline", "head", "has_dir"),
    [
        (True, "accuracy", "Accuracy", False),
        (False, "accuracy", "Accuracy", False),
        (True, "fnir", "FNIR at FPIR 1%", True),
        (False, "dir", "DIR at FAR 1%", True),
    ],
)
def test_a_protocol_is_reported_by_its_traits(tmp_path, labelled, headline, head, has_dir):
    own = traits({"gap": {}}, labelled=labelled, headline=headline)
    report = build_report(
        [save_sweep(tmp_path, [{"protocol": "w"}], skills={"gap": 3}, traits=own)]
    )
    assert report.chapters[0].sections[0].title == "A watch list on the dataset “folders”"
    assert table(report, "ranking").heads[0] == head
    assert ("dir" in names(report, Table)) == has_dir
    assert ("rank-patterns" in names(report, Chart)) == labelled
    assert "Park et al." not in everything(report)


@pytest.mark.parametrize("labelled", [True, False])
def test_the_reference_goes_by_traits_and_not_by_name(tmp_path, labelled):
    deciders = {"fake_tuned": {}, "max_score": {}, "gap": {"tuned": True}}
    own = traits(deciders, labelled=labelled, headline="accuracy", baselines=["gap"])
    skills = {"fake_tuned": 5, "max_score": 3, "gap": 1}
    found = table(build_report([save_sweep(tmp_path, skills=skills, traits=own)]), "ranking")
    assert entries(found)["Gap", "Against the reference"].text == "reference"


@pytest.mark.parametrize(
    ("key", "values", "shown"),
    [
        ("decider.gap.scorer.k", [2, 4], ["scorer.k=2", "scorer.k=4"]),
        ("decider.gap.scorer._target_", ["a.B", "a.C"], ["scorer=a.B", "scorer=a.C"]),
        ("nac.k", [2, 4], ["k=2", "k=4"]),
    ],
)
def test_a_setting_splits_its_own_decider_alone(tmp_path, key, values, shown):
    """It does so even where, as here, it moves no result."""

    def own(settings):
        return traits({"gap": {"settings": {"scorer.k": settings[key]}}, "nac": {}})

    cells = [{key: value} for value in values]
    report = build_report([save_sweep(tmp_path, cells, skills={"gap": 3, "nac": 2}, traits=own)])
    assert ranked(report) == {"Nac", *(f"Gap ({text})" for text in shown)}
    assert f"by-{key}" in names(report, Chart)


def test_a_search_that_changes_everything_at_once_credits_each_setting_rightly(tmp_path):
    cells = [{"nac.k": k, "mlp.hidden": 8 * k, "trainer.max_steps": 50 * k} for k in (2, 3)]

    def own(settings):
        nac, net = ({"settings": {"x": settings[key]}} for key in ("nac.k", "mlp.hidden"))
        return traits({"near": nac, "wide": net, "learner": {}, "plain": {}})

    def skills(settings):
        return {"near": 2, "wide": 2, "learner": settings["trainer.max_steps"] / 50, "plain": 1}

    assert ranked(build_report([save_sweep(tmp_path, cells, skills=skills, traits=own)])) == {
        *("Near (k=2)", "Near (k=3)", "Wide (hidden=16)", "Wide (hidden=24)", "Plain"),
        *("Learner (max_steps=100)", "Learner (max_steps=150)"),
    }


def test_another_decider_is_split_only_by_the_setting_that_moves_it(tmp_path):
    cells = grid(adapted__conditions=[["blur"], []], mlp__dropout=[0.0, 0.5])

    def skills(settings):
        return {"nac": 2 + len(settings["adapted.conditions"]) / 10}

    found = ranked(build_report([save_sweep(tmp_path, cells, skills=skills)]))
    assert found == {"NAC (conditions=blur)", "NAC (conditions=none)"}


def test_a_setting_that_a_decider_interpolates_is_one_factor(tmp_path):
    cells = [{"nac.k": k, "decider.gap.scorer.k": k} for k in (2, 4)]

    def own(settings):
        return traits({"gap": {"settings": {"scorer.k": settings["nac.k"]}}})

    report = build_report([save_sweep(tmp_path, cells, skills={"gap": 3}, traits=own)])
    assert ranked(report) == {"Gap (k=2)", "Gap (k=4)"}
    assert "by-nac.k" in names(report, Chart)


def test_a_callback_that_only_some_cells_have_splits_what_it_moves(tmp_path):
    stopping = {"callbacks.stop._target_": "lab.Stop", "callbacks.stop.patience": 3}

    def skills(settings):
        return {"rank_mlp": 2 + settings.get("callbacks.stop.patience", 0), "nac": 2}

    report = build_report([save_sweep(tmp_path, [{}, stopping], skills=skills)])
    assert ranked(report) == {"Rank MLP", "Rank MLP (stop=lab.Stop)", "NAC"}
    assert load_results(tmp_path).table["callbacks.stop._target_"].count() == 2


def test_deciders_in_cells_of_their_own_are_ranked_together(tmp_path):
    cells = [{"decider": ["nac"]}, {"decider": ["gap"], "decider.gap.scorer._target_": "a.B"}]
    save_sweep(
        tmp_path,
        cells,
        skills=lambda s: dict.fromkeys(s["decider"], 2),
        traits=lambda s: traits({s["decider"][0]: {}}),
    )
    assert ranked(build_report([tmp_path])) == {"Nac", "Gap"}


def test_deciders_that_share_a_title_keep_their_own_rows(tmp_path):
    own = traits({"a": {"title": "Gap"}, "rank_7": {"title": "Gap"}})
    save_sweep(tmp_path, grid(condition=["x", "y"]), skills={"a": 1, "rank_7": 5}, traits=own)
    report = build_report([tmp_path])
    assert [row.labels for row in table(report, "results").rows] == [["Gap [a]"], ["Gap [rank_7]"]]
    assert lead(report).startswith("Gap [rank_7] is best")


def test_a_title_and_description_stay_text(tmp_path):
    own = traits({"gap": {"title": HOSTILE, "description": HOSTILE}, "b": {}})
    own["protocol_title"] = HOSTILE
    report = build_report([save_sweep(tmp_path, skills={"gap": 3, "b": 1}, traits=own)])
    report.write(tmp_path / "report.html")
    report.export(tmp_path)
    page, line = (tmp_path / "report.html").read_text(), HOSTILE.replace("\n", " ")
    assert "<b>" not in page
    assert "=&lt;b&gt;Gap&lt;/b&gt; &amp; *co* 5% _x_" in page
    with (tmp_path / "tables" / "deciders.csv").open() as file:
        assert list(csv.reader(file))[1] == [f"'{line}", "gap", f"'{line}"]
    tokens = MarkdownIt().enable("table").parse((tmp_path / "tables" / "deciders.md").read_text())
    assert [child.content for token in tokens for child in token.children or []].count(line) == 2
    latex = (tmp_path / "tables" / "deciders.tex").read_text()
    assert latex.count(r"\& {*}co{*} 5\% \_x\_") == 2


@pytest.mark.parametrize("finished", [0, 1, 3])
def test_paths_are_hidden_in_finished_and_unfinished_cells(tmp_path, finished):
    fixed = {"dataset.steps": [{"mask": "in/secret.png"}], "callbacks.stop.monitor": "val/accuracy"}
    cells = grid(fixed, matcher__checkpoint=[None, "secret_a", "secret_b"])

    def own(settings):
        return traits({"gap": {}}, paths=[key for key, v in settings.items() if "secret" in str(v)])

    save_sweep(tmp_path, cells, finished=finished, skills={"gap": 2}, traits=own)
    text = everything(build_report([tmp_path]))
    assert "secret" not in text
    assert "path 2" in text
    assert ("val/accuracy" in text) == bool(finished)


def test_a_chained_condition_and_a_list_of_dicts(tmp_path):
    fixed = {"condition": "blur+jpeg", "condition.steps": [{"p": 1.0, "size": [2, 3]}]}
    report = build_report([save_sweep(tmp_path, grid(fixed, condition__blur__sigma=[1.0, 3.0]))])
    assert table(report, "by-condition.blur.sigma").heads == ["blur.sigma=1", "blur.sigma=3"]
    assert "under the condition “blur+jpeg”" in prose(report)
    settings = [row.labels for row in table(report, "settings").rows]
    assert ("condition.steps", "{p: 1, size: 2,3}") in settings
