"""Tiny photos, a matcher that counts its work, and a process that embeds with them.

python -m tests.embedding.fakes FOLDER OUT.npz SECONDS_PER_CROP CONDITION...
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from osrank.align import NoAlign
from osrank.conditions import condition_named
from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Sample
from osrank.embedding import CachedPhotos, Embedder, cache
from osrank.files.images import FileImage
from osrank.matchers import MatcherInfo


class Thumbnails:
    """Its vector is the crop at 8 x 8."""

    precision = "float32"

    def __init__(self, delay=0.0, fingerprint="thumbnails", **info):
        self.info = MatcherInfo("thumbnails", fingerprint, **info)
        self.delay, self.batches = delay, []

    @property
    def embedded(self):
        return sum(self.batches)

    def check(self):
        pass

    build = check

    def embed(self, crops):
        self.batches.append(len(crops))
        time.sleep(self.delay * len(crops))
        small = [
            cv2.resize(np.float32(crop), (8, 8), interpolation=cv2.INTER_AREA) for crop in crops
        ]
        return np.array(small, np.float32).reshape(len(crops), 192)


def write_photos(folder, count, seed=0):
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        pixels = random.integers(256, size=(16, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{index:04}.png")
    return samples_in(folder)


def samples_in(folder):
    paths = sorted(folder.iterdir())
    return [Sample(path.name, f"s{i // 3}", FileImage(str(path))) for i, path in enumerate(paths)]


def open_fake(samples, matcher=None, align=None):
    aligner = align or NoAlign()
    return CachedPhotos(Dataset("fake", samples), Embedder(aligner, matcher or Thumbnails()))


def main(folder, out, delay, *names):
    cache.COMMIT_SECONDS = 0.02  # so that kills often land inside a commit
    samples, matcher = samples_in(Path(folder)), Thumbnails(float(delay))
    source = open_fake(samples, matcher)
    print("ready", flush=True)
    sys.stdin.readline()
    try:
        screened = source.screen(samples).samples
        vectors = source.vectors(screened, [condition_named(name) for name in names], seed=0)
    except OsrankError as error:
        sys.exit(str(error))
    np.savez(out, vectors=vectors, embedded=matcher.embedded)


if __name__ == "__main__":
    main(*sys.argv[1:])
