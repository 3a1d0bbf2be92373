"""Sweeps in real processes that are killed, starved of disk or cut off."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from sqlalchemy import Engine, event

from tests.commands import OSRANK, assert_refused, in_process, osrank
from tests.sweeps import SMALL, read_csv, run_ok, tracked, wait_until

# Enough epochs that a signal finds the sweep still at work.
SWEEP = (
    "-m",
    *SMALL,
    "mlp.epochs=60",
    "decider=rank_mlp,fusion_tuned",
    "seed=range(6)",
    "out=study",
)
JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    run_ok(*SWEEP, cwd=folder)
    return (folder / "study" / "results.csv").read_bytes()


@contextmanager
def started(folder, *arguments):
    command = [*OSRANK, "run", *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **quiet) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finished_cells(folder):
    return len(list(folder.glob("study/cells/*/result.json")))


def assert_rerun_completes(folder, undisturbed):
    kept = finished_cells(folder)
    assert run_ok(*SWEEP, cwd=folder).stderr.count("already done") == kept
    assert (folder / "study" / "results.csv").read_bytes() == undisturbed
    statuses = [run.info.status for run in tracked(folder)]
    assert statuses.count("FINISHED") == 6
    assert "RUNNING" not in statuses


@pytest.mark.parametrize(
    ("number", "launcher"),
    [
        (signal.SIGTERM, ()),
        (signal.SIGINT, ()),
        (signal.SIGTERM, JOBLIB),
        pytest.param(signal.SIGINT, JOBLIB, marks=slow),
    ],
)
def test_a_stopped_sweep_fails_and_loses_no_finished_cell(tmp_path, undisturbed, number, launcher):
    with started(tmp_path, *SWEEP, *launcher) as process:
        wait_until(lambda: finished_cells(tmp_path) >= 1)
        time.sleep(0.15)
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # as Ctrl-C does
        assert process.wait(120) != 0
    assert "RUNNING" not in [run.info.status for run in tracked(tmp_path)]
    assert not (tmp_path / "study" / "results.csv").exists()
    assert_rerun_completes(tmp_path, undisturbed)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=slow) for seed in range(2, 22))])
def test_a_rerun_after_sigkill_equals_an_undisturbed_sweep(tmp_path, undisturbed, seed):
    chance = random.Random(seed)
    cells = chance.randrange(-1, 7)  # -1: while the store is being made
    with started(tmp_path, *SWEEP) as process:
        wait_until(lambda: (tmp_path / "study").exists() and finished_cells(tmp_path) >= cells)
        wait_until(lambda: cells < 0 or (tmp_path / "study" / "sweep.json").exists())
        time.sleep(chance.uniform(0, 0.4))
        process.kill()
    assert_rerun_completes(tmp_path, undisturbed)


def test_four_sweeps_share_one_new_store(tmp_path):
    command = [*OSRANK, "run", "-m", *SMALL, "decider=median", "seed=0,1"]
    sweeps = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [sweep.wait(300) for sweep in sweeps] == [0] * 4
    assert [run.info.status for run in tracked(tmp_path)] == ["FINISHED"] * 8
    assert len({table.read_bytes() for table in tmp_path.glob("outputs/*/results.csv")}) == 1


def test_two_sweeps_cannot_share_one_results_folder(tmp_path):
    with started(tmp_path, *SWEEP) as process:
        wait_until((tmp_path / "study" / "sweep.json").exists)
        process.send_signal(signal.SIGSTOP)
        assert_refused(in_process("run", *SWEEP, cwd=tmp_path), "another run is using")


def test_a_full_disk_is_named_and_finished_cells_are_kept(tmp_path, undisturbed):
    run_ok(*SWEEP, "seed=0,1", cwd=tmp_path)

    def no_file_may_grow():
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))

    command = [*OSRANK, "run", *SWEEP]
    done = subprocess.run(
        command, cwd=tmp_path, preexec_fn=no_file_may_grow, capture_output=True, text=True
    )
    assert_refused(done)
    assert "cannot write" in done.stderr
    assert finished_cells(tmp_path) == 2
    assert not list(tmp_path.rglob("*.partial"))
    assert_rerun_completes(tmp_path, undisturbed)


def test_a_read_only_results_folder_is_named_and_left_alone(tmp_path):
    (tmp_path / "study").mkdir(mode=0o500)
    as_plain_user = []
    if os.geteuid() == 0:
        as_plain_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    command = [*as_plain_user, *OSRANK, "run", *SWEEP]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert_refused(done, "cannot write", "out=")


def test_a_damaged_store_is_named(tmp_path):
    (tmp_path / "outputs").mkdir()
    (tmp_path / "outputs" / "mlflow.db").write_bytes(b"not a database" * 100)
    assert_refused(osrank("run", *SWEEP, cwd=tmp_path, timeout=90), "mlflow.db")


FIXTURE = Path(__file__).parents[1] / "fixtures" / "sweep-v1"


def test_a_sweep_saved_in_format_1_still_opens(tmp_path):
    from osrank.results.store import SweepFolder
    from osrank.results.table import results_csv

    shutil.copytree(FIXTURE, tmp_path / "old")
    assert (
        results_csv(SweepFolder(tmp_path / "old").load()) == (FIXTURE / "results.csv").read_text()
    )
    assert in_process("report", "old", cwd=tmp_path).returncode == 0
    assert (
        read_csv(FIXTURE / "results.csv")[0]["decider"]
        in (tmp_path / "old" / "report.html").read_text()
    )


def test_a_sweep_from_a_newer_format_is_refused_and_left_alone(tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "study")
    plan = tmp_path / "study" / "sweep.json"
    plan.write_text(plan.read_text().replace('"format": 1', '"format": 99'))
    for command in (("report", "study"), ("run", *SWEEP)):
        assert_refused(in_process(*command, cwd=tmp_path), "format 99", "upgrade")
    assert (tmp_path / "study" / "results.csv").exists()


def test_a_signal_in_the_middle_of_a_write_to_the_store_waits_for_it(tmp_path):
    went_on = []

    def terminate(_connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO metrics"):
            signal.raise_signal(signal.SIGTERM)
            went_on.append(True)

    event.listen(Engine, "after_cursor_execute", terminate)
    try:
        with pytest.raises(SystemExit, match="143"):
            in_process("run", *SMALL, "decider=median", cwd=tmp_path)
    finally:
        event.remove(Engine, "after_cursor_execute", terminate)
    assert went_on
    (run,) = tracked(tmp_path)
    assert (run.info.status, run.data.metrics["median/n_mated"]) == ("KILLED", 20)
