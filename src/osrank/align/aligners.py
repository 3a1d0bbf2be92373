"""What an aligner is, and osrank's own."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from osrank.align.detection import Search
from osrank.align.geometry import Choose, Face, cut_box, square, template_matrix, warp_to_template
from osrank.align.yunet import Detector
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.core.parts import IN_CONF, Part, Rate

CropStyle = Literal["template", "box"]

_VERSION = 1  # raise it only when new crops cannot match old ones: saved galleries are then refused
_MAX_ENLARGEMENT = 50  # past it the eyes are under two pixels apart


class Aligner(Part):
    """Subclass this and write `find`. Several threads may call it at once."""

    config_group = "align"
    style: ClassVar[CropStyle | None] = "template"  # None: unknown, as for ready crops
    failure: ClassVar[str] = "no face found"  # the reason to give when `find` finds nothing
    reads_landmarks: ClassVar[bool] = False

    def find(self, image: Pixels, landmarks: Sequence[float] | None = None) -> list[Face]:
        """Every face in a uint8 RGB photo. `landmarks` are the dataset's own, if it has any."""
        raise NotImplementedError(f"{type(self).__name__} must define find(image, landmarks)")

    def find_one(
        self, image: Pixels, choose: Choose, landmarks: Sequence[float] | None = None
    ) -> Face | None:
        """The central or the largest face, which can be quicker to find than all of them."""
        faces = self.find(image, landmarks)
        return choose(faces) if faces else None

    def crop(self, image: Pixels, face: Face) -> Pixels:
        """A square crop: the warp of five landmarks to the ArcFace template, or else the box."""
        return warp_to_template(image, face) if face.landmarks else cut_box(image, face, 0)

    def check(self) -> None:
        """Fetch and open any weights, so that bad ones fail before long work."""

    def suited_to(self, style: CropStyle) -> "Aligner":
        """The aligner to use with a matcher that was trained on crops of this style."""
        return self

    @property
    def cut(self) -> str:
        """Its crops in words. Aligners that give the same words may serve one gallery."""
        return f"crops from {self.label}" if self.code else "faces warped by five landmarks"

    @cached_property
    def finding(self) -> str:
        """A digest of all that can change which faces it finds."""
        return digest(self.identity()) if self.code else digest(_VERSION, self._method())

    def _method(self) -> str:
        """Names one of osrank's own ways to find faces, wherever its weights lie."""
        return str(type(self).model_fields["kind"].default)

    @property
    def fingerprint(self) -> str:
        """A digest of all that can change a crop."""
        return digest(self.finding)


class Yunet(Aligner):
    """Detect five landmarks with YuNet, and warp them to the ArcFace template."""

    kind: str = "yunet"
    weights: Path | None = IN_CONF
    threshold: Rate = IN_CONF
    max_side: int = Field(default=IN_CONF, ge=64, le=4096)

    def find(self, image: Pixels, landmarks: Sequence[float] | None = None) -> list[Face]:
        return Search(self._detector, self.threshold, self.max_side, image).every()

    def find_one(
        self, image: Pixels, choose: Choose, landmarks: Sequence[float] | None = None
    ) -> Face | None:
        return Search(self._detector, self.threshold, self.max_side, image).one(choose)

    def check(self) -> None:
        self._detector.check()

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self.weights, self.threshold)

    def _method(self) -> str:
        return digest("yunet", self._detector.sha256, self.threshold, self.max_side)

    @property
    def fingerprint(self) -> str:
        return digest(self.finding, "yunet", {})


class Box(Yunet):
    """Cut out YuNet's box, turning it only for a face that is far from upright."""

    style = "box"
    kind: str = "box"
    margin: float = Field(default=IN_CONF, ge=0, le=1)

    def crop(self, image: Pixels, face: Face) -> Pixels:
        return cut_box(image, face, self.margin)

    @property
    def cut(self) -> str:
        return f"boxes with a margin of {self.margin:g}"

    @property
    def fingerprint(self) -> str:
        return digest(self.finding, "box", {"margin": self.margin})


class Auto(Yunet):
    """Stands for `box` or `yunet`, whichever crop the matcher was trained on."""

    kind: str = "auto"
    margin: float | None = Field(default=IN_CONF, ge=0, le=1)

    def suited_to(self, style: CropStyle) -> Aligner:
        settings = self.model_dump(exclude={"kind"}, exclude_none=True)
        if style != "box" and self.margin is not None:
            raise OsrankError(
                "align.margin is for boxes, and this matcher takes aligned faces; "
                "leave it out, or add align=box"
            )
        return Box(**settings) if style == "box" else Yunet(**settings)


class Landmarks(Aligner):
    """Warp the dataset's own five landmarks to the ArcFace template."""

    failure = "no usable landmarks"
    reads_landmarks = True
    kind: str = "landmarks"

    def find(self, image: Pixels, landmarks: Sequence[float] | None = None) -> list[Face]:
        if landmarks is None or not _plausible(landmarks, image.shape):
            return []
        points = np.reshape(landmarks, (5, 2))
        side = 2 * float(np.ptp(points, axis=0).max())  # the landmarks span about half a face
        x, y = (points.mean(axis=0) - side / 2).tolist()
        return [Face((x, y, side, side), tuple(map(float, landmarks)))]


class NoAlign(Aligner):
    """The images are ready crops. Those under 224 pixels keep their size."""

    style = None
    kind: str = "none"

    def find(self, image: Pixels, landmarks: Sequence[float] | None = None) -> list[Face]:
        return [Face((0.0, 0.0, float(image.shape[1]), float(image.shape[0])))]

    def crop(self, image: Pixels, face: Face) -> Pixels:
        return square(image)

    @property
    def cut(self) -> str:
        return "ready crops"


def _plausible(landmarks: Sequence[float], shape: Sequence[int]) -> bool:
    """False for placeholders such as zeros, shares of the image, and points of a larger image."""
    points = np.reshape(landmarks, (5, 2))
    if not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        return False
    x, y = points.mean(axis=0)
    if not (0 <= x < shape[1] and 0 <= y < shape[0]):
        return False
    return 0 < math.hypot(*template_matrix(landmarks)[:, 0]) <= _MAX_ENLARGEMENT
