"""YuNet, the face detector by Shiqi Yu's group: its weights, and one pass over an image."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from osrank.align.geometry import Face, View
from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.files.downloads import hub_file

HUB_REPOSITORY = "opencv/face_detection_yunet"
HUB_FILE = "face_detection_yunet_2023mar.onnx"
HUB_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

_WHERE = f"set align.weights to {HUB_FILE}, from the hub ({HUB_REPOSITORY}) or opencv/opencv_zoo"
_FAINT = 0.15  # a sideways face often scores little more than this


class Detector:
    """Safe to use from several threads. The weights are fetched and opened on first use."""

    def __init__(self, weights: Path | None, threshold: float) -> None:
        self._path = weights and weights.expanduser()
        if self._path and not self._path.is_file():
            raise OsrankError(f"align.weights {self._path} is not a file; {_WHERE}")
        self.sha256 = file_digest(self._path) if self._path else HUB_SHA256
        self._lowest = min(_FAINT, threshold)
        self._idle: queue.SimpleQueue[cv2.FaceDetectorYN] = queue.SimpleQueue()
        self._opening = threading.Lock()

    def check(self) -> None:
        with self._borrow():
            pass

    def scan(self, view: View) -> list[Face]:
        """What may be faces, even faint ones, in the photo's coordinates and the surest first."""
        with self._borrow() as network:
            network.setInputSize(view.pixels.shape[1::-1])
            _, rows = network.detect(cv2.cvtColor(view.pixels, cv2.COLOR_RGB2BGR))
        return [
            view.locate(row[:4], row[4:14].reshape(5, 2), float(row[14]))
            for row in (() if rows is None else np.asarray(rows, float))
            if np.isfinite(row).all() and np.ptp(row[4:14].reshape(5, 2), axis=0).any()
        ]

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
