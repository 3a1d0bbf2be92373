"""Geometry: a face in a photo, what the detector sees of it, and its square crop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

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


@dataclass(frozen=True, slots=True)
class Face:
    """Coordinates are pixels of the photo as it is displayed."""

    box: tuple[float, float, float, float]  # x, y, width, height
    landmarks: tuple[float, ...] | None = None  # x1, y1 ... x5, y5: eyes, nose, mouth corners
    score: float = 1.0
    turn: float = 0.0  # degrees anticlockwise that the photo was turned to see this face upright

    @property
    def centre(self) -> tuple[float, float]:
        x, y, width, height = self.box
        return x + width / 2, y + height / 2

    @property
    def area(self) -> float:
        return self.box[2] * self.box[3]

    @property
    def size(self) -> float:
        return max(self.box[2:])

    def overlaps(self, other: "Face") -> bool:
        """Whether the middle of one lies well inside the other, as no two real faces do."""
        return math.dist(self.centre, other.centre) < 0.4 * max(self.size, other.size)


Choose = Callable[[Sequence[Face]], Face]


def turned_sides(width: float, height: float, turn: float) -> tuple[float, float]:
    """A box keeps to the photo's axes, so its sides swap when the face is nearer to sideways."""
    return (height, width) if round(turn / 90) % 2 else (width, height)


def central(faces: Sequence[Face], shape: Sequence[int]) -> Face:
    """The face nearest the middle of an image of this shape (height, width, ...).

    A face that is tiny both in the image and beside the largest is background, and is passed over.
    """
    least = min(max(shape[:2]) / 40, largest(faces).size / 4)
    middle = shape[1] / 2, shape[0] / 2
    near = (face for face in faces if face.size >= least)
    return min(near, key=lambda face: math.dist(face.centre, middle))


def largest(faces: Sequence[Face]) -> Face:
    return max(faces, key=lambda face: face.area)


@dataclass(frozen=True, slots=True)
class View:
    """A photo, or a part of it, scaled and perhaps turned."""

    pixels: Pixels
    to_photo: Floats  # 2 x 3
    turn: float = 0.0  # degrees anticlockwise

    @classmethod
    def of(cls, image: Pixels, scale: float, origin: Floats | float = 0.0) -> "View":
        """`origin` is where `image` starts in the whole photo."""
        small, step = rescale(image, scale)
        return cls(small, np.column_stack([np.diag(step), origin + (step - 1) / 2]))

    @classmethod
    def around(cls, image: Pixels, face: Face, reach: float, scale: float) -> "View":
        """What lies within `reach` pixels of the middle of a face."""
        part, origin = region(image, np.subtract(face.centre, reach), np.add(face.centre, reach))
        return cls.of(part, scale, origin)

    def turned(self, turn: float, centre: Sequence[float], size: Sequence[int]) -> "View":
        """A window of this size (width, height) on a point of the photo, black beyond the view."""
        middle = cv2.invertAffineTransform(self.to_photo) @ (*centre, 1)
        matrix = cv2.getRotationMatrix2D(middle.tolist(), turn, 1)
        matrix[:, 2] += (np.array(size) - 1) / 2 - middle
        pixels = np.asarray(cv2.warpAffine(self.pixels, matrix, size), np.uint8)
        back = np.vstack([cv2.invertAffineTransform(matrix), (0, 0, 1)])
        return View(pixels, self.to_photo @ back, self.turn + turn)

    def locate(self, box: Floats, landmarks: Floats, score: float) -> Face:
        """A face that is upright in this view, as it lies in the photo."""
        linear, shift = self.to_photo[:, :2], self.to_photo[:, 2]
        x, y = (linear @ (box[:2] + box[2:] / 2) + shift).tolist()
        width, height = (box[2:] * np.hypot(*linear)).tolist()
        width, height = turned_sides(width, height, self.turn)
        points = tuple((landmarks @ linear.T + shift).ravel().tolist())
        return Face((x - width / 2, y - height / 2, width, height), points, score, self.turn)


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


def roll(face: Face) -> float:
    """Degrees anticlockwise that the photo is turned by the warp to the template."""
    assert face.landmarks is not None
    cosine, sine = template_matrix(face.landmarks)[0, :2]
    return math.degrees(math.atan2(sine, cosine))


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
    view = View.of(part, scale, origin)
    return view.pixels, matrix @ np.vstack([view.to_photo, (0, 0, 1)])


def cut_box(image: Pixels, face: Face, margin: float) -> Pixels:
    """The box and its margin, clipped to the photo and stretched square, as FaceNet's were."""
    corner, size = np.array(face.box[:2]), np.array(face.box[2:])
    if face.turn:
        image, corner, size = _stand_up(image, face, margin)
    part, _ = region(image, corner - margin * size, corner + (1 + margin) * size)
    return resize(part, CROP, CROP)


def _stand_up(image: Pixels, face: Face, margin: float) -> tuple[Pixels, Floats, Floats]:
    """The part of the photo about a turned face, upright, and the box's corner and size in it."""
    reach, scale = face.size * (1 + 2 * margin), min(1, CROP / min(face.box[2:]))
    view = View.around(image, face, reach, scale)
    side = math.ceil(2 * reach * scale)
    upright = view.turned(face.turn, face.centre, (side, side))
    height, width = image.shape[:2]
    edges = np.array([[x, y, 1] for x in (0, width) for y in (0, height)])
    edges = edges @ cv2.invertAffineTransform(upright.to_photo).T
    part, origin = region(upright.pixels, edges.min(axis=0), edges.max(axis=0))
    size = np.multiply(turned_sides(*face.box[2:], face.turn), scale)
    return part, (side - 1 - size) / 2 - origin, size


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
