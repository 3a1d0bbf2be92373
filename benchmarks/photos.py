"""Photos to vectors through osrank's commands, against OpenCV's YuNet and SFace in a plain loop.

Times are CPU seconds on OMP_NUM_THREADS threads. The two sides take turns, and the best round of
each counts. Imports and a matcher's first use are left out, except in `one-more`, which times whole
processes. The 12-megapixel photo is simulated: real faces pasted on a mottled ground.
"""

import argparse
import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from osrank import Gallery
from osrank.cli.main import main as osrank_main
from osrank.core.hardware import thread_budget

SHARED = Path(__file__).resolve().parents[2] / "shared"
YUNET = SHARED / "models/face_detection_yunet_2023mar.onnx"
SFACE = SHARED / "models/face_recognition_sface_2021dec.onnx"
MODELS = ["matcher=sface", f"matcher.weights={SFACE}", f"align.weights={YUNET}"]
SUBJECTS = sorted((SHARED / "lfw/images").iterdir())
FACE_HEIGHTS = (900, 400, 300, 200, 150, 100, 80, 60)  # in the large photo


def osrank(*arguments: object) -> None:
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        status = osrank_main(list(map(str, arguments)))
    assert status == 0, log.getvalue()


def opencv_loop(paths: Sequence[Path], copies: bool = False) -> int:
    """Embeds every face, with `copies` blurred and downsampled too. Gives the number of faces."""
    detector = cv2.FaceDetectorYN.create(str(YUNET), "", (250, 250), 0.6)
    matcher, faces = cv2.FaceRecognizerSF.create(str(SFACE), ""), 0
    for path in paths:
        image = cv2.imread(str(path))
        detector.setInputSize(image.shape[1::-1])
        if (rows := detector.detect(image)[1]) is None:
            continue
        for row in rows if len(paths) == 1 else rows[:1]:  # in a dataset, one face to a photo
            views = [crop := matcher.alignCrop(image, row)]
            if copies:
                small = cv2.resize(crop, (28, 28), interpolation=cv2.INTER_AREA)
                views += [cv2.GaussianBlur(crop, (21, 21), 2.5), cv2.resize(small, (112, 112))]
            faces += bool([matcher.feature(view) for view in views])
    return faces


def cpu_seconds() -> float:
    return time.process_time() + sum(os.times()[2:4])  # with finished child processes


def race(rounds: int, *rivals: Callable[[], object]) -> list[float]:
    times = np.zeros((rounds, len(rivals)))
    for turn, index in np.ndindex(times.shape):
        start = cpu_seconds()
        rivals[index]()
        times[turn, index] = cpu_seconds() - start
    return list(times.min(axis=0))


def report(title: str, ours: float, theirs: float, goal: str) -> None:
    print(f"{title}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.2f}x the speed ({goal})")


def copy_subjects(name: str, subjects: Sequence[Path]) -> list[Path]:
    for subject in subjects:
        shutil.copytree(subject, Path(name, subject.name))
    return sorted(Path(name).glob("*/*.jpg"))


def many(rounds: int, subjects: int) -> None:
    paths, fresh = copy_subjects("many", SUBJECTS[-subjects:]), count()

    def sweep(root: str = "many") -> None:
        shutil.rmtree("cache/embeddings-1", ignore_errors=True)
        dataset = ["dataset=folders", f"dataset.root={root}"]
        osrank(
            "embed", *dataset, *MODELS, "protocol=openset", "protocol.fpir=0.1", "decider=cosine"
        )

    sweep("few")
    loop, identify, cold, with_copies, enrol = race(
        rounds,
        lambda: opencv_loop(paths),
        lambda: osrank("identify", "staff", "many", "--face", "central"),
        sweep,
        lambda: opencv_loop(paths, copies=True),
        lambda: osrank("enrol", f"new{next(fresh)}", "many", "--face", "central", *MODELS),
    )
    report(f"identify, {len(paths)} photos", identify, loop, "goal 2")
    report("A cold sweep's embedding", cold, loop, "goal 2")
    report("enrol, against the loop with two degraded copies", enrol, with_copies, "goal 2")
    report("enrol, against the loop without them", enrol, loop, "a third of the vectors")


def large(rounds: int, subjects: int) -> None:
    random = np.random.default_rng(0)
    photo = cv2.resize(random.integers(60, 200, (30, 40, 3), np.uint8), (4000, 3000))
    left = 0
    for subject, height in zip(SUBJECTS, FACE_HEIGHTS, strict=False):
        side = round(1.6 * height)  # an LFW face is about 110 pixels high
        head = cv2.imread(str(min(subject.iterdir())))[37:213, 37:213]
        photo[800 : 800 + side, left : left + side] = cv2.resize(head, (side, side))
        left += side + 20
    cv2.imwrite("large.jpg", cv2.add(photo, random.integers(8, size=photo.shape, dtype=np.uint8)))
    found = len(Gallery("staff").identify("large.jpg"))
    seen = opencv_loop([Path("large.jpg")])
    ours, loop = race(
        rounds,
        lambda: osrank("identify", "staff", "large.jpg"),
        lambda: opencv_loop([Path("large.jpg")]),
    )
    faces = f"{found} and {seen} faces found of {len(FACE_HEIGHTS)}"
    report(f"12 megapixels, {faces}", ours, loop, "goal 2")


def one_more(rounds: int, subjects: int) -> None:
    def command(*arguments: object) -> None:
        words = [sys.executable, "-m", "osrank.cli", *map(str, arguments)]
        subprocess.run(words, check=True, capture_output=True)

    copy_subjects("tiny", SUBJECTS[:6])
    osrank("enrol", "club", "tiny", *MODELS)
    newcomers = iter(sorted((SHARED / "lfw/strangers").glob("*/*.jpg")))
    for gallery, size in (("staff", 24), ("club", 6)):
        identify, enrol = race(
            rounds,
            lambda g=gallery: command("identify", g, min(SUBJECTS[0].iterdir())),
            lambda g=gallery: command(
                "enrol", g, new := next(newcomers), "--subject", new.stem, "--face", "central"
            ),
        )
        times = f"{enrol:.2f} s against identify's {identify:.2f} s"
        print(
            f"One more photo, {size} subjects: {times}, {enrol / identify:.2f}x the time (goal 2)"
        )


def main() -> None:
    parts = {"many": many, "large": large, "one-more": one_more}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--subjects", type=int, default=100, help="about eight photos each")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cv2.setNumThreads(thread_budget())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["OSRANK_CACHE"] = str(Path(folder, "cache"))
        copy_subjects("few", SUBJECTS[:24])
        osrank("enrol", "staff", "few", *MODELS)
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments.rounds, arguments.subjects)


if __name__ == "__main__":
    main()
