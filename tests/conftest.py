import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

import osrank  # noqa: F401  (switches off telemetry before anything else is imported)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real faces, small models and golden outputs beside the checkout."""
    if not SHARED.is_dir():
        absent = pytest.fail if os.environ.get("CI") else pytest.skip
        absent("the reference folder ../shared is absent")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keep every test out of the user's own cache and tracking server."""
    os.environ["OSRANK_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("OSRANK_TRACKING_URI", None)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OSRANK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def plain_logging(monkeypatch):
    """A command that is run in this process takes over osrank's logger; give it back."""
    logger = logging.getLogger("osrank")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
