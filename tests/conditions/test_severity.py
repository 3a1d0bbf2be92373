import csv

import cv2
import numpy as np
import pytest

from osrank.align import Face
from osrank.align.geometry import warp_to_template
from osrank.conditions import Turbulence
from osrank.core.arrays import unit
from osrank.files.images import decode_image
from osrank.matchers.settings import Onnx


@pytest.mark.slow
def test_default_turbulence_is_as_severe_as_the_papers_simulator(shared):
    rows = list(csv.reader((shared / "lfw/manifest.csv").read_text().splitlines()))[1::35][:100]
    clean = [
        warp_to_template(
            decode_image((shared / "lfw" / path).read_bytes()),
            Face((0, 0, 250, 250), tuple(map(float, points))),
        )
        for path, _, *points in rows
    ]
    degraded = [Turbulence().apply(crop, seed) for seed, crop in enumerate(clean)]
    matcher = Onnx(weights=shared / "models/mobilefacenet_ms1m.onnx").load("cpu")
    before, after = (unit(matcher.embed(np.stack(crops))) for crops in (clean, degraded))
    psnr, cosine = np.mean(list(map(cv2.PSNR, clean, degraded))), (before * after).sum(1).mean()
    print(f"PSNR {psnr:.1f} dB, cosine {cosine:.2f}")
    assert psnr == pytest.approx(26.9, abs=1)
    assert cosine == pytest.approx(0.80, abs=0.04)
