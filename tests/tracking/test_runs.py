"""A cell's run on a real SQLite store: its model, its tags, and logging from a thread."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from osrank.core.errors import OsrankError
from osrank.core.schema import OWN_TAGS, TrackingSettings
from osrank.results.records import PlannedCell
from osrank.results.store import MODEL
from osrank.tracking.rank_model import RankModel, saved_folds
from osrank.tracking.runs import SweepTracking
from osrank.tracking.store import TrackingError, client_for, open_experiment, reaching
from osrank.training.datamodules import RankDataModule
from osrank.training.rank_mlp import RankMLP
from osrank.training.settings import TrainerSettings
from osrank.training.trained_mlp import TrainedMlp, as_safetensors
from osrank.training.trainer import fit

LABELS = {"dataset": "d", "group": "g", "condition": "c", "matcher": "m", "seed": 0}
CELL = PlannedCell(
    id="one",
    labels=LABELS | {"protocol": "inout", "finetune": "none"},
    settings={f"setting{number}": number for number in range(150)},
)
LOAD = """
import json, sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model(f"runs:/{sys.argv[2]}/rank_mlp")
rows = [[9, 2, 4], [0, 7, 3]]
print(json.dumps([model.predict(each).tolist() for each in (rows, pandas.DataFrame(rows))]))
sys.exit("torch" in sys.modules)
"""


def network(width):
    shapes = {"hidden1.weight": (width, 4), "hidden2.weight": (4, 4), "output.weight": (4, 2)}
    shapes |= {f"hidden{n}.{role}": (1, 4) for n in "12" for role in ("bias", "gain", "shift")}
    random, shapes = np.random.default_rng(width), shapes | {"output.bias": (1, 2)}
    return TrainedMlp({name: random.normal(size=shape) for name, shape in shapes.items()}, "log")


NETWORKS = {2: network(2), 3: network(3)}


def probability(*ranks):
    return expit(NETWORKS[len(ranks)].log_odds(np.array([ranks])))[0]


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """The tracking, the run and the result of one cell that was logged off the main thread."""
    folder = tmp_path_factory.mktemp("store")
    (folder / MODEL).write_bytes(as_safetensors(NETWORKS))
    result = SimpleNamespace(
        id=CELL.id,
        title=CELL.title,
        settings=CELL.settings,
        metrics={"rank_mlp": {"accuracy": 0.5, "fpir": None}},
        curves={"mlp/fold0/loss": [*range(1200)]},
        files={MODEL: ""},
        simulated=True,
        inputs="digest",
    )

    def log():
        uri = f"sqlite:///{folder}/mlflow.db"
        experiment = open_experiment(uri, "osrank")
        tracking = SweepTracking(uri, experiment, "study", folder, [], {"owner": "ada"})
        with tracking.cell_run(CELL) as run:
            run.finish(result, SimpleNamespace(path=folder))
        return tracking, client_for(uri).get_run(run.run_id), result

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(log).result()


def test_a_run_holds_everything_past_the_limits_of_one_call(logged):
    tracking, run, _ = logged
    assert run.info.status == "FINISHED" and len(run.data.params) == 157
    assert run.data.metrics == {"rank_mlp/accuracy": 0.5, "mlp/fold0/loss": 1199}
    history = client_for(tracking.uri).get_metric_history(run.info.run_id, "mlp/fold0/loss")
    assert len(history) == 1200
    assert run.data.tags.keys() == {*OWN_TAGS, "owner"} and run.data.tags["owner"] == "ada"


def test_a_rerun_tags_the_finished_runs_and_adds_none(logged):
    tracking, run, result = logged
    replace(tracking, tags={"owner": "ada", "team": "x"}).log_missing(
        SimpleNamespace(plan=SimpleNamespace(cells=[CELL]), results=[result])
    )
    (again,) = client_for(tracking.uri).search_runs([tracking.experiment_id])
    assert again.data.tags == run.data.tags | {"team": "x"}


@pytest.mark.parametrize(
    ("varied", "name"),
    [
        ([], "m c g d seed=0"),
        (["group", "condition"], "c g m d seed=0"),
        (["seed", "setting7", "dataset"], "d setting7=7 seed=0 m c g"),
        (["finetune", "absent"], "finetune=none m c g d seed=0"),
    ],
)
def test_a_name_leads_with_what_varies(varied, name):
    assert CELL.title(varied) == name


def test_the_fold_that_is_marked_is_the_one_that_was_saved():
    saved, ties = set(), 0
    for seed in range(4):
        mated = np.arange(60) % 2 == 0
        ranks = np.random.default_rng(seed).integers(2, np.where(mated, 30, 60)[:, None], (60, 3))
        data = RankDataModule(np.sort(ranks), mated, np.arange(60) // 2, 0, 12, 32, seed)
        fit(model := RankMLP(3, 12, seed=seed), data, TrainerSettings(), "cpu", 3)
        curves = {f"mlp_2_ranks/{name}": each for name, each in model.export().curves.items()}
        saved.add(fold := int(model.best_fold))
        assert saved_folds(curves | {"finetune/loss": [1.0]}) == {
            "mlp_2_ranks/saved/fold": [fold],
            **{
                f"mlp_2_ranks/saved/{n}": curves[f"mlp_2_ranks/fold{fold}/{n}"]
                for n in model.history
            },
        }
        last = model.history["val_accuracy"][-1]
        ties += last.count(max(last)) > 1
    assert ties and len(saved) > 1


@pytest.mark.parametrize("name", ["kind", "inputs", "a@b", "../up", ""])
def test_reserved_and_impossible_tags_are_refused(name):
    with pytest.raises(ValueError, match="tag"):
        TrackingSettings(uri="sqlite:///none.db", experiment="study", tags={name: "x"})


def test_the_model_loads_in_a_fresh_process_without_pickle_torch_or_paths(logged, tmp_path):
    tracking, run, _ = logged
    command = [sys.executable, "-c", LOAD, tracking.uri, run.info.run_id]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(
        json.loads(done.stdout), [[probability(2, 4, 9), probability(3, 7)]] * 2
    )
    (folder,) = tracking.folder.rglob("rank_mlp")
    assert {path.name for path in folder.iterdir()} == {"MLmodel", MODEL}
    assert "/" not in (folder / "MLmodel").read_text()


def test_tables_padding_and_subsets():
    model = RankModel(NETWORKS)
    table = pd.DataFrame({"probe": ["a", "b"], "rank_1": [5, 3], "rank_2": [2, None], "rank_3": 8})
    assert model.predict(table) == pytest.approx([probability(2, 5, 8), probability(3, 8)])
    # Whichever images are left out, the others move up to the same three ranks.
    assert model.predict([[5, 6, 7, 8, 9]]) == pytest.approx([probability(5, 6, 7)])
    assert model.predict(np.zeros((0, 3))).shape == (0,)


@pytest.mark.parametrize("ranks", [[2, 3, 4], [[2, 0, 0]], [[2, -3]], [[2, np.inf]], [["a", "b"]]])
def test_rows_without_an_answer_are_refused(ranks):
    with pytest.raises(OsrankError, match="ranks"):
        RankModel(NETWORKS).predict(ranks)


@pytest.mark.skipif(find_spec("boto3") is not None, reason="boto3 is installed")
def test_artifacts_on_s3_without_boto3_give_one_line(tmp_path):
    open_experiment(uri := f"sqlite:///{tmp_path}/s.db", "first")
    client = client_for(uri)
    run = client.create_run(client.create_experiment("cloud", "s3://bucket/runs"))
    with pytest.raises(TrackingError, match="needs the package boto"), reaching(uri):
        client.log_text(run.info.run_id, "text", "note.txt")


def test_a_lost_jobs_run_on_another_host_is_closed_when_its_sweep_ends(tmp_path):
    experiment = open_experiment(uri := f"sqlite:///{tmp_path}/s.db", "osrank")
    sweeps = [SweepTracking(uri, experiment, name, tmp_path / name, ()) for name in "ab"]
    runs = [sweep.create_run("cell", {"host": "elsewhere"}) for sweep in sweeps]
    for whole_sweep, status in ((False, "RUNNING"), (True, "KILLED")):
        sweeps[0].close_abandoned(whole_sweep=whole_sweep)
        assert [client_for(uri).get_run(run).info.status for run in runs] == [status, "RUNNING"]
