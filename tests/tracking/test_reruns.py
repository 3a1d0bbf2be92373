"""What MLflow shows of a results folder that is used again."""

import pytest

from osrank.experiment.cell import Cell
from osrank.tracking.store import client_for, open_experiment
from tests.commands import in_process
from tests.sweeps import SMALL, run_ok, tracked

SWEEP = ("-m", *SMALL, "decider=median", "out=study")


@pytest.fixture
def client(tmp_path):
    open_experiment(uri := f"sqlite:///{tmp_path}/outputs/mlflow.db", "osrank")
    return client_for(uri)


def shown(client, setting):
    """Of each cell's run that a plain search finds, the name and one setting."""
    experiment = client.get_experiment_by_name("osrank").experiment_id
    runs = client.search_runs([experiment], "params.group = 'cf' AND status = 'FINISHED'")
    return sorted((run.info.run_name, run.data.params[setting]) for run in runs)


def test_other_settings_take_a_cells_place_and_give_it_back(tmp_path, client):
    name = "sim_good original cf simulated seed=0"
    for enrolled in ("4", "3", "4"):
        done = run_ok(*SWEEP, f"protocol.enrolled={enrolled}", cwd=tmp_path)
        assert shown(client, "protocol.enrolled") == [(name, enrolled)]
    assert "already done" in done.stderr
    earlier = tracked(tmp_path, kind="superseded")
    assert [run.info.run_name for run in earlier] == [f"(superseded) {name}"] * 2
    assert all(client.list_artifacts(run.info.run_id) for run in earlier)


def test_a_run_is_superseded_even_if_the_sweep_is_then_stopped(tmp_path, client, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    run_ok(*SWEEP, cwd=tmp_path)
    monkeypatch.setattr(Cell, "run", interrupt)
    assert in_process("run", *SWEEP, "protocol.enrolled=3", cwd=tmp_path).returncode == 130
    assert shown(client, "protocol.enrolled") == []


def test_other_cells_stay_and_names_lead_with_what_now_varies(tmp_path, client):
    run_ok(*SWEEP, "condition=original,blur", cwd=tmp_path)
    run_ok(*SWEEP, "protocol.enrolled=3,4", cwd=tmp_path)
    assert shown(client, "protocol.enrolled") == [
        ("blur sim_good cf simulated seed=0", "4"),
        ("protocol.enrolled=3 sim_good original cf simulated seed=0", "3"),
        ("protocol.enrolled=4 sim_good original cf simulated seed=0", "4"),
    ]
    client.update_run(tracked(tmp_path)[0].info.run_id, name="my baseline")
    run_ok(*SWEEP, "seed=0,1", cwd=tmp_path)
    assert shown(client, "seed") == [
        ("blur sim_good cf simulated seed=0", "0"),
        ("my baseline", "0"),
        ("seed=1 sim_good original cf simulated", "1"),
    ]
