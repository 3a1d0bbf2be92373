"""The saved form of a sweep, and its table in Python."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from osrank.core.errors import OsrankError
from osrank.results.records import CellResult, Plan
from osrank.results.store import DECIDERS, THRESHOLDS, SweepFolder
from osrank.results.table import load_results, results_csv, varied_settings
from tests.report.sweeps import grid, plan_cell, save_sweep

FIXTURE = Path(__file__).parents[1] / "fixtures" / "sweep-v1"


def test_a_result_saved_without_traits_gets_them():
    assert not any("traits" in json.loads(p.read_text()) for p in FIXTURE.glob("*/*/result.json"))
    result = SweepFolder(FIXTURE).load().results[0]
    traits = result.traits
    assert (traits.labelled, traits.headline) == (True, "accuracy")
    assert traits.paths == ["align.weights"]
    assert list(traits.deciders) == list(result.metrics)
    mlp = traits.deciders["rank_mlp"]
    assert (mlp.title, mlp.tuned, mlp.settings["mlp.hidden"]) == ("Rank MLP", False, 16)
    other = result.model_dump(exclude={"traits"}) | {"metrics": {"nac_tuned": {}}}
    (nac,) = CellResult.model_validate(other).traits.deciders.values()
    assert (nac.title, nac.tuned, nac.settings) == ("Tuned NAC", True, {"nac.k": 16})


def test_the_table_is_results_csv():
    expected = pd.read_csv(FIXTURE / "results.csv")
    pd.testing.assert_frame_equal(load_results(str(FIXTURE)).table, expected)


def test_text_stays_text_and_an_empty_rate_is_nan(tmp_path):
    cells = grid(group=["NA", "01", "=1"], adapted__conditions=[["blur"], []])
    extra = {"nac": {"threshold": 0.5, "val_accuracy": None}}
    table = load_results(save_sweep(tmp_path, cells, skills={"nac": 2}, extra=extra)).table
    assert table["group"].unique().tolist() == ["NA", "01", "=1"]
    assert table.groupby("adapted.conditions").size().to_dict() == {"['blur']": 3, "[]": 3}
    assert table["val_accuracy"].dtype == float
    assert table["val_accuracy"].isna().all()
    assert (table["threshold"] == 0.5).all()


@pytest.mark.parametrize("finished", [0, 2])
def test_a_partial_sweep_gives_its_finished_cells(tmp_path, finished):
    save_sweep(tmp_path, grid(seed=[0, 1, 2]), finished=finished, skills={"nac": 2})
    results = load_results(tmp_path)
    assert results.table["seed"].tolist() == [0, 1][:finished]
    assert (results.folder, results.report) == (tmp_path, tmp_path / "report.html")


def test_a_cell_is_found_by_its_row_or_id(tmp_path):
    results = load_results(save_sweep(tmp_path, grid(seed=[0, 1]), skills={"nac": 2}))
    table, folder = results.table, tmp_path / "cells" / plan_cell({"seed": 1}).id
    for given in (table.iloc[1], [*table.itertuples()][1], table["seed"].idxmax(), folder.name):
        assert results.cell(given) == folder
    for wrong in ("..", 2, table):
        with pytest.raises(OsrankError, match="no such finished cell"):
            results.cell(wrong)


def test_a_target_that_follows_from_its_kind_was_not_swept():
    aligners = [{"align.kind": kind, "align._target_": f"lab.{kind}"} for kind in "ab"]
    scorers = grid(decider__gap__scorer___target_=["lab.A", "lab.B"])
    assert varied_settings([plan_cell(cell) for cell in aligners]) == ["align.kind"]
    assert varied_settings([plan_cell(cell) for cell in scorers]) == ["decider.gap.scorer._target_"]


def test_several_processes_add_to_the_plan(tmp_path):
    folder = SweepFolder(tmp_path)
    folder.start(Plan(name="search", cells=[]))
    script = (
        "import sys, pathlib; from osrank.results import records, store\n"
        "for number in range(20):\n"
        "    for name in (f'{sys.argv[1]}{number}', 'shared'):\n"
        "        cell = records.PlannedCell(id=name, labels={}, settings={})\n"
        "        store.SweepFolder(pathlib.Path()).add_to_plan(cell)"
    )
    workers = [subprocess.Popen([sys.executable, "-c", script, n], cwd=tmp_path) for n in "abc"]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    expected = ["shared", *(f"{name}{number}" for name in "abc" for number in range(20))]
    assert sorted(cell.id for cell in folder.load().plan.cells) == sorted(expected)
    assert results_csv(folder.load()).count("\n") == 1


def test_fitted_deciders_are_private(tmp_path):
    sweep = SweepFolder(save_sweep(tmp_path)).load()
    cell = sweep.folder.cell("other")
    cell.save(sweep.results[0], {THRESHOLDS: b"", DECIDERS: b""})
    assert {(cell.path / name).stat().st_mode & 0o777 for name in (THRESHOLDS, DECIDERS)} == {0o600}
