import logging

import numpy as np
import pytest

from osrank.matchers.settings import Mobilefacenet
from tests.fixtures import drawn


@pytest.fixture(scope="session")
def mobile(drawn_weights):
    return Mobilefacenet(weights=drawn_weights, precision="float32")  # as in training


@pytest.fixture(scope="session")
def faces():
    """Two drawn crops each of three subjects, and their names."""
    names = [name for name in ("Ada Adams", "Bo Brown", "Cyd Clark") for _ in range(2)]
    pictures = np.stack([drawn.picture(name, row) for row, name in enumerate(names)])
    return pictures.repeat(2, axis=1).repeat(2, axis=2), names  # as large as an aligner's


@pytest.fixture
def warnings(caplog, monkeypatch):
    """What osrank warns of, even after a command has given its log a handler of its own."""
    monkeypatch.setattr(logging.getLogger("osrank"), "propagate", True)
    caplog.set_level(logging.WARNING, "osrank")
    return caplog
