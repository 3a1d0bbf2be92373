"""Each step that takes `device`, on a GPU and on the same machine's CPU.

python benchmarks/gpu.py ../shared/models/mobilefacenet_casia.safetensors

The vectors and crops are random, which does not change the time that they take.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from osrank.core.arrays import unit
from osrank.core.hardware import Device, thread_budget
from osrank.core.schema import MlpSettings
from osrank.matchers import Mobilefacenet
from osrank.search.blocks import scan
from osrank.training.rank_mlp import train_rank_mlp
from osrank.training.settings import BatchNorm
from osrank.training.tuning import tune


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    matcher, random = Mobilefacenet(weights=parser.parse_args().weights), np.random.default_rng(0)
    crops = random.integers(256, size=(2048, 112, 112, 3), dtype=np.uint8)
    probes, gallery = (unit(random.standard_normal((n, 512), "f4")) for n in (2000, 180_000))
    subjects = [str(number // 4) for number in range(512)]

    def tuning(device: Device) -> None:
        with tempfile.TemporaryDirectory() as folder:
            tune(matcher, crops[:512], subjects, BatchNorm(epochs=3), 0, Path(folder), device)

    ranks, mated = random.integers(2, 2000, (7200, 3)), np.arange(7200) % 2 == 0
    rows = ranks, mated, np.arange(7200), MlpSettings(), 0
    work: dict[str, Callable[[Device], object]] = {
        "Embedding 2,048 crops": lambda device: matcher.load(device).embed(crops),
        "2,000 probes against 180,000": lambda d: scan(probes, gallery, lambda *_: None, d),
        "The rank MLP on 7,200 rows": lambda device: train_rank_mlp(*rows, device),
        "Tuning on 512 crops, 3 epochs": tuning,
    }
    print(f"{torch.cuda.get_device_name()} and {thread_budget()} threads; the second of two runs")
    for name, run in work.items():
        cpu, gpu = seconds(run, "cpu"), seconds(run, "cuda")
        print(f"{name:32} CPU {cpu:6.2f} s   GPU {gpu:6.2f} s   {cpu / gpu:5.1f} times as fast")


def seconds(run: Callable[[Device], object], device: Device) -> float:
    run(device)
    started = time.perf_counter()
    run(device)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
