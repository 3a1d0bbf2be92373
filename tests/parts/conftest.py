import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from osrank.core.options import HOME

EXAMPLE = HOME / "examples/mylab"


@pytest.fixture(scope="session")
def booth(tmp_path_factory):
    """Drawn pictures, not faces: six of each of 30 subjects, named as `mylab.Booth` reads them."""
    folder, random = tmp_path_factory.mktemp("booth"), np.random.default_rng(0)
    for subject in range(30):
        look = random.integers(256, size=(5, 5, 3))
        for number in range(6):
            pixels = np.clip(look + random.normal(0, 12, look.shape), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((64, 64)).save(folder / f"person{subject}-{number}.png")
    return folder


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A copy of the example package that can be imported and edited. Gives its config folder."""
    package = shutil.copytree(EXAMPLE / "mylab", tmp_path / "lab/mylab")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=":")
    monkeypatch.setattr("osrank.core.hashing._FIRST_SEEN", {})
    yield package / "conf"
    sys.modules.pop("mylab", None)
