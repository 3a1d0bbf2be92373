"""A face in an image, and the choice of one among several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_BACKGROUND_OF_PHOTO, _BACKGROUND_OF_LARGEST = 1 / 40, 1 / 4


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
        """Whether either box holds the middle of the other."""
        return all(
            abs(self.centre[axis] - other.centre[axis])
            < max(self.box[2 + axis], other.box[2 + axis]) / 2
            for axis in (0, 1)
        )


def turned_sides(width: float, height: float, turn: float) -> tuple[float, float]:
    """A box keeps to the photo's axes, so its sides swap when the face is nearer to sideways."""
    return (height, width) if round(turn / 90) % 2 else (width, height)


def background_size(faces: Sequence[Face], shape: Sequence[int]) -> float:
    """The size under which a face is background: tiny in the photo, and beside the largest."""
    return min(max(shape[:2]) * _BACKGROUND_OF_PHOTO, largest(faces).size * _BACKGROUND_OF_LARGEST)


def central(faces: Sequence[Face], shape: Sequence[int]) -> Face:
    """The face nearest the middle of an image of this shape, leaving the background aside."""
    least, middle = background_size(faces, shape), (shape[1] / 2, shape[0] / 2)
    near = (face for face in faces if face.size >= least)
    return min(near, key=lambda face: math.dist(face.centre, middle))


def largest(faces: Sequence[Face]) -> Face:
    return max(faces, key=lambda face: face.area)
