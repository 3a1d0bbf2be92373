"""Embedding ready crops with an IR network: osrank against eager PyTorch on the same threads.

The weights are random, since speed does not depend on them.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from osrank.core.arrays import Pixels, Vectors
from osrank.core.hardware import thread_budget
from osrank.matchers.networks import ir
from osrank.matchers.settings import Adaface


@torch.inference_mode()
def eager(network: torch.nn.Module, batch: int, crops: Pixels) -> Vectors:
    inputs = (torch.from_numpy(crops).permute(0, 3, 1, 2).contiguous() - 127.5) / 127.5
    return torch.cat([network(part) for part in inputs.split(batch)]).numpy()


def best_rates(
    rivals: dict[str, Callable[[Pixels], Vectors]], crops: Pixels, rounds: int
) -> dict[str, float]:
    """Crops a second in each rival's best round. They take turns, so load falls on all alike."""
    rates = dict.fromkeys(rivals, 0.0)
    for _ in range(rounds):
        for name, embed in rivals.items():
            start = time.perf_counter()
            embed(crops)
            rates[name] = max(rates[name], len(crops) / (time.perf_counter() - start))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, choices=sorted(ir.STAGES), default=101)
    parser.add_argument("--crops", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(thread_budget())
    network = ir.adaface(arguments.size).eval()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.safetensors"
        safetensors.torch.save_file(network.state_dict(prefix="model.net."), path)
        matcher = Adaface(weights=path).load("cpu")
        matcher.check()

    crops = np.random.default_rng(0).integers(256, size=(arguments.crops, 112, 112, 3), dtype="u1")
    want = eager(network, 2, crops[:2])
    error = np.abs(matcher.embed(crops[:2]) - want).max() / np.abs(want).max()
    baselines = {f"eager, batches of {n}": partial(eager, network, n) for n in (1, 8, 32)}
    rates = best_rates({**baselines, "osrank": matcher.embed}, crops, arguments.rounds)

    print(f"AdaFace IR-{arguments.size}, {thread_budget()} threads, largest error {error:.1e}")
    for name, rate in rates.items():
        print(f"{name:22} {rate:6.1f} crops/s")
    ratio = rates["osrank"] / max(rates[name] for name in baselines)
    print(f"osrank is {ratio:.2f}x as fast as eager PyTorch at its best batch size (reach: 1.2x)")


if __name__ == "__main__":
    main()
