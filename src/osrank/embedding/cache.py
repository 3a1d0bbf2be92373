"""The cache: checksummed values by key, which processes and hosts compute together.

Each file is SQLite with a rollback journal, since WAL needs shared memory and so a single host.
A process claims an image by locking one byte of a file beside it. The system releases the lock when
the process dies, so no claim goes stale. Claims only save work: results do not need them.
"""

import errno
import logging
import os
import sqlite3
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from osrank.core.errors import OsrankError
from osrank.core.hardware import batches, cache_folder, in_threads
from osrank.core.terminal import progress

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_FOLDER = "embeddings-1"  # the number is the format's version
_SCHEMA = """
    PRAGMA page_size = 16384;
    CREATE TABLE entries (key BLOB NOT NULL UNIQUE, value BLOB NOT NULL, checksum INTEGER NOT NULL)
"""
_SELECT = "SELECT key, value, checksum FROM entries"
_INSERT = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)"
_KEYS_PER_QUERY = 900
_LOCK_SECONDS = 600
_ATTEMPTS = 4
# Our statements are fixed, so a plain error or a broken constraint means a damaged schema or index.
_DAMAGE = {
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
}

COMMIT_SECONDS = 2.0  # the most work that a kill loses
PATIENCE_SECONDS = 120.0  # after it, whoever holds the last claims is taken to be suspended
_LOOKUP = 2048  # images in one read of the store
_CLAIM = 32  # images claimed at once
_MAX_HELD = 1024  # claims, as the system searches its locks one by one


class CacheFile:
    """Each call opens the file afresh, so another process may replace it at any time."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder().absolute() / _FOLDER / f"{name}.sqlite"
        self._warned = False

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values that are there and whole."""

        def select(database: sqlite3.Connection) -> list[Any]:
            rows = []
            for some in batches(sorted(keys), _KEYS_PER_QUERY):
                places = ",".join("?" * len(some))
                rows += database.execute(f"{_SELECT} WHERE key IN ({places})", some).fetchall()
            return rows

        with self.explained():
            rows = self._attempt(select) if keys and self.path.exists() else []
        whole = [row[:2] for row in _intact(rows)]
        if len(whole) < len(rows) and not self._warned:
            log.warning("The cache %s holds damaged entries; making them again", self.path)
            self._warned = True
        return dict(whole)

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """Commit all of them or none."""
        rows = [(key, value, zlib.crc32(key + value)) for key, value in sorted(values.items())]
        if rows:
            with self.explained():
                self._attempt(lambda database: database.executemany(_INSERT, rows))

    def make_folder(self) -> None:
        for folder in (self.path.parent.parent, self.path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a full, read-only or locked-up cache into one line."""
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            raise OsrankError(
                f"cannot use the cache {self.path}: {getattr(error, 'strerror', None) or error}; "
                "free some space, or set OSRANK_CACHE to a folder that you may write to"
            ) from error

    def _attempt(self, work: Callable[[sqlite3.Connection], Result]) -> Result:
        """Do `work` in one transaction, first making the file anew if it is missing or damaged."""
        attempts = _ATTEMPTS
        while True:
            seen = self._inode() or self._rebuild(None)
            try:
                with closing(_connect(self.path)) as database, database:
                    return work(database)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                attempts -= 1
                code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
                damaged = code & 255 in _DAMAGE  # the low byte is the primary result code
                if not attempts or not (damaged or self._inode() != seen):
                    raise
                self._rebuild(seen)

    def _inode(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def _rebuild(self, seen: int | None) -> int | None:
        """Put a sound file in place of the one `seen`, unless another process has done so."""
        self.make_folder()
        with FileLock(self.path.with_name("renewal.lock"), _LOCK_SECONDS, mode=0o600):
            if self._inode() != seen:
                return self._inode()
            draft = self.path.with_suffix(".partial")  # one name, so that kills leave no pile
            draft.unlink(missing_ok=True)
            draft.touch(mode=0o600)
            with closing(_connect(draft)) as database, database:
                database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
                if seen is not None:
                    kept = database.executemany(_INSERT, _salvage(self.path)).rowcount
                    log.warning(
                        "The cache %s was damaged; kept %d entries and making the rest again",
                        *(self.path, kept),
                    )
            self.path.with_name(f"{self.path.name}-journal").unlink(missing_ok=True)
            draft.replace(self.path)
            return self._inode()


def _connect(path: Path) -> sqlite3.Connection:
    # mode=rw never creates the file, which would then not be private.
    database = sqlite3.connect(f"{path.as_uri()}?mode=rw", _LOCK_SECONDS, uri=True)
    database.text_factory = bytes
    return database


def _intact(rows: Iterable[Any]) -> Iterator[tuple[bytes, bytes, int]]:
    for key, value, checksum in rows:
        if type(key) is type(value) is bytes and zlib.crc32(key + value) == checksum:
            yield key, value, checksum


def _salvage(path: Path) -> Iterator[tuple[bytes, bytes, int]]:
    """The whole entries that come before the damage."""
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError), closing(_connect(path)) as database:
        database.execute("PRAGMA writable_schema = ON")  # or a short file is refused outright
        yield from _intact(database.execute(_SELECT))


@dataclass(frozen=True, slots=True)
class Request:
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
    store: CacheFile
    request: Callable[[int], Request]  # an image's request, with no values yet
    prepare: Callable[[], None]  # runs once, in the calling thread, if anything is missing
    make: Callable[[list[Request]], None]  # adds their missing values; runs in several threads
    batch: int


def get_or_compute(task: Task, count: int) -> Iterator[Request]:
    """The finished request of each of `count` images, in any order."""
    waiting = []
    # In the order of the keys, each read and commit touches few pages of the store's index.
    order = sorted(range(count), key=lambda index: task.request(index).identity)
    for indices in batches(order, _LOOKUP):
        for request in _look_up(task, [task.request(index) for index in indices]):
            if request.done:
                yield request
            else:
                waiting.append(request.index)
    if not waiting:
        return
    with closing(_Claims(task.store)) as claims, progress(task.description, len(waiting)) as bar:
        task.prepare()
        last_progress = time.monotonic()
        while waiting:
            busy: list[int] = []
            impatient = time.monotonic() - last_progress > PATIENCE_SECONDS
            claimed = _claim(task, waiting, claims, busy, impatient)
            for request in _work_through(task, claimed, claims):
                bar.update()
                last_progress = time.monotonic()
                yield request
            if waiting := busy:
                time.sleep(0.1)


class _Claims:
    def __init__(self, store: CacheFile) -> None:
        self._store = store
        with store.explained():
            store.make_folder()
            self._file = os.open(store.path.with_suffix(".claims"), os.O_RDWR | os.O_CREAT, 0o600)

    def take(self, request: Request) -> bool:
        try:
            self._lock(request, take=True)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            with self._store.explained():
                raise
        return True

    def release(self, request: Request) -> None:
        with suppress(OSError):  # Windows refuses to release a claim that was ignored
            self._lock(request, take=False)

    def close(self) -> None:
        os.close(self._file)

    def _lock(self, request: Request, take: bool) -> None:
        place = int.from_bytes(request.identity[:4]) >> 1
        if sys.platform == "win32":
            import msvcrt

            os.lseek(self._file, place, os.SEEK_SET)
            msvcrt.locking(self._file, msvcrt.LK_NBLCK if take else msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            fcntl.lockf(
                self._file, fcntl.LOCK_EX | fcntl.LOCK_NB if take else fcntl.LOCK_UN, 1, place
            )


def _look_up(task: Task, requests: list[Request]) -> list[Request]:
    found = task.store.get([key for request in requests for key in request.keys])
    for request in requests:
        request.values.update((key, found[key]) for key in request.keys if key in found)
    return requests


def _claim(
    task: Task, waiting: list[int], claims: _Claims, busy: list[int], regardless: bool
) -> Iterator[Request]:
    """Claim requests just ahead of the workers, noting in `busy` those that another process has."""
    for indices in batches(waiting, max(_CLAIM, task.batch)):
        ours = []
        for request in map(task.request, indices):
            if claims.take(request) or regardless:
                ours.append(request)
            else:
                busy.append(request.index)
        yield from _look_up(task, ours)  # another process may have finished them meanwhile


def _work_through(task: Task, requests: Iterable[Request], claims: _Claims) -> Iterator[Request]:
    """Make what is missing. A claim is held until its values are committed."""
    held: list[Request] = []
    fresh: dict[bytes, bytes] = {}

    def commit() -> None:
        values = fresh.copy()
        fresh.clear()
        task.store.put(values)
        while held:
            claims.release(held.pop())

    results = in_threads(partial(_complete, task), batches(requests, task.batch))
    committed = time.monotonic()
    try:
        with closing(results):
            for batch, made in results:
                held += batch
                fresh.update(made)
                if len(held) >= _MAX_HELD or time.monotonic() - committed > COMMIT_SECONDS:
                    commit()
                    committed = time.monotonic()
                yield from batch
    finally:  # also on an interrupt or an error, so that finished work is kept
        commit()


def _complete(task: Task, batch: list[Request]) -> tuple[list[Request], dict[bytes, bytes]]:
    """The finished requests, and those of their values that are new."""
    gaps = [(each, key) for each in batch for key in each.keys if key not in each.values]
    if gaps:
        task.make([request for request in batch if not request.done])
    return batch, {key: request.values[key] for request, key in gaps}
