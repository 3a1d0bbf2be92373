"""Finds wrong labels from the vectors alone.

A wrong label makes a mate play a stranger in calibration, which lifts the threshold for everyone.
True look-alikes must go on lifting it, so a likeness counts as a wrong label only far beyond
what strangers reach.
"""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.deciders.image_quality import shared_damage
from osrank.deciders.similarity_levels import SimilarityLevels, genuine_scores
from osrank.search import NOBODY, Enrolled
from osrank.search.blocks import one_blas_thread
from osrank.search.neighbours import nearest_subjects

# Shares of the way from the impostor level to the genuine one.
APART = 0.3  # photos that are less alike show different people
ALIKE = 0.6  # photos that are more alike show one person, if no stranger scores as high
CLEARLY_NEARER = 0.25  # a photo is misfiled if it is this much nearer to another subject
USUAL_FPIR = 0.01
RARITY = 100  # a stranger may pass for a wrong label this many times more seldom than the target
MAJORITY = 2 / 3  # of a subject's photos must show one person
CLUSTERED_AT_ONCE = 1000  # of one subject's photos
OUTWEIGHS_ONE = 3  # a subject with this many photos keeps its name against a single photo


@dataclass(frozen=True, eq=False)
class LabelAudit:
    """Images and subjects are indices into the gallery that was audited."""

    misfiled: Ints  # images that do not show their subject
    resembles: Ints  # for each of those, the subject whom it shows, or NOBODY
    mixed: Ints  # subjects whose photos show several people, none of them in the majority
    aliases: Ints  # (pairs, 2): subjects who seem to be one person
    alias_scores: Floats  # the mean cosine between each pair's images
    nameless: Ints  # subjects whose name is in doubt

    @classmethod
    def of(
        cls, gallery: Enrolled, levels: SimilarityLevels, damage: Floats, checked: Mask, fpir: float
    ) -> "LabelAudit":
        """Only the `checked` subjects are compared with the others. `damage` is each subject's."""
        means = gallery.subject_means(gallery.vectors)
        own = genuine_scores(gallery, means)
        odd = (own < levels.between(ALIKE)) & levels.separable
        split = np.unique(gallery.subject_of[odd])
        person = np.zeros(len(own), np.int64)  # tells apart the people under one name
        with one_blas_thread():
            for images in map(gallery.images_of, split):
                person[images] = people_in(gallery.vectors[images], levels)
        minor = _outside_majority(gallery, split, person, np.ones(len(own), bool))

        asked = np.flatnonzero((odd | minor) & checked[gallery.subject_of])
        means[split] = gallery.means_without(split, minor)
        impostor, score = _nearest(
            gallery, gallery.vectors[asked], means, gallery.subject_of[asked]
        )
        nearer = score - own[asked] > CLEARLY_NEARER * (levels.genuine - levels.impostor)
        shows = np.full(len(own), NOBODY)
        # These photos are already unlike their own subject, so an ordinary match is proof enough.
        matches = score >= same_person_limit(levels, USUAL_FPIR, len(means))
        shows[asked] = np.where(matches & (minor[asked] | nearer), impostor, NOBODY)

        aside = _outside_majority(gallery, split, person, shows == NOBODY)
        mixed = split[[aside[gallery.images_of(subject)].all() for subject in split]]
        aside &= ~np.isin(gallery.subject_of, mixed)
        means[split] = gallery.means_without(split, aside)

        asking = np.flatnonzero(checked & levels.separable)
        impostor, score = _nearest(gallery, means[asking], means, asking)
        limit = same_person_limit(levels, min(fpir, USUAL_FPIR) / RARITY, len(means))
        same = score >= limit + shared_damage(damage[asking], damage[impostor])
        pairs = np.sort(np.column_stack([asking, impostor])[same], axis=1)
        pairs, first = np.unique(pairs, axis=0, return_index=True)
        sizes = gallery.sizes[pairs]
        outweighs = (sizes >= OUTWEIGHS_ONE) & (sizes[:, ::-1] == 1)
        nameless = np.union1d(mixed, pairs[~outweighs])
        return cls(np.flatnonzero(aside), shows[aside], mixed, pairs, score[same][first], nameless)


def same_person_limit(levels: SimilarityLevels, rate: float, subjects: int) -> float:
    """A score that is usual for a mate, and that at most about `rate` of strangers reach."""
    return max(levels.between(ALIKE), levels.impostor_bound(rate, subjects))


def find_enrolled(
    gallery: Enrolled, strangers: Vectors, levels: SimilarityLevels, fpir: float
) -> Ints:
    """The subject whom each supposed stranger shows, or NOBODY."""
    if not len(strangers):
        return np.zeros(0, np.int64)
    means, nobody = gallery.subject_means(gallery.vectors), np.full(len(strangers), NOBODY)
    subject, score = _nearest(gallery, strangers, means, nobody)
    limit = same_person_limit(levels, min(fpir, USUAL_FPIR) / RARITY, len(means))
    return np.where(levels.separable & (score >= limit), subject, NOBODY)


def _nearest(gallery: Enrolled, vectors: Vectors, means: Vectors, own: Ints) -> tuple[Ints, Floats]:
    """The nearest subject other than `own`. A product with a subject's mean is a mean cosine."""
    found = nearest_subjects(vectors, means, own, device=gallery.device)
    return found.best_impostor, found.impostor_scores[:, 0]


def people_in(vectors: Vectors, levels: SimilarityLevels) -> Ints:
    """Numbers photos by the person in them, by average linkage from a sample."""
    sample = vectors[:: -(-len(vectors) // CLUSTERED_AT_ONCE)]
    # A weak matcher's genuine scores reach lower, and must not be taken for two people.
    apart = min(levels.between(APART), levels.genuine - 3 * levels.genuine_spread)
    distances = np.maximum(1 - sample @ sample.T, 0)[np.triu_indices(len(sample), 1)]
    people = np.ones(len(sample), np.int64)
    if (distances > 1 - apart).any():
        from scipy.cluster.hierarchy import fcluster, linkage

        people = fcluster(linkage(distances, "average"), 1 - apart, "distance")
    if len(sample) == len(vectors):
        return people
    scores = vectors @ sample.T
    return np.where(scores.max(axis=1) >= apart, people[scores.argmax(axis=1)], 0)


def _outside_majority(gallery: Enrolled, subjects: Ints, person: Ints, voting: Mask) -> Mask:
    """Those images of `subjects` that are not voters for the person whom most voters show."""
    outside = np.zeros(len(person), bool)
    for images in map(gallery.images_of, subjects):
        votes = np.bincount(person[images][voting[images]], minlength=1)
        decided = votes.max() >= MAJORITY * votes.sum()
        outside[images] = ~(decided & voting[images] & (person[images] == votes.argmax()))
    return outside
