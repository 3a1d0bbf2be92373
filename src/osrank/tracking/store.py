"""Reaching the MLflow store, and making it where there is none."""

import logging
import os
import shutil
import signal
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from osrank.core.errors import OsrankError
from osrank.files.atomic import replacing
from osrank.tracking.address import sqlite_file, sqlite_uri
from osrank.tracking.moving import artifact_root, follow_move

# MLflow would otherwise retry a lost server for minutes, and print links among the results.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # its errors are raised as well

_MLFLOWS_DEFAULT = "0"  # the id of the empty experiment that every store has
_MOST_OFFERED = 20


class TrackingError(OsrankError):
    """MLflow could not be reached, or refused."""


@contextmanager
def reaching(uri: str) -> Iterator[None]:
    """Turn any failure of the store into one line, which holds no password."""
    gets_signals = threading.current_thread() is threading.main_thread()
    try:
        with _uninterrupted() if sqlite_file(uri) and gets_signals else nullcontext():
            yield
    except ModuleNotFoundError as error:
        raise TrackingError(
            f"MLflow needs the package {error.name} to reach this experiment's artifacts; "
            "install it, or use a new tracking.experiment on a server with --artifacts-destination"
        ) from error
    except Exception as error:
        from_a_cloud = type(error).__module__.startswith(("boto", "google", "azure"))
        expected = MlflowException | SQLAlchemyError | sqlite3.Error | OSError
        if not (from_a_cloud or isinstance(error, expected)):
            raise
        cause: BaseException = error
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        place = sqlite_file(uri) or urlsplit(uri).netloc.rpartition("@")[2]
        reason = str(cause).replace(uri, str(place)).partition("\n")[0][:200]
        raise TrackingError(
            f"cannot use MLflow at {place} ({reason}); check tracking.uri"
        ) from error


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM. A write that they cut short can leave the database locked."""
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _frame: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


@cache
def client_for(uri: str) -> MlflowClient:
    return MlflowClient(uri)


def open_experiment(uri: str, name: str) -> str:
    """The experiment's id. Several processes may ask for a new one at once."""
    with _opened(uri, name) as client:
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = artifact_root(database) if (database := sqlite_file(uri)) else None
            try:
                return str(client.create_experiment(name, artifact_location=artifacts))
            except MlflowException:  # another sweep may have just made it
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
        return _active_id(experiment)


def find_experiment(uri: str, name: str) -> str:
    """The id of an experiment that must be there already."""
    if (database := sqlite_file(uri)) and not database.exists():
        raise OsrankError(f"there are no runs in {database}; try `osrank run`, or set tracking.uri")
    with _opened(uri, name) as client:
        if experiment := client.get_experiment_by_name(name):
            return _active_id(experiment)
        newest = client.search_experiments(max_results=_MOST_OFFERED)
    names = [each.name for each in newest if each.experiment_id != _MLFLOWS_DEFAULT]
    advice = f"set tracking.experiment to one of {', '.join(names)}"
    raise OsrankError(
        f"there is no MLflow experiment {name!r}; {advice if names else 'try `osrank run`'}"
    )


@contextmanager
def _opened(uri: str, experiment: str) -> Iterator[MlflowClient]:
    """A SQLite store is made if need be, knows where it now lies, and is locked meanwhile."""
    database = sqlite_file(uri)
    with reaching(uri):
        if database:
            database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{database}.lock") if database else nullcontext():
            if database and not database.exists():
                _create_database(database)
            elif database:
                follow_move(client_for(uri), database, experiment)
            yield client_for(uri)


def _create_database(path: Path) -> None:
    """Under another name, since MLflow cannot finish a store that was left half made."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder, replacing(path) as draft:
        MlflowClient(sqlite_uri(made := Path(folder, "new.db"))).search_experiments()
        shutil.copyfile(made, draft)  # MLflow keeps its file open, which Windows cannot rename


def _active_id(experiment: Experiment) -> str:
    if experiment.lifecycle_stage == "deleted":
        raise OsrankError(
            f"the MLflow experiment {experiment.name!r} was deleted; "
            "restore it, or set tracking.experiment"
        )
    return str(experiment.experiment_id)
