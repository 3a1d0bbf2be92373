"""A face in an image, and the choice of one among several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass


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
