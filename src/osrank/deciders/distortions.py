"""Damage that a matcher does not notice: a bent or partly covered face.

It reads such a face with confidence, as someone else's, so no general sign of quality shows it.
These few kinds are therefore tried on some enrolled crops, to learn where each moves a vector.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from osrank.core.arrays import Pixels, Vectors, unit
from osrank.degrade.apply import full_size
from osrank.degrade.settings import SIDE

FACES = 6  # of different subjects where possible; more make the directions little better
KINDS = 6

_NOSE = (SIDE / 2, 0.56 * SIDE)


def distorted_pictures(crops: Sequence[Pixels]) -> Pixels:
    """Each crop, followed by its `KINDS` distortions."""
    rows, columns = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    x, y = columns - _NOSE[0], rows - _NOSE[1]
    near_nose = np.exp(-((np.hypot(x, y) / 60) ** 2))
    lenses = [1 + 0.6 * near_nose, 1 - 0.35 * near_nose]  # a wide-angle lens, and its opposite
    zooms = [*((zoom, zoom) for zoom in lenses), (1.4, 1), (1 / 1.4, 1)]  # across and down
    maps = [(_NOSE[0] + x / across, _NOSE[1] + y / down) for across, down in zooms]
    pictures = []
    for crop in map(full_size, crops):
        masked, shaded = crop.copy(), crop.copy()
        masked[125:, 30:-30], shaded[84:124, 36:-36] = 235, 15
        bent = (cv2.remap(crop, *each, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) for each in maps)
        pictures += [crop, *bent, masked, shaded]
    return np.array(pictures, np.uint8)


def distortion_directions(vectors: Vectors) -> Vectors:
    """(KINDS, D), from the vectors of `distorted_pictures`: what each kind adds to any face."""
    views = unit(vectors).reshape(-1, 1 + KINDS, vectors.shape[1])
    clean, distorted = views[:, :1], views[:, 1:]
    return unit((distorted - np.vecdot(distorted, clean)[..., None] * clean).mean(axis=0))
