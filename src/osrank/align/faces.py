"""A face in an image, and the choice of one among several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Face:
    """Coordinates are pixels of the upright image."""

    box: tuple[float, float, float, float]  # x, y, width, height
    landmarks: tuple[float, ...] | None = None  # x1, y1 ... x5, y5: eyes, nose, mouth corners
    score: float = 1.0

    @property
    def centre(self) -> tuple[float, float]:
        x, y, width, height = self.box
        return x + width / 2, y + height / 2

    @property
    def area(self) -> float:
        return self.box[2] * self.box[3]


def central(faces: Sequence[Face], shape: Sequence[int]) -> Face:
    """The face nearest the middle of an image of this shape (height, width, ...)."""
    return min(faces, key=lambda face: math.dist(face.centre, (shape[1] / 2, shape[0] / 2)))


def largest(faces: Sequence[Face]) -> Face:
    return max(faces, key=lambda face: face.area)
