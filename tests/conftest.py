import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import osrank  # noqa: F401  (switches off telemetry before anything else is imported)
from tests.needs import absent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

# A run in the background inherits an ignored SIGINT, and would pass that on to its children.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real faces, small models and golden outputs beside the checkout."""
    if not SHARED.is_dir():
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


@pytest.fixture(scope="session")
def few_photos(shared, tmp_path_factory):
    """Six real photos of each of twelve subjects, a folder for each."""
    root = tmp_path_factory.mktemp("photos")
    subjects = [sorted(folder.iterdir()) for folder in sorted((shared / "lfw/images").iterdir())]
    for photos in [photos for photos in subjects if len(photos) >= 6][:12]:
        (root / photos[0].parent.name).mkdir()
        for photo in photos[:6]:
            shutil.copyfile(photo, root / photo.parent.name / photo.name)
    return root


@pytest.fixture(scope="session")
def photo_settings(shared):
    """Overrides for a folder of photos with the small real models."""
    return (
        "dataset=folders",
        f"align.weights={shared}/models/face_detection_yunet_2023mar.onnx",
        "matcher=onnx",
        f"matcher.weights={shared}/models/mobilefacenet_ms1m.onnx",
    )


@pytest.fixture(scope="session")
def cases(shared, tmp_path_factory):
    """Imperfect galleries, probes and files, made from real photos. Tests must not change them."""
    folder = tmp_path_factory.mktemp("cases") / "inputs"
    subprocess.run([sys.executable, shared / "cases/build.py", folder], check=True)
    return folder
