"""Runs any network over crops, with the same bits in each row however the work is split.

A numerical library picks its kernels, and so its rounding, by batch size and thread count. On the
CPU each crop therefore goes through the network alone and on one thread, and the cores work on
different crops.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import thread_budget
from osrank.matchers.contract import MatcherInfo
from osrank.matchers.preprocessing import Preprocessing

GPU_BATCH = 64

Forward = Callable[[Vectors], Vectors]


@dataclass(frozen=True)
class Engine:
    """A network that is ready to run, in ONNX Runtime or PyTorch."""

    preprocessing: Preprocessing
    forward: Forward  # from preprocessed crops to raw vectors
    batch: int = 1  # the most crops that `forward` is given at once
    fuse: Forward | None = None


def one_at_a_time(forward: Forward) -> Forward:
    """Let one batch at a time onto the GPU, while other threads prepare the next."""
    lock = threading.Lock()

    def queued(inputs: Vectors) -> Vectors:
        with lock:
            return forward(inputs)

    return queued


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Shared by all matchers and callers. A forked process has no threads, so it gets its own."""
    return ThreadPoolExecutor(threads, thread_name_prefix="matcher")


def workers() -> ThreadPoolExecutor:
    return _pool(thread_budget(), os.getpid())


class NetworkMatcher:
    """A `Matcher` that builds its network on first use."""

    def __init__(
        self, info: MatcherInfo, build: Callable[[], Engine], mirror: bool, input_size: int | None
    ) -> None:
        self.info = info
        self._build = build
        self._mirror = mirror
        self._input_size = input_size  # None where only the model file can tell
        self._lock = threading.Lock()
        self._built: Engine | None = None

    @property
    def input_size(self) -> int:
        return self._input_size or self._engine().preprocessing.size

    def check(self) -> None:
        self.embed(np.random.default_rng(0).integers(256, size=(1, 112, 112, 3), dtype=np.uint8))

    def embed(self, crops: Pixels) -> Vectors:
        if crops.dtype != np.uint8 or crops.ndim != 4 or crops.shape[3] != 3:
            raise ValueError(f"crops must be uint8 (N, S, S, 3), not {crops.dtype} {crops.shape}")
        if not len(crops):  # only a run tells how wide the vectors are
            return self.embed(np.zeros((1, 112, 112, 3), np.uint8))[:0]
        engine = self._engine()
        batches = [crops[at : at + engine.batch] for at in range(0, len(crops), engine.batch)]
        vectors = np.concatenate(list(workers().map(partial(self._run, engine), batches)))
        if not np.isfinite(vectors).all():
            raise OsrankError(
                f"matcher {self.info.name} gave NaN or infinite values; check that its weights "
                "are undamaged, that the scaling suits them, and that half precision is off"
            )
        return vectors

    def _engine(self) -> Engine:
        with self._lock:
            self._built = self._built or self._build()
            return self._built

    def _run(self, engine: Engine, crops: Pixels) -> Vectors:
        inputs = engine.preprocessing(crops)
        vectors = engine.forward(inputs)
        if not self._mirror:
            return vectors
        return (vectors + engine.forward(inputs[..., ::-1].copy())) / np.float32(2)


class CafaceMatcher(NetworkMatcher):
    """A `FusingMatcher`."""

    def fuse(self, features: Vectors) -> Vectors:
        if len(features) == 1:  # the authors skip fusion too
            return unit(features[0, : -self.info.style_width])
        fuse = self._engine().fuse
        assert fuse is not None
        return unit(workers().submit(fuse, features).result())
