"""What a protocol draws from, and what it draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import TypeVar

import numpy as np

from osrank.core.arrays import Ints, Mask
from osrank.core.errors import OsrankError
from osrank.core.hashing import derive_seed
from osrank.core.records import ORIGINAL, Drop, Sample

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

    def countable(self, samples: Sequence[Sample], probe_images: int = 1) -> int:
        """A subject's images that count towards `images_needed`, whatever the probe condition.

        They are the usable originals, and one probe's images under another condition.
        """
        originals = sum(sample.condition == ORIGINAL for sample in self.usable(samples))
        return originals + min(probe_images, sum(sample.is_captured_probe for sample in samples))

    def probe(self, key: str, samples: Sequence[Sample]) -> "Probe":
        return Probe(key, samples[0].subject, samples[0].group, tuple(self.usable(samples)))

    def set_of(self, samples: Sequence[Sample]) -> "Probe":
        """One photo as a probe, or several that are searched together, such as `a.jpg +2`."""
        return self.probe(samples[0].key + f" +{len(samples) - 1}" * (len(samples) > 1), samples)


@dataclass(frozen=True)
class Listed:
    """The searches that a black-box matcher has made already, in a gallery of its own."""

    gallery: Sequence[Sequence[Sample]]
    probes: Sequence["Probe"]  # under the cell's condition
    mated: Mask  # of each probe
    can_strike: Mask  # its list is long enough to serve without the mate too
    known: Sequence[str]  # the enrolled subjects who have a probe under any condition


@dataclass(frozen=True, slots=True)
class Probe:
    key: str
    subject: str
    group: str
    samples: tuple[Sample, ...]  # several in a set or a template; none if it cannot be searched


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
    splits_probes: bool = False  # a probe's two searches may fall into different folds
    degraded: frozenset[str] = frozenset()  # keys of images enrolled under `gallery_condition`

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

    def without_faces(self, missed: Set[str]) -> "Trial":
        """The same searches, where the probe photos with these keys show no face."""
        probes = [
            replace(probe, samples=tuple(s for s in probe.samples if s.key not in missed))
            for probe in self.probes
        ]
        return replace(self, probes=probes)

    @cached_property
    def has_face(self) -> Mask:
        """Which searches can be made."""
        return np.array([bool(probe.samples) for probe in self.probes])[self.probe]

    @property
    def held_out(self) -> set[str]:
        """The subjects of its test searches."""
        return {self.probes[probe].subject for probe in self.probe[self.is_test]}

    @cached_property
    def tested_groups(self) -> dict[str, Mask]:
        """Which of its test searches are each group's. Probes without a group are in none."""
        groups = np.array([probe.group for probe in self.probes])[self.probe[self.is_test]]
        return {name: groups == name for name in sorted(set(groups.tolist()) - {""})}

    def fitted_subjects(self, labelled: bool) -> Mask:
        """Whose enrolled images a decider may fit on: under a labelled protocol, none held out."""
        barred = self.held_out if labelled else ()
        return np.array([name not in barred for name in self.subjects])

    def fault(self, labelled: bool, is_given: bool) -> str | None:
        """What would make its results wrong, as a user's own protocol might draw it."""
        enrolled, subjects = {sample.key for sample in self.gallery_samples}, set(self.subjects)
        if not is_given and any(sample.key in enrolled for sample in self.probe_samples):
            return "it searches with an image that it enrols"
        if len(subjects) < len(self.gallery) or any(
            len({s.subject for s in own}) != 1 for own in self.gallery
        ):
            return "each entry of its gallery must be all the images of one subject"
        mates = (self.probes[index] for index in self.probe[self.mated].tolist())
        if any(probe.samples and probe.subject not in subjects for probe in mates):
            return "the subject of a mated search is not enrolled"
        if labelled == self.is_test.all():
            return "it must draw training searches if, and only if, it sets labelled = True"
        return None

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
class Split:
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


def require_subjects(
    count: int, which: str, fix: str = "add photos or choose a larger group"
) -> None:
    if count < MIN_SUBJECTS:
        raise OsrankError(
            f"too few eligible subjects: {count} {which}, and at least {MIN_SUBJECTS} are needed; "
            f"{fix}"
        )
