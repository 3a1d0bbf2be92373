"""Geometry: from a face in a photo to a square crop."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from osrank.align.faces import Face
from osrank.core.arrays import Floats, Pixels

CROP = 224

# ArcFace's template at 112 pixels: the eyes, nose and mouth corners, each pair left first.
TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
_ALIASES_BELOW = 0.8  # the scale at which bilinear sampling starts to skip detail


def similarity(points: Floats, targets: Floats) -> Floats:
    """The 2 x 3 turn, scale and shift, without reflection, that best takes points to targets."""
    # As complex numbers a similarity is z -> a z + b, so least squares has a closed form.
    source, target = (p[:, 0] + 1j * p[:, 1] for p in (points, targets))
    centred = source - source.mean()
    a = (centred.conj() * target).sum() / (np.abs(centred) ** 2).sum()
    b = target.mean() - a * source.mean()
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])


def template_matrix(landmarks: Sequence[float]) -> Floats:
    return similarity(np.reshape(landmarks, (5, 2)).astype(float), TEMPLATE * (CROP / 112))


def warp_to_template(image: Pixels, face: Face) -> Pixels:
    """Bilinear, with black where the photo ends."""
    assert face.landmarks is not None
    matrix = template_matrix(face.landmarks)
    scale = math.hypot(*matrix[:, 0])
    if scale < _ALIASES_BELOW:
        image, matrix = _shrink_first(image, matrix, scale)
    return np.asarray(cv2.warpAffine(image, matrix, (CROP, CROP), flags=cv2.INTER_LINEAR), np.uint8)


def _shrink_first(image: Pixels, matrix: Floats, scale: float) -> tuple[Pixels, Floats]:
    """Average the part that the crop covers down to the crop's scale, and adjust the matrix."""
    corners = np.array([[x, y, 1] for x in (-2, CROP + 2) for y in (-2, CROP + 2)])
    covered = corners @ cv2.invertAffineTransform(matrix).T
    part, origin = region(image, covered.min(axis=0), covered.max(axis=0))
    small, step = rescale(part, scale)
    back = np.diag([*step, 1.0])
    back[:2, 2] = origin + (step - 1) / 2
    return small, matrix @ back


def cut_box(image: Pixels, face: Face, margin: float) -> Pixels:
    """The box and its margin, clipped to the photo and stretched square, as FaceNet's were."""
    corner, size = np.array(face.box[:2]), np.array(face.box[2:])
    part, _ = region(image, corner - margin * size, corner + (1 + margin) * size)
    return resize(part, CROP, CROP)


def square(image: Pixels) -> Pixels:
    """A ready crop, no larger than CROP, centred on black if it is not square."""
    if max(image.shape[:2]) > CROP:
        image, _ = rescale(image, CROP / max(image.shape[:2]))
    height, width = image.shape[:2]
    if height == width:
        return image
    side = max(height, width)
    top, left = (side - height) // 2, (side - width) // 2
    return np.pad(image, ((top, side - height - top), (left, side - width - left), (0, 0)))


def region(image: Pixels, low: Floats, high: Floats) -> tuple[Pixels, Floats]:
    """The pixels between two corners (x, y), never none, and where they start."""
    size = np.array(image.shape[1::-1])
    start = np.clip(np.rint(low), 0, size - 1).astype(int)
    stop = np.clip(np.rint(high), start + 1, size).astype(int)
    return image[start[1] : stop[1], start[0] : stop[0]], start.astype(float)


def rescale(image: Pixels, scale: float) -> tuple[Pixels, Floats]:
    """The image at about `scale`, and how many old pixels (x, y) a new one spans."""
    size = np.array(image.shape[1::-1])
    width, height = (max(1, round(side * scale)) for side in size)
    return resize(image, width, height), size / (width, height)


def resize(image: Pixels, width: int, height: int) -> Pixels:
    """Area averaging along a side that shrinks, bilinear along one that grows."""
    reduced = min(width, image.shape[1]), min(height, image.shape[0])
    for size, method in ((reduced, cv2.INTER_AREA), ((width, height), cv2.INTER_LINEAR)):
        if size != image.shape[1::-1]:
            image = np.asarray(cv2.resize(image, size, interpolation=method), np.uint8)
    return np.ascontiguousarray(image)
