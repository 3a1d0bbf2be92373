"""FPIR and FNIR of `adapted`, in per cent at a target of 1%, on galleries that are not tidy.

The faces are LFW's and CFP's, and the damage and the wrong labels are synthetic. All the parts take
about an hour on two cores; with --keep the vectors are saved for the next run.
"""

import argparse
import csv
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import cycle, product
from pathlib import Path
from unittest.mock import patch
from zlib import crc32

import cv2
import numpy as np
from damage import DEVELOPMENT, HELD_OUT, HELD_OUT_MARKS, HELD_OUT_WARPS, damaged
from lfw_open_set import ALIGN, CONDITIONS, ENROLLED, MATCHER, SECOND_MATCHER, SHARED, print_row

from osrank.align import NoAlign, largest
from osrank.conditions import Original
from osrank.conditions.damage import Blur
from osrank.core.arrays import Floats, Ints, Pixels, Vectors, lengths_of, unit
from osrank.core.errors import UnusableImageError
from osrank.core.hardware import in_threads
from osrank.core.hashing import generator
from osrank.core.records import ORIGINAL, Sample
from osrank.core.schema import AdaptedSettings
from osrank.deciders import Decider, label_audit
from osrank.deciders.contract import Decisions, FitData
from osrank.deciders.decider import copy_conditions
from osrank.deciders.distortions import FACES, distorted_pictures, distortion_directions
from osrank.deciders.image_quality import UNREADABLE, photo_damage
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.deciders.vetting import POOR_MATCH, distortion_sources
from osrank.embedding import Embedder
from osrank.embedding.crop_maps import WIDTH, crop_maps
from osrank.embedding.embedder import find_faces
from osrank.matchers import Matcher
from osrank.matchers.settings import Sface
from osrank.search.enrolled import Enrolled
from osrank.search.searches import Searches

MATCHERS = {
    "MS1M": MATCHER,
    "CASIA": SECOND_MATCHER,
    "SFace": Sface(weights=SHARED / "models/face_recognition_sface_2021dec.onnx"),
}
ALBUMS = [sorted(folder.iterdir()) for folder in sorted((SHARED / "lfw/images").iterdir())]
STRANGERS = sorted(SHARED.glob("lfw/strangers/*/*")) + sorted(SHARED.glob("lfw/others/*/*"))
MATE_OF = np.concatenate([[n] * len(album[ENROLLED:]) for n, album in enumerate(ALBUMS)])
# For the development kinds of damage, and then other people for the held-out kinds.
NEWCOMERS = range(380, 392), range(392, 404)
DAMAGED_STRANGERS = slice(300, 600), slice(600, 900)
DETECTED = ", detected"  # ends the name of a held-out kind that comes before detection
DEGRADED = ", degraded"  # ends the name of a kind that one of `DEGRADATIONS` follows
COPIES = copy_conditions(AdaptedSettings().conditions)
DEGRADATIONS = Blur(sigma=3.5), *COPIES.values()
FIRSTS = [photo for album in ALBUMS for photo in album[:ENROLLED]]
OTHERS = [photo for album in ALBUMS for photo in album[ENROLLED:]]
# One of LFW's own photos of Erdogan shows someone else, so a clean gallery goes without him.
SOUND = [
    number
    for number, album in enumerate(ALBUMS)
    if number not in (*NEWCOMERS[0], *NEWCOMERS[1])
    and album[0].parent.name != "Recep_Tayyip_Erdogan"
]

Views = dict[str, Vectors]  # by condition: each unnormalised vector, and then its clean crop's map
VECTOR, MAP = np.s_[:, :-WIDTH], np.s_[:, -WIDTH:]


@cache
def crops(*photos: Path) -> list[Pixels]:
    def central(photo: Path) -> list[Pixels]:
        try:
            image, faces, _ = find_faces(ALIGN, photo.read_bytes(), Sample("", ""), "central")
        except UnusableImageError:
            return []
        return [ALIGN.crop(image, face) for face in faces]

    return [crop for found in in_threads(central, photos) for crop in found]


@lru_cache(maxsize=4)
def damaged_crops(name: str, kind: str, *photos: Path) -> list[Pixels]:
    random = generator(name, kind)
    if kind.endswith(DEGRADED):
        made = damaged_crops(name, kind.removesuffix(DEGRADED), *photos)
        return [then.transform(crop, random) for crop, then in zip(made, cycle(DEGRADATIONS))]
    if kind.endswith(DETECTED):
        made = damaged_crops(name, kind.removesuffix(DETECTED), *photos)
        return list(in_threads(aligned_again, made))
    return [damaged(crop, kind, random) if kind else crop for crop in crops(*photos)]


def aligned_again(crop: Pixels) -> Pixels:
    """As if it were a photo. It stays as it is where no face is found."""
    photo = cv2.copyMakeBorder(crop, *[40] * 4, cv2.BORDER_REPLICATE)
    faces = ALIGN.find(photo, None)
    return ALIGN.crop(photo, largest(faces)) if faces else crop


@lru_cache(maxsize=4)
def maps_of(name: str, kind: str, *photos: Path) -> Vectors:
    return crop_maps(damaged_crops(name, kind, *photos))


class Faces:
    """One matcher's vectors."""

    def __init__(self, name: str, settings: Matcher, keep: Path | None) -> None:
        self.name, self.keep, self.matcher = name, keep, settings.load("cpu")
        self.unrecognisable = unit(self.matcher.embed(unrecognisable_pictures()))
        self._bent: dict[tuple[int, str], Vectors] = {}
        self._embedded: dict[tuple[str, str], Views] = {}
        self.distortions = self.learn_distortions(crops(*FIRSTS[::ENROLLED][:FACES]), range(FACES))
        self.enrolled = self.embed("enrolled", FIRSTS, CONDITIONS)
        self.mates = self.embed("mates", OTHERS)[ORIGINAL]
        self.strangers = self.embed("strangers", STRANGERS)[ORIGINAL]
        self.blurred = self.embed("blurred", STRANGERS[:1000], ["blur"])["blur"]
        assert (len(self.enrolled[ORIGINAL]), len(self.mates)) == (len(FIRSTS), len(OTHERS))

    def learn_distortions(self, pixels: Sequence[Pixels], subjects: Iterable[int]) -> Vectors:
        """From the crops that a gallery would choose. Each crop's bent copies are embedded once."""
        names = [f"{crc32(crop):08x}" for crop in pixels]
        chosen = distortion_sources(zip(names, map(str, subjects), strict=True))
        slots = list(enumerate((chosen * FACES)[:FACES]))
        if not self._bent.keys() >= set(slots):
            pictures = distorted_pictures([pixels[names.index(name)] for name in chosen])
            for slot, own in zip(slots, np.split(pictures, FACES), strict=True):
                if slot not in self._bent:
                    self._bent[slot] = self.matcher.embed(own)
        return distortion_directions(np.vstack([self._bent[slot] for slot in slots]))

    def embed(
        self, name: str, photos: Sequence[Path], views: Sequence[str] = (ORIGINAL,), kind: str = ""
    ) -> Views:
        if (name, kind) not in self._embedded:
            made, maps = self._embed(name, photos, views, kind), maps_of(name, kind, *photos)
            self._embedded[name, kind] = {view: np.hstack([made[view], maps]) for view in views}
        return self._embedded[name, kind]

    def _embed(self, name: str, photos: Sequence[Path], views: Sequence[str], kind: str) -> Views:
        path = self.keep and self.keep / f"{self.name} {name} {kind}.npz"
        if path and path.exists():
            return dict(np.load(path))
        conditions = {ORIGINAL: Original()} | COPIES
        pixels = damaged_crops(name, kind, *photos)
        made = Embedder(NoAlign(), self.matcher).embed(
            pixels, [conditions[v] for v in views], [0] * len(pixels)
        )
        named = dict(zip(views, made, strict=True))
        if path:
            np.savez(path, **named)
        return named


class Trial:
    """A gallery of random subjects, which can be spoilt before it is calibrated.

    To save time, only one of under `FACES` subjects learns distortions from its own crops.
    """

    def __init__(self, faces: Faces, seed: int, subjects: int, photos: int = ENROLLED) -> None:
        self.faces, self.random = faces, np.random.default_rng(seed)
        self.people = self.random.permutation(SOUND)[:subjects]
        rows = (ENROLLED * self.people[:, None] + np.arange(photos)).ravel()
        self.views = {name: vectors[rows] for name, vectors in faces.enrolled.items()}
        self.labels = np.repeat(np.arange(subjects), photos)
        self._crops = [lambda: [crops(*FIRSTS)[row] for row in rows]]

    def add(self, views: Views, pixels: Callable[[], list[Pixels]]) -> "Trial":
        self._crops.append(pixels)
        self.views = {name: np.vstack([v, views[name]]) for name, v in self.views.items()}
        self.labels = np.append(self.labels, [self.labels.max() + 1] * len(views[ORIGINAL]))
        return self

    def misfile(self, share: float) -> "Trial":
        rows = self.random.choice(len(self.labels), round(share * len(self.labels)), False)
        moves = self.random.integers(1, len(self.people), len(rows))
        self.labels[rows] = (self.labels[rows] + moves) % len(self.people)
        return self

    def calibrated(self, strangers: Vectors | None = None) -> "Trial":
        order = np.argsort(self.labels, kind="stable")
        self.names, sizes = np.unique(self.labels, return_counts=True)
        views = {name: unit(self.views[name][order][VECTOR]) for name in CONDITIONS}
        lengths = {name: lengths_of(self.views[name][order][VECTOR]) for name in CONDITIONS}
        clean, maps = views.pop(ORIGINAL), self.views[ORIGINAL][order][MAP]
        self.gallery = Enrolled(clean, sizes, copies=views, lengths=lengths, maps=maps)
        everyone, extra = (
            np.ones(len(sizes), bool),
            {} if strangers is None else {ORIGINAL: strangers[VECTOR]},
        )
        distortions = self.faces.distortions
        if len(sizes) < FACES:
            pixels = [crop for some in self._crops for crop in some()]
            distortions = self.faces.learn_distortions(pixels, self.labels)
        references = {"unrecognisable": self.faces.unrecognisable, "distortions": distortions}
        training = FitData(self.gallery, everyone, everyone, 0.01, 0, strangers=extra, **references)
        self.decider = Decider.option("adapted").fit(training)
        return self

    def ask(self, faces: Vectors) -> Decisions:
        vectors = faces[VECTOR]
        searches = Searches.non_mated(self.gallery, unit(vectors), lengths=lengths_of(vectors))
        probes = replace(searches.probes, maps=lambda rows: faces[MAP][rows])
        return self.decider.decide(replace(searches, probes=probes))

    def fpir(self, strangers: Vectors | None = None) -> float:
        return self.ask(self.faces.strangers if strangers is None else strangers).accepted.mean()

    def fnir(self, vectors: Vectors | None = None, labels: Ints | int = 0) -> float:
        if vectors is None:
            mated = np.isin(MATE_OF, self.people)
            order = np.argsort(self.people)
            labels = order[np.searchsorted(self.people, MATE_OF[mated], sorter=order)]
            vectors = self.faces.mates[mated]
        made = self.ask(vectors)
        return 1 - np.mean(made.accepted & (self.names[made.hits.subject] == labels))


def over(seeds: Iterable[int], figures: Callable[[int], list[float]]) -> Floats:
    return 100 * np.array([figures(seed) for seed in seeds])


def wrong_labels(everyone: Sequence[Faces]) -> None:
    print("\nWrong labels, over 20 galleries. FPIR / FNIR")

    def staff(trial: Trial, count: int) -> Trial:
        mates = [np.flatnonzero(person == MATE_OF)[0] for person in trial.people[:count]]
        return trial.calibrated(np.vstack([trial.faces.strangers[:100], trial.faces.mates[mates]]))

    def alias(trial: Trial) -> Trial:
        """The first subject's photos are shared between two names."""
        trial.labels[:2] = len(trial.people)
        return trial.calibrated()

    def unaudited(trial: Trial) -> Trial:
        """No photo is ever far enough from its subject, or near enough to another."""
        with patch.multiple(label_audit, APART=-9, same_person_limit=lambda *_: np.inf):
            return trial.calibrated()

    spoilers: dict[str, Callable[[Trial], Trial]] = {
        "clean, labels not checked": unaudited,
        "clean": Trial.calibrated,
        "3% misfiled, labels not checked": lambda trial: unaudited(trial.misfile(0.03)),
        "3% misfiled": lambda trial: trial.misfile(0.03).calibrated(),
        "10% misfiled": lambda trial: trial.misfile(0.1).calibrated(),
        "one person under two names": alias,
        "100 strangers": lambda trial: staff(trial, 0),
        "100 strangers and 5 staff": lambda trial: staff(trial, 5),
    }
    for subjects in (30, 100, len(SOUND)):
        for name, spoil in spoilers.items():
            trials = [[spoil(Trial(f, seed, subjects)) for seed in range(20)] for f in everyone]
            rates = [[(t.fpir(t.faces.strangers[100:]), t.fnir()) for t in each] for each in trials]
            print_row(f"{subjects} x 4, {name}", *(100 * np.mean(rates, axis=1)))


def newcomer(faces: Faces, kind: str, trial: Trial, number: int, photos: int = ENROLLED) -> Trial:
    """Adds the first photos of one of the `kind`'s newcomers."""
    albums = [ALBUMS[person][:ENROLLED] for person in NEWCOMERS[kind not in DEVELOPMENT]]
    paths = [photo for album in albums for photo in album]
    rows = slice(number * ENROLLED, number * ENROLLED + photos)
    views = faces.embed("newcomers", paths, CONDITIONS, kind)
    own = {name: view[rows] for name, view in views.items()}
    return trial.add(own, lambda: damaged_crops("newcomers", kind, *paths)[rows])


def alike(faces: Faces, kind: str, then: str = "") -> Vectors:
    """Strangers with that damage."""
    photos = STRANGERS[DAMAGED_STRANGERS[kind not in DEVELOPMENT]]
    return faces.embed("alike", photos, kind=kind + then)[ORIGINAL]


def print_summary(name: str, fpirs: Floats) -> None:
    """`fpirs` is (kinds, matchers)."""
    figures = [[each.mean(), each.max(), np.count_nonzero(each > 3)] for each in fpirs.T]
    print_row(f"{name}: mean / worst / over 3%, of {len(fpirs)} kinds", *figures)


def poor_newcomers(everyone: Sequence[Faces]) -> None:
    print("\nOne newcomer in four poor photos beside 100 subjects, 12 times.")
    print("FPIR of strangers with that damage: mean / worst; the mean if they are degraded too;")
    print("photos left out; FNIR on the newcomer's clean photos / on those with that damage")

    def figures(faces: Faces, kind: str) -> list[float]:
        people = NEWCOMERS[kind not in DEVELOPMENT]
        photos, mated = [p for n in people for p in ALBUMS[n][ENROLLED:]], np.isin(MATE_OF, people)
        mates = faces.mates[mated], faces.embed("their mates", photos, kind=kind)[ORIGINAL]

        def one(number: int) -> list[float]:
            trial = newcomer(faces, kind, Trial(faces, number, 100), number).calibrated()
            left_out = np.count_nonzero(trial.decider.vetting.unreadable >= ENROLLED * 100)
            missed = [trial.fnir(each[MATE_OF[mated] == people[number]], 100) for each in mates]
            fpirs = [trial.fpir(alike(faces, kind, then)) for then in ("", DEGRADED)]
            return [*fpirs, left_out / ENROLLED, *missed]

        rates = over(range(12), one)
        return [rates[:, 0].mean(), rates[:, 0].max(), *rates[:, 1:].mean(axis=0)]

    parts = {
        "Held-out marks": HELD_OUT_MARKS,
        "Held-out warps": HELD_OUT_WARPS,
        "Detected": [kind + DETECTED for kind in [*HELD_OUT_MARKS, *HELD_OUT_WARPS][::2]],
        "Other held-out kinds": [k for k in HELD_OUT if k not in HELD_OUT_MARKS | HELD_OUT_WARPS],
        "Development kinds": DEVELOPMENT,
    }
    for name, kinds in parts.items():
        rows = []
        for kind in kinds:
            rows.append([figures(faces, kind) for faces in everyone])
            print_row(kind, *rows[-1])
        print_summary(name, np.array(rows)[..., 0])
        print_summary(name + DEGRADED, np.array(rows)[..., 2])
        print_row(f"{name}: mean FNIRs", *np.mean(rows, axis=0)[:, -2:])


def less_evidence(everyone: Sequence[Faces]) -> None:
    print("\nEvery third held-out kind in other galleries, 6 times. FPIR with that damage")

    def fpir(faces: Faces, kind: str, subjects: int, photos: int, newcomers: int) -> Floats:
        def one(seed: int) -> list[float]:
            trial = Trial(faces, seed, subjects, photos)
            for number in range(seed, seed + newcomers):
                newcomer(faces, kind, trial, number, photos)
            trial.calibrated()
            return [trial.fpir(alike(faces, kind, then)) for then in ("", DEGRADED)]

        return over(range(6), one).mean(axis=0)

    small = product((1, 4, 10, 20), (4, 2, 1), [1])
    for shape in (*small, (10, 4, 5), (100, 1, 1), (100, 2, 1), (100, 4, 5)):
        for name, kinds in (("marks", HELD_OUT_MARKS), ("warps", HELD_OUT_WARPS)):
            fpirs = [[fpir(faces, kind, *shape) for faces in everyone] for kind in [*kinds][::3]]
            label = "{} x {} and {} new, ".format(*shape) + name
            print_summary(label, np.array(fpirs)[..., 0])
            print_summary(label + DEGRADED, np.array(fpirs)[..., 1])


def good_photos(everyone: Sequence[Faces]) -> None:
    print("\nReal photos that a gallery of 100 would leave out")

    def left_out(faces: Faces, vectors: Vectors) -> list[float]:
        quality = Trial(faces, 0, 100).calibrated().decider.vetting.quality
        damage = photo_damage(quality.signs(unit(vectors[VECTOR]), lengths_of(vectors[VECTOR])))
        return [100 * np.mean(damage >= UNREADABLE)]

    lfw = [np.vstack([f.enrolled[ORIGINAL], f.mates, f.strangers]) for f in everyone]
    print_row("LFW", *map(left_out, everyone, lfw))
    for pose in ("frontal", "profile"):
        photos = sorted(SHARED.glob(f"cfp/images/*/{pose}*"))
        print_row(f"CFP {pose}", *(left_out(f, f.embed(pose, photos)[ORIGINAL]) for f in everyone))


def price_of_doubt(everyone: Sequence[Faces]) -> None:
    print("\nReal people's mates who are undecided for damage: clean / degraded")

    def doubted(faces: Faces, seed: int) -> list[float]:
        trial = Trial(faces, seed, 100).calibrated()
        mated = np.isin(MATE_OF, trial.people)
        mates = faces.mates, faces.embed("mates", OTHERS, kind=DEGRADED)[ORIGINAL]
        return [np.mean(np.array(trial.ask(each[mated]).doubt) == POOR_MATCH) for each in mates]

    print_row("100 x 4", *(over(range(20), partial(doubted, f)).mean(axis=0) for f in everyone))


def price_of_oddness(everyone: Sequence[Faces]) -> None:
    print("\nReal photos only. FNIR without / with the crops' maps")
    with (SHARED / "lfw/gender.csv").open(encoding="utf-8") as file:
        gender = dict(csv.reader(file))
    group_of = np.array([gender.get(album[0].parent.name, "") for album in ALBUMS])[MATE_OF]

    def fnirs(trial: Trial, *mates: Vectors | Ints | int) -> list[float]:
        with_maps = trial.calibrated().fnir(*mates)
        trial.views[ORIGINAL][MAP] = np.nan
        return [trial.calibrated().fnir(*mates), with_maps]

    def of_group(faces: Faces, seed: int, shape: tuple[int, int], group: str) -> list[float]:
        trial = Trial(faces, seed, *shape)
        mated = np.isin(MATE_OF, trial.people) & (group_of == group)
        labels = (MATE_OF[mated, None] == trial.people).argmax(1)
        return fnirs(trial, faces.mates[mated], labels) if mated.any() else [np.nan] * 2

    for shape, group in product(product((100, 20), (4, 1)), sorted(set(group_of) - {""})):
        figures = [partial(of_group, faces, shape=shape, group=group) for faces in everyone]
        rates = [over(range(2000 // shape[0]), each) for each in figures]
        print_row("{} x {}, ".format(*shape) + group, *np.nanmean(rates, axis=1))

    albums = [sorted(folder.iterdir()) for folder in sorted((SHARED / "cfp/images").iterdir())]
    whole = tuple(photo for album in albums[:100] if len(crops(*album)) == 10 for photo in album)

    def from_cfp(faces: Faces, person: int, size: int, pose: str) -> list[float]:
        rows, probes = poses[pose]
        views, first = faces.embed("cfp", whole, CONDITIONS), 10 * person
        own = {name: view[first:][rows] for name, view in views.items()}
        trial = Trial(faces, person, size).add(own, list)
        return fnirs(trial, views[ORIGINAL][first:][probes], size)

    poses = {
        "4 frontals, in frontals": ([0, 1, 2, 3], slice(4, 6)),
        "2 of each, in frontals": ([0, 1, 6, 7], slice(4, 6)),
        "2 of each, in profiles": ([0, 1, 6, 7], slice(8, 10)),
        "4 profiles, in frontals": ([6, 7, 8, 9], slice(4, 6)),
        "3 profiles, in profiles": ([6, 7, 8], slice(9, 10)),
    }
    for size, pose in product((100, 20), poses):
        figures = [partial(from_cfp, faces, size=size, pose=pose) for faces in everyone]
        rates = [over(range(len(whole) // 10), each) for each in figures]
        print_row(f"Beside {size}, a CFP newcomer from {pose}", *np.mean(rates, axis=1))


def small_galleries(everyone: Sequence[Faces]) -> None:
    print("\nSmall galleries, over 50 of each size.")
    print("FPIR: mean / 90th percentile / mean on blurred strangers; FNIR; strangers undecided")

    def figures(faces: Faces, subjects: int, photos: int) -> list[float]:
        def one(seed: int) -> list[float]:
            trial = Trial(faces, seed, subjects, photos).calibrated()
            made = trial.ask(faces.strangers)
            undecided = np.isnan(made.threshold).mean()
            return [made.accepted.mean(), trial.fpir(faces.blurred), trial.fnir(), undecided]

        rates = over(range(1000, 1050), one)
        return [rates[:, 0].mean(), np.percentile(rates[:, 0], 90), *rates[:, 1:].mean(axis=0)]

    for photos in (4, 2, 1):
        for subjects in (2, 3, 5, 10, 24):
            print_row(f"{subjects} x {photos}", *(figures(f, subjects, photos) for f in everyone))


def main() -> None:
    parts = {
        "labels": wrong_labels,
        "poor": poor_newcomers,
        "less": less_evidence,
        "good": good_photos,
        "doubt": price_of_doubt,
        "price": price_of_oddness,
        "small": small_galleries,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="one part; may be repeated")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a folder for the vectors")
    arguments = parser.parse_args()
    everyone = [Faces(name, settings, arguments.keep) for name, settings in MATCHERS.items()]
    print(f"Columns: {', '.join(MATCHERS)}")
    for name in arguments.only or parts:
        parts[name](everyone)


if __name__ == "__main__":
    main()
