import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

import osrank  # noqa: F401  (switches off telemetry before anything else is imported)
from tests.fixtures import drawn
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


@pytest.fixture(scope="session", autouse=True)
def stores_from_one_template(tmp_path_factory):
    """Making an MLflow store takes about a second, so this process makes one and copies it."""
    from osrank.tracking import store

    template, create = tmp_path_factory.mktemp("store") / "mlflow.db", store._create_database

    def copy(path):
        if not template.exists():
            create(template)
        shutil.copyfile(template, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "_create_database", copy)
        yield


@pytest.fixture(autouse=True)
def plain_logging(monkeypatch):
    """A command that is run in this process takes over osrank's logger; give it back."""
    logger = logging.getLogger("osrank")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)


@pytest.fixture(scope="session")
def drawn_weights(tmp_path_factory):
    """A generated MobileFaceNet that tells drawn pictures apart."""
    return drawn.write_mobilefacenet(tmp_path_factory.mktemp("drawn") / "mobile.safetensors")


@pytest.fixture(scope="session")
def drawn_onnx(tmp_path_factory):
    """A tiny generated ONNX model that does so too."""
    return drawn.write_onnx(tmp_path_factory.mktemp("drawn") / "squares.onnx")


@pytest.fixture(scope="session")
def drawn_photos(tmp_path_factory):
    """Six drawn pictures of each of twelve subjects, in LFW's layout. They are ready crops."""
    root = tmp_path_factory.mktemp("drawn")
    for name in (f"Subject_{letter}" for letter in "ABCDEFGHIJKL"):
        (root / name).mkdir()
        for number in range(1, 7):
            Image.fromarray(drawn.picture(name, number)).save(
                root / name / f"{name}_{number:04}.jpg"
            )
    return root


@pytest.fixture(scope="session")
def drawn_settings(drawn_onnx):
    """Overrides for a folder of drawn pictures, in the order of `photo_settings`."""
    return "dataset=folders", "align=none", "matcher=onnx", f"matcher.weights={drawn_onnx}"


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
