"""Face detection with YuNet, by Shiqi Yu's group, on photos of any size."""

import math
import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from osrank.align.faces import Face
from osrank.align.settings import Detecting
from osrank.align.warping import region, rescale
from osrank.core.arrays import Floats, Pixels
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest, file_digest
from osrank.files.downloads import hub_file

HUB_REPOSITORY = "opencv/face_detection_yunet"
HUB_FILE = "face_detection_yunet_2023mar.onnx"
HUB_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

_WHERE = f"set align.weights to {HUB_FILE}, from the hub ({HUB_REPOSITORY}) or opencv/opencv_zoo"
_SMALL_FACE, _GOOD_FACE, _LARGE_FACE = 80, 100, 300  # box heights in pixels, as YuNet sees them


class Detector:
    """Safe to use from several threads. The weights are fetched and opened on first use."""

    def __init__(self, settings: Detecting) -> None:
        self._settings = settings
        self._path = settings.weights and settings.weights.expanduser()
        if self._path and not self._path.is_file():
            raise OsrankError(f"align.weights {self._path} is not a file; {_WHERE}")
        weights = file_digest(self._path) if self._path else HUB_SHA256
        self.fingerprint = digest("yunet", weights, settings.threshold, settings.max_side)
        self._idle: queue.SimpleQueue[cv2.FaceDetectorYN] = queue.SimpleQueue()
        self._opening = threading.Lock()

    def check(self) -> None:
        with self._network():
            pass

    def detect(self, image: Pixels) -> list[Face]:
        """Every face, the surest first."""
        longest = max(image.shape[:2])
        for scale in self._scales(longest):
            if faces := self._scan(image, scale):
                return [self._refine(image, face, scale) for face in faces]
        return []

    def _scales(self, longest: int) -> list[float]:
        """The usual scale; then, for want of a face, one for close-ups and one for far faces."""
        limit = self._settings.max_side
        sides = dict.fromkeys(min(longest, side) for side in (limit, limit // 2, limit * 2))
        return [side / longest for side in sides]

    def _refine(self, image: Pixels, face: Face, scale: float) -> Face:
        """Look again, at a size that suits YuNet, at a face that it saw too small or too large."""
        size = max(face.box[2:])
        shrunk_too_far = scale < 1 and size * scale < _SMALL_FACE
        if not shrunk_too_far and size * scale <= _LARGE_FACE:
            return face
        centre = np.array(face.centre)
        part, origin = region(image, centre - size, centre + size)
        again = self._scan(part, min(1, _GOOD_FACE / size), origin)
        best = min(again, key=lambda other: math.dist(other.centre, face.centre), default=face)
        return best if math.dist(best.centre, face.centre) < size / 3 else face

    def _scan(self, image: Pixels, scale: float, origin: Floats | None = None) -> list[Face]:
        """The faces seen at `scale`. `origin` is where `image` starts in the whole photo."""
        small, step = rescale(image, scale)
        with self._network() as network:
            network.setInputSize(small.shape[1::-1])
            _, rows = network.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))
        shift = (step - 1) / 2 + (0 if origin is None else origin)
        faces = []
        for row in () if rows is None else np.asarray(rows):
            pairs = row[:14].reshape(7, 2) * step  # a corner, a size and five landmarks
            pairs[[0, 2, 3, 4, 5, 6]] += shift
            x, y, width, height, *landmarks = pairs.ravel().tolist()
            if np.isfinite(pairs).all() and np.ptp(pairs[2:], axis=0).any():
                faces.append(Face((x, y, width, height), tuple(landmarks), float(row[14])))
        return faces

    @contextmanager
    def _network(self) -> Iterator[cv2.FaceDetectorYN]:
        """A network that no other thread is using."""
        try:
            network = self._idle.get_nowait()
        except queue.Empty:
            with self._opening:
                self._path = self._path or _fetch()
                network = _open(self._path, self._settings.threshold)
        yield network
        self._idle.put(network)


def _fetch() -> Path:
    try:
        return hub_file(HUB_REPOSITORY, HUB_FILE, HUB_SHA256)
    except OsrankError as error:
        raise OsrankError(f"{error}; or set align.weights to a copy of {HUB_FILE}") from error


def _open(path: Path, threshold: float) -> cv2.FaceDetectorYN:
    model, no_config = np.fromfile(path, np.uint8), np.empty(0, np.uint8)
    logging = cv2.utils.logging  # OpenCV 5 warns about its own defaults on every opening
    level = logging.setLogLevel(logging.LOG_LEVEL_SILENT)
    try:
        network = cv2.FaceDetectorYN.create("onnx", model, no_config, (64, 64), threshold)
        network.detect(np.zeros((64, 64, 3), np.uint8))
    except cv2.error as error:
        raise OsrankError(f"{path} is not a YuNet detector; {_WHERE}") from error
    finally:
        logging.setLogLevel(level)
    return network
