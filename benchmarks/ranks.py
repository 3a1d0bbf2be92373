"""Exact ranks for both searches, against the bare float32 product and FAISS's top 100.

python benchmarks/ranks.py 18000 180000 1000000

The vectors are simulated. Times are wall-clock, each the best of a few rounds.
"""

import argparse
import timeit
import tracemalloc

import faiss
import numpy as np

from osrank.core.arrays import Ints, Vectors, unit
from osrank.core.hardware import thread_budget
from osrank.search.enrolled import Enrolled
from osrank.search.ranks import rank_images

PROBES, WIDTH, PER_SUBJECT = 2000, 512, 4
NOISE = 1.3  # gives mates a cosine near 0.37
SLICE = 20_000  # of the gallery in one bare product, whose result then takes 160 MB


def simulate(images: int) -> tuple[Enrolled, Vectors, Ints]:
    random = np.random.default_rng(0)
    centres = random.standard_normal((images // PER_SUBJECT, WIDTH), np.float32)

    def photos_of(subjects: Ints) -> Vectors:
        noise = random.standard_normal((len(subjects), WIDTH), np.float32)
        return unit(centres[subjects] + NOISE * noise)

    own = random.choice(len(centres), PROBES, replace=False)
    vectors = photos_of(np.repeat(np.arange(len(centres)), PER_SUBJECT))
    return Enrolled(vectors, np.full(len(centres), PER_SUBJECT)), photos_of(own), own


def compare(images: int) -> None:
    gallery, probes, own = simulate(images)
    index = faiss.IndexFlatIP(WIDTH)
    index.add(gallery.vectors)
    scores = np.zeros((PROBES, SLICE), np.float32)

    def product() -> None:
        for start in range(0, images, SLICE):
            part = gallery.vectors[start : start + SLICE]
            np.matmul(probes, part.T, out=scores[:, : len(part)])

    rounds = max(2, min(7, 600_000 // images))
    ours, bare, top_100 = (
        min(timeit.repeat(work, number=1, repeat=rounds))
        for work in (
            lambda: rank_images(probes, gallery, own),
            product,
            lambda: index.search(probes, 100),
        )
    )
    tracemalloc.start()
    rank_images(probes, gallery, own)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(
        f"{images:>9,} images: {ours:6.2f} s; {ours / bare:.2f} of the product's time, "
        f"{ours / top_100:.2f} of FAISS's; {peak / 2**20:.0f} MiB beyond the gallery"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[18_000, 180_000])
    sizes = parser.parse_args().sizes
    faiss.omp_set_num_threads(thread_budget())
    print(f"{thread_budget()} threads")
    for images in sizes:
        compare(images)


if __name__ == "__main__":
    main()
