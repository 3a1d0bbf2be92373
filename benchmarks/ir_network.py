"""Embedding ready crops with an IR network: osrank against eager PyTorch on the same threads.

Times are CPU seconds, and PyTorch's is that of its better batch size. The weights are random, since
speed does not depend on them.
"""

import argparse
import operator
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from photos import race, report
from torch.utils.flop_counter import FlopCounterMode

from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.hardware import thread_budget
from osrank.matchers.networks import ir
from osrank.matchers.settings import Adaface


@torch.inference_mode()
def eager(network: torch.nn.Module, batch: int, crops: Pixels) -> Vectors:
    inputs = (torch.from_numpy(crops).permute(0, 3, 1, 2).contiguous() - 127.5) / 127.5
    return torch.cat([network(part) for part in inputs.split(batch)]).numpy()


def product_rate(precision: str) -> float:
    """Operations in a CPU second of a large matrix product."""
    matrix = torch.rand(3072, 3072).to(getattr(torch, precision))
    forms = [matrix, matrix.numpy()] if precision == "float32" else [matrix]  # either may be faster
    seconds = min(race(5, *(partial(operator.matmul, form, form) for form in forms)))
    return 2 * len(matrix) ** 3 / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, choices=sorted(ir.STAGES), default=101)
    parser.add_argument("--crops", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(thread_budget())
    network = ir.adaface(arguments.size).eval()
    crops = np.random.default_rng(0).integers(256, size=(arguments.crops, 112, 112, 3), dtype="u1")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OSRANK_CACHE"] = folder
        path = Path(folder) / "model.safetensors"
        safetensors.torch.save_file(network.state_dict(prefix="model.net."), path)
        ours = [Adaface(weights=path, precision=each).load("cpu") for each in ("auto", "float32")]
        first, _ = race(1, *(matcher.check for matcher in ours))
        (later,) = race(1, Adaface(weights=path).load("cpu").check)
    print(f"IR-{arguments.size} opens in {first:.1f} s on first use, and then in {later:.1f} s")

    rivals = [partial(matcher.embed, crops) for matcher in ours]
    times = race(arguments.rounds, *rivals, *(partial(eager, network, n, crops) for n in (1, 16)))
    with FlopCounterMode(display=False) as counter:
        want = unit(eager(network, 2, crops[:2]))
    operations = len(crops) * counter.get_total_flops() / 2
    for matcher, seconds, goal in zip(ours, times, (2.5, 1.2), strict=False):
        cosine = np.vecdot(unit(matcher.embed(crops[:2])), want).min()
        title = f"{len(crops)} crops in {matcher.build().precision}, cosine {cosine:.5f}"
        report(title, seconds, min(times[2:]), f"goal {goal}")
        share = operations / seconds / product_rate(matcher.build().precision)
        print(f"  at {share:.0%} of the rate of a large matrix product")


if __name__ == "__main__":
    main()
