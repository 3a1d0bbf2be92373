"""A gallery's errors before and after `gallery tune`, on strangers whom the tuning never saw.

    python benchmarks/distillation.py MATCHER [KEY=VALUE...] [--subjects N...] [--conditions C...]

The gallery holds the photos that `open_set.csv` enrols. Each KEY is a setting of `finetune=distil`.
With `--others`, the student learns from every second photo in lfw/others, which are then no
strangers. Rates are per cent, at an FPIR of 1%.
"""

import argparse
import csv
import io
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import yaml
from damage import DEVELOPMENT, HELD_OUT, damaged
from lfw_open_set import ALIGN, MATCHER, SHARED
from PIL import Image

from osrank import Gallery
from osrank.conditions import condition_named
from osrank.core.arrays import Ints, Pixels, Vectors, lengths_of, unit
from osrank.core.hardware import in_threads
from osrank.core.records import Dataset, Sample
from osrank.embedding.embedder import NoFaceError, find_faces
from osrank.files.images import FileImage
from osrank.gallery.session import GallerySession
from osrank.matchers import Matcher, Sface
from osrank.metrics.rates import Outcomes, dir_at_far
from osrank.search import NOBODY, Probes, Searches
from osrank.training.settings import Distil

MATCHERS = {
    "ms1m": MATCHER,
    "sface": Sface(weights=SHARED / "models/face_recognition_sface_2021dec.onnx"),
}
Damage = Callable[[Pixels, int], Pixels]  # of a crop and a seed
Pair = tuple[GallerySession, GallerySession]  # a gallery without and with the student

USUAL = ("original", "blur", "downsample")
RESAMPLES = 300
# CFP's subjects whom both matchers take for people in LFW, with cosines of 0.6 and more.
ALSO_IN_LFW = {"091", "168", "171", "213", "218", "219", "229", "233"}


def coded(side: int, kind: str, **options: object) -> Damage:
    def damage(crop: Pixels, _: int) -> Pixels:
        small = Image.fromarray(crop).resize((side, side), Image.Resampling.BOX)
        small.save(file := io.BytesIO(), kind, **options)
        return np.array(Image.open(file).resize(crop.shape[:2], Image.Resampling.BICUBIC))

    return damage


def trembling(crop: Pixels, seed: int) -> Pixels:
    """The blur of a hand's random path during the exposure."""
    steps = np.random.default_rng(seed).normal(size=(200, 2)).cumsum(axis=0)
    path = steps - steps.mean(axis=0)
    path *= 6 / np.sqrt((path**2).sum(axis=1).mean())
    kernel = np.histogram2d(*path.T, bins=41, range=[(-20.5, 20.5)] * 2)[0]
    return cv2.filter2D(crop, -1, kernel / kernel.sum())


def few_lines(crop: Pixels, _: int) -> Pixels:
    lines = cv2.resize(crop, (56, 18), interpolation=cv2.INTER_AREA)
    return cv2.resize(lines, crop.shape[:2], interpolation=cv2.INTER_LANCZOS4)


MORE_DAMAGE: dict[str, Damage] = {
    "box blur": lambda crop, _: cv2.blur(crop, (15, 15)),
    "trembling": trembling,
    "few lines": few_lines,
    "webp": coded(40, "WEBP", quality=40),
    "jpeg 2000": coded(56, "JPEG2000", quality_layers=[15], irreversible=True, mct=1),
}


def damage_named(name: str) -> Damage:
    """A condition of osrank's, a kind from damage.py, or one of `MORE_DAMAGE`."""
    if name in DEVELOPMENT | HELD_OUT:
        return lambda crop, seed: damaged(crop, name, np.random.default_rng(seed))
    return MORE_DAMAGE.get(name) or condition_named(name).apply


def photo(path: Path, group: str = "") -> Sample:
    subject = path.parent.name
    return Sample(f"{subject}/{path.name}", subject, FileImage(path), group=group)


def lfw() -> tuple[list[Sample], list[Sample]]:
    """The photos to enrol, and the probes."""
    with (SHARED / "lfw/open_set.csv").open(encoding="utf-8") as file:
        role = {row["key"]: row["role"] for row in csv.DictReader(file)}
    with (SHARED / "lfw/gender.csv").open(encoding="utf-8") as file:
        gender = {row["subject"]: row["group"] for row in csv.DictReader(file)}
    paths = sorted(SHARED.glob("lfw/*/*/*.jpg"))
    photos = [photo(path, gender.get(path.parent.name, "")) for path in paths]
    enrolled = [
        photo(path)
        for path, each in zip(paths, photos, strict=True)
        if role.get(each.key) == "gallery"
    ]
    return enrolled, [each for each in photos if role.get(each.key) in ("mated", "stranger")]


@cache
def crop_of(sample: Sample) -> Pixels | None:
    try:
        image, (face,), _ = find_faces(ALIGN, sample.image.read(), sample, "central")
    except NoFaceError:
        return None
    return ALIGN.crop(image, face)


@dataclass
class Embedded:
    """Probes under one condition, by the matcher without and with its student."""

    samples: list[Sample]
    before: Vectors
    after: Vectors
    cost: float  # the CPU time with the student, over that without


def embed(samples: Sequence[Sample], name: str, pair: Pair) -> Embedded:
    found = [
        each
        for each, crop in zip(samples, in_threads(crop_of, samples), strict=True)
        if crop is not None
    ]
    damage = damage_named(name)
    crops = [damage(crop_of(each), seed) for seed, each in enumerate(found)]
    vectors, seconds = [], []
    for session in pair:
        session.embedder.embed_clean(crops[:50])  # so that opening the networks is not timed
        start = time.process_time()
        vectors.append(session.embedder.embed_clean(crops))
        seconds.append(time.process_time() - start)
    return Embedded(found, *vectors, cost=seconds[1] / seconds[0])


def report(label: str, probes: Embedded, pair: Pair, decider: str = "adapted") -> None:
    """FNIR with its 95% interval over subjects, and the rates at the gallery's own threshold.

    If every probe is enrolled, each also searches with its subject left out, as a stranger.
    """
    number = {name: index for index, name in enumerate(pair[0].snapshot.subjects)}
    own = np.array([number.get(each.subject, NOBODY) for each in probes.samples])
    probe, mated = np.arange(len(own)), own != NOBODY
    if mated.all():
        probe, mated = np.tile(probe, 2), np.concatenate([mated, ~mated])
    groups = np.array([each.group for each in probes.samples])[probe]
    person = np.unique([each.subject for each in probes.samples], return_inverse=True)[1][probe]
    cells = []
    for session, vectors in zip(pair, (probes.before, probes.after), strict=True):
        asked = Probes(session.snapshot.enrolled, unit(vectors), own, lengths=lengths_of(vectors))
        made = session.decider(decider).decide(Searches(asked, probe, mated))
        false_matches = f"{100 * made.accepted[~mated].mean():.2f}"
        if not mated.any():
            cells += ["", false_matches]
            continue
        outcomes = Outcomes(mated, made.hits.score, made.hits.mate_rank)
        low, high = np.percentile([fnir(outcomes, rows) for rows in resamples(person)], [2.5, 97.5])
        missed = ~(made.accepted & (made.hits.subject == own[probe]))
        cells += [
            f"{fnir(outcomes, np.arange(len(probe))):.1f} ({low:.1f} to {high:.1f})",
            f"{100 * missed[mated].mean():.1f} at {false_matches}",
        ]
    odd = np.flatnonzero(~mated | (own[probe] % 2 == 1))  # choices were made on the even subjects
    cells.append(f"{fnir(outcomes, odd):.1f}" if mated.any() else "")
    strangers = (~mated & (groups == group) for group in sorted(set(groups) - {""}))
    cells.append(" / ".join(f"{100 * made.accepted[rows].mean():.2f}" for rows in strangers))
    print(f"| {label} | {' | '.join(cells)} | {probes.cost:.2f} |", flush=True)


def fnir(outcomes: Outcomes, rows: Ints) -> float:
    chosen = Outcomes(outcomes.mated[rows], outcomes.score[rows], outcomes.mate_rank[rows])
    return 100 * (1 - dir_at_far(chosen, 0.01))


def resamples(person: Ints) -> list[Ints]:
    random, count = np.random.default_rng(0), person.max() + 1
    times = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    return [np.repeat(np.arange(len(person)), each[person]) for each in times]


def enrolled(folder: Path, matcher: Matcher, photos: Sequence[Sample]) -> Gallery:
    gallery = Gallery(folder, matcher=matcher, align=ALIGN)
    gallery.enrol(Dataset("photos", list(photos)), face="central")
    return gallery


def state(gallery: Gallery) -> GallerySession:
    return gallery._open(gallery._store.manifest())


def first(photos: Sequence[Sample], subjects: int) -> list[Sample]:
    names = sorted({each.subject for each in photos})
    chosen = set(np.random.default_rng(0).permutation(names)[:subjects])
    return [each for each in photos if each.subject in chosen]


def distilled(plain: Gallery, settings: Distil, student: Path) -> Gallery:
    """A tuned copy of the gallery. Its student is saved."""
    tuned = Gallery(shutil.copytree(plain.folder, plain.folder.with_name("tuned")))
    wall, cpu = time.perf_counter(), time.process_time()
    test = tuned.tune(settings)
    print(f"{test}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU s")
    if not test.kept:
        raise SystemExit
    shutil.copy(tuned._store.path(state(tuned).manifest.tuning.delta), student)
    return tuned


def on_cfp(lfw: Pair, enrol: Callable[[str, Sequence[Sample]], Pair]) -> None:
    """CFP's people as strangers to the LFW gallery, and enrolled by three frontal photos each."""
    photos = [photo(path) for path in sorted(SHARED.glob("cfp/images/*/*"))]
    photos = [each for each in photos if each.subject not in ALSO_IN_LFW]
    frontals = [each for each in photos if "frontal" in each.key]
    chosen = [each for _, own in groupby(frontals, lambda s: s.subject) for each in [*own][:3]]
    cfp, others = enrol("cfp", chosen), [each for each in frontals if each not in chosen]
    for label, samples, condition in [
        ("frontals", others, "original"),
        ("blurred frontals", others, "blur"),
        ("profiles", [each for each in photos if "profile" in each.key], "original"),
    ]:
        embedded = embed(samples, condition, lfw)
        report(f"CFP's {label}, as strangers", embedded, lfw)
        report(f"CFP's {label}, enrolled", embedded, cfp)


def main(root: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matcher", choices=MATCHERS)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--subjects", type=int, nargs="+", default=[423], help="tunes the first")
    parser.add_argument("--conditions", nargs="*", default=USUAL)
    parser.add_argument("--others", action="store_true")
    parser.add_argument("--cfp", action="store_true")
    parser.add_argument(
        "--student", type=Path, default=root / "student", help="saved here, and used if it is there"
    )
    given = parser.parse_args()
    settings = {k: yaml.safe_load(v) for k, v in (each.split("=") for each in given.settings)}
    matcher, (photos, probes) = MATCHERS[given.matcher], lfw()
    if given.others:
        settings["photos"] = root / "others"
        for path in sorted(SHARED.glob("lfw/others/*"))[::2]:
            shutil.copytree(path, root / "others" / path.name)
        probes = [each for each in probes if not (root / "others" / each.subject).exists()]

    def enrol(name: str, photos: Sequence[Sample]) -> Pair:
        plain = enrolled(root / name, matcher, photos)
        if not given.student.exists():
            return state(plain), state(distilled(plain, Distil(**settings), given.student))
        student = matcher.changed(tuned=given.student)
        return state(plain), state(enrolled(root / f"{name} distilled", student, photos))

    pairs = {count: enrol(str(count), first(photos, count)) for count in given.subjects}
    main_pair = pairs[given.subjects[0]]
    print("| Probes | FNIR | Own | Distilled | Own | Odd half | FPIR by gender | Cost |")
    for name in given.conditions:
        embedded = embed(probes, name, main_pair)
        for count, pair in pairs.items():
            report(f"{count} subjects, {name}", embedded, pair)
            if name in USUAL:
                report(f"{count} subjects, {name}, by cosine", embedded, pair, "cosine")
    if given.cfp:
        on_cfp(main_pair, enrol)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
