"""One cache file: checksummed values by key, shared by processes and hosts.

It is SQLite with a rollback journal, since WAL needs shared memory and so a single host.
"""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from osrank.core.errors import OsrankError
from osrank.core.paths import cache_folder
from osrank.embeddings.threads import batches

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


class Store:
    """Each call opens the file afresh, so another process may replace it at any time."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder().absolute() / _FOLDER / f"{name}.sqlite"
        self._warned = False

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values that are there and whole."""

        def select(database: sqlite3.Connection) -> list[Any]:
            return [
                row
                for some in batches(keys, _KEYS_PER_QUERY)
                for row in database.execute(
                    f"{_SELECT} WHERE key IN ({','.join('?' * len(some))})", some
                )
            ]

        with self.explained():
            rows = self._attempt(select) if keys and self.path.exists() else []
        whole = [row[:2] for row in _whole(rows)]
        if len(whole) < len(rows) and not self._warned:
            log.warning("The cache %s holds damaged entries; making them again", self.path)
            self._warned = True
        return dict(whole)

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """Commit all of them or none."""
        rows = [(key, value, zlib.crc32(key + value)) for key, value in values.items()]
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
            seen = self._identity() or self._renew(None)
            try:
                with closing(_connect(self.path)) as database, database:
                    return work(database)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                attempts -= 1
                damaged = (
                    getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 255 in _DAMAGE
                )
                if not attempts or not (damaged or self._identity() != seen):
                    raise
                self._renew(seen)

    def _identity(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def _renew(self, seen: int | None) -> int | None:
        """Put a sound file in place of the one `seen`, unless another process has done so."""
        self.make_folder()
        with FileLock(self.path.with_name("renewal.lock"), _LOCK_SECONDS, mode=0o600):
            if self._identity() != seen:
                return self._identity()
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
            return self._identity()


def _connect(path: Path) -> sqlite3.Connection:
    # mode=rw never creates the file, which would then not be private.
    database = sqlite3.connect(f"{path.as_uri()}?mode=rw", _LOCK_SECONDS, uri=True)
    database.text_factory = bytes
    return database


def _whole(rows: Iterable[Any]) -> Iterator[tuple[bytes, bytes, int]]:
    for key, value, checksum in rows:
        if type(key) is type(value) is bytes and zlib.crc32(key + value) == checksum:
            yield key, value, checksum


def _salvage(path: Path) -> Iterator[tuple[bytes, bytes, int]]:
    """The whole entries that come before the damage."""
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError), closing(_connect(path)) as database:
        database.execute("PRAGMA writable_schema = ON")  # or a short file is refused outright
        yield from _whole(database.execute(_SELECT))
