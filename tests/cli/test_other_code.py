"""A resumed sweep never returns what other code computed."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from osrank.conditions import Original
from osrank.core import hashing
from osrank.core.options import HOME
from osrank.experiment import settings
from osrank.matchers.settings import Mobilefacenet
from osrank.sweep import job
from osrank.training.settings import BatchNorm
from osrank.training.tuning import tune
from tests.commands import assert_refused, in_process, osrank
from tests.embedding.fakes import Thumbnails, open_fake, write_photos
from tests.sweeps import SMALL, read_csv, run_ok, tracked

SWEEP = (*SMALL, "decider=median", "out=study")
FIXTURE = Path(__file__).parents[1] / "fixtures" / "sweep-v1"


@pytest.fixture
def change(tmp_path, monkeypatch):
    """Changes the code as osrank sees it: edits a copy of a source file, or installs a library."""
    source = tmp_path / "source"
    shutil.copytree(hashing.SOURCE, source, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(hashing, "SOURCE", source)

    def forget():
        for cached in (
            hashing.code_digest,
            hashing.source_digest,
            hashing.library_versions,
            settings.cell_code,
            settings.versions,
        ):
            cached.cache_clear()

    def apply(name):
        if name.endswith(".py"):
            (source / name).write_text((source / name).read_text() + "# Edited.\n")
        else:
            record = tmp_path / name / f"{name.replace('-', '_')}-99.dist-info"
            record.mkdir(parents=True)
            (record / "METADATA").write_text(f"Name: {name}\nVersion: 99\n")
            monkeypatch.syspath_prepend(record.parent)
        forget()

    yield apply
    forget()


def test_a_sweep_is_done_again_by_other_code_and_keeps_the_earlier_results(tmp_path, change):
    run_ok(*SWEEP, cwd=tmp_path)
    change("report/build.py")
    change("tqdm")
    assert "already done" in run_ok(*SWEEP, cwd=tmp_path).stderr
    for number, name in enumerate(["deciders/baselines.py", "lightning"], start=1):
        change(name)
        done = run_ok(*SWEEP, cwd=tmp_path)
        assert "already done" not in done.stderr
        assert f"study/earlier/{number}" in done.stderr
    assert len(tracked(tmp_path)) == 1
    names = [run.info.run_name for run in tracked(tmp_path, kind="superseded")]
    assert names == ["(superseded) sim_good original cf simulated seed=0"] * 2


def test_a_sweep_saved_in_format_1_is_kept_whole_when_its_folder_is_used_again(tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "study")
    run_ok(*SWEEP, cwd=tmp_path)
    earlier = tmp_path / "study/earlier/1"
    for path in FIXTURE.rglob("*.*"):
        if path.name != "sweep.json":
            assert (earlier / path.relative_to(FIXTURE)).read_bytes() == path.read_bytes()
    assert in_process("report", earlier).returncode == 0
    assert "partial" not in (earlier / "report.html").read_text().lower()
    assert len(read_csv(tmp_path / "study/results.csv")) == 1


def test_a_job_with_other_code_fails_its_cell_and_leaves_finished_ones(tmp_path, monkeypatch):
    run_ok(*SWEEP, cwd=tmp_path)
    codes = iter(["that of the command"])
    monkeypatch.setattr(job, "cell_code", lambda: next(codes, "another machine's"))
    done = in_process("run", "-m", *SWEEP, "seed=0,1", cwd=tmp_path)
    assert_refused(done, "1 of 2 cells failed", "same installation")
    assert [row["seed"] for row in read_csv(tmp_path / "study/results.csv")] == ["0"]


@pytest.mark.parametrize(
    ("name", "again"),
    [
        ("conditions/damage.py", True),
        ("align/geometry.py", True),
        ("matchers/network.py", True),
        ("onnxruntime-gpu", True),
        ("deciders/baselines.py", False),
        ("lightning", False),
    ],
)
def test_vectors_are_made_again_only_if_their_own_code_changed(
    tmp_path, empty_cache, change, name, again
):
    samples, matcher = write_photos(tmp_path / "photos", 3), Thumbnails()
    open_fake(samples, matcher).vectors(samples, [Original()], seed=0)
    change(name)
    open_fake(samples, matcher).vectors(samples, [Original()], seed=0)
    assert matcher.embedded == (6 if again else 3)
    found_again = name in ("align/geometry.py", "onnxruntime-gpu")
    assert len(list(empty_cache.rglob("faces-*.sqlite"))) == 1 + found_again


def test_a_tuning_is_made_again_only_if_its_own_code_changed(tmp_path, drawn_weights, change):
    crops = np.random.default_rng(0).integers(256, size=(4, 112, 112, 3), dtype=np.uint8)
    matcher = Mobilefacenet(weights=drawn_weights)

    def tuned():
        return tune(matcher, crops, list("aabb"), BatchNorm(epochs=1), 0, tmp_path, "cpu").delta

    first = tuned()
    change("deciders/baselines.py")
    assert tuned() == first
    change("training/fine_tuner.py")
    assert tuned() != first
    assert first.exists()


@pytest.mark.slow
def test_an_edited_decider_gives_its_own_results(tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(hashing.SOURCE, checkout / "src/osrank")
    for folder in ("conf", "multirun"):
        shutil.copytree(HOME / folder, checkout / folder)

    def fpir():
        env = os.environ | {"PYTHONPATH": str(checkout / "src")}
        done = osrank("run", *SWEEP, cwd=tmp_path, env=env)
        assert done.returncode == 0, done.stderr
        return float(read_csv(tmp_path / "study/results.csv")[0]["fpir"])

    assert fpir() < 1
    with (checkout / "src/osrank/deciders/contract.py").open("a") as file:
        file.write("Decisions.accepted = property(lambda self: self.hits.score > -1e99)\n")
    assert fpir() == 1
