"""Training a full-size cell, against one Lightning Trainer for each fold.

python benchmarks/training.py ../shared/baselines/plain_lightning.py
"""

import argparse
import logging
import runpy
import time
import warnings

import numpy as np
import torch

from osrank.core.schema import MlpSettings
from osrank.training.rank_mlp import train_rank_mlp

FULL_SIZE = 7200


def seconds_for_baseline(script: str, rows: int, epochs: int) -> float:
    """CPU seconds of the baseline's ten folds, on one thread as it is meant to run."""
    baseline = runpy.run_path(script)
    torch.set_num_threads(1)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    torch.manual_seed(0)
    ranks, labels = baseline["make_rows"](rows)
    start = time.process_time()
    accuracy = max(baseline["cross_validate"](ranks, labels, 10, epochs))
    seconds = time.process_time() - start
    print(f"baseline  {seconds:7.2f} CPU s, best fold's accuracy {accuracy:.3f}")
    return seconds


def seconds_for_osrank(script: str, rows: int, epochs: int) -> float:
    """The same on the same rows, as the median of five runs."""
    torch.manual_seed(0)
    ranks, labels = runpy.run_path(script)["make_rows"](rows)
    inputs = ranks.long().numpy(), labels.bool().numpy(), np.arange(rows)
    train_rank_mlp(*inputs, MlpSettings(epochs=1), 0, "cpu")  # pays for torch's lazy imports
    times = []
    for _ in range(5):  # one run is too short to even out a busy machine
        start = time.process_time()
        curves = train_rank_mlp(*inputs, MlpSettings(epochs=epochs), 0, "cpu").curves
        times.append(time.process_time() - start)
    seconds = float(np.median(times))
    accuracy = max(curve[-1] for name, curve in curves.items() if name.endswith("accuracy"))
    print(f"osrank    {seconds:7.2f} CPU s, best fold's accuracy {accuracy:.3f}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", help="the path of plain_lightning.py")
    parser.add_argument("--epochs", type=int, default=20)
    arguments = parser.parse_args()
    ours = seconds_for_osrank(arguments.baseline, FULL_SIZE, arguments.epochs)
    theirs = seconds_for_baseline(arguments.baseline, FULL_SIZE, arguments.epochs)
    print(f"{theirs / ours:.1f} times less CPU time")


if __name__ == "__main__":
    main()
