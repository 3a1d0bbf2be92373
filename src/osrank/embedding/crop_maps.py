"""Coarse maps of a crop's edges and shading, which show damage that a matcher does not notice.

Galleries store them, so a change to `crop_map` needs a new name for their column.
"""

from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from osrank.core.arrays import Ints, Pixels, Vectors
from osrank.core.hardware import in_threads
from osrank.matchers import MatcherInfo, Network
from osrank.matchers.network import Engine

# A map has two numbers for each of 8 x 8 cells, and then one for each of 16 x 16.
EDGES, SHADING, WIDTH = slice(0, 128), slice(128, 384), 384

_SIDE = 112
_FACE = np.s_[40:104, 24:88]  # from the eyebrows to below the mouth
_FLAT = 0.3  # contrast that is added everywhere, so that noise in a flat patch counts for little


def crop_map(crop: Pixels) -> Vectors:
    """Both parts are relative to the face's own contrast, so light and skin tone matter little.

    The edges are the cosine and sine of twice the gradient's angle, which are the same whichever
    side is lighter. The shading is how much lighter each cell is than its surroundings.
    """
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    light = np.sqrt(cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), dtype="f4")
    x, y = cv2.Sobel(light, -1, 1, 0), cv2.Sobel(light, -1, 0, 1)
    contrast = np.sqrt(x * x + y * y) + 1e-3
    weight = 1 / (contrast * (_blurred(contrast, 4) + _FLAT))
    edges = _blurred(np.dstack([(x * x - y * y) * weight, 2 * x * y * weight]), 3)
    shading = _blurred(light - _blurred(light, 5), 1) / (np.median(contrast[_FACE]) + _FLAT)
    return np.concatenate([_cells(edges, 8), _cells(shading, 16)])


def crop_maps(crops: Iterable[Pixels]) -> Vectors:
    return np.array(list(in_threads(crop_map, crops)), np.float32).reshape(-1, WIDTH)


def maps_on_call(crops: Sequence[Pixels]) -> Callable[[Ints], Vectors]:
    """For `Probes.maps`."""
    return lambda rows: crop_maps(crops[row] for row in rows)


def mirrored(maps: Vectors) -> Vectors:
    """The maps (N, WIDTH) that the crops' mirror images would have."""
    edges = maps[:, EDGES].reshape(-1, 8, 8, 2)[:, :, ::-1] * np.array([1, -1], np.float32)
    shading = maps[:, SHADING].reshape(-1, 16, 16)[:, :, ::-1]
    return np.hstack([part.reshape(len(maps), -1) for part in (edges, shading)])


def map_network() -> Network:
    """Gives maps as a matcher gives vectors, so that a sweep makes and caches them alike."""
    engine = Engine(lambda crops: crops, lambda crops: np.array(list(map(crop_map, crops))), 16)
    return Network(MatcherInfo("crop maps", "crop maps"), lambda: engine)


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _cells(values: np.ndarray, side: int) -> Vectors:
    cells = cv2.resize(values[_FACE], (side, side), interpolation=cv2.INTER_AREA)
    return np.asarray(cells, np.float32).ravel()
