"""What a protocol draws from, and what it draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TypeVar

import numpy as np

from osrank.core.arrays import Ints, Mask
from osrank.core.errors import OsrankError
from osrank.core.hashing import derive_seed
from osrank.core.records import ORIGINAL, Drop, Sample
from osrank.protocols.settings import Enrolling

MIN_SUBJECTS = 3  # one to test on, and two folds

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Population:
    """One group's samples, in the dataset's order."""

    samples: Sequence[Sample]
    unusable: frozenset[str] = frozenset()  # keys of unreadable and faceless photos
    other_keys: frozenset[str] = frozenset()  # of the dataset's samples that are not here
    probe_condition: str = ORIGINAL  # probes are photos that were taken under it
    template_lists: Mapping[str, frozenset[str]] = field(default_factory=dict)

    def subjects(self) -> dict[str, list[Sample]]:
        return {name: list(own) for name, own in groupby(self.samples, lambda s: s.subject)}

    def usable(self, samples: Iterable[Sample]) -> list[Sample]:
        return [sample for sample in samples if sample.key not in self.unusable]

    def enrollable(self, samples: Iterable[Sample]) -> list[Sample]:
        return [s for s in self.usable(samples) if s.condition == ORIGINAL and s.role != "probe"]

    def searchable(self, samples: Iterable[Sample]) -> list[Sample]:
        return [s for s in samples if s.condition == self.probe_condition and s.role != "gallery"]

    def countable(self, samples: Sequence[Sample]) -> int:
        """A subject's images that count towards `images_needed`, whatever the probe condition.

        They are the usable originals, and one probe that was taken under another condition.
        """
        originals = sum(sample.condition == ORIGINAL for sample in self.usable(samples))
        return originals + any(sample.is_captured_probe for sample in samples)

    def probe(self, key: str, samples: Sequence[Sample]) -> "Probe":
        return Probe(key, samples[0].subject, samples[0].group, tuple(self.usable(samples)))


@dataclass(frozen=True, slots=True)
class Probe:
    key: str
    subject: str
    group: str
    samples: tuple[Sample, ...]  # several in an IJB-C template; none if it cannot be searched


@dataclass(frozen=True, eq=False)
class Trial:
    """One gallery and the searches made in it."""

    gallery: Sequence[Sequence[Sample]]  # each subject's enrolled images
    probes: Sequence[Probe]
    probe: Ints  # the probe of each search
    mated: Mask
    is_test: Mask  # the other searches are for training
    name: str = ""
    pooled: bool = False  # a subject's images are enrolled as one vector

    @classmethod
    def searched_once(
        cls,
        gallery: Sequence[Sequence[Sample]],
        probes: Sequence[Probe],
        name: str = "",
        pooled: bool = False,
        failed: Set[str] = frozenset(),
    ) -> "Trial":
        """Every probe is a test search, mated if its subject is enrolled.

        The `failed` subjects should have been enrolled, so their probes are mated, and misses.
        """
        require_subjects(len(gallery), "can be enrolled")
        if not probes:
            raise OsrankError("no image is left to be a probe; add photos or enrol fewer")
        known = {images[0].subject for images in gallery} | failed
        probes = [replace(p, samples=()) if p.subject in failed else p for p in probes]
        mated = np.array([probe.subject in known for probe in probes])
        count = len(probes)
        return cls(gallery, probes, np.arange(count), mated, np.ones(count, bool), name, pooled)

    @property
    def subjects(self) -> list[str]:
        return [images[0].subject for images in self.gallery]

    @property
    def gallery_samples(self) -> list[Sample]:
        return [sample for images in self.gallery for sample in images]

    @property
    def probe_samples(self) -> list[Sample]:
        return [sample for probe in self.probes for sample in probe.samples]


@dataclass(frozen=True)
class Draw:
    trials: Sequence[Trial]  # results are their mean
    drops: Sequence[Drop] = ()
    notes: Sequence[str] = ()


def lowest(items: Sequence[_Item], count: int, priority: Callable[[int], int]) -> list[_Item]:
    """The `count` items whose positions have the lowest priority, in their given order."""
    if count >= len(items):
        return list(items)
    return [items[at] for at in sorted(sorted(range(len(items)), key=priority)[:count])]


def choose_subjects(names: Sequence[str], count: int, seed: int, purpose: str) -> list[str]:
    """A seeded choice in which a smaller count is part of every larger one."""
    return lowest(names, count, lambda at: derive_seed(seed, purpose, names[at]))


def choose_enrolled(images: Sequence[Sample], settings: Enrolling, seed: int) -> list[Sample]:
    """Which of one subject's images to enrol. No other subject has a say in it."""
    subject, count = images[0].subject, settings.enrolled
    if settings.uneven:
        count = 1 + derive_seed(seed, "size", subject) % count
    return lowest(images, count, lambda at: derive_seed(seed, "enrol", subject, at))


def require_subjects(
    count: int, which: str, fix: str = "add photos or choose a larger group"
) -> None:
    if count < MIN_SUBJECTS:
        raise OsrankError(
            f"too few eligible subjects: {count} {which}, and at least {MIN_SUBJECTS} are needed; "
            f"{fix}"
        )


def require_eligible(count: int, settings: Enrolling) -> None:
    """Refuse too few subjects with enough images, naming the setting that asks for them."""
    needed = settings.images_needed
    setting = "min_images" if needed == settings.min_images else "enrolled"
    fix = f"add photos, choose a larger group or lower protocol.{setting}"
    require_subjects(count, f"have {needed} usable images or more", fix)
