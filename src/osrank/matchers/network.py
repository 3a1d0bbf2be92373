"""Runs any network over crops, with the same bits in each row however the work is split.

A numerical library picks its kernels, and so its rounding, by batch size and thread count. On the
CPU each crop therefore goes through the network alone and on one thread, and the cores work on
different crops.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import cv2
import numpy as np

from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import shared_pool
from osrank.core.hashing import code_digest
from osrank.files.notes import noted

GPU_BATCH = 64

Crop = Literal["template", "box"]  # five-point alignment, or the detector's box
Forward = Callable[[Any], Vectors]


@dataclass(frozen=True)
class Preprocessing:
    """Resize to a square, keep the central columns, order the channels and scale."""

    size: int = 112
    channel_order: str = "RGB"
    mean: float = 127.5
    std: float = 127.5
    width: int | None = None  # for networks that take less than the whole square

    def __call__(self, crops: Pixels) -> Vectors:
        """Inputs (N, 3, size, width) from RGB crops (N, S, S, 3)."""
        inputs = self.pixels(crops).astype(np.float32, order="C")
        inputs -= self.mean
        inputs /= self.std
        return inputs

    def pixels(self, crops: Pixels) -> Pixels:
        """The same before scaling."""
        width = self.width or self.size
        left = (self.size - width) // 2
        step = -1 if self.channel_order == "BGR" else 1
        if crops.shape[1:3] != (self.size, self.size):
            crops = np.stack([self._resize(crop) for crop in crops])
        return crops[:, :, left : left + width, ::step].transpose(0, 3, 1, 2)

    def _resize(self, crop: Pixels) -> Pixels:
        method = cv2.INTER_AREA if len(crop) > self.size else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(crop, (self.size, self.size), interpolation=method), np.uint8)


@dataclass(frozen=True)
class MatcherInfo:
    """Known without building the network, so that a fully cached run never builds it."""

    name: str
    fingerprint: str  # covers the weights and every setting that changes a vector
    weights_sha256: str = ""
    channel_order: str = ""
    crop: Crop = "template"  # what it was trained on
    training_set: str = ""  # a dataset's kind where osrank reads it, e.g. "casia"
    style_width: int = 0  # CAFace: columns that `embed` appends to each vector
    code: str = ""  # a digest of the source of a user's own matcher
    tuned_subjects: frozenset[str] = frozenset()  # `digest(name)` of each subject tuned on
    distilled: bool = False  # damaged faces go through a student


@dataclass(frozen=True)
class Engine:
    """A network that is ready to run, in any runtime."""

    preprocessing: Callable[[Pixels], Any]
    forward: Forward  # from preprocessed crops to raw vectors
    batch: int = 1  # the most crops that `forward` is given at once
    fuse: Forward | None = None
    precision: str = "float32"


def one_at_a_time(forward: Forward) -> Forward:
    """Let one batch at a time in, while other threads prepare the next."""
    lock = threading.Lock()

    def queued(inputs: Vectors) -> Vectors:
        with lock:
            return forward(inputs)

    return queued


class Network:
    """A loaded matcher, which turns face crops into vectors. It is built on first use."""

    def __init__(
        self,
        info: MatcherInfo,
        build: Callable[[], Engine],
        mirror: bool = False,
        asked: object = None,
    ) -> None:
        """`asked` holds the settings that choose its precision, if there is a choice."""
        self.info, self._asked = info, asked
        self._build = build
        self._mirror = mirror
        self._lock = threading.Lock()
        self._built: Engine | None = None

    @cached_property
    def precision(self) -> str:
        """What it computes in on this machine. Only the first use of a matcher builds it to see."""
        if not self._asked:
            return "float32"
        from osrank.files.compiled import processor

        key = [self.info.fingerprint, self.info.code, self._asked, processor()]
        return str(
            noted("precision", [key, code_digest("matchers")], lambda: self.build().precision)
        )

    def check(self) -> None:
        """Build the network and try it, so that bad weights fail before any long work."""
        self.embed(np.random.default_rng(0).integers(256, size=(1, 112, 112, 3), dtype=np.uint8))

    def embed(self, crops: Pixels) -> Vectors:
        """Unnormalised vectors of RGB crops (N, S, S, 3) of any size S, with any style columns."""
        if crops.dtype != np.uint8 or crops.ndim != 4 or crops.shape[3] != 3:
            raise ValueError(f"crops must be uint8 (N, S, S, 3), not {crops.dtype} {crops.shape}")
        if not len(crops):  # only a run tells how wide the vectors are
            return self.embed(np.zeros((1, 112, 112, 3), np.uint8))[:0]
        engine = self.build()
        batches = [crops[at : at + engine.batch] for at in range(0, len(crops), engine.batch)]
        vectors = np.concatenate(list(shared_pool().map(partial(self._run, engine), batches)))
        if not np.isfinite(vectors).all():
            raise OsrankError(
                f"matcher {self.info.name} gave NaN or infinite values; check that its weights "
                "are undamaged and that the scaling suits them, or set matcher.precision=float32 "
                "and leave half precision off"
            )
        return vectors

    def fuse(self, rows: Vectors) -> Vectors:
        """CAFace's one unit vector for a subject, from the rows that `embed` gave their images."""
        if len(rows) == 1:  # the authors skip fusion too
            return unit(rows[0, : -self.info.style_width])
        fuse = self.build().fuse
        assert fuse is not None
        return unit(shared_pool().submit(fuse, rows).result())

    def build(self) -> Engine:
        with self._lock:
            self._built = self._built or self._build()
            return self._built

    def _run(self, engine: Engine, crops: Pixels) -> Vectors:
        inputs = engine.preprocessing(crops)
        vectors = engine.forward(inputs)
        if vectors.ndim != 2 or len(vectors) != len(crops):
            raise OsrankError(
                f"matcher {self.info.name} gave shape {vectors.shape} for {len(crops)} crops; "
                "it must give one vector for each"
            )
        if not self._mirror:
            return vectors
        return (vectors + engine.forward(inputs[..., ::-1].copy())) / np.float32(2)
