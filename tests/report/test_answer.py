"""The verdict, and the figures behind it."""

import numpy as np
import pytest

from osrank.metrics import rates
from osrank.metrics.rates import Outcomes
from osrank.report.blocks import Table
from osrank.report.build import build_report
from osrank.report.measures import CMC_RANKS, FPIR_GRID, cmc_curve, fnir_curve
from osrank.report.study import studies_of
from osrank.report.wording import Wording
from osrank.results.records import Plan
from osrank.results.store import SweepFolder
from tests.report.reading import entries, lead, names, prose, table, values
from tests.report.sweeps import grid, plan_cell, save_searches, save_sweep


def saved(path, columns, deciders, **settings):
    """A one-cell sweep with exactly these searches."""
    count = len(columns["mated"])
    usual = {"subject": range(count), "group": ["all"] * count, "trial": [""] * count}
    cell, folder = plan_cell(settings), SweepFolder(path)
    folder.save_plan(Plan(name="made", cells=[cell]))
    columns = usual | {"split": ["test"] * count} | columns
    save_searches(folder, cell, columns, {decider: {} for decider in deciders})
    return path


def test_a_clear_winner_is_called_best(tmp_path):
    report = build_report([save_sweep(tmp_path, subjects=400)])
    assert lead(report).startswith("Tuned NAC is best.")
    assert "better than Tuned max score" in lead(report)
    assert entries(table(report, "ranking"))["Tuned NAC", "Accuracy"].tone == "good"


def test_equal_deciders_are_not_called_best(tmp_path):
    skills = {"rank_mlp": 0.5, "max_score_tuned": 2, "nac_tuned": 2}
    report = build_report([save_sweep(tmp_path, skills=skills, subjects=400)])
    assert lead(report).startswith("No decider is clearly best.")
    assert not any(row.entries[0].tone for row in table(report, "ranking").rows)


def test_a_small_but_steady_lead_is_found_by_pairing(tmp_path):
    mated = np.arange(2000) % 2
    wrong = {"mean": np.arange(2000) < 600, "median": np.arange(2000) < 620}
    columns = {"mated": mated.tolist(), "subject": np.arange(2000) // 2}
    for decider, errs in wrong.items():
        accepted = (mated ^ errs).tolist()
        columns |= {f"{decider}.{key}": accepted for key in ("score", "accepted", "mate_rank")}
    report = build_report([saved(tmp_path, columns, wrong)])
    found = entries(table(report, "ranking"))
    first, second = (found[f"{name} classifier", "Accuracy"].values for name in ("Mean", "Median"))
    assert first["low"] < second[""], "the separate intervals overlap"
    assert lead(report).startswith("Mean classifier is best. Its accuracy is 70.0%, 1.0 points")


def test_the_reference_is_chosen_on_the_training_rows(tmp_path):
    extra = {"max_score_tuned": {"train_accuracy": 1.0}, "rank_mlp": {"train_accuracy": 1.0}}
    found = table(build_report([save_sweep(tmp_path, subjects=400, extra=extra)]), "ranking")
    assert entries(found)["Tuned max score", "Against the reference"].text == "reference"
    numbers = values(found)
    gain = numbers["Tuned NAC", "Accuracy"] - numbers["Tuned max score", "Accuracy"]
    assert numbers["Tuned NAC", "Against the reference"] == pytest.approx(gain)
    assert gain > 0


@pytest.mark.parametrize(
    ("protocol", "column"),
    [("inout", "accuracy"), ("openset", "fnir_at_fpir_0.01"), ("fewshot", "dir_at_far_0.01")],
)
def test_figures_are_the_means_of_the_saved_metrics(tmp_path, protocol, column):
    cells = grid({"protocol": protocol}, condition=["original", "blur"], seed=[0, 1, 2])

    def skills(settings):
        return {"nac": 3 if settings["condition"] == "blur" else 4}

    report = build_report([save_sweep(tmp_path, cells, skills=skills)])
    for condition in ("original", "blur"):
        results = SweepFolder(tmp_path).load().results
        seeds = [r.metrics["nac"][column] for r in results if r.labels["condition"] == condition]
        assert values(table(report, "results"))["NAC", condition] == pytest.approx(np.mean(seeds))
        spread = entries(table(report, "seeds"))["NAC", condition].values
        assert spread["sd"] == pytest.approx(np.std(seeds, ddof=1), abs=1e-6)
    assert "2 setups, which differ in condition (original and blur), with 3 seeds" in prose(report)


def test_ijbc_averages_its_two_galleries(tmp_path):
    """In G1 the mate outscores the stranger; G2's stranger outscores both mates."""
    columns = {
        "trial": ["G1"] * 101 + ["G2"] * 101,
        "mated": [1, *[0] * 100] * 2,
        "nac.score": [0.5, *[0.1] * 100, 0.5, *[0.9] * 100],
        "nac.accepted": [None] * 202,
        "nac.mate_rank": [1, *[0] * 100] * 2,
    }
    found = values(table(build_report([saved(tmp_path, columns, ["nac"], protocol="ijbc")]), "dir"))
    assert found["NAC", "DIR at FAR 1%"] == 0.5


def test_the_worked_example_of_the_metrics(tmp_path):
    """Thirteen searches of four subjects, whose rates bob.measure gave."""
    score = [0.9, 0.6, 0.7, 0.8, 0.35, 0.4, 0.65, 0.45, 0.7, 0.6, 0.6, 0.4, 0.3]
    columns = {
        "mated": [1] * 8 + [0] * 5,
        "max_score.score": score,
        "max_score.accepted": [int(each >= 0.5) for each in score],
        "max_score.mate_rank": [1, 1, 2, 2, 1, 4, 1, 1] + [0] * 5,
    }
    path = saved(tmp_path, columns, ["max_score"], protocol="openset")
    errors = values(table(build_report([path]), "errors"))
    assert (errors["Max score", "FPIR"], errors["Max score", "FNIR"]) == (0.6, 0.625)
    (study,) = studies_of(SweepFolder(path).load(), "made", Wording([]))
    measured = study.cells[0].measured["max_score"]
    assert measured.cmc[:4].tolist() == [0.625, 0.875, 0.875, 1]
    detected = dict(zip(FPIR_GRID, 1 - measured.fnir_curve, strict=True))
    expected = {0.2: 0.25, 0.4: 0.25, 0.5: 0.25, 0.6: 0.5, 0.8: 0.625, 1: 0.625}
    assert {far: detected[far] for far in expected} == expected
    assert np.isnan(detected[0.1]), "five strangers cannot measure 10%"


@pytest.mark.parametrize("seed", range(5))
def test_the_curves_are_the_rates_at_each_point(seed):
    rng = np.random.default_rng(seed)
    mated, faceless = rng.random(3000) < 0.3, rng.random(3000) < 0.05
    score = np.where(faceless, -np.inf, rng.normal(2.0 * mated).round(1))
    outcomes = Outcomes(mated, score, np.where(faceless, 0, rng.choice([1, 1, 2, 20, 21], 3000)))
    expected = [
        1 - rates.dir_at_far(outcomes, far) if rates.can_measure(outcomes, far) else np.nan
        for far in FPIR_GRID
    ]
    assert fnir_curve(outcomes) == pytest.approx(expected, nan_ok=True)
    assert cmc_curve(outcomes).tolist() == [rates.cmc(outcomes, rank) for rank in CMC_RANKS]


def test_too_few_strangers_for_one_per_cent_moves_the_headline(tmp_path):
    report = build_report([save_sweep(tmp_path, [{"protocol": "openset"}], subjects=30)])
    assert "DIR at FAR 10%" in lead(report)


def test_a_decider_without_a_threshold_is_not_ranked(tmp_path):
    columns = {"mated": [1, 0] * 10}
    for decider, accepted in (("max_score", [None] * 20), ("mean", [1, 0] * 10)):
        columns |= {f"{decider}.{key}": [1, 0] * 10 for key in ("score", "mate_rank")}
        columns[f"{decider}.accepted"] = accepted
    report = build_report([saved(tmp_path, columns, ["max_score", "mean"])])
    assert lead(report).startswith("With Mean classifier, accuracy is 100.0% (95% interval 83.")
    assert "Max score could not be ranked, because accuracy could not be measured." in prose(report)


@pytest.mark.parametrize("protocol", ["inout", "openset"])
@pytest.mark.parametrize("mated", [0, 1])
def test_searches_of_one_kind_rank_nobody(tmp_path, protocol, mated):
    columns = {key: [mated] * 4 for key in ("mated", "nac.score", "nac.accepted", "nac.mate_rank")}
    report = build_report([saved(tmp_path, columns, ["nac"], protocol=protocol)])
    report.write(tmp_path / "report.html")
    assert lead(report).startswith("No decider can be ranked")
    assert "ranking" not in names(report, Table)
