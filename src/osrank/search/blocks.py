"""The probe-by-gallery product, a block of probes at a time."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from osrank.core.arrays import Ints, Vectors
from osrank.core.hardware import Device, gpu_bytes, thread_budget
from osrank.core.terminal import progress

MAX_BYTES = 896 * 2**20  # of scores held at once
MAX_PROBES = 512  # BLAS repacks the gallery for each block, so short blocks are slow
TILE = 4096  # gallery rows in one BLAS call
GPU_BYTES = 16 * 2**20  # of scores in one block, which comes back through pinned memory
# With fewer probes or multiplications, the CPU is done before the gallery is on the GPU.
GPU_PROBES, GPU_PRODUCTS = 256, 2**34

_thread_pools = cache(ThreadpoolController)

Visitor = Callable[[int, Vectors], None]
_Multiply = Callable[[Vectors, Vectors], None]


def scan(probes: Vectors, gallery: Vectors, visit: Visitor, device: Device = "cpu") -> None:
    """Call `visit(first_probe, scores)` until every probe's row of cosines has been seen once.

    Calls come from several threads, and may overwrite `scores` but not keep it. The product is
    cut the same way for any number of threads, so no score depends on that number.
    """
    on_gpu = device == "cuda" and _suits_gpu(probes, gallery)
    block_bytes = GPU_BYTES if on_gpu else MAX_BYTES
    height = max(1, min(MAX_PROBES, block_bytes // (4 * len(gallery)), len(probes)))
    starts = range(0, len(probes), height)
    threads = thread_budget()
    # Threads take a block each if that many fit in memory; otherwise they share one.
    fit = threads <= min(len(starts), MAX_BYTES // (4 * len(gallery) * height))
    lanes, per_block = (threads, 1) if fit else (1, threads)

    stopped = threading.Event()

    def run_lane(lane: int) -> None:
        shape = height, len(gallery)
        buffer = _pinned(shape) if on_gpu else np.empty(shape, np.float32)
        for start in starts[lane::lanes]:
            if stopped.is_set():
                return
            block = probes[start : start + height]
            scores = buffer[: len(block)]
            multiply(block, scores)
            step = -(-len(block) // per_block)
            rows = range(0, len(block), step)
            pieces = [scores[row : row + step] for row in rows]
            list(share(visit, [start + row for row in rows], pieces))
            bar.update(len(block))

    with (
        one_blas_thread(),
        progress("Searching", len(probes), "probe") as bar,
        _workers(per_block) as share,
        _workers(lanes) as spread,
    ):
        multiply = _on_gpu(gallery) if on_gpu else _on_cpu(gallery, share)
        try:
            list(spread(run_lane, range(lanes)))
        finally:
            stopped.set()  # or Ctrl-C would wait for the whole search


def _on_cpu(gallery: Vectors, share: Callable[..., Iterator[object]]) -> _Multiply:
    def multiply(block: Vectors, scores: Vectors) -> None:
        def tile(start: int) -> None:
            np.matmul(block, gallery[start : start + TILE].T, out=scores[:, start : start + TILE])

        list(share(tile, range(0, len(gallery), TILE)))

    return multiply


def _suits_gpu(probes: Vectors, gallery: Vectors) -> bool:
    large = len(probes) >= GPU_PROBES and len(probes) * gallery.size >= GPU_PRODUCTS
    return large and gallery.nbytes <= gpu_bytes() / 2


def _pinned(shape: tuple[int, int]) -> Vectors:
    import torch

    return torch.empty(shape, dtype=torch.float32, pin_memory=True).numpy()


def _on_gpu(gallery: Vectors) -> _Multiply:
    import torch

    held = torch.tensor(gallery, device="cuda")

    def multiply(block: Vectors, scores: Vectors) -> None:
        torch.from_numpy(scores).copy_(torch.tensor(block, device="cuda") @ held.T)

    return multiply


@contextmanager
def _workers(count: int) -> Iterator[Callable[..., Iterator[object]]]:
    """A `map` that runs on `count` threads."""
    if count == 1:
        yield map
    else:
        with ThreadPoolExecutor(count) as pool:
            yield pool.map


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on several, and a parallel sweep must equal a serial one."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def highest_impostor_scores(
    probes: Vectors, own: Ints, gallery: Vectors, subject_of: Ints, count: int, device: Device
) -> Vectors:
    """The `count` highest cosines, downwards, of probes with rows of other subjects.

    `subject_of` labels the gallery's rows and never decreases.
    """
    firsts, ends = (np.searchsorted(subject_of, own, side) for side in ("left", "right"))
    kept = np.full(count, -np.inf, np.float32)  # the lowest is first
    lock = threading.Lock()

    def visit(first: int, scores: Vectors) -> None:
        nonlocal kept
        for probe, row in enumerate(scores, start=first):
            row[firsts[probe] : ends[probe]] = -np.inf
        higher = scores[scores > kept[0]]
        with lock:
            kept = np.partition(np.concatenate([kept, higher]), -count)[-count:]

    scan(probes, gallery, visit, device)
    return np.sort(kept)[::-1]
