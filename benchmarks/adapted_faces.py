"""LFW's vectors with two matchers, for the scripts on rivals and on several photos.

Embedding takes most of their time; with a folder to `keep` them in, it is done once.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from imperfect_galleries import ALBUMS, MATCHERS, STRANGERS, crops
from lfw_open_set import CONDITIONS, SHARED

from osrank.align import NoAlign
from osrank.conditions import SIDE, condition_named
from osrank.core.arrays import Ints, Pixels, Vectors, lengths_of, unit
from osrank.core.hashing import generator
from osrank.core.records import ORIGINAL
from osrank.deciders import FitData
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.embedding import Embedder
from osrank.search import Enrolled

PHOTOS = [photo for album in ALBUMS for photo in album]
SUBJECT_OF = np.repeat(np.arange(len(ALBUMS)), list(map(len, ALBUMS)))
FRAMES = 6  # of a burst
BURST_STRANGERS = 200
# Both matchers give each of these CFP subjects a cosine of 0.6 to 0.95 with one of LFW's, and no
# other subject more than 0.45.
ALSO_IN_LFW = {"091", "168", "171", "213", "218", "219", "229", "233"}


def frame(crop: Pixels, side: int, noise: float, random: np.random.Generator) -> Pixels:
    """As a camera might see it a moment later: moved, `side` pixels wide, noisy and compressed."""
    move = cv2.getRotationMatrix2D(
        (SIDE / 2, SIDE / 2), random.normal(0, 2), random.normal(1, 0.02)
    )
    move[:, 2] += random.normal(0, 2, 2)
    moved = cv2.warpAffine(crop, move, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
    small = cv2.resize(moved, (side, side), interpolation=cv2.INTER_AREA)
    noisy = np.clip(small + random.normal(0, noise, small.shape), 0, 255).astype(np.uint8)
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(60, 95)))
    saved = cv2.imdecode(cv2.imencode(".jpg", noisy, quality)[1], cv2.IMREAD_COLOR)
    return cv2.resize(saved, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


class Faces:
    """One matcher's unnormalised vectors."""

    def __init__(self, name: str, keep: Path | None) -> None:
        self.name, self.keep = name, keep
        self.embedder = Embedder(NoAlign(), MATCHERS[name].changed(precision="float32").load("cpu"))

    @cached_property
    def albums(self) -> dict[str, Vectors]:
        """Every photo of the 423 subjects, by condition."""
        return {each: self._under(each, "albums", PHOTOS) for each in CONDITIONS}

    @cached_property
    def strangers(self) -> dict[str, Vectors]:
        """One photo each of 2,930 other people, by condition."""
        return {each: self._under(each, "strangers", STRANGERS) for each in CONDITIONS}

    @cached_property
    def frontals(self) -> Vectors:
        """(people, 6, D): CFP's frontal photos of those who are not in LFW."""
        photos = sorted(SHARED.glob("cfp/images/*/frontal*"))
        photos = [photo for photo in photos if photo.parent.name not in ALSO_IN_LFW]
        return self._under(ORIGINAL, "frontals", photos).reshape(len(photos) // 6, 6, -1)

    @cached_property
    def unrecognisable(self) -> Vectors:
        return unit(self._kept("nobody", unrecognisable_pictures))

    def enrol(self, subjects: Ints, photos: int) -> FitData:
        """A gallery of these subjects' first photos."""
        rows = (np.searchsorted(SUBJECT_OF, subjects)[:, None] + np.arange(photos)).ravel()
        views = {name: unit(each[rows]) for name, each in self.albums.items()}
        lengths = {name: lengths_of(each[rows]) for name, each in self.albums.items()}
        sizes, everyone = np.full(len(subjects), photos), np.ones(len(subjects), bool)
        gallery = Enrolled(views.pop(ORIGINAL), sizes, copies=views, lengths=lengths)
        return FitData(gallery, everyone, everyone, 0.01, 0, unrecognisable=self.unrecognisable)

    def bursts(self, side: int, noise: float) -> Vectors:
        """(people, FRAMES, D): from each subject's last photo, and then from strangers' photos."""
        photos = [album[-1] for album in ALBUMS] + STRANGERS[:BURST_STRANGERS]
        random = generator("bursts", side)
        vectors = self._kept(
            f"bursts {side}",
            lambda: (frame(c, side, noise, random) for c in crops(*photos) for _ in range(FRAMES)),
        )
        return vectors.reshape(len(photos), FRAMES, -1)

    def _under(self, condition: str, name: str, photos: list[Path]) -> Vectors:
        damage = condition_named(condition).apply
        return self._kept(f"{name} {condition}", lambda: (damage(c, 0) for c in crops(*photos)))

    def _kept(self, name: str, pictures: Callable[[], Iterable[Pixels]]) -> Vectors:
        path = self.keep and self.keep / f"{self.name} {name}.npy"
        if path and path.exists():
            return np.load(path)
        vectors = self.embedder.embed_clean(pictures())
        if path:
            np.save(path, vectors)
        return vectors
