"""The threads and the device that this process may use."""

import os
import shutil
from typing import Literal

from osrank.core.errors import OsrankError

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

    if torch.cuda.is_available():
        return "cuda"
    if choice == "cuda":
        raise OsrankError("device=cuda, but PyTorch finds no GPU; use device=cpu or device=auto")
    return "cpu"
