"""Extraction with a cold cache, against the bare network and against a plain loop.

Both sides get the same threads. They take turns, and the best round of each counts. osrank's
time includes opening its models and the baselines' does not; imports are left out of both.
With --cache, it times screening and the cache alone, on tiny images and a stand-in network.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from PIL import Image

from osrank.align import Aligner, NoAlign, Yunet
from osrank.align.geometry import template_matrix
from osrank.conditions import Blur, Condition, Downsample, Original
from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.hardware import thread_budget
from osrank.core.records import Dataset, Sample
from osrank.embedding import CachedPhotos, Embedder
from osrank.embedding.photos import open_photos
from osrank.files.images import FileImage
from osrank.matchers import MatcherInfo
from osrank.matchers.settings import Onnx

SHARED = Path(__file__).resolve().parents[2] / "shared"
MATCHER = SHARED / "models/mobilefacenet_ms1m.onnx"
DETECTOR = SHARED / "models/face_detection_yunet_2023mar.onnx"
BATCHES = (1, 8, 32)  # the bare network runs at whichever is fastest


def extract(paths: Sequence[Path], align: Aligner, conditions: list[Condition]) -> Vectors:
    """All that a run does: open the models, hash, screen, embed and fill an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["OSRANK_CACHE"] = cache
        samples = [Sample(str(path), path.stem, FileImage(str(path))) for path in paths]
        source = open_photos(Dataset("lfw", samples), Onnx(weights=MATCHER), align, "cpu")
        return np.stack(source.vectors(source.screen(samples).samples, conditions, 0), axis=1)


def open_session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_budget()
    return onnxruntime.InferenceSession(MATCHER, options, ["CPUExecutionProvider"])


def scaled(crops: Pixels) -> Vectors:
    return np.ascontiguousarray((crops.transpose(0, 3, 1, 2) - np.float32(127.5)) / 127.5)


def forward(session: onnxruntime.InferenceSession, inputs: Vectors, batch: int) -> Vectors:
    name = session.get_inputs()[0].name
    starts = range(0, len(inputs), batch)
    return np.concatenate([session.run(None, {name: inputs[i : i + batch]})[0] for i in starts])


def plain_crop(detector: cv2.FaceDetectorYN, path: Path) -> Pixels:
    image = cv2.imread(str(path))
    size = image.shape[1::-1]
    detector.setInputSize(size)
    rows = detector.detect(image)[1]
    row = rows[np.linalg.norm(rows[:, :2] + rows[:, 2:4] / 2 - np.divide(size, 2), axis=1).argmin()]
    return cv2.cvtColor(
        cv2.warpAffine(image, template_matrix(row[4:14]), (224, 224)), cv2.COLOR_BGR2RGB
    )


def half(crop: Pixels) -> Pixels:
    return cv2.resize(crop, (112, 112), interpolation=cv2.INTER_AREA)


def plain_loop(
    session: onnxruntime.InferenceSession, detector: cv2.FaceDetectorYN, paths: Sequence[Path]
) -> Vectors:
    """Detects each photo once, and keeps no cache."""
    vectors = []
    for path in paths:
        crop = plain_crop(detector, path)
        small = Image.fromarray(crop).resize((28, 28), Image.Resampling.BICUBIC)
        views = [
            half(crop),
            half(cv2.GaussianBlur(crop, (41, 41), 5)),
            np.array(small.resize((112, 112), Image.Resampling.BICUBIC)),
        ]
        vectors.append(forward(session, scaled(np.stack(views)), batch=1))
    return np.stack(vectors)


def compare(
    title: str, aim: float, rounds: int, ours: Callable[[], Vectors], theirs: Callable[[], Vectors]
) -> None:
    seconds: dict[object, list[tuple[float, float]]] = {ours: [], theirs: []}
    results = {}
    for _ in range(rounds):
        for work, times in seconds.items():
            wall, cpu = time.perf_counter(), time.process_time()
            results[work] = work()
            times.append((time.perf_counter() - wall, time.process_time() - cpu))
    cosines = (unit(results[ours]) * unit(results[theirs])).sum(axis=-1)
    assert np.median(cosines) > 0.999, "the two sides do not give the same vectors"
    count, best = len(cosines), {work: min(times) for work, times in seconds.items()}
    print(f"{title} ({count} images)")
    for name, work in (("osrank", ours), ("baseline", theirs)):
        wall, cpu = best[work]
        print(f"  {name:<9}{count / wall:7.1f} images/s{1000 * cpu / count:7.1f} CPU ms each")
    print(f"  speed ratio {best[theirs][0] / best[ours][0]:.2f} (aim {aim})")


def ready_crops(paths: Sequence[Path], detector: cv2.FaceDetectorYN, rounds: int) -> None:
    session = open_session()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / path.name for path in paths]
        for path, file in zip(paths, files, strict=True):
            Image.fromarray(half(plain_crop(detector, path))).save(file, quality=95)
        inputs = scaled(np.stack([np.array(Image.open(file)) for file in files]))

        def seconds(batch: int) -> float:
            start = time.perf_counter()
            forward(session, inputs[:64], batch)
            return time.perf_counter() - start

        batch = min(BATCHES * 2, key=seconds)
        compare(
            f"Ready crops against the bare forward pass at batch {batch}",
            0.9,
            rounds,
            lambda: extract(files, NoAlign(), [Original()])[:, 0],
            lambda: forward(session, inputs, batch),
        )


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


def cache_alone(count: int) -> None:
    samples = [Sample(str(i), str(i // 5), NumberedImage(i)) for i in range(count)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["OSRANK_CACHE"] = cache
        for state in ("cold", "warm"):
            start = time.process_time()
            source = CachedPhotos(Dataset("tiny", samples), Embedder(NoAlign(), FreeMatcher()))
            source.vectors(source.screen(samples).samples, [Original()], 0)
            seconds = time.process_time() - start
            print(f"{count:,} images, {state}: {seconds:.1f} CPU s")
        sizes = [path.stat().st_size for path in Path(cache).glob("*/*")]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"  {len(sizes)} files, {sum(sizes) >> 20} MiB on disk, {peak} MiB of memory at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crops", type=int, default=450, help="a third as many photos are used")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache", type=int, metavar="IMAGES", help="such as 127000")
    arguments = parser.parse_args()
    if arguments.cache:
        cache_alone(arguments.cache)
        return
    paths = sorted((SHARED / "lfw/images").glob("*/*.jpg"))[: arguments.crops]
    print(f"{thread_budget()} threads, {MATCHER.name}")
    cv2.setNumThreads(thread_budget())
    detector = cv2.FaceDetectorYN.create(str(DETECTOR), "", (250, 250), 0.6)
    ready_crops(paths, detector, arguments.rounds)

    photos, session = paths[: len(paths) // 3], open_session()
    conditions: list[Condition] = [Original(), Blur(), Downsample()]
    extract(photos[:1], Yunet(weights=DETECTOR), conditions)  # imports albumentations
    compare(
        "Photos to vectors, three conditions, against a plain loop",
        1.3,
        arguments.rounds,
        lambda: extract(photos, Yunet(weights=DETECTOR), conditions),
        lambda: plain_loop(session, detector, photos),
    )


if __name__ == "__main__":
    main()
