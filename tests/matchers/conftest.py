import shutil

import numpy as np
import pytest

from osrank.matchers import Matcher, exported
from osrank.matchers.settings import Mobilefacenet, Onnx
from tests.goldens import GOLDENS, write_golden


@pytest.fixture(scope="session")
def golden_settings(shared, tmp_path_factory):
    """Settings for a golden's checkpoint, which is written on first use."""
    folder = tmp_path_factory.mktemp("goldens")

    def settings(name, **changes):
        weights = write_golden(shared, name, folder)
        return Matcher.option(GOLDENS[name][0], **{"weights": weights} | changes)

    yield settings
    shutil.rmtree(folder)  # gigabytes


@pytest.fixture(scope="session")
def mobile(drawn_weights):
    return Mobilefacenet(weights=drawn_weights)


@pytest.fixture(scope="session")
def tiny_onnx(drawn_onnx):
    return Onnx(weights=drawn_onnx)


@pytest.fixture(scope="session")
def real_mobile(shared):
    return Mobilefacenet(weights=shared / "models" / "mobilefacenet_casia.safetensors")


@pytest.fixture(scope="session")
def real_onnx(shared):
    return Onnx(weights=shared / "models" / "mobilefacenet_ms1m.onnx")


@pytest.fixture
def crops():
    return np.random.default_rng(0).integers(256, size=(5, 112, 112, 3), dtype=np.uint8)


@pytest.fixture
def eager(monkeypatch):
    """Run networks in PyTorch, as where the fast path fails its check."""
    monkeypatch.setattr(exported, "fastest_safe", lambda key, choice, reference, _: reference())
