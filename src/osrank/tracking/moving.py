"""Keeps a SQLite store with its artifacts when their folder is moved or copied.

MLflow records where artifacts lie by absolute paths, and has no call that changes them. So this is
the one module that writes to its tables.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType

from osrank.core.hashing import digest

_ARTIFACTS = "mlflow-artifacts"
_MOVED_FROM = "moved_from."  # an experiment has such a tag for each earlier place of its artifacts
# Each table and column that holds a location, and the rows that may still be written to.
_LOCATIONS = (
    ("experiments", "artifact_location", "TRUE"),
    ("runs", "artifact_uri", "status != 'FINISHED'"),
    ("logged_models", "artifact_location", "FALSE"),
    ("model_versions", "source", "FALSE"),
    ("model_versions", "storage_location", "FALSE"),
)


def artifact_root(database: Path) -> str:
    return (database.parent / _ARTIFACTS).as_uri()


def follow_move(client: MlflowClient, database: Path, wanted: str) -> None:
    """Point osrank's experiments, and the `wanted` one, at the artifacts beside `database`."""
    here, earlier = artifact_root(database), set()
    for experiment in client.search_experiments():
        earlier |= _earlier_roots(experiment)
        root = experiment.artifact_location
        elsewhere = root != here and re.fullmatch(f"file:.*/{_ARTIFACTS}", root)
        if elsewhere and (experiment.name == wanted or _holds_sweeps(client, experiment)):
            client.set_experiment_tag(
                experiment.experiment_id, _MOVED_FROM + digest(root)[:8], root
            )
            earlier.add(root)
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        for root in sorted(earlier - {here}):
            _repoint(connection, root, here)


def earlier_places(experiment: Experiment, database: Path, folder: Path) -> Iterator[Path]:
    """Where `folder` was before each move of the store, if the two were moved together."""
    for root in _earlier_roots(experiment):
        with suppress(ValueError):  # Windows has no relative path to another drive
            relative = os.path.relpath(folder, database.parent)
            yield Path(os.path.normpath(_path(root).parent / relative))


def _earlier_roots(experiment: Experiment) -> set[str]:
    return {root for name, root in experiment.tags.items() if name.startswith(_MOVED_FROM)}


def _holds_sweeps(client: MlflowClient, experiment: Experiment) -> bool:
    ids = [experiment.experiment_id]
    return bool(client.search_runs(ids, "tags.sweep_id != ''", ViewType.ALL, max_results=1))


def _repoint(connection: sqlite3.Connection, root: str, here: str) -> None:
    """Finished files that were left behind, as when the database moved alone, are not given up."""
    for table, column, writable in _LOCATIONS:
        beneath = f"instr({column} || '/', ? || '/') = 1"
        rows = f"SELECT rowid, {column}, {writable} FROM {table} WHERE {beneath}"
        for row, old, is_writable in connection.execute(rows, [root]).fetchall():
            new = here + old.removeprefix(root)
            # Unlike pathlib's, this test takes a folder that may not be read for an absent one.
            if is_writable or os.path.exists(_path(new)) or not os.path.exists(_path(old)):  # noqa: PTH110
                connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [new, row])


def _path(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path))
