"""Kills, damage, full disks and company never give a wrong vector."""

import fcntl
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from osrank.conditions import Original, condition_named
from osrank.core.errors import OsrankError
from osrank.embedding import cache
from osrank.embedding.cache import CacheFile
from tests.embedding.fakes import Thumbnails, open_fake, samples_in, write_photos

pytestmark = pytest.mark.usefixtures("empty_cache")

COUNT = 300


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_photos(folder, COUNT)
    return folder


@pytest.fixture
def start(folder, tmp_path):
    """Starts processes that have done their imports and wait for `go`."""
    started = []

    def start(count=1, delay=0.002, names=("original",)):
        for index in range(count):
            arguments = [folder, tmp_path / f"{index}.npz", str(delay), *names]
            started.append(
                subprocess.Popen(
                    [sys.executable, "-m", "tests.embedding.fakes", *arguments],
                    cwd=Path(__file__).parents[2],
                    env={**os.environ, "OMP_NUM_THREADS": "2"},
                    text=True,
                    **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
                )
            )
        for process in started[-count:]:
            assert process.stdout.readline() == "ready\n"
        return started[-count:]

    yield start
    for process in started:
        with process:
            process.kill()


def go(process):
    process.stdin.write("\n")
    process.stdin.flush()


def run(folder, names=("original",)):
    """The vectors, and how many had to be made."""
    samples, matcher = samples_in(folder), Thumbnails()
    conditions = [condition_named(name) for name in names]
    return np.array(open_fake(samples, matcher).vectors(samples, conditions, 0)), matcher.embedded


def undisturbed(folder, cache, names=("original",)):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OSRANK_CACHE", str(cache.with_name("undisturbed")))
        return run(folder, names)[0]


def vector_file(cache):
    return next(cache.rglob("vectors-*.sqlite"), None)


def await_vectors(cache):
    deadline = time.monotonic() + 120
    while not vector_file(cache):
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize(
    "round_", [0, 1, *(pytest.param(each, marks=pytest.mark.slow) for each in range(2, 22))]
)
def test_a_rerun_after_a_kill_equals_an_undisturbed_run(round_, start, folder, empty_cache, caplog):
    names = ("original", "noise") if round_ % 4 == 3 else ("original",)
    (process,) = start(delay=0.01, names=names)  # at least 1.5 s of work
    go(process)
    if round_ % 2:  # the others may also die while hashing or finding faces
        await_vectors(empty_cache)
    time.sleep(random.Random(round_).uniform(0, 0.5))
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert np.array_equal(run(folder, names)[0], undisturbed(folder, empty_cache, names))
    assert "damaged" not in caplog.text


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_work_done_before_the_end_is_kept(ending, start, folder, empty_cache):
    (process,) = start(delay=0.03)
    go(process)
    await_vectors(empty_cache)
    while vector_file(empty_cache).stat().st_size < 6 * 16384:  # past several commits
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(ending)
    assert process.wait() != 0
    assert 0 < run(folder)[1] < COUNT - 20


def test_four_processes_share_the_work(start, folder, tmp_path, empty_cache):
    processes = start(4, delay=0.01)
    for process in processes:
        go(process)
    assert [process.wait(120) for process in processes] == [0] * 4
    results = [np.load(tmp_path / f"{index}.npz") for index in range(4)]
    expected = undisturbed(folder, empty_cache)
    assert all(np.array_equal(result["vectors"], expected) for result in results)
    shares = [int(result["embedded"]) for result in results]
    assert sum(shares) == COUNT
    assert max(shares) < COUNT


def test_a_suspended_process_does_not_hold_the_others_up(start, folder, empty_cache, monkeypatch):
    (process,) = start(delay=60)
    go(process)
    while not list(empty_cache.rglob("vectors-*.claims")):
        assert process.poll() is None
        time.sleep(0.01)
    time.sleep(0.2)
    process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr("osrank.embedding.cache.PATIENCE_SECONDS", 0.2)
    assert run(folder)[1] == COUNT


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.99])
@pytest.mark.parametrize("kind", ["vectors", "faces", "digests"])
def test_a_truncated_file_is_reported_and_made_again(kind, share, folder, empty_cache, caplog):
    expected, _ = run(folder)
    (path,) = empty_cache.rglob(f"{kind}*.sqlite")
    os.truncate(path, int(path.stat().st_size * share))
    vectors, embedded = run(folder)
    assert np.array_equal(vectors, expected)
    assert "damaged" in caplog.text
    assert (embedded > 0) == (kind == "vectors")
    assert embedded < COUNT or share < 0.5  # what came before the cut is kept
    assert run(folder)[1] == 0


def test_one_flipped_bit_costs_one_vector(folder, empty_cache, caplog):
    expected, _ = run(folder)
    content = bytearray(vector_file(empty_cache).read_bytes())
    content[content.index(expected[0, 17].tobytes()) + 100] ^= 1
    vector_file(empty_cache).write_bytes(content)
    vectors, embedded = run(folder)
    assert np.array_equal(vectors, expected)
    assert embedded == 1
    assert "damaged" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_is_never_read_as_good_and_never_stops_the_work(seed):
    chance = random.Random(seed)
    values = {chance.randbytes(24): chance.randbytes(40) for _ in range(800)}
    store = CacheFile("fuzzed")
    store.put(values)
    sound = store.path.read_bytes()
    for _ in range(25):
        content = bytearray(sound)
        for _ in range(chance.choice([1, 4, 100])):
            page = chance.randrange(len(sound) // 16384) * 16384
            place = chance.choice([chance.randrange(128), -chance.randrange(200) % 16384])
            content[page + place] = chance.randrange(256)
        store.path.write_bytes(content)
        found = store.get(list(values))
        assert found.items() <= values.items()
        store.put({key: value for key, value in values.items() if key not in found})
        assert store.get(list(values)).items() <= values.items()


def test_a_full_disk_gives_one_line_and_keeps_finished_work(start, folder, empty_cache):
    (process,) = start()
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (170_000, 170_000))
    _, errors = process.communicate("\n", 120)
    assert process.returncode == 1
    (line,) = errors.splitlines()
    assert "free some space" in line
    vectors, embedded = run(folder)
    assert np.array_equal(vectors, undisturbed(folder, empty_cache))
    assert 0 < embedded < COUNT


def test_a_cache_that_cannot_be_written_is_refused_before_any_work(folder, empty_cache):
    empty_cache.write_text("a file, where even root can make no folder")
    samples, matcher = samples_in(folder), Thumbnails()
    with pytest.raises(OsrankError, match="set OSRANK_CACHE"):
        open_fake(samples, matcher).vectors(samples, [Original()], 0)
    assert matcher.embedded == 0


def test_claims_work_with_windows_locks(folder, monkeypatch):
    """The stand-in refuses, as msvcrt does, to lock a byte twice or to release a free one."""
    held, taken = set(), []

    def locking(file, mode, size):
        place = os.fstat(file).st_ino, os.lseek(file, 0, os.SEEK_CUR)
        if (place in held) == (mode == "lock"):
            raise PermissionError(13, "Permission denied")
        held.symmetric_difference_update({place})
        taken.append(mode)

    samples = samples_in(folder)[:40]
    windows = SimpleNamespace(locking=locking, LK_NBLCK="lock", LK_UNLCK="release")
    monkeypatch.setitem(sys.modules, "msvcrt", windows)
    monkeypatch.setattr(cache, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.delattr(fcntl, "lockf")
    source = open_fake(samples, matcher := Thumbnails())
    (vectors,) = source.vectors([*samples, samples[0]], [Original()], 0)
    assert np.array_equal(vectors[0], vectors[-1])
    assert (matcher.embedded, taken.count("lock") >= 80, held) == (40, True, set())
