"""Embedding ready crops with a cold cache, against ONNX Runtime's bare forward pass.

Times are CPU seconds. The sides take turns, and the best round of each counts. osrank's time
includes opening the model, reading the files and filling the cache, and the baseline's does not.
With --cache, it times screening and the cache alone, on tiny images and a stand-in network.
"""

import argparse
import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
from photos import SFACE, SHARED, YUNET, race, report
from PIL import Image

from osrank.align import NoAlign, Yunet
from osrank.conditions import Original
from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.hardware import thread_budget
from osrank.core.records import Dataset, Sample
from osrank.embedding import CachedPhotos, Embedder
from osrank.embedding.photos import open_photos
from osrank.files.images import FileImage
from osrank.matchers import MatcherInfo, Onnx

MOBILEFACENET = SHARED / "models/mobilefacenet_ms1m.onnx"


def save_crops(count: int, folder: Path) -> list[Sample]:
    paths = sorted((SHARED / "lfw/images").glob("*/*.jpg"))[:count]
    photos = [Sample(path.name, path.stem, FileImage(path)) for path in paths]
    source = open_photos(Dataset("lfw", photos), Onnx(weights=SFACE), Yunet(weights=YUNET), "cpu")
    for path, crop in zip(paths, source.crops(photos), strict=True):
        Image.fromarray(crop).reduce(2).save(folder / path.name, quality=95)
    return [Sample(path.name, path.stem, FileImage(folder / path.name)) for path in paths]


def ready_crops(model: Path, samples: list[Sample], folder: Path, rounds: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_budget(), 3
    session, vectors = onnxruntime.InferenceSession(model, options), {}
    crops = np.stack([np.array(Image.open(folder / sample.key)) for sample in samples])
    inputs = Onnx(weights=model).find_weights().preprocessing(crops)[:, None]

    def forward() -> None:  # one face at a time, as InsightFace runs it
        name = session.get_inputs()[0].name
        vectors["bare"] = np.concatenate([session.run(None, {name: one})[0] for one in inputs])

    def extract(precision: str) -> None:
        shutil.rmtree(folder / "embeddings-1")
        matcher = Onnx(weights=model, precision=precision)
        source = open_photos(Dataset("crops", samples), matcher, NoAlign(), "cpu")
        (vectors[precision],) = source.vectors(source.screen(samples).samples, [Original()], 0)

    bare, *ours = race(rounds, forward, lambda: extract("auto"), lambda: extract("float32"))
    for precision, seconds in zip(("auto", "float32"), ours, strict=True):
        cosine = np.vecdot(unit(vectors[precision]), unit(vectors["bare"])).min()
        report(f"{model.stem}, {precision}, lowest cosine {cosine:.5f}", seconds, bare, "goal 2.5")


@dataclass(frozen=True, slots=True)
class NumberedImage:
    """Four pixels that spell out a number."""

    number: int

    def read(self) -> bytes:
        return b"P6 2 2 255 " + self.number.to_bytes(12)

    def stamp(self) -> str:
        return str(self.number)


class FreeMatcher:
    info = MatcherInfo("free", "free")
    precision = "float32"

    def build(self) -> None:
        pass

    def embed(self, crops: Pixels) -> Vectors:
        return np.ones((len(crops), 512), np.float32)


def cache_alone(count: int) -> float:
    """Gives the CPU seconds that filling it took."""
    times = []
    samples = [Sample(str(i), str(i // 5), NumberedImage(i)) for i in range(count)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["OSRANK_CACHE"] = cache
        for state in ("cold", "warm"):
            start = time.process_time()
            source = CachedPhotos(Dataset("tiny", samples), Embedder(NoAlign(), FreeMatcher()))
            source.vectors(source.screen(samples).samples, [Original()], 0)
            times.append(time.process_time() - start)
            print(f"{count:,} images, {state}: {times[-1]:.1f} CPU s")
        sizes = [path.stat().st_size for path in Path(cache).glob("*/*")]
    held = psutil.Process().memory_info().rss >> 20
    print(f"  {len(sizes)} files, {sum(sizes) >> 20} MiB on disk, {held} MiB of memory")
    return times[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crops", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache", type=int, metavar="IMAGES", help="and then ten times as many")
    arguments = parser.parse_args()
    if count := arguments.cache:
        few, many = cache_alone(count), cache_alone(10 * count)
        print(f"Ten times the images took {many / few:.1f}x the time (goal 12)")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OSRANK_CACHE"] = folder
        samples = save_crops(arguments.crops, Path(folder))
        for model in (SFACE, MOBILEFACENET):
            ready_crops(model, samples, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
