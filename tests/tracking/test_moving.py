"""`outputs/` after it has been moved or copied."""

import shutil
import tarfile
from pathlib import Path

import pytest
from mlflow.entities import ViewType

from osrank.tracking.store import client_for, find_experiment, open_experiment
from tests.fixtures.make_store_v1 import SWEEP as V1_SWEEP
from tests.sweeps import SMALL, run_ok, tracked

SWEEP = (*SMALL, "decider=median")
V1 = Path(__file__).parents[1] / "fixtures" / "store-v1.tar.xz"


def uri(folder):
    return f"sqlite:///{folder}/outputs/mlflow.db"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def artifacts(folder):
    """The names of each run's files, which must lie in `folder`."""
    client = client_for(uri(folder))
    experiment = client.get_experiment_by_name("osrank").experiment_id
    names = {}
    for run in client.search_runs([experiment], run_view_type=ViewType.ALL):
        own = folder / "outputs/mlflow-artifacts" / run.info.run_id / "artifacts"
        assert run.info.artifact_uri == own.as_uri()
        names[run.info.run_id] = sorted(path.name for path in own.iterdir())
    return names


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Zoë's 100% #1")
    for out in ("outputs/inside", "beside"):
        run_ok(*SWEEP, f"out={out}", cwd=folder)
    return folder


@pytest.fixture
def copy(original, tmp_path):
    """No test may change the original."""
    before = contents(original)
    yield shutil.copytree(original, tmp_path / "a copy")
    assert contents(original) == before


def test_a_copy_has_its_own_artifacts_and_knows_its_sweeps(original, copy):
    cells = {run.info.run_id for run in tracked(original)}
    for out in ("outputs/inside", "beside"):
        assert "already done" in run_ok(*SWEEP, f"out={out}", cwd=copy).stderr
    assert {run.info.run_id for run in tracked(copy)} == cells
    assert len(tracked(copy, kind="summary")) == 2
    assert artifacts(copy).items() > artifacts(original).items()


def test_a_store_can_be_moved_again_before_its_sweep_goes_on(original, copy, tmp_path):
    find_experiment(uri(copy), "osrank")
    (later := tmp_path / "later").mkdir()
    (copy / "outputs").rename(later / "outputs")
    run_ok(*SWEEP, "protocol.enrolled=3", "out=outputs/inside", cwd=later)
    assert (len(tracked(later)), len(tracked(later, kind="superseded"))) == (2, 1)
    assert artifacts(later).items() > artifacts(original).items()


def test_a_store_of_version_1_keeps_its_artifacts_and_its_sweep(tmp_path):
    with tarfile.open(V1) as archive:
        archive.extractall(tmp_path, filter="data")
    find_experiment(uri(tmp_path), "osrank")
    stored = artifacts(tmp_path)
    assert sorted(stored.values()) == [
        *[["config.yaml", "rank_mlp.safetensors"]] * 2,
        ["report.html", "results.csv"],
    ]
    (summary,) = tracked(tmp_path, kind="summary")
    table = client_for(uri(tmp_path)).download_artifacts(summary.info.run_id, "results.csv")
    assert Path(table).read_bytes() == (tmp_path / "outputs/study/results.csv").read_bytes()

    run_ok(*V1_SWEEP, "seed=0", "out=outputs/study", cwd=tmp_path)
    kinds = ("cell", "superseded", "summary")
    seeds = [[run.data.params.get("seed") for run in tracked(tmp_path, kind=k)] for k in kinds]
    assert seeds == [["1", "0"], ["0"], [None]]
    assert artifacts(tmp_path).items() > stored.items()


def test_a_database_that_moves_alone_keeps_the_old_files_until_they_follow(original, copy):
    aside = (copy / "outputs/mlflow-artifacts").rename(copy / "aside")
    experiment = open_experiment(uri(copy), "osrank")
    places = [[run.info.artifact_uri for run in tracked(each)] for each in (original, copy)]
    assert places[0] == places[1]
    root = client_for(uri(copy)).get_experiment(experiment).artifact_location
    assert root == (copy / "outputs/mlflow-artifacts").as_uri()

    aside.rename(copy / "outputs/mlflow-artifacts")
    open_experiment(uri(copy), "osrank")
    assert artifacts(copy) == artifacts(original)


def test_models_and_open_runs_follow_and_other_peoples_experiments_stay(copy, tmp_path):
    experiment, client = open_experiment(uri(copy), "osrank"), client_for(uri(copy))
    theirs = (tmp_path / "mlflow-artifacts").as_uri()
    foreign = client.create_run(client.create_experiment("theirs", theirs)).info
    client.create_registered_model("best")
    client.create_model_version("best", tracked(copy)[0].info.artifact_uri)
    model, running = client.create_logged_model(experiment), client.create_run(experiment).info
    second = shutil.copytree(copy, tmp_path / "second")
    client.log_text(running.run_id, "written after the copy", "note.txt")

    open_experiment(uri(second), "another")
    client, root = client_for(uri(second)), (second / "outputs/mlflow-artifacts").as_uri()
    places = [
        client.get_experiment(experiment).artifact_location,
        client.get_run(running.run_id).info.artifact_uri,
        client.get_logged_model(model.model_id).artifact_location,
        client.get_model_version("best", "1").source,
        client.get_model_version_download_uri("best", "1"),
    ]
    assert [place for place in places if not place.startswith(root)] == []
    assert client.get_run(foreign.run_id).info.artifact_uri == foreign.artifact_uri
    assert client.get_experiment(foreign.experiment_id).artifact_location == theirs
