"""Synthetic damage to a 224-pixel face crop, for `imperfect_galleries.py`.

The gallery's safeguards were developed on the `DEVELOPMENT` kinds alone.
"""

import io
from collections.abc import Callable
from functools import reduce

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy.interpolate import LinearNDInterpolator, RBFInterpolator
from scipy.ndimage import gaussian_filter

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


def _drawn(draw: Callable[[ImageDraw.ImageDraw], object]) -> Damage:
    def change(image: Image.Image) -> Image.Image:
        draw(ImageDraw.Draw(image))
        return image

    return _pillow(change)


def _covered(colour: str, *outlines: list[tuple[int, int]]) -> Damage:
    return _drawn(lambda pen: [pen.polygon(outline, colour) for outline in outlines])


def _stickers(number: int) -> Damage:
    """A few opaque shapes on the eyes, brows, nose, cheeks or mouth, alike on both sides."""
    random, shapes = np.random.default_rng([7, number]), []
    spots = [(36, 103), (36, 103), (36, 80), (0, 140), (45, 150), (0, 163), (0, 184)]
    for x, y in random.permutation(spots)[: random.integers(1, 4)]:
        size, width = random.integers(7, (30, 22)), int(random.integers(2, 9))
        fill, outline = (
            [(0, 0, 0), (255, 255, 255), tuple(random.integers(256, size=3)), None][choice]
            for choice in random.integers((4, 3))
        )
        for centre in ((112 - x, y), (112 + x, y)):
            shapes.append(([*(centre - size), *(centre + size)], fill, outline, width))
    return _drawn(lambda pen: [pen.ellipse(*shape) for shape in shapes])


def _make_up(number: int) -> Damage:
    """Soft, half-transparent colour around the eyes, on the brows, cheeks and lips."""
    random, patches = np.random.default_rng([8, number]), []
    for x, y in ((36, 100), (36, 80), (48, 148), (0, 184)):
        wide, high = random.uniform((14, 5), (34, 18))
        reach = np.hypot((abs(COLUMNS - 112) - x) / wide, (ROWS - y) / high)[..., None]
        cover = random.uniform(0.4, 0.9) * np.exp(-(reach**4))
        patches.append((cover, random.integers(256, size=3) * random.choice([0.2, 1])))
    return lambda crop, _: reduce(lambda face, p: face + p[0] * (p[1] - face), patches, crop)


def _scribble(number: int) -> Damage:
    """A pen's strokes, alike on both sides."""
    random = np.random.default_rng([9, number])
    line, width = random.integers((0, 70), (65, 195), (8, 2)), int(random.integers(2, 6))
    sides = [(line * (side, 1) + (112, 0)).ravel().tolist() for side in (1, -1)]
    return _drawn(lambda pen: [pen.line(each, "navy", width) for each in sides])


def _strokes(line: list[tuple[int, int]], width: int) -> np.ndarray:
    """A mask of a line and its mirror image. Its points count across from the middle."""
    sides = [np.int32(line) * np.int32([side, 1]) + np.int32([112, 0]) for side in (1, -1)]
    return cv2.polylines(np.zeros((SIDE, SIDE), np.uint8), sides, False, 255, width)


def _tinted(
    colour: tuple[int, ...], cover: float, line: list[tuple[int, int]], width: int
) -> Damage:
    share = cover / 255 * cv2.GaussianBlur(_strokes(line, width), (0, 0), 1.2)[..., None]
    return lambda crop, _: crop + share * (np.array(colour) - crop)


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


def _spline(
    seed: int | list[int], mirrored: bool = False, side: int = 6, move: float = 9
) -> Damage:
    """A thin-plate spline through randomly moved knots, the same in all of a camera's photos."""
    knots = np.mgrid[12 : 212 : side * 1j, 12 : 212 : side * 1j].reshape(2, -1).T
    moves = np.random.default_rng(seed).normal(0, move, (side, side, 2))
    if mirrored:
        moves = (moves + moves[::-1] * [-1, 1]) / np.sqrt(2)
    field = RBFInterpolator(knots, moves.reshape(-1, 2))(np.c_[COLUMNS.ravel(), ROWS.ravel()])
    x, y = field.T.reshape(2, SIDE, SIDE)
    return _moved(COLUMNS + x, ROWS + y)


def _camera(number: int) -> Damage:
    """Splines of several scales, most of them symmetric."""
    side, move = [(6, 9), (6, 7), (5, 11), (8, 5.5), (6, 11)][number % 5]
    return _spline([77, number], number % 4 > 0, side, move)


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
    return _shifted(move, paired=number % 2 == 1)


def _crumpled(number: int) -> Damage:
    """A print that is folded into flat triangles."""
    random = np.random.default_rng([3, number])
    corners = np.vstack(
        [random.uniform(20, 204, (24, 2)), [(0, 0), (0, 224), (224, 0), (224, 224)]]
    )
    field = LinearNDInterpolator(corners, random.normal(0, 9, corners.shape))(COLUMNS, ROWS)
    return _shifted(field.transpose(2, 0, 1), paired=number % 2 == 1)


def _rolled_glass(number: int) -> Damage:
    """A pane whose surface is smoothed noise."""
    random = np.random.default_rng([4, number])
    width = random.uniform(10, 24)
    move = gaussian_filter(random.normal(size=(2, SIDE, SIDE)), (0, width, width))
    return _shifted(move * 0.42 * width / move.std(), paired=number % 2 == 1)


def _face_filter(number: int) -> Damage:
    """It swells or shrinks the eyes, the nose, the mouth and the cheeks."""
    random, place = np.random.default_rng([5, number]), COLUMNS + 1j * ROWS
    move = np.zeros_like(place)
    for x, y in ((76, 103), (112, 143), (112, 184), (60, 160)):
        strength, width = random.choice([-1, 1]) * random.uniform(0.3, 0.6), random.uniform(24, 40)
        for offset in (place - complex(each, y) for each in {x, SIDE - x}):
            move += strength * offset * np.exp(-((abs(offset) / width) ** 2))
    return _moved(COLUMNS + move.real, ROWS + move.imag)


def _curved_mirror(number: int) -> Damage:
    """It stretches each row and each column of the picture by an amount of its own."""
    slopes = gaussian_filter(np.random.default_rng([6, number]).normal(size=(2, SIDE)), (0, 12))
    slopes[0] += slopes[0, ::-1]
    x, y = np.exp(0.4 * slopes / slopes.std(axis=1, keepdims=True)).cumsum(axis=1)
    return _moved(*np.meshgrid(x * SIDE / x[-1], y * SIDE / y[-1]))


def _shifted(move: np.ndarray, paired: bool) -> Damage:
    if paired:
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
    "goggles": _drawn(lambda pen: [pen.circle((x, 103), 30, None, "black", 9) for x in (76, 148)]),
    "cartoon eyes": _drawn(
        lambda pen: [pen.circle((x, 103), 15, "black", "white", 9) for x in (76, 148)]
    ),
    "whiskers": _drawn(
        lambda pen: [pen.line((40, 150 + y, 184, 150 - y), "black", 3) for y in (-22, 0, 22)]
    ),
    "eyes upturned": lambda crop, _: crop[np.r_[:82, 123:81:-1, 124:SIDE]],
    **{f"stickers {number}": _stickers(number) for number in range(1, 17)},
    **{f"make-up {number}": _make_up(number) for number in range(1, 21)},
    "thick brows": _tinted((30, 20, 15), 0.85, [(16, 84), (40, 76), (62, 84)], 8),
    "fisheye": lambda crop, _: _zoomed(crop, 1.9 - np.hypot(ROWS - 125, COLUMNS - 112) / 130),
    "squashed": _moved(112 + 1.7 * (COLUMNS - 112), ROWS),
    "keystone": _moved(112 + (COLUMNS - 112) * (0.65 + ROWS / 300), ROWS),
    "funhouse mirror": _moved(
        COLUMNS + 10 * np.sin((COLUMNS - 112) / 22) * np.cos(ROWS / 30),
        ROWS + 10 * np.sin(ROWS / 24),
    ),
    "rings": lambda crop, _: _zoomed(crop, 1 / (1 + 0.45 * np.sinc(_RADIUS / 45))),
    **{f"mirror {number}": _mirror(number) for number in range(1, 7)},
    **{f"dents {number}": _dented(number) for number in (*range(1, 9), *range(20, 30))},
    **{f"camera {number}": _camera(number) for number in range(40)},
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
    "posterised": lambda crop, _: cv2.bilateralFilter(crop, 15, 90, 9) // 64 * 64 + 32,
}

HELD_OUT_WARPS: dict[str, Damage] = {
    **{f"camera {number}": _camera(number) for number in range(40, 60)},
    **{f"crumpled {number}": _crumpled(number) for number in range(1, 7)},
    **{f"rolled glass {number}": _rolled_glass(number) for number in range(1, 7)},
    **{f"face filter {number}": _face_filter(number) for number in range(1, 7)},
    **{f"curved mirror {number}": _curved_mirror(number) for number in range(1, 7)},
}
HELD_OUT_MARKS: dict[str, Damage] = {
    **{f"stickers {number}": _stickers(number) for number in range(31, 47)},
    **{f"make-up {number}": _make_up(number) for number in range(21, 33)},
    **{f"scribble {number}": _scribble(number) for number in range(1, 5)},
    "joined brows": _tinted((25, 20, 20), 0.8, [(0, 90), (34, 82), (60, 88)], 9),
    "white brows": _tinted((235, 235, 235), 0.85, [(16, 86), (40, 80), (62, 86)], 10),
    "lipstick": _tinted((150, 10, 40), 0.7, [(0, 184), (24, 184)], 18),
    "dark rings": _tinted((60, 35, 50), 0.55, [(22, 114), (36, 119), (52, 114)], 10),
    "contoured nose": _tinted((70, 45, 30), 0.55, [(16, 96), (10, 120), (13, 146)], 6),
    "goatee": _tinted((30, 25, 20), 0.85, [(0, 165), (30, 170), (32, 200), (0, 212)], 12),
    "no brows": lambda crop, _: cv2.inpaint(crop, _strokes([(14, 82), (62, 82)], 17), 5, 0),
    "eyeliner": _tinted((10, 10, 10), 0.9, [(22, 102), (36, 97), (50, 100), (62, 94)], 3),
    "moustache": _tinted((40, 25, 15), 0.9, [(0, 163), (22, 167), (36, 160)], 9),
    "wrinkles": _tinted((70, 40, 30), 0.5, [(22, 118), (48, 124), (22, 140), (42, 185)], 3),
    "war paint": _tinted((200, 20, 20), 0.7, [(36, 70), (36, 170)], 12),
    "tinted glasses": _tinted((200, 130, 0), 0.45, [(26, 104), (48, 104)], 38),
    "clown's mouth": _tinted((220, 10, 30), 0.85, [(0, 190), (28, 184), (46, 168)], 18),
    "eye patch": _drawn(
        lambda pen: [pen.circle((76, 103), 22, "black"), pen.line((20, 130, 150, 50), "black", 4)]
    ),
    "spectacles": _drawn(
        lambda pen: [
            pen.rounded_rectangle((x, 86, x + 60, 124), 9, None, "black", 5) for x in (48, 116)
        ]
    ),
    "star eyes": _drawn(
        lambda pen: [
            pen.regular_polygon((x, 103, 22), 3, turn, "gold")
            for x in (76, 148)
            for turn in (0, 60)
        ]
    ),
    "pixelated eyes": lambda crop, _: np.where(
        (abs(ROWS - 104) < 24)[..., None], _shrunk(14, Image.Resampling.NEAREST)(crop, _), crop
    ),
}
HELD_OUT |= HELD_OUT_WARPS | HELD_OUT_MARKS
