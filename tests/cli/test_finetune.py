"""Fine-tuning through `osrank run`, on drawn pictures and a generated network."""

import pandas as pd
import pytest

from osrank.cli.sweeps import run
from osrank.core.options import BUILT_IN
from osrank.results.store import SweepFolder
from osrank.sweep.grids import expand, split_request
from osrank.sweep.hydra_app import HydraApp
from tests.fixtures import drawn


@pytest.fixture(scope="module")
def study(drawn_weights, tmp_path_factory):
    """Runs the command on a range of subjects, five pictures each, and gives its output folder."""
    folder = tmp_path_factory.mktemp("study")

    def command(name, subjects, *overrides):
        table = drawn.write_manifest(folder / f"{name} data", map(str, subjects), range(5))
        data = ["dataset=manifest", f"dataset.path={table}", "align=landmarks"]
        matcher = ["matcher=mobilefacenet", f"matcher.weights={drawn_weights}"]
        outputs = [f"out={folder / name}", f"tracking.uri=sqlite:///{folder / 'mlflow.db'}"]
        assert run([*data, *matcher, *outputs, *overrides]) == 0
        return folder / name

    return command


@pytest.fixture(scope="module")
def tuned(study):
    fewshot = ["protocol=fewshot", "protocol.min_images=5", "decider=cosine,nac"]
    sweep = ["-m", "finetune=bn", "finetune.epochs=2", "nac.k=2,4"]
    return study("tuned", range(10), *fewshot, *sweep)


def test_a_sweep_over_k_tunes_once_and_reports_park_et_als_columns(tuned):
    assert len(list(tuned.glob("tuned/*/tuned.safetensors"))) == 1
    results = pd.read_csv(tuned / "results.csv")
    assert results.finetune.tolist() == ["bn"] * 4
    assert (results["dir_at_far_0.1"] >= 0.8).all()
    columns = ["auc", "nac_auc_gain", "inter_class", "intra_class", "davies_bouldin"]
    assert results[columns].notna().all(axis=None)
    assert (results.top2_gap_known > results.top2_gap_unknown).all()
    assert (tuned / "report.html").is_file()


def test_every_cell_has_the_loss_curve_in_mlflow(tuned):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{tuned.parent / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("osrank").experiment_id
    runs = client.search_runs([experiment], "metrics.`finetune/loss` >= 0")
    assert len(runs) == 2
    for cell, logged in zip(SweepFolder(tuned).load().results, runs, strict=True):
        history = client.get_metric_history(logged.info.run_id, "finetune/loss")
        points = sorted((point.step, point.value) for point in history)
        assert points == list(enumerate(cell.curves["finetune/loss"]))


def test_the_tuned_file_is_a_matcher_under_bhatta_et_als_protocol(study, tuned):
    (delta,) = tuned.glob("tuned/*/tuned.safetensors")
    out = study("inout", range(10, 30), "-m", f"matcher.tuned=null,{delta}", "decider=fusion_tuned")
    results = pd.read_csv(out / "results.csv")
    assert sorted(results.matcher) == ["mobilefacenet", "mobilefacenet+tuned"]
    assert (results.auroc > 0.8).all()
    base, changed = (pd.read_csv(p)["fusion_tuned.score"] for p in out.glob("cells/*/searches.csv"))
    assert 1e-4 < (base - changed).abs().max() < 0.3


@pytest.mark.parametrize(
    ("name", "cells", "tunings"),
    [("fewshot", 7, 7), ("nac_k", 5, 5), ("fewshot_size", 10, 2), ("both_papers", 9, 3)],
)
def test_the_committed_sweeps_compose(name, cells, tunings):
    data = ["dataset=folders", "dataset.root=photos", "nac.k=16"]  # composing is slow
    _, grids = split_request([f"multirun={name}", *data])
    planned = [cell for grid in expand(HydraApp(BUILT_IN), grids, True) for cell, _ in grid.cells]
    assert len(set(map(repr, planned))) == cells
    assert len({cell.finetune for cell in planned}) == tunings
    assert {cell.protocol.kind for cell in planned} == {"fewshot"}
