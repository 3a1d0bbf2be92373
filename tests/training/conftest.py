import logging

import numpy as np
import pandas as pd
import pytest

from osrank.align import Landmarks
from osrank.files.images import decode_image
from osrank.matchers.settings import Mobilefacenet


@pytest.fixture(scope="session")
def mobile(shared):
    weights = shared / "models" / "mobilefacenet_casia.safetensors"
    return Mobilefacenet(weights=weights, precision="float32")  # as in training


@pytest.fixture(scope="session")
def faces(shared):
    """Two aligned crops each of three real subjects, and their names."""
    table = pd.read_csv(shared / "lfw" / "manifest.csv").groupby("subject").head(2)[:6]
    aligner = Landmarks()
    crops = []
    for path, _, *landmarks in table.itertuples(index=False):
        image = decode_image((shared / "lfw" / path).read_bytes())
        crops.append(aligner.crop(image, aligner.find(image, landmarks)[0]))
    return np.stack(crops), list(table.subject)


@pytest.fixture
def warnings(caplog, monkeypatch):
    """What osrank warns of, even after a command has given its log a handler of its own."""
    monkeypatch.setattr(logging.getLogger("osrank"), "propagate", True)
    caplog.set_level(logging.WARNING, "osrank")
    return caplog
