"""How each stage's time and memory grow, on simulated vectors.

python benchmarks/scale.py 127000 1270000
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from osrank.core.arrays import unit
from osrank.deciders.contract import FitData
from osrank.experiment.cell import Cell
from osrank.experiment.inputs import Inputs
from osrank.report.build import write_report
from osrank.results.records import Plan
from osrank.results.store import SweepFolder
from osrank.search.ranks import rank_images
from osrank.sweep.composing import load_settings
from osrank.training.datamodules import EmbeddingDataModule

WIDTH, PER_SUBJECT, PROBES, KNOWN = 128, 5, 2000, 1000


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Print the CPU time, and the most memory that the whole process held meanwhile."""
    process, done, peak = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    yield
    done.set()
    print(f"  {name:<44}{time.process_time() - start:7.1f} CPU s {peak[0] / 2**30:5.1f} GiB")


def save_vectors(folder: Path, images: int) -> None:
    random = np.random.default_rng(0)
    subject = np.arange(images) // PER_SUBJECT
    labels = {"subject": subject, "key": [f"{s}/{row}.jpg" for row, s in enumerate(subject)]}
    vectors = random.standard_normal((subject[-1] + 1, WIDTH), np.float32)[subject]
    for condition in ("original", "blur", "downsample"):
        vectors = vectors + 0.6 * random.standard_normal(vectors.shape, np.float32)
        np.savez(folder / f"{condition}.npz", embedding=unit(vectors).astype(np.float16), **labels)


def measure(folder: Path, images: int) -> None:
    data, inputs = ["dataset=embeddings", f"dataset.path={folder}"], Inputs()
    settings = load_settings(data)
    with stage("reading three conditions; duplicates"):
        inputs.screened(settings)
    with stage("curation: drawing and laying out the gallery"):
        (trial,) = inputs.split(settings).trials
        copies = settings.copies
        module = EmbeddingDataModule(
            inputs.source(settings), trial, settings.condition, copies, 0, "cpu"
        )
        module.setup()
    probes, gallery = module.probes, module.probes.gallery
    with stage(f"curation: ranks of {PROBES:,} probes"):
        rank_images(probes.vectors[:PROBES], gallery, probes.true_subject[:PROBES])
    with stage("fitting and calibrating adapted"):
        everyone = np.ones(len(gallery.sizes), bool)
        training = FitData(gallery, everyone, everyone, fpir=0.01, seed=0)
        settings.deciders["adapted"].fit(training)
    del module, probes, gallery, training, trial

    share = KNOWN * PER_SUBJECT / images
    open_set = ["protocol=openset", f"protocol.known_share={share:f}", "decider=fusion,nac"]
    settings, sweep = load_settings([*data, *open_set]), SweepFolder(folder / "sweep")
    with stage(f"a cell: every image against {KNOWN:,} subjects"):
        result, files = Cell(settings, inputs, sweep.path).run()
        sweep.start(Plan(name="scale", cells=[settings.planned()]))
        sweep.cell(result.id).save(result, files)
    del files, inputs
    with stage("its report"):
        write_report([sweep.path], sweep.report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[127_000])
    for images in parser.parse_args().sizes:
        print(f"{images:,} images of {WIDTH} dimensions")
        with tempfile.TemporaryDirectory() as folder:
            save_vectors(Path(folder), images)
            measure(Path(folder), images)


if __name__ == "__main__":
    main()
