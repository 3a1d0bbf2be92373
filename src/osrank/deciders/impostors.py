"""Pseudo-impostors: the faces that play strangers in calibration, and what their scores imply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, lengths_of, unit
from osrank.core.hashing import generator
from osrank.core.records import ORIGINAL
from osrank.deciders.contract import FitData
from osrank.metrics.thresholds import allowed_errors, just_above
from osrank.search import NOBODY, Enrolled

IMAGES_PER_SUBJECT = 4  # more of one person tell little more about strangers
FALSE_MATCHES = 20  # that the sample should hold at the target rate
MOST_FACES = 100_000
GROUPS_PER_SAMPLE = 4  # more groups than this enlarge the sample,
MOST_GROUPS = 16  # up to this many
NO_GROUP = -1

TAIL = 50  # the highest scores, to which an exponential tail is fitted
SPARE = 1  # false matches held back where no tail can be fitted


@dataclass(frozen=True, eq=False)
class PseudoImpostors:
    """Enrolled images, to be searched with their subject left out, and true strangers."""

    vectors: Vectors
    lengths: Vectors
    true_subject: Ints
    condition: Ints  # under which each was embedded


def choose_impostors(data: FitData, conditions: Sequence[str], usable: Mask) -> PseudoImpostors:
    """A seeded sample of the `usable` images under each condition, and of the strangers.

    A student restores the faces that it learnt from better than any stranger's, so the degraded
    ones are of other subjects.
    """
    gallery, random = data.gallery, generator(data.seed, "calibration")
    wanted = faces_wanted(data.fpir)
    clean = degraded = _sample_images(gallery, usable, wanted, random)
    if data.distilled_on is not None:
        unknown = usable & ~data.distilled_on[gallery.subject_of]
        degraded = _sample_images(gallery, unknown, wanted, random)
    vectors, lengths, own = [], [], []
    for name in conditions:
        rows = clean if name == ORIGINAL else degraded
        strangers = data.strangers.get(name, gallery.vectors[:0])
        strangers = strangers[np.sort(random.permutation(len(strangers))[:wanted])]
        vectors.append(np.concatenate([gallery.view(name)[rows], unit(strangers)]))
        known = gallery.lengths.get(name, np.full(len(gallery.vectors), np.nan, np.float32))
        lengths += [known[rows], lengths_of(strangers)]
        own += [gallery.subject_of[rows], np.full(len(strangers), NOBODY)]
    condition = np.repeat(np.arange(len(conditions)), list(map(len, vectors)))
    return PseudoImpostors(
        np.concatenate(vectors), np.concatenate(lengths), np.concatenate(own), condition
    )


def usable_images(data: FitData) -> Mask:
    gallery = data.gallery
    usable: Mask = (data.subjects & data.unseen)[gallery.subject_of]
    return usable & (len(gallery.sizes) > 1)  # a lone subject has nobody to be mistaken for


def faces_wanted(fpir: float) -> int:
    return min(math.ceil(FALSE_MATCHES / fpir), MOST_FACES)


def sample_subjects(data: FitData, among: Mask | None, most: int) -> Mask:
    """A seeded sample that takes turns between the groups, and prefers those who may calibrate."""
    gallery, random = data.gallery, generator(data.seed, "checked subjects")
    order = random.permutation(len(gallery.sizes))
    order = order if among is None else order[among[order]]
    unusable = ~(data.subjects & data.unseen)[order]
    chosen = np.zeros(len(gallery.sizes), bool)
    chosen[order[np.lexsort((occurrence(group_numbers(gallery)[order]), unusable))[:most]]] = True
    return chosen


def group_numbers(gallery: Enrolled) -> Ints:
    """A number for each subject's group; NO_GROUP if it has none, or if all share one."""
    names = sorted(set(gallery.groups))
    if len(names) < 2:
        return np.full(len(gallery.sizes), NO_GROUP)
    numbers = {name: number if name else NO_GROUP for number, name in enumerate(names)}
    return np.array([numbers[name] for name in gallery.groups])


def _sample_images(
    gallery: Enrolled, usable: Mask, wanted: int, random: np.random.Generator
) -> Ints:
    """As many different subjects as possible, taking turns between the groups."""
    rows = random.permutation(np.flatnonzero(usable))
    turn = occurrence(gallery.subject_of[rows])
    rows = rows[np.argsort(turn, kind="stable")][: np.count_nonzero(turn < IMAGES_PER_SUBJECT)]
    groups = group_numbers(gallery)[gallery.subject_of[rows]]
    enlarged = wanted * min(len(np.unique(groups)), MOST_GROUPS) // GROUPS_PER_SAMPLE
    return np.sort(rows[np.argsort(occurrence(groups), kind="stable")[: max(wanted, enlarged)]])


def occurrence(labels: Ints) -> Ints:
    """How many times each label has come before."""
    order = np.argsort(labels, kind="stable")
    before = np.empty(len(labels), np.int64)
    before[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return before


class StrangerScores:
    """Takes the stricter of counting and a fitted tail.

    Counting alone is too bold on a gallery's own images: two subjects who look alike fill the
    top of the list with each other, so it holds fewer independent searches than it seems to.
    """

    def __init__(self, scores: Floats) -> None:
        self.scores = np.sort(scores)
        tail = min(TAIL, len(scores) // 2)
        self.knee = float(self.scores[-tail - 1])
        self.excess = float(np.maximum(self.scores - self.knee, 0).sum())
        self.tail = tail if self.excess else 0

    def share(self, scores: Floats) -> Floats:
        """The estimated share of strangers who score this high."""
        places, higher = len(self.scores) + 1, _as_high(self.scores, scores)
        share: Floats = np.where(higher, (higher + 1) / places, 0)
        if self.tail:
            # A Lomax curve: the exponential, allowing for doubt about its scale.
            beyond = np.maximum(scores - self.knee, 0) / self.excess
            share = np.maximum(share, (self.tail + 1) / places * (1 + beyond) ** -self.tail)
        return share

    def threshold(self, fpir: float) -> float:
        """The lowest score whose share is at most `fpir`."""
        places = len(self.scores) + 1
        counted = _above(self.scores, allowed_errors(fpir, places))
        rarity = (self.tail + 1) / places / fpir
        if not self.tail or rarity <= 1:
            return counted
        return max(counted, self.knee + self.excess * math.expm1(math.log(rarity) / self.tail))


class StrangerLogOdds:
    """The same for one of the rank classifier's `methods`, which scored the searches `here`.

    Each method has a ceiling of its own, so no tail fits, and one threshold for all would shut
    out every subject of some sizes. They share the false matches equally instead. Where a method
    itself says "out", a search must also beat the strangers of all methods.
    """

    def __init__(self, scores: Floats, here: Mask, methods: int) -> None:
        self.everyone, self.scores, self.methods = np.sort(scores), np.sort(scores[here]), methods

    def share(self, scores: Floats) -> Floats:
        own = _as_high(self.scores, scores)
        counted = np.where(own, self.methods * (own + 1) + SPARE, 0)
        overall = np.where(scores > 0, 0, _as_high(self.everyone, scores))
        counted = np.maximum(counted, np.where(overall, overall + 1, 0))
        return np.minimum(1, counted / (len(self.everyone) + 1))

    def threshold(self, fpir: float) -> float:
        allowed = allowed_errors(fpir, len(self.everyone) + 1)
        floor = min(_above(self.everyone, allowed), just_above(0))
        place = (allowed - SPARE) // self.methods
        return floor if max(place, 1) > len(self.scores) else max(floor, _above(self.scores, place))


def _as_high(ascending: Floats, scores: Floats) -> Ints:
    return len(ascending) - np.searchsorted(ascending, scores)


def _above(ascending: Floats, place: int) -> float:
    """Just above the score at `place` from the top; above the highest if there is no place."""
    return just_above(ascending[-max(place, 1)])
