"""Choosing the faces that stand in for strangers in calibration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Ints, Mask, Vectors, lengths_of, unit
from osrank.core.hashing import generator
from osrank.deciders.contract import Training
from osrank.search.enrolled import NOBODY, Enrolled

IMAGES_PER_SUBJECT = 4  # more of one person tell little more about strangers
FALSE_MATCHES = 20  # that the sample should hold at the target rate
MOST_FACES = 100_000
GROUPS_PER_SAMPLE = 4  # more groups than this enlarge the sample,
MOST_GROUPS = 16  # up to this many
NO_GROUP = -1


@dataclass(frozen=True, eq=False)
class StandIns:
    """Enrolled images, to be searched with their subject left out, and true strangers."""

    vectors: Vectors
    lengths: Vectors
    own: Ints
    condition: Ints  # under which each was embedded


def choose_stand_ins(training: Training, conditions: Sequence[str], usable: Mask) -> StandIns:
    """A seeded sample of the `usable` images under each condition, and of the strangers."""
    gallery, random = training.gallery, generator(training.seed, "calibration")
    wanted = faces_wanted(training.fpir)
    rows = _sample_images(gallery, usable, wanted, random)
    vectors, lengths, own = [], [], []
    for name in conditions:
        strangers = training.strangers.get(name, gallery.vectors[:0])
        strangers = strangers[np.sort(random.permutation(len(strangers))[:wanted])]
        vectors.append(np.concatenate([gallery.view(name)[rows], unit(strangers)]))
        known = gallery.lengths.get(name, np.full(len(gallery.vectors), np.nan, np.float32))
        lengths += [known[rows], lengths_of(strangers)]
        own += [gallery.subject_of[rows], np.full(len(strangers), NOBODY)]
    condition = np.repeat(np.arange(len(conditions)), list(map(len, vectors)))
    return StandIns(
        np.concatenate(vectors), np.concatenate(lengths), np.concatenate(own), condition
    )


def usable_images(training: Training) -> Mask:
    gallery = training.gallery
    usable: Mask = (training.subjects & training.unseen)[gallery.subject_of]
    return usable & (len(gallery.sizes) > 1)  # a lone subject has nobody to be mistaken for


def faces_wanted(fpir: float) -> int:
    return min(math.ceil(FALSE_MATCHES / fpir), MOST_FACES)


def sample_subjects(training: Training, among: Mask | None, most: int) -> Mask:
    """A seeded sample that takes turns between the groups, and prefers those who may calibrate."""
    gallery, random = training.gallery, generator(training.seed, "checked subjects")
    order = random.permutation(len(gallery.sizes))
    order = order if among is None else order[among[order]]
    unusable = ~(training.subjects & training.unseen)[order]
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
