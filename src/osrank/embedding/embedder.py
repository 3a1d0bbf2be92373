"""From photos to faces, and from faces to vectors: the one path of sweeps and galleries."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import repeat
from typing import Literal, NamedTuple

import numpy as np

from osrank.align import Aligner, Face, central, largest
from osrank.conditions import SIDE, Condition, Original
from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import UnusableImageError
from osrank.core.hardware import Device, batches, in_threads
from osrank.core.hashing import derive_seed
from osrank.core.records import Sample
from osrank.core.terminal import progress
from osrank.files.images import decode_image
from osrank.matchers import MatcherInfo, Network

log = logging.getLogger(__name__)

# Which faces of a photo count. The dominant one is much the largest, and nearest to the middle.
FacePolicy = Literal["central", "largest", "dominant", "every"]
View = tuple[Pixels, Condition, int]  # a crop, what to do to it, and the seed for that

DOMINANCE = 2  # times the area of the next face
AMBIGUOUS = "several faces, and none is clearly dominant"
# Photos that a worker prepares together, and crops that it gives the network at once. On the CPU
# a worker waits for one crop at a time, so workers and network together keep to the thread budget.
_BATCHES = {"cpu": (4, 1), "cuda": (64, 64)}


class Found(NamedTuple):
    image: Pixels
    faces: list[Face]  # those that count, from left to right; never none
    seen: int  # how many they were chosen from


class NoFaceError(UnusableImageError):
    """The photo can be read, and shows no face to use."""


def find_faces(aligner: Aligner, photo: bytes, sample: Sample, policy: FacePolicy) -> Found:
    """Raises UnusableImageError."""
    image = decode_image(photo)
    if policy in ("central", "largest"):
        choose = partial(central, shape=image.shape) if policy == "central" else largest
        faces = list(filter(None, [aligner.find_one(image, choose, sample.landmarks)]))
    else:
        faces = sorted(aligner.find(image, sample.landmarks), key=lambda face: face.box)
    if not faces:
        raise NoFaceError(aligner.failure)
    if policy != "dominant":
        return Found(image, faces, len(faces))
    face = largest(faces)
    clear = all(face.area >= DOMINANCE * other.area for other in faces if other is not face)
    if not clear or face is not central(faces, image.shape):
        raise NoFaceError(AMBIGUOUS)
    return Found(image, [face], len(faces))


class Embedder:
    """An aligner and a matcher's network. It keeps nothing; `CachedPhotos` adds the cache."""

    def __init__(self, aligner: Aligner, network: Network, device: Device = "cpu") -> None:
        self.aligner, self.network, self.device = aligner, network, device
        self.photos_at_once, self._crops_at_once = _BATCHES[device]

    def check(self) -> None:
        """Fetch and try the networks, so that bad weights fail before long work."""
        self.aligner.check()
        self.network.check()

    def crops(self, sample: Sample, policy: FacePolicy) -> tuple[Found, list[Pixels]]:
        """A photo's faces, and the crop of each. Raises UnusableImageError."""
        assert sample.image is not None
        found = find_faces(self.aligner, sample.image.read(), sample, policy)
        return found, [self.aligner.crop(found.image, face) for face in found.faces]

    def embed(
        self, crops: Iterable[Pixels], conditions: Sequence[Condition], seeds: Iterable[int]
    ) -> list[Vectors]:
        """Unnormalised vectors: one (N, D) array for each condition. Crops may differ in size."""
        seeded = list(zip(crops, seeds, strict=False))
        views = [(crop, condition, seed) for condition in conditions for crop, seed in seeded]
        self.warm_up(conditions)
        parts = []
        with progress("Embedding", len(views)) as bar:
            for rows in in_threads(self.rows, list(batches(views, self.photos_at_once)) or [[]]):
                parts.append(self.without_style(rows))
                bar.update(len(rows))
        return np.split(np.concatenate(parts), len(conditions))

    def embed_clean(self, crops: Iterable[Pixels]) -> Vectors:
        return self.embed(crops, [Original()], repeat(0))[0]

    def rows(self, views: Sequence[View]) -> Vectors:
        """The network's whole rows, style columns included."""
        if not views:
            return self.network.embed(np.zeros((0, SIDE, SIDE, 3), np.uint8))
        crops = [condition.apply(crop, seed) for crop, condition, seed in views]
        by_size = defaultdict(list)
        for index, crop in enumerate(crops):
            by_size[crop.shape].append(index)
        rows: dict[int, Vectors] = {}
        for same_size in by_size.values():
            for some in batches(same_size, self._crops_at_once):
                embedded = self.network.embed(np.stack([crops[index] for index in some]))
                rows.update(zip(some, embedded, strict=True))
        return np.stack([rows[index] for index in range(len(crops))])

    def without_style(self, rows: Vectors) -> Vectors:
        return np.ascontiguousarray(rows[:, : rows.shape[1] - self.network.info.style_width])

    def warm_up(self, conditions: Sequence[Condition]) -> None:
        """Do the late imports before the workers start: two threads importing torch can clash."""
        self.network.build()
        for condition in conditions:
            if not condition.detects:
                condition.apply(np.zeros((SIDE, SIDE, 3), np.uint8), seed=0)


def image_seed(seed: int, content: str) -> int:
    """Seeds an image's random conditions by its digest, so its name and place do not matter."""
    return derive_seed(seed, "condition", content)


@cache
def warn_of_crop_mismatch(matcher: MatcherInfo, style: str | None) -> None:
    """Warn, once in a process, if the matcher was trained on crops unlike an aligner's `style`."""
    if style not in (None, matcher.crop):
        log.warning(
            "Matcher %s was trained on %s crops but is given %s crops; expect better with align=%s",
            *(matcher.name, matcher.crop, style, "box" if matcher.crop == "box" else "yunet"),
        )
