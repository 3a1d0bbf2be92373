"""Synthetic damage to a 224-pixel face crop, for `imperfect_galleries.py`.

The gallery's safeguards were developed on the `DEVELOPMENT` kinds alone.
"""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy.interpolate import RBFInterpolator

from osrank.core.arrays import Pixels

Damage = Callable[[Pixels, np.random.Generator], np.ndarray]
SIDE = 224
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE].astype(np.float32)


def damaged(crop: Pixels, kind: str, random: np.random.Generator) -> Pixels:
    pixels = np.clip((DEVELOPMENT | HELD_OUT)[kind](crop, random), 0, 255).astype(np.uint8)
    return np.ascontiguousarray(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3))


def _pillow(change: Callable[[Image.Image], Image.Image]) -> Damage:
    return lambda crop, _: np.array(change(Image.fromarray(crop)).convert("RGB"))


def _shrunk(side: int, method: Image.Resampling) -> Damage:
    return _pillow(lambda image: image.resize((side, side)).resize(image.size, method))


def _saved(kind: str, quality: int, side: int = SIDE) -> Damage:
    def change(image: Image.Image) -> Image.Image:
        image.resize((side, side)).save(file := io.BytesIO(), kind, quality=quality)
        return Image.open(file).resize(image.size)

    return _pillow(change)


def _covered(colour: str, *outlines: list[tuple[int, int]]) -> Damage:
    def change(image: Image.Image) -> Image.Image:
        for outline in outlines:
            ImageDraw.Draw(image).polygon(outline, colour)
        return image

    return _pillow(change)


def _box(left: int, top: int, right: int, bottom: int) -> list[tuple[int, int]]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _filtered(kernel: np.ndarray) -> Damage:
    return lambda crop, _: cv2.filter2D(crop, -1, kernel / kernel.sum())


def _moved(x: np.ndarray, y: np.ndarray) -> Damage:
    return lambda crop, _: _remapped(crop, x, y)


def _zoomed(crop: Pixels, factor: float | np.ndarray) -> np.ndarray:
    return _remapped(crop, *(112 + (axis - 112) / factor for axis in (COLUMNS, ROWS)))


def _turned(angle: np.ndarray) -> Damage:
    place = (COLUMNS - 112 + 1j * (ROWS - 125)) * np.exp(1j * angle)
    return _moved(112 + place.real, 125 + place.imag)


def _drops(*centres: tuple[int, int]) -> Damage:
    """Each magnifies what lies behind it."""
    place = COLUMNS + 1j * ROWS
    offsets = [place - complex(*centre) for centre in centres]
    place = place - sum(0.45 * each * np.exp(-((abs(each) / 34) ** 2)) for each in offsets)
    return _moved(place.real, place.imag)


def _spline(camera: int, mirrored: bool = False) -> Damage:
    """A thin-plate spline through randomly moved knots, the same in all of a camera's photos."""
    knots = np.mgrid[12:213:40, 12:213:40].reshape(2, -1).T
    moves = np.random.default_rng(camera).normal(0, 9, (6, 6, 2))
    if mirrored:
        moves = (moves + moves[::-1] * [-1, 1]) / np.sqrt(2)
    field = RBFInterpolator(knots, moves.reshape(-1, 2))(np.c_[COLUMNS.ravel(), ROWS.ravel()])
    x, y = field.T.reshape(2, SIDE, SIDE)
    return _moved(COLUMNS + x, ROWS + y)


def _mirror(number: int) -> Damage:
    """Another funhouse mirror, with its own wavelengths and phases."""
    random = np.random.default_rng([1, number])
    (a, b, c), (p, q) = random.uniform(16, 40, 3), random.uniform(0, 2 * np.pi, 2)
    x = 0.45 * a * np.sin((COLUMNS - 112) / a) * np.cos(ROWS / b + p)
    return _moved(COLUMNS + x, ROWS + 0.42 * c * np.sin(ROWS / c + q))


def _dented(number: int) -> Damage:
    """A sheet of metal with a dozen dents. In every other sheet they come in pairs."""
    random, move = np.random.default_rng([2, number]), np.zeros((2, SIDE, SIDE))
    for x, y, width in random.uniform((40, 60, 22), (184, 210, 50), (12, 3)):
        dent = np.exp(-((np.hypot(COLUMNS - x, ROWS - y) / width) ** 2))
        move += random.normal(0, 0.28 * width, (2, 1, 1)) * dent
    if number % 2:
        move = (move + move[..., ::-1] * [[[-1]], [[1]]]) / np.sqrt(2)
    return _moved(COLUMNS + move[0], ROWS + move[1])


def _remapped(crop: Pixels, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = x.astype(np.float32), y.astype(np.float32)
    return cv2.remap(crop, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _grey(crop: Pixels) -> np.ndarray:
    return cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)


_MASK = [(30, 128), (112, 116), (194, 128), (178, 204), (112, 224), (46, 204)]
_STAMP = cv2.putText(np.zeros((SIDE, SIDE), np.uint8), "COPY", (8, 150), 0, 2.5, 1, 10) > 0
_RADIUS = np.hypot(ROWS - 125, COLUMNS - 112)
_DISC = (np.hypot(*np.ogrid[-11:12, -11:12]) <= 11).astype(np.float32)

DEVELOPMENT: dict[str, Damage] = {
    "blur 5": _pillow(lambda image: image.filter(ImageFilter.GaussianBlur(5))),
    "blur 6.5": _pillow(lambda image: image.filter(ImageFilter.GaussianBlur(6.5))),
    "blur 9": _pillow(lambda image: image.filter(ImageFilter.GaussianBlur(9))),
    "16 pixels": _shrunk(16, Image.Resampling.BICUBIC),
    "18 blocks": _shrunk(18, Image.Resampling.NEAREST),
    "28 blocks": _shrunk(28, Image.Resampling.NEAREST),
    "motion": _filtered(np.eye(25, dtype=np.float32)),
    "noise": lambda crop, random: crop + random.normal(0, 60, crop.shape),
    "dark": lambda crop, random: crop / 16 + random.normal(0, 2, crop.shape),
    "overexposed": lambda crop, _: crop * 3.0,
    "JPEG": _saved("JPEG", 4, 112),
    "four greys": lambda crop, _: _grey(crop) // 64 * 85,
    "mask": _covered("lightblue", _MASK),
    "sunglasses": _covered("black", _box(42, 82, 106, 128), _box(118, 82, 182, 128)),
    "half hidden": _covered("tan", _box(0, 0, 118, 224)),
    "upside down": lambda crop, _: crop[::-1, ::-1],
    "negative": lambda crop, _: 255 - crop,
    "line drawing": _pillow(lambda image: image.convert("L").filter(ImageFilter.CONTOUR)),
    "stripes": lambda crop, _: crop * (ROWS % 12 < 7)[..., None],
    "false colour": lambda crop, _: cv2.applyColorMap(_grey(crop), cv2.COLORMAP_JET),
    "defocus": _filtered(_DISC),
    "smoothed": lambda crop, _: cv2.medianBlur(crop, 21),
    "frosted glass": lambda crop, random: _remapped(
        crop, *(axis + random.uniform(-10, 10, axis.shape) for axis in (COLUMNS, ROWS))
    ),
    "WebP": _saved("WEBP", 5, 48),
    "fax": _pillow(lambda image: image.resize((84, 84)).convert("1").resize(image.size)),
    "photocopy": lambda crop, _: 255 * (_grey(crop) > np.median(_grey(crop))),
    "solarised": _pillow(ImageOps.solarize),
    "embossed": _pillow(lambda image: image.filter(ImageFilter.EMBOSS)),
    "speckled": lambda crop, random: np.where(
        random.random((SIDE, SIDE, 1)) < 0.3, 255 * random.integers(2, size=(SIDE, SIDE, 1)), crop
    ),
    "fog": lambda crop, _: crop * 0.07 + 190,
    "blue light": lambda crop, _: crop * [0.05, 0.2, 1.2],
    "glare": lambda crop, _: (
        crop + 330 * np.exp(-np.hypot(ROWS - 95, COLUMNS - 112) / 70)[..., None]
    ),
    "double exposure": lambda crop, _: crop / 2 + np.roll(crop, (10, 22), (0, 1)) / 2,
    "ripples": _moved(COLUMNS + 7 * np.sin(ROWS / 5), ROWS + 7 * np.sin(COLUMNS / 5)),
    "sideways": lambda crop, _: np.rot90(crop),
    "fence": lambda crop, _: np.where(
        (((ROWS + COLUMNS) % 36 < 6) | ((ROWS - COLUMNS) % 36 < 6))[..., None], 200, crop
    ),
    "hood": _covered("darkgreen", _box(0, 0, 224, 118)),
    "scarf and cap": _covered("darkred", _box(0, 0, 224, 80), _box(0, 130, 224, 224)),
    "fisheye": lambda crop, _: _zoomed(crop, 1.9 - np.hypot(ROWS - 125, COLUMNS - 112) / 130),
    "squashed": _moved(112 + 1.7 * (COLUMNS - 112), ROWS),
    "keystone": _moved(112 + (COLUMNS - 112) * (0.65 + ROWS / 300), ROWS),
    "funhouse mirror": _moved(
        COLUMNS + 10 * np.sin((COLUMNS - 112) / 22) * np.cos(ROWS / 30),
        ROWS + 10 * np.sin(ROWS / 24),
    ),
    "rings": lambda crop, _: _zoomed(crop, 1 / (1 + 0.45 * np.sinc(_RADIUS / 45))),
    **{f"mirror {number}": _mirror(number) for number in range(1, 7)},
    **{f"dents {number}": _dented(number) for number in range(1, 9)},
}

HELD_OUT: dict[str, Damage] = {
    "zoom blur": lambda crop, _: np.mean([_zoomed(crop, 1 + n / 40) for n in range(12)], axis=0),
    "camera shake": _filtered(np.ones((21, 1), np.float32)),
    "interlaced": _moved(COLUMNS + 9 * (ROWS % 4 < 2) - 4.5, ROWS),
    "oversharpened": lambda crop, _: 9.0 * crop - 8.0 * cv2.GaussianBlur(crop, (0, 0), 3),
    "GIF": _pillow(lambda image: image.resize((56, 56)).quantize(4).resize(image.size)),
    "screen": lambda crop, _: crop * (0.65 + 0.35 * np.sin(COLUMNS / 1.3 + ROWS / 4))[..., None],
    "rain": lambda crop, random: np.maximum(
        crop, 255 * cv2.blur(1.0 * (random.random((SIDE, SIDE)) < 0.02), (3, 19))[..., None] * 14
    ),
    "backlit": lambda crop, _: crop * (np.hypot(ROWS - 125, COLUMNS - 112) / 150)[..., None] ** 2,
    "side light": lambda crop, _: crop * (2.5 * (COLUMNS / SIDE) ** 3)[..., None],
    "night vision": lambda crop, random: (
        (_grey(crop) / 3 + random.normal(0, 14, (SIDE, SIDE)))[..., None] * [0.2, 2, 0.2]
    ),
    "colour fringes": lambda crop, _: np.dstack(
        [np.roll(crop[..., n], 14 * (n - 1), axis=1) for n in range(3)]
    ),
    "censor bar": _covered("black", _box(20, 88, 204, 120)),
    "white visor": _covered("white", _box(0, 40, 224, 92), _box(0, 172, 224, 224)),
    "watermark": lambda crop, _: np.where(_STAMP[..., None], crop / 3 + 170, crop),
    "sheared": _moved(COLUMNS + 0.35 * (ROWS - 125), ROWS),
    "face paint": _covered("red", _box(94, 128, 130, 156), _box(70, 174, 154, 198)),
    "false beard": _covered("black", [(36, 150), (112, 160), (188, 150), (150, 224), (74, 224)]),
    "rolling shutter": _moved(COLUMNS + (ROWS - 125) ** 2 / 250, ROWS),
    "creased print": _moved(COLUMNS, ROWS + 16 * np.tanh((ROWS - 150) / 12) + 8),
    "beauty filter": _moved(
        112 + (COLUMNS - 112) * (1 + np.maximum(ROWS - 130, 0) / 350),
        103 + (ROWS - 103) * (1 - 0.35 * np.exp(-(((ROWS - 103) / 25) ** 2))),
    ),
    "spline 1": _spline(1),
    "spline 2": _spline(2),
    "spline 3": _spline(3),
    "mirrored spline 1": _spline(4, mirrored=True),
    "mirrored spline 2": _spline(5, mirrored=True),
    "long waves": _moved(COLUMNS + 13 * np.sin(COLUMNS / 33 + 1), ROWS + 14 * np.cos(ROWS / 35)),
    "short waves": _moved(COLUMNS + 6 * np.sin(COLUMNS / 14), ROWS + 7 * np.sin(ROWS / 15 + 2)),
    "slanted waves": _moved(
        COLUMNS + 9 * np.sin((COLUMNS + ROWS) / 30), ROWS + 9 * np.cos((COLUMNS - 2 * ROWS) / 45)
    ),
    "swirl": _turned(0.8 * np.exp(-((_RADIUS / 70) ** 2))),
    "pincushion": lambda crop, _: _zoomed(crop, 1 / (1.45 - _RADIUS / 240)),
    "tilted print": _moved(
        *(112 + (axis - 112) / (1 + (COLUMNS + ROWS - 224) / 450) for axis in (COLUMNS, ROWS))
    ),
    "sheared upwards": _moved(COLUMNS, ROWS + 0.35 * (COLUMNS - 112)),
    "drops on the lens": _drops((76, 103), (148, 103), (112, 184)),
    "spline 4": _spline(6),
    "spline 5": _spline(7),
    "mirrored spline 3": _spline(8, mirrored=True),
    "mirrored spline 4": _spline(9, mirrored=True),
    "bullseye pane": lambda crop, _: _zoomed(crop, 1 / (1 - 0.4 * np.sinc(_RADIUS / 55))),
    "drops on the cheeks": _drops((66, 150), (158, 150), (112, 80)),
    "wrung": _turned(0.3 * np.sin(_RADIUS / 25)),
    "hourglass": _moved(112 + (COLUMNS - 112) * (1 + 0.3 * np.cos((ROWS - 145) / 28)), ROWS),
}
