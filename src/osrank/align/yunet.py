"""YuNet, the face detector by Shiqi Yu's group: its weights, and one pass over an image.

OpenVINO scans a photo in half of OpenCV's time, and OpenCV is the quicker on a small window.
Both compute in float32, and their results differ by rounding alone.
"""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from osrank.align.geometry import Face, View
from osrank.core.arrays import Floats, Pixels
from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.files.downloads import hub_address, hub_file

if TYPE_CHECKING:
    from osrank.files.compiled import Compiled

HUB_REPOSITORY = "opencv/face_detection_yunet"
HUB_FILE = "face_detection_yunet_2023mar.onnx"
HUB_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

_WHERE = f"set align.weights to {HUB_FILE}, from the hub ({HUB_REPOSITORY}) or opencv/opencv_zoo"
_FAINT = 0.15  # a sideways face often scores little more than this
_OVERLAP = 0.3  # boxes that share more of their union than this show one face
_STRIDES = (8, 16, 32)  # pixels to a cell, in each of the three grids that it answers in
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox", "kps")]
_WINDOW = 128 * 128  # the most pixels that OpenCV is given
_USUAL_SIZE = (256, 256)  # that of most face datasets, once padded; a fixed size runs faster
_ANY_SIZE = (-1, -1)


class Detector:
    """Safe to use from several threads. The weights are fetched and opened on first use."""

    def __init__(self, weights: Path | None, threshold: float) -> None:
        self._path = weights and weights.expanduser()
        if self._path and not self._path.is_file():
            raise OsrankError(f"align.weights {self._path} is not a file; {_WHERE}")
        self.sha256 = file_digest(self._path) if self._path else HUB_SHA256
        self._lowest = min(_FAINT, threshold)
        self._idle: queue.SimpleQueue[cv2.FaceDetectorYN] = queue.SimpleQueue()
        self._compiled: dict[tuple[int, ...], Compiled | None] = {}
        self._opening = threading.Lock()

    def check(self) -> None:
        with self._borrow():
            pass

    def scan(self, view: View) -> list[Face]:
        """What may be faces, even faint ones, in the photo's coordinates and the surest first."""
        bgr = np.asarray(cv2.cvtColor(view.pixels, cv2.COLOR_RGB2BGR), np.uint8)
        rows = self._scan_window(bgr) if bgr.size <= 3 * _WINDOW else self._scan_photo(bgr)
        return [
            view.locate(row[:4], row[4:14].reshape(5, 2), float(row[14]))
            for row in rows[np.isfinite(rows).all(axis=1)]
            if (row[4:12] != row[6:14]).any()  # the landmarks are not all one point
        ]

    def _scan_window(self, bgr: Pixels) -> Floats:
        """A row for each face: its box, landmarks and score."""
        with self._borrow() as network:
            network.setInputSize(bgr.shape[1::-1])
            _, rows = network.detect(bgr)
        return np.zeros((0, 15)) if rows is None else np.asarray(rows, float)

    def _scan_photo(self, bgr: Pixels) -> Floats:
        below, right = (-side % _STRIDES[-1] for side in bgr.shape[:2])
        padded = cv2.copyMakeBorder(bgr, 0, below, 0, right, cv2.BORDER_CONSTANT)
        network = self._compiled_for(_USUAL_SIZE if padded.shape[:2] == _USUAL_SIZE else _ANY_SIZE)
        if network is None:
            return self._scan_window(bgr)
        outputs = network(_OUTPUTS, {"input": padded[None].astype(np.float32)})
        return _decode(outputs, _grid(*padded.shape[:2]), self._lowest)

    def _compiled_for(self, size: tuple[int, ...]) -> "Compiled | None":
        """None for an export of YuNet that only OpenCV can read."""
        if size not in self._compiled:
            self.check()
            assert self._path is not None
            with self._opening:
                if size not in self._compiled:
                    self._compiled[size] = _compile(self._path, self.sha256, size)
        return self._compiled[size]

    @contextmanager
    def _borrow(self) -> Iterator[cv2.FaceDetectorYN]:
        """A network that no other thread is using."""
        try:
            network = self._idle.get_nowait()
        except queue.Empty:
            with self._opening:
                self._path = self._path or _fetch()
                network = _open(self._path, self._lowest)
        yield network
        self._idle.put(network)


def _decode(outputs: list[Floats], grid: Floats, lowest: float) -> Floats:
    """The rows that OpenCV's FaceDetectorYN makes of the network's outputs."""
    is_face, is_object, box, points = (np.hstack(outputs[kind::4])[0] for kind in range(4))
    scores = np.sqrt(is_face * is_object)
    cells = np.flatnonzero(scores >= lowest)
    places, strides = grid[cells, :2], grid[cells, 2:]
    sides = np.exp(box[cells, 2:]) * strides
    corners = (places + box[cells, :2]) * strides - sides / 2
    landmarks = (np.tile(places, 5) + points[cells]) * strides
    rows = np.hstack([corners, sides, landmarks, scores[cells]])
    kept = cv2.dnn.NMSBoxes(np.trunc(rows[:, :4]).tolist(), rows[:, 14].tolist(), 0, _OVERLAP)
    return rows[list(kept)]


@lru_cache(maxsize=64)
def _grid(height: int, width: int) -> Floats:
    """The column, row and stride of each cell, in the order of the outputs."""
    grids = []
    for stride in _STRIDES:
        y, x = np.indices((height // stride, width // stride), float).reshape(2, -1)
        grids.append(np.column_stack([x, y, np.full_like(x, stride)]))
    return np.concatenate(grids)


def _fetch() -> Path:
    try:
        return hub_file(HUB_REPOSITORY, HUB_FILE, HUB_SHA256)
    except OsrankError as error:
        address = hub_address(HUB_REPOSITORY, HUB_FILE)
        raise OsrankError(
            f"{error}; try again, or download {address} and set align.weights=FILE"
        ) from error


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


def _compile(path: Path, sha256: str, size: tuple[int, ...]) -> "Compiled | None":
    from osrank.files.compiled import Compiled

    try:
        return Compiled(path.read_bytes, {"input": (1, 3, *size)}, key=sha256, channels_last=True)
    except RuntimeError:
        return None
