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

EDGES, SHADING, WIDTH = slice(0, 128), slice(128, 256), 256  # each has two numbers for a cell

_SIDE, _CELLS = 112, 8
_FACE = np.s_[40:104, 24:88]  # from the eyebrows to below the mouth
_FLAT = 0.3  # contrast that is added everywhere, so that noise in a flat patch counts for little


def crop_map(crop: Pixels) -> Vectors:
    """Both parts are relative to the face's own contrast, so light and skin tone matter little.

    The edges are the cosine and sine of twice the gradient's angle, which are the same whichever
    side is lighter. The shading is how much lighter a cell is than its surroundings, and how much
    contrast it has, which shows a thin stroke wherever in the cell that falls.
    """
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    light = np.sqrt(cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), dtype="f4")
    x, y = cv2.Sobel(light, -1, 1, 0), cv2.Sobel(light, -1, 0, 1)
    contrast = np.sqrt(x * x + y * y) + 1e-3
    weight = 1 / (contrast * (_blurred(contrast, 4) + _FLAT))
    edges = _blurred(np.dstack([(x * x - y * y) * weight, 2 * x * y * weight]), 3)
    shading = _blurred(np.dstack([light - _blurred(light, 5), contrast / 3]), 2)
    return np.concatenate([_cells(edges), _cells(shading) / (np.median(contrast[_FACE]) + _FLAT)])


def crop_maps(crops: Iterable[Pixels]) -> Vectors:
    return np.array(list(in_threads(crop_map, crops)), np.float32).reshape(-1, WIDTH)


def maps_on_call(crops: Sequence[Pixels]) -> Callable[[Ints], Vectors]:
    """For `Probes.maps`."""
    return lambda rows: crop_maps(crops[row] for row in rows)


def mirrored(maps: Vectors) -> Vectors:
    """The maps (N, WIDTH) that the crops' mirror images would have."""
    cells = maps.reshape(-1, 2, _CELLS, _CELLS, 2)[..., ::-1, :].copy()
    cells[:, 0, ..., 1] *= -1  # the sines
    return cells.reshape(maps.shape)


def map_network() -> Network:
    """Gives maps as a matcher gives vectors, so that a sweep makes and caches them alike."""
    engine = Engine(lambda crops: crops, lambda crops: np.array(list(map(crop_map, crops))), 16)
    return Network(MatcherInfo("crop maps", "crop maps"), lambda: engine)


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _cells(values: np.ndarray) -> Vectors:
    cells = cv2.resize(values[_FACE], (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    return np.asarray(cells, np.float32).ravel()
