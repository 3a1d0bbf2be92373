"""Gets values from a store, and makes the missing ones together with any other processes.

A process claims an image by locking one byte of a file beside the store. The system releases the
lock when the process dies, so no claim goes stale. Claims only save work: results do not need them.
"""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from osrank.core.progress import progress
from osrank.embeddings.store import Store
from osrank.embeddings.threads import batches, in_threads

COMMIT_SECONDS = 2.0  # the most work that a kill loses
PATIENCE_SECONDS = 120.0  # after it, whoever holds the last claims is taken to be suspended
_LOOKUP = 2048  # images in one read of the store
_CLAIM = 32  # images claimed at once
_MAX_HELD = 1024  # claims, as the system searches its locks one by one


@dataclass(frozen=True, slots=True)
class Job:
    """What is wanted of one image. `values` lacks the keys that are still to be made."""

    index: int
    identity: bytes  # a digest; the same in every process that wants this image
    keys: Sequence[bytes]
    values: dict[bytes, bytes]

    @property
    def done(self) -> bool:
        return all(key in self.values for key in self.keys)


@dataclass(frozen=True)
class Task:
    """One kind of cached work."""

    description: str
    store: Store
    job: Callable[[int], Job]  # an image's job, with no values yet
    prepare: Callable[[], None]  # runs once, in the calling thread, if anything is missing
    make: Callable[[list[Job]], None]  # adds their missing values; runs in several threads
    batch: int


def obtain(task: Task, count: int) -> Iterator[Job]:
    """The finished job of each of `count` images, in any order."""
    waiting = []
    for indices in batches(range(count), _LOOKUP):
        for job in _look_up(task, [task.job(index) for index in indices]):
            if job.done:
                yield job
            else:
                waiting.append(job.index)
    if not waiting:
        return
    with closing(_Claims(task.store)) as claims, progress(task.description, len(waiting)) as bar:
        task.prepare()
        last_progress = time.monotonic()
        while waiting:
            busy: list[int] = []
            impatient = time.monotonic() - last_progress > PATIENCE_SECONDS
            for job in _work_through(task, _claim(task, waiting, claims, busy, impatient), claims):
                bar.update()
                last_progress = time.monotonic()
                yield job
            if waiting := busy:
                time.sleep(0.1)


class _Claims:
    def __init__(self, store: Store) -> None:
        self._store = store
        with store.explained():
            store.make_folder()
            self._file = os.open(store.path.with_suffix(".claims"), os.O_RDWR | os.O_CREAT, 0o600)

    def take(self, job: Job) -> bool:
        try:
            self._lock(job, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            with self._store.explained():
                raise
        return True

    def release(self, job: Job) -> None:
        self._lock(job, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._file)

    def _lock(self, job: Job, operation: int) -> None:
        fcntl.lockf(self._file, operation, 1, int.from_bytes(job.identity[:4]) >> 1)


def _look_up(task: Task, jobs: list[Job]) -> list[Job]:
    found = task.store.get([key for job in jobs for key in job.keys])
    for job in jobs:
        job.values.update((key, found[key]) for key in job.keys if key in found)
    return jobs


def _claim(
    task: Task, waiting: list[int], claims: _Claims, busy: list[int], regardless: bool
) -> Iterator[Job]:
    """Claim jobs just ahead of the workers, noting in `busy` those that another process has."""
    for indices in batches(waiting, max(_CLAIM, task.batch)):
        ours = []
        for job in map(task.job, indices):
            if claims.take(job) or regardless:
                ours.append(job)
            else:
                busy.append(job.index)
        yield from _look_up(task, ours)  # another process may have finished them meanwhile


def _work_through(task: Task, jobs: Iterable[Job], claims: _Claims) -> Iterator[Job]:
    """Make what is missing. A claim is held until its values are committed."""

    held: list[Job] = []
    fresh: dict[bytes, bytes] = {}

    def commit() -> None:
        values = fresh.copy()
        fresh.clear()
        task.store.put(values)
        while held:
            claims.release(held.pop())

    committed = time.monotonic()
    try:
        with closing(in_threads(partial(_complete, task), batches(jobs, task.batch))) as results:
            for batch, made in results:
                held += batch
                fresh.update(made)
                if len(held) >= _MAX_HELD or time.monotonic() - committed > COMMIT_SECONDS:
                    commit()
                    committed = time.monotonic()
                yield from batch
    finally:  # also on an interrupt or an error, so that finished work is kept
        commit()


def _complete(task: Task, batch: list[Job]) -> tuple[list[Job], dict[bytes, bytes]]:
    """The finished jobs, and those of their values that are new."""
    gaps = [(job, key) for job in batch for key in job.keys if key not in job.values]
    if gaps:
        task.make([job for job in batch if not job.done])
    return batch, {key: job.values[key] for job, key in gaps}
