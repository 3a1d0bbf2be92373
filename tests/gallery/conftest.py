import logging
import shutil
import signal

import pytest

from osrank import Gallery
from osrank.align import NoAlign, Yunet
from osrank.matchers.settings import Onnx
from tests.gallery.people import names, people


@pytest.fixture(autouse=True)
def process_as_it_was():
    """The command's entry point takes over logging and SIGTERM."""
    log, handler = logging.getLogger("osrank"), signal.getsignal(signal.SIGTERM)
    before = log.handlers, log.propagate
    yield
    log.handlers, log.propagate = before
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def gallery(tmp_path):
    """Forty simulated people, with four vectors each."""
    made = Gallery(tmp_path / "gallery")
    made.enrol(people(names(40)))
    return made


@pytest.fixture(scope="session")
def drawn_folder(tmp_path_factory, drawn_photos, drawn_onnx):
    folder = tmp_path_factory.mktemp("drawn") / "gallery"
    Gallery(folder, matcher=Onnx(weights=drawn_onnx), align=NoAlign()).enrol(drawn_photos)
    return folder


@pytest.fixture
def drawn_gallery(drawn_folder, tmp_path):
    """Twelve subjects with six drawn pictures each, and their crops."""
    return Gallery(shutil.copytree(drawn_folder, tmp_path / "drawn"))


@pytest.fixture(scope="session")
def networks(shared):
    return {
        "matcher": Onnx(weights=shared / "models/mobilefacenet_ms1m.onnx"),
        "align": Yunet(weights=shared / "models/face_detection_yunet_2023mar.onnx"),
    }


@pytest.fixture(scope="session")
def albums(shared):
    """The photos of each real subject."""
    return {
        folder.name: sorted(folder.glob("*.jpg"))
        for folder in sorted((shared / "lfw/images").iterdir())
    }


@pytest.fixture(scope="session")
def real_folder(tmp_path_factory, albums, networks):
    """Twelve real subjects with four photos each. The source photos are deleted afterwards."""
    root = tmp_path_factory.mktemp("real")
    for name in list(albums)[:12]:
        (root / "photos" / name).mkdir(parents=True)
        for photo in albums[name][:4]:
            shutil.copy(photo, root / "photos" / name)
    Gallery(root / "gallery", **networks).enrol(root / "photos", face="central")
    shutil.rmtree(root / "photos")
    return root / "gallery"


@pytest.fixture
def real(real_folder, tmp_path):
    """A copy in another place, so every test with it also tests a moved gallery."""
    return Gallery(shutil.copytree(real_folder, tmp_path / "real"))
