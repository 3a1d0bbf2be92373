"""Coarse maps of a crop's edges, shading and colour, which show damage that a matcher misses.

Galleries store them, so a change to `crop_map` needs a new name for their column.
"""

from collections.abc import Callable, Iterable, Sequence

import cv2
import numpy as np

from osrank.core.arrays import Ints, Pixels, Vectors
from osrank.core.hardware import in_threads
from osrank.matchers import MatcherInfo, Network
from osrank.matchers.network import Engine

EDGES, SHADING, COLOUR, WIDTH = slice(0, 128), slice(128, 256), slice(256, 448), 448

_SIDE, _PLANES, _CELLS = 112, 7, 8
_FACE = np.s_[40:104, 24:88]  # from the eyebrows to below the mouth
_FLAT = 0.3  # contrast that is added everywhere, so that noise in a flat patch counts for little


def crop_map(crop: Pixels) -> Vectors:
    """Seven planes of cells. Each is relative to the face, so light and skin tone matter little.

    - Edges: the cosine and sine of twice the gradient's angle, whichever side is lighter.
    - Shading: light against the surroundings, and contrast, which shows a thin stroke anywhere.
    - Colour: light, red and blue against the surroundings, which show soft patches.
    """
    small = np.sqrt(cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), dtype="f4")
    (red, green, blue), light = cv2.split(small), cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    x, y = cv2.Sobel(light, -1, 1, 0), cv2.Sobel(light, -1, 0, 1)
    contrast = np.sqrt(x * x + y * y) + 1e-3
    weight = 1 / (contrast * (_blurred(contrast, 4) + _FLAT))
    edges = [_cells(each * weight, 3) for each in (x * x - y * y, 2 * x * y)]
    lighter, redder, bluer = (
        _cells(each - _blurred(each, 5), 2) for each in (light, red - green, blue - green)
    )
    shading = np.array([lighter, _cells(contrast, 2) / 3]) / (np.median(contrast[_FACE]) + _FLAT)
    colour = np.array([12 * lighter, 14 * redder, 14 * bluer]) / (light[_FACE].mean() + _FLAT)
    return np.vstack([edges, shading, colour], dtype=np.float32).ravel()


def crop_maps(crops: Iterable[Pixels]) -> Vectors:
    return np.array(list(in_threads(crop_map, crops)), np.float32).reshape(-1, WIDTH)


def maps_on_call(crops: Sequence[Pixels]) -> Callable[[Ints], Vectors]:
    """For `Probes.maps`."""
    return lambda rows: crop_maps(crops[row] for row in rows)


def mirrored(maps: Vectors) -> Vectors:
    """The maps (N, WIDTH) that the crops' mirror images would have."""
    cells = maps.reshape(len(maps), _PLANES, _CELLS, _CELLS)[..., ::-1].copy()
    cells[:, 1] *= -1  # the sines
    return cells.reshape(maps.shape)


def symmetric_halves(maps: Vectors) -> Vectors:
    """(N, planes, rows, columns): the left half of the mean of each map and its mirror image."""
    cells = (maps + mirrored(maps)).reshape(len(maps), _PLANES, _CELLS, _CELLS) / 2
    return cells[..., : _CELLS // 2]


def map_network() -> Network:
    """Gives maps as a matcher gives vectors, so that a sweep makes and caches them alike."""
    engine = Engine(lambda crops: crops, lambda crops: np.array(list(map(crop_map, crops))), 16)
    return Network(MatcherInfo("crop maps", "crop maps"), lambda: engine)


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _cells(plane: np.ndarray, sigma: float) -> np.ndarray:
    face = _blurred(plane, sigma)[_FACE]
    return cv2.resize(face, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
