"""Score lists: the cost of reading many, and how long they must be.

python benchmarks/score_lists.py read 10000000
python benchmarks/score_lists.py lengths ../shared/lfw/embeddings
"""

import argparse
import resource
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from osrank.datasets import Scores, read_dataset

LENGTH, GALLERY, PER_SUBJECT = 50, 1_000_000, 4
DECIDERS = ("rank_mlp", "mean", "median", "max_score_tuned", "fusion_tuned", "nac_tuned")


def write_lists(path: Path, rows: int) -> None:
    """Simulated top-50 lists from a gallery of a million images, with the rows shuffled."""
    random = np.random.default_rng(0)
    probe, rank = np.divmod(random.permutation(rows), LENGTH)
    first, stride = random.integers(1, GALLERY // LENGTH, (2, probe.max() + 1))
    image = (first[probe] * LENGTH + rank * stride[probe]) % GALLERY
    mate = first * LENGTH // PER_SUBJECT

    def named(prefix: str, numbers: np.ndarray) -> pa.Array:
        return compute.binary_join_element_wise(prefix, compute.cast(numbers, pa.string()), "")

    columns = {
        "probe": named("searches/probe_", probe),
        "probe_subject": named("person_", mate[probe]),
        "candidate": named("gallery/image_", image),
        "candidate_subject": named("person_", image // PER_SUBJECT),
        "score": (1 - (rank + random.random(rows)) / LENGTH).round(6),
        "rank": rank + 1,
    }
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def read(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lists.csv")
        with ProcessPoolExecutor(1, get_context("spawn")) as other:  # its memory is not counted
            other.submit(write_lists, path, rows).result()
        start = time.process_time()
        lists = read_dataset(Scores(path=path)).lists
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)
        print(
            f"{len(lists.score):,} rows, {path.stat().st_size / 1e6:.0f} MB, "
            f"{len(lists.candidates):,} candidates: "
            f"{seconds:.1f} CPU s, {peak.ru_maxrss * 1024 / 1e9:.2f} GB at most"
        )


def lengths(vectors: Path, seeds: int, tops: list[int]) -> None:
    """Accuracy from the vectors, and from their lists cut at each length, on the same split."""
    from osrank.experiment.cell import Cell
    from osrank.experiment.export import export_lists
    from osrank.experiment.inputs import Inputs
    from osrank.sweep.composing import load_settings

    found, inputs = defaultdict(list), Inputs()
    conditions, deciders = ("original", "blur", "downsample"), f"decider={','.join(DECIDERS)}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for condition in conditions:
            for seed in range(seeds):
                data = ["dataset=embeddings", f"dataset.path={vectors}", f"condition={condition}"]
                cell = Cell(load_settings([*data, deciders, f"seed={seed}"]), inputs, folder)
                (trial,) = inputs.split(cell.settings).trials
                cells, searches = {"vectors": cell}, cell.prepare(trial).searches
                for top in tops:
                    export_lists(trial, searches, path := folder / f"{top}.csv", top)
                    data = ["dataset=scores", f"dataset.path={path}", deciders, f"seed={seed}"]
                    cells[f"top {top}"] = Cell(load_settings(data), Inputs(), folder)
                for source, each in cells.items():
                    for decider, metrics in each.run()[0].metrics.items():
                        found[decider, source, condition].append(100 * metrics["accuracy"])
    for decider in DECIDERS:
        for source in cells:
            means = (np.mean(found[decider, source, condition]) for condition in conditions)
            print(f"{decider:<17}{source:<9}", *(f"{mean:5.1f}" for mean in means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    reading, cutting = commands.add_parser("read"), commands.add_parser("lengths")
    reading.add_argument("rows", type=int)
    reading.set_defaults(run=read)
    cutting.add_argument("vectors", type=Path)
    cutting.add_argument("--seeds", type=int, default=5)
    cutting.add_argument("--tops", type=int, nargs="+", default=[20, 50, 200])
    cutting.set_defaults(run=lengths)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
