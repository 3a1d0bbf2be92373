"""What this process may use: threads, a device, and a folder for its cache."""

import logging
import os
import re
import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

import platformdirs

from osrank.core.errors import OsrankError

Item = TypeVar("Item")
Result = TypeVar("Result")
Device = Literal["cpu", "cuda"]
DeviceChoice = Literal["auto", "cpu", "cuda"]


def thread_budget() -> int:
    """OMP_NUM_THREADS, which joblib sets to each job's share, or else every core allowed."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit() and int(share) > 0:
        return int(share)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def resolve_device(choice: DeviceChoice) -> Device:
    """Turn `auto` into a device, without importing torch on a machine with no NVIDIA driver."""
    if choice == "cpu" or (choice == "auto" and not shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        if choice == "cuda":
            raise OsrankError(
                "device=cuda, but PyTorch finds no GPU; use device=cpu or device=auto"
            )
        return "cpu"
    # A card that is older than all of this build's kernels still counts as available.
    major, minor = torch.cuda.get_device_capability()
    built = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list() if "sm_" in name]
    if 10 * major + minor >= min(built, default=0):
        return "cuda"
    cause = f"this build of PyTorch has no kernels for the {gpu_name()}"
    if choice == "cuda":
        raise OsrankError(f"device=cuda, but {cause}; install one that has, or use device=cpu")
    _warn_once(f"Using the CPU, since {cause}")
    return "cpu"


def gpu_name() -> str:
    import torch

    return torch.cuda.get_device_name()


def gpu_bytes() -> int:
    """All of the GPU's memory, free or not."""
    import torch

    return int(torch.cuda.get_device_properties().total_memory)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """`map`, in order, reading only a little ahead so that memory stays flat."""
    import cv2

    threads, opencv_threads = thread_budget(), cv2.getNumThreads()
    cv2.setNumThreads(1)  # the cores go to different images instead
    pool = ThreadPoolExecutor(threads, thread_name_prefix="images")
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def shared_pool() -> ThreadPoolExecutor:
    """Threads that last, and so keep what they set up. Work on them must not wait for the pool."""
    return _pool(thread_budget(), os.getpid())


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process has no threads, so it gets its own."""
    return ThreadPoolExecutor(threads, thread_name_prefix="shared")


def cache_folder() -> Path:
    """OSRANK_CACHE, or else the user's cache folder. Not created here."""
    chosen = os.environ.get("OSRANK_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("osrank")
