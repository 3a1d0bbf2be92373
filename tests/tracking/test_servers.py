"""Sweeps against real servers: MLflow's UI, PostgreSQL and Slurm."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest

from osrank.tracking.store import client_for, open_experiment
from tests.browser import chromium_page
from tests.commands import OSRANK, assert_refused, in_process, osrank
from tests.servers import mlflow_server, postgres, serving, slurm
from tests.sweeps import SMALL, free_port, listening, read_csv, run_ok, tracked, wait_until

SWEEP = ("-m", *SMALL, "decider=rank_mlp,fusion_tuned", "condition=original,blur", "out=study")


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """`osrank ui` on an `outputs/` that was moved after its sweep was done with two settings."""
    first, folder = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("moved")
    sweep = (*SWEEP, "matcher=sim_weak,sim_good", "out=outputs/study")
    run_ok(*sweep, "condition=blur", "matcher=sim_weak", "protocol.enrolled=2", cwd=first)
    run_ok(*sweep, cwd=first)
    (first / "outputs").rename(folder / "outputs")
    port = free_port()
    command = [*OSRANK, "ui", "--no-browser", "--port", port]
    options = {"cwd": folder, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with serving(command, lambda: listening(port), **options) as process:
        family = psutil.Process(process.pid).children(recursive=True)
        bound = [c.laddr for p in family for c in p.net_connections() if c.status == "LISTEN"]
        assert set(bound) == {("127.0.0.1", port)}
        label, address = process.stdout.readline().split()
        assert label == "Runs:"
        yield SimpleNamespace(address=address, folder=folder)
        process.terminate()
        wait_until(lambda: not listening(port), seconds=60)


@pytest.fixture
def page(ui):
    with chromium_page() as page:
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.set_default_timeout(120_000)
        yield page
    assert hosts <= {"127.0.0.1", None}


def keep_blurred_runs(page):
    page.get_by_role("link", name="study (summary, simulated)").wait_for()
    search = page.get_by_placeholder("metrics.rmse")
    search.fill("tags.sweep = 'study' and params.condition = 'blur'")
    search.press("Enter")
    page.get_by_role("link", name="sim_good original").wait_for(state="detached")
    page.keyboard.press("Escape")


def test_runs_can_be_filtered_and_compared_in_the_ui(ui, page):
    page.goto(ui.address)
    keep_blurred_runs(page)
    for matcher in ("sim_weak", "sim_good"):
        row = page.get_by_role("row").filter(has_text=f"{matcher} blur cf simulated")
        row.get_by_role("checkbox", name="toggle row selection").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_text("Comparing 2 Runs").wait_for()
    page.get_by_text("rank_mlp/accuracy").first.wait_for(state="attached")


@pytest.mark.slow
def test_the_how_to_leads_to_a_chart_of_current_accuracy_by_matcher(ui, page):
    page.goto(ui.address.partition("/runs")[0])
    page.get_by_role("link", name="Playground").wait_for()  # one of the GenAI pages
    page.get_by_role("button", name="Close", exact=True).click()
    page.get_by_role("button", name="Model training").click()
    keep_blurred_runs(page)
    page.get_by_role("button", name="Columns").click()
    page.get_by_placeholder("Search columns").fill(metric := "rank_mlp/accuracy")
    page.get_by_text(metric, exact=True).click()
    page.keyboard.press("Escape")
    page.get_by_role("columnheader", name=metric).first.wait_for()
    page.get_by_role("button", name="Group by").click()
    page.get_by_role("menuitemcheckbox", name="matcher", exact=True).click()
    page.keyboard.press("Escape")
    page.get_by_role("radiogroup").locator("label").nth(1).click()
    (another := page.get_by_role("heading", name="fusion_tuned/accuracy")).wait_for()
    page.get_by_placeholder("Search metric charts").fill(metric)
    another.wait_for(state="detached")
    (bars := page.locator("text.bartext")).nth(1).wait_for()
    rows = read_csv(ui.folder / "outputs/study/results.csv")
    want = [r["accuracy"] for r in rows if (r["decider"], r["condition"]) == ("rank_mlp", "blur")]
    drawn = sorted(map(float, bars.all_text_contents()))
    assert drawn == pytest.approx(sorted(map(float, want)), abs=0.0051)

    page.get_by_role("combobox", name="State").click()
    page.get_by_role("option", name="Deleted").click()
    page.get_by_role("link", name="(superseded) sim_weak blur").click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("rank_mlp.safetensors").first.wait_for()


def test_the_ui_serves_the_artifacts_of_a_moved_store(ui):
    (summary,) = tracked(ui.folder, kind="summary")
    with closing(HTTPConnection(urlsplit(ui.address).netloc)) as connection:
        connection.request("GET", f"/get-artifact?path=report.html&run_id={summary.info.run_id}")
        served = connection.getresponse().read()
    assert served == (ui.folder / "outputs/study/report.html").read_bytes()


def test_a_ui_that_cannot_start_shows_why(ui, monkeypatch):
    monkeypatch.setenv("MLFLOW_STATIC_PREFIX", "no slash")
    done = in_process("ui", "--no-browser", "--port", free_port(), cwd=ui.folder)
    assert_refused(done, "its messages are above")
    assert "--static-prefix" in done.stderr


def test_the_ui_says_when_there_are_no_runs(tmp_path):
    assert_refused(in_process("ui", cwd=tmp_path), "no runs", "osrank run")


def test_the_ui_refuses_a_mistyped_experiment_and_creates_none(tmp_path):
    thesis = open_experiment(uri := f"sqlite:///{tmp_path}/outputs/mlflow.db", "thesis")
    done = in_process("ui", "tracking.experiment=thessis", cwd=tmp_path)
    assert_refused(done, "'thessis'", "tracking.experiment to one of thesis")
    assert {each.name for each in client_for(uri).search_experiments()} == {"Default", "thesis"}
    client_for(uri).delete_experiment(thesis)
    assert_refused(in_process("ui", "tracking.experiment=thesis", cwd=tmp_path), "was deleted")
    assert_refused(in_process("ui", cwd=tmp_path), "no MLflow experiment 'osrank'", "osrank run")


def test_a_server_that_goes_away_loses_no_work(tmp_path):
    port = free_port()
    uri, server = f"http://127.0.0.1:{port}", (f"sqlite:///{tmp_path}/s.db", tmp_path / "art", port)
    sweep = (*SWEEP, "seed=0,1", f"tracking.uri={uri}")
    with mlflow_server(*server) as first:
        command = [*OSRANK, "run", *sweep]
        running = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        wait_until(lambda: any(tmp_path.glob("study/cells/*/result.json")))
        os.killpg(first.pid, signal.SIGKILL)
    _, messages = running.communicate(timeout=300)
    done = subprocess.CompletedProcess(command, running.returncode, "", messages)
    assert_refused(done, f"cannot use MLflow at 127.0.0.1:{port}", "results are kept")
    assert len(read_csv(tmp_path / "study" / "results.csv")) == 8

    with mlflow_server(*server):
        assert run_ok(*sweep, cwd=tmp_path).stderr.count("already done") == 4
        statuses = [run.info.status for run in tracked(tmp_path, uri)]
        mistyped = in_process("ui", "--no-browser", sweep[-1], "tracking.experiment=osrnak")
    assert_refused(mistyped, "one of osrank")
    assert statuses.count("FINISHED") == 4
    assert "RUNNING" not in statuses


@pytest.mark.slow
def test_a_parallel_sweep_on_a_server_with_postgresql(tmp_path):
    port = free_port()
    uri, launcher = f"http://127.0.0.1:{port}", ("hydra/launcher=joblib", "hydra.launcher.n_jobs=4")
    with postgres() as database, mlflow_server(database, tmp_path / "art", port):
        done = osrank(
            "run", *SWEEP, "seed=range(4)", *launcher, f"tracking.uri={uri}", cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
        assert [run.info.status for run in tracked(tmp_path, uri)] == ["FINISHED"] * 8
    for artifact in ("artifacts/rank_mlp.safetensors", "artifacts/rank_mlp/MLmodel"):
        assert len(list((tmp_path / "art").rglob(artifact))) == 8
    assert not (tmp_path / "outputs").exists()


@pytest.mark.slow
def test_shards_and_cells_run_on_slurm(tmp_path, few_photos, photo_settings, empty_cache):
    port = free_port()
    uri, store = f"http://127.0.0.1:{port}", f"sqlite:///{tmp_path}/s.db"
    sweep = ("-m", *photo_settings, f"dataset.root={few_photos}", "condition=original,blur")
    on_cluster = (*sweep, "hydra/launcher=slurm_cpu", f"tracking.uri={uri}", "out=cluster")
    with slurm() as env, mlflow_server(store, tmp_path / "art", port):
        for command in (("embed", "--shards", 2), ("run",)):
            done = osrank(*command, *on_cluster, cwd=tmp_path, env=env)
            assert done.returncode == 0, done.stderr
        assert [run.info.status for run in tracked(tmp_path, uri)] == ["FINISHED"] * 2
    assert len(list((tmp_path / "cluster").rglob("*_log.out"))) == 2 + 2 + 2
    run_ok(*sweep, "out=local", cwd=tmp_path)
    assert read_csv(tmp_path / "cluster/results.csv") == read_csv(tmp_path / "local/results.csv")


# This cluster keeps no accounts, which is where submitit looks for the jobs' states.
SACCT = """#!/bin/sh
echo 'JobID|State|NodeList'; squeue --noheader --array --states=all --format='%i|%T|%N'
"""
# In training, the first job is killed, and the second gets the two signals of a pre-emption.
MISHAPS = """
import os, signal
from lightning.pytorch import Callback

class Mishaps(Callback):
    def on_train_start(self, trainer, module):
        job, mark = os.environ["SLURM_ARRAY_TASK_ID"], f"{os.environ['MARKS']}/started"
        with open(mark + job, "a") as file:
            starts = file.tell()
            file.write(".")
        signals = {"0": [signal.SIGKILL], "1": [signal.SIGTERM, signal.SIGUSR2]}[job]
        if starts < len(signals):
            os.kill(os.getpid(), signals[starts])
"""


@pytest.mark.slow
def test_slurm_requeues_a_preempted_job_and_a_lost_one_costs_only_its_cell(tmp_path):
    port = free_port()
    uri, store = f"http://127.0.0.1:{port}", f"sqlite:///{tmp_path}/s.db"
    (tmp_path / "mishaps.py").write_text(MISHAPS)
    (tmp_path / "sacct").write_text(SACCT)
    (tmp_path / "sacct").chmod(0o755)
    command = [*OSRANK, "run", "-m", *SMALL, "decider=rank_mlp", "seed=0,1", "out=study"]
    command += ["hydra/launcher=slurm_cpu", f"tracking.uri={uri}"]
    command += ["+callbacks.mishaps._target_=mishaps.Mishaps"]
    with slurm() as env, mlflow_server(store, tmp_path / "art", port):
        for name in ("PATH", "PYTHONPATH"):
            env[name] = os.pathsep.join(filter(None, [str(tmp_path), env.get(name)]))
        options = {"cwd": tmp_path, "env": env | {"MARKS": str(tmp_path)}, "text": True}
        with serving(command, lambda: True, stderr=subprocess.PIPE, **options) as running:
            for _ in range(200):  # Slurm would hold the requeued job for two minutes
                if running.poll() is None:
                    time.sleep(3)
                    hurry = ["scontrol", "update", "JobId=1_1", "StartTime=now"]
                    subprocess.run(hurry, capture_output=True, **options)
            _, messages = running.communicate(timeout=1)
        statuses = sorted(run.info.status for run in tracked(tmp_path, uri))
    done = subprocess.CompletedProcess(command, running.returncode, "", messages)
    assert_refused(done, "1 of 2 cells failed")
    assert "job 1_0 was lost" in messages
    assert (tmp_path / "started1").read_text() == "..."
    assert [row["seed"] for row in read_csv(tmp_path / "study/results.csv")] == ["1"]
    assert (tmp_path / "study/report.html").exists()
    assert statuses == ["FINISHED", "KILLED", "KILLED", "KILLED"]


@pytest.mark.slow
def test_the_documented_server_takes_its_host_name(tmp_path):
    page = (Path(__file__).parents[2] / "docs/mlflow.md").read_text("utf-8").replace("\\\n", "")
    port, line = free_port(), re.search("^mlflow server .*", page, re.M)[0]
    line = line.replace("0.0.0.0", "127.0.0.1").replace("5000", str(port)).replace("HOST", "head")
    light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", *line.split(), "--workers", 1]

    def status(host):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            path = "/api/2.0/mlflow/experiments/get?experiment_id=0"
            connection.request("GET", path, headers={"Host": f"{host}:{port}"})
            return connection.getresponse().status

    with serving(command, lambda: listening(port), env=light, cwd=tmp_path):
        assert (status("head"), status("other")) == (200, 403)
