"""One identification: against a matrix-vector product, and from a cold start against imports."""

import argparse
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from startup import STACK

from osrank import Gallery
from osrank.align import Yunet
from osrank.core.arrays import unit
from osrank.core.hardware import thread_budget
from osrank.core.records import ORIGINAL, Dataset, Sample
from osrank.core.schema import AdaptedSettings
from osrank.deciders.decider import copy_conditions
from osrank.matchers.settings import Onnx

SHARED = Path(__file__).resolve().parents[2] / "shared"
WIDTH = 512
AT_ONCE = 250_000  # images in one enrolment


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(label: str, ours: Callable[[], object], base: Callable[[], object], runs: int) -> None:
    """Medians after a warm-up. Runs do not alternate, as BLAS threads spin on after a product."""
    mine, theirs = (
        statistics.median([seconds(work) for _ in range(runs + 1)][1:]) for work in (ours, base)
    )
    print(f"{label}: {1000 * mine:.1f} ms / {1000 * theirs:.1f} ms = {mine / theirs:.2f}")


def simulated(first: int, count: int, per_subject: int) -> Dataset:
    """Noisy views of random people, and copies that drift towards one point for each condition."""
    random = np.random.default_rng(first)
    centres = random.standard_normal((count // per_subject, WIDTH), np.float32)
    clean = np.repeat(centres, per_subject, axis=0)
    clean += 0.7 * random.standard_normal(clean.shape, np.float32)
    views = {ORIGINAL: clean}
    for seed, name in enumerate(copy_conditions(AdaptedSettings().conditions)):
        drift = np.random.default_rng([1, seed]).standard_normal(WIDTH, np.float32)
        views[name] = clean + 0.6 * (drift + random.standard_normal(clean.shape, np.float32))
    numbers = range(first, first + len(clean))
    samples = [Sample(f"{n}.jpg", f"s{n // per_subject}", row=n - first) for n in numbers]
    return Dataset("simulated", samples, vectors=views)


def open_gallery(folder: Path, images: int, per_subject: int) -> None:
    gallery, parts, enrolling = Gallery(folder), [], 0.0
    for first in range(0, images, AT_ONCE):
        dataset = simulated(first, min(AT_ONCE, images - first), per_subject)
        enrolling += seconds(lambda dataset=dataset: gallery.enrol(dataset))
        parts.append(unit(dataset.vectors[ORIGINAL]))
    del dataset
    one = simulated(images, 1, 1)
    print(f"{images:,} simulated images x {WIDTH}, {per_subject} a subject")
    print(
        f"Enrolling them: {enrolling:.1f} s; one more: {seconds(lambda: gallery.enrol(one)):.1f} s"
    )
    probe = parts[0][0]
    print(f"First search, with calibration: {seconds(lambda: gallery.identify(probe)):.1f} s")
    gallery = Gallery(folder)
    print(f"Opening and searching again: {seconds(lambda: gallery.identify(probe)):.1f} s")
    matrix = np.concatenate(parts)
    label = "Open gallery / one matrix-vector product (at most 2)"
    compare(label, lambda: gallery.identify(probe), lambda: matrix @ probe, runs=15)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")


def cold_start(folder: Path) -> None:
    """A new process, a real photo and an ONNX matcher, against 30 subjects."""
    albums = [sorted(album.iterdir()) for album in sorted((SHARED / "lfw/images").iterdir())[:30]]
    for album in albums:
        (target := folder / "photos" / album[0].parent.name).mkdir(parents=True)
        for photo in album[:4]:
            shutil.copy(photo, target)
    Gallery(
        folder / "gallery",
        matcher=Onnx(weights=SHARED / "models/mobilefacenet_ms1m.onnx"),
        align=Yunet(weights=SHARED / "models/face_detection_yunet_2023mar.onnx"),
    ).enrol(folder / "photos", face="central")

    def python(*arguments: object) -> Callable[[], object]:
        command = [sys.executable, *map(str, arguments)]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    identify = python("-m", "osrank.cli", "identify", folder / "gallery", albums[0][4])
    compare("Cold start / importing the stack (at most 0.5)", identify, python("-c", STACK), runs=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000, help="the target is for 1000000")
    parser.add_argument("--per-subject", type=int, default=4, help="images of each subject")
    arguments = parser.parse_args()
    print(f"Threads: {thread_budget()}")
    with tempfile.TemporaryDirectory() as folder:
        open_gallery(Path(folder, "large"), arguments.images, arguments.per_subject)
        cold_start(Path(folder))


if __name__ == "__main__":
    main()
