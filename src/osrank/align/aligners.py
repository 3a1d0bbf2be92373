"""One aligner for each option of `align`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

import numpy as np

from osrank.align.detection import Search
from osrank.align.faces import Choose, Face
from osrank.align.settings import AlignSettings, Box, Detecting, Landmarks, NoAlign
from osrank.align.warping import cut_box, square, template_matrix, warp_to_template
from osrank.align.yunet import Network
from osrank.core.arrays import Pixels
from osrank.core.hashing import digest

_VERSION = 1  # raise it only when new crops cannot match old ones: saved galleries are then refused
_MAX_ENLARGEMENT = 50  # past it the eyes are under two pixels apart


class Aligner(ABC):
    """Finds faces and crops them. Safe to use from several threads."""

    style: Literal["template", "box"] | None = "template"  # None: unknown, as for ready crops
    failure = "no face found"  # the reason to give when `find` finds nothing
    reads_landmarks = False

    def __init__(self, finding: str, *cropping: object) -> None:
        self.finding = digest(_VERSION, finding)  # a fingerprint of the settings of `find` alone
        self.fingerprint = digest(self.finding, *cropping)

    @abstractmethod
    def find(self, image: Pixels, sample_landmarks: Sequence[float] | None = None) -> list[Face]:
        """Every face in an RGB image."""

    def find_one(
        self, image: Pixels, choose: Choose, sample_landmarks: Sequence[float] | None = None
    ) -> Face | None:
        """The central or the largest face, which can be quicker to find than all of them."""
        faces = self.find(image, sample_landmarks)
        return choose(faces) if faces else None

    def crop(self, image: Pixels, face: Face) -> Pixels:
        """A square crop: 224 pixels, but for smaller ready crops."""
        return warp_to_template(image, face)

    def check(self) -> None:  # noqa: B027
        """Fetch and open any weights, so that bad ones fail before long work."""


class YunetAligner(Aligner):
    def __init__(self, settings: Detecting) -> None:
        self._settings, self._network = settings, Network(settings)
        finding = digest("yunet", self._network.sha256, settings.threshold, settings.max_side)
        cropping = settings.model_dump(exclude=set(Detecting.model_fields))
        super().__init__(finding, settings.kind, cropping)

    def find(self, image: Pixels, sample_landmarks: Sequence[float] | None = None) -> list[Face]:
        return Search(self._network, self._settings, image).every()

    def find_one(
        self, image: Pixels, choose: Choose, sample_landmarks: Sequence[float] | None = None
    ) -> Face | None:
        return Search(self._network, self._settings, image).one(choose)

    def check(self) -> None:
        self._network.check()


class BoxAligner(YunetAligner):
    style = "box"

    def __init__(self, settings: Box) -> None:
        super().__init__(settings)
        self._margin = settings.margin

    def crop(self, image: Pixels, face: Face) -> Pixels:
        return cut_box(image, face, self._margin)


class LandmarkAligner(Aligner):
    failure = "no usable landmarks"
    reads_landmarks = True

    def find(self, image: Pixels, sample_landmarks: Sequence[float] | None = None) -> list[Face]:
        if sample_landmarks is None or not _plausible(sample_landmarks, image.shape):
            return []
        points = np.reshape(sample_landmarks, (5, 2))
        side = 2 * float(np.ptp(points, axis=0).max())  # the landmarks span about half a face
        x, y = (points.mean(axis=0) - side / 2).tolist()
        return [Face((x, y, side, side), tuple(map(float, sample_landmarks)))]


class ReadyCrops(Aligner):
    style = None

    def find(self, image: Pixels, sample_landmarks: Sequence[float] | None = None) -> list[Face]:
        return [Face((0.0, 0.0, float(image.shape[1]), float(image.shape[0])))]

    def crop(self, image: Pixels, face: Face) -> Pixels:
        return square(image)


def load_aligner(settings: AlignSettings) -> Aligner:
    """Cheap: a detector is opened on first use."""
    if isinstance(settings, NoAlign):
        return ReadyCrops(settings.kind)
    if isinstance(settings, Landmarks):
        return LandmarkAligner(settings.kind)
    return BoxAligner(settings) if isinstance(settings, Box) else YunetAligner(settings)


def _plausible(landmarks: Sequence[float], shape: Sequence[int]) -> bool:
    """False for placeholders such as zeros, shares of the image, and points of a larger image."""
    points = np.reshape(landmarks, (5, 2))
    if not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        return False
    x, y = points.mean(axis=0)
    if not (0 <= x < shape[1] and 0 <= y < shape[0]):
        return False
    return 0 < math.hypot(*template_matrix(landmarks)[:, 0]) <= _MAX_ENLARGEMENT
