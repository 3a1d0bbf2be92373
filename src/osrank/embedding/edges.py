"""A coarse map of which way the edges of a face run. It needs no matcher.

Galleries store these maps, so a change to `edge_map` needs a new name for their column.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from osrank.core.arrays import Pixels, Vectors
from osrank.core.hardware import in_threads
from osrank.matchers import MatcherInfo, Network
from osrank.matchers.network import Engine

CELLS = 8  # along each side of the face
WIDTH = 2 * CELLS**2

_SIDE = 112
_FACE = np.s_[40:104, 24:88]  # from the eyebrows to below the mouth
_FLAT = 0.3  # contrast that is added everywhere, so that noise in a flat patch is no edge


def edge_map(crop: Pixels) -> Vectors:
    """For each cell, the mean cosine and sine of twice the angle of the gradient.

    Doubling the angle makes an edge the same whichever side is lighter, and each pixel weighs
    its contrast against that around it. So light and skin tone matter little.
    """
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    light = np.sqrt(cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), dtype="f4")
    x, y = cv2.Sobel(light, -1, 1, 0), cv2.Sobel(light, -1, 0, 1)
    contrast = np.sqrt(x * x + y * y) + 1e-3
    weight = 1 / (contrast * (cv2.GaussianBlur(contrast, (0, 0), 4) + _FLAT))
    edges = cv2.GaussianBlur(np.dstack([(x * x - y * y) * weight, 2 * x * y * weight]), (0, 0), 3)
    cells = cv2.resize(edges[_FACE], (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    return np.asarray(cells, np.float32).ravel()


def edge_maps(crops: Iterable[Pixels]) -> Vectors:
    return np.array(list(in_threads(edge_map, crops)), np.float32).reshape(-1, WIDTH)


def mirrored(maps: Vectors) -> Vectors:
    """The maps (N, WIDTH) that the crops' mirror images would have."""
    cells = maps.reshape(-1, CELLS, CELLS, 2)[:, :, ::-1]
    return (cells * np.array([1, -1], np.float32)).reshape(maps.shape)


def edge_network() -> Network:
    """Gives edge maps as a matcher gives vectors, so that they are made and cached alike."""
    engine = Engine(lambda crops: crops, lambda crops: np.array(list(map(edge_map, crops))), 16)
    return Network(MatcherInfo("edges", "edges"), lambda: engine)
