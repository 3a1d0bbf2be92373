"""Tracking URIs, which can be checked without importing MLflow."""

import os
import re
from pathlib import Path

from osrank.core.errors import OsrankError

_SQLITE = "sqlite:///"


def sqlite_file(uri: str) -> Path | None:
    """The file that a SQLite URI names; None for a server."""
    if not uri.startswith(_SQLITE):
        return None
    return Path(os.path.normpath(Path(uri.removeprefix(_SQLITE)).absolute()))  # as SQLAlchemy does


def sqlite_uri(path: Path) -> str:
    if odd := re.search(r"\?|%[0-9a-fA-F]{2}", str(path)):  # MLflow would open another file
        raise OsrankError(
            f"MLflow cannot keep its store at {path}, because of the {odd[0]!r}; "
            "set tracking.uri=sqlite:///ANOTHER/PATH.db"
        )
    return f"{_SQLITE}{path}"


def absolute_uri(uri: str) -> str:
    """The same store from any working folder."""
    database = sqlite_file(uri)
    return sqlite_uri(database) if database else uri


def runs_page(server: str, experiment_id: str) -> str:
    """Without `workflowType`, the UI opens on its pages for language models."""
    page = f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{server.rstrip('/')}/{page}"
