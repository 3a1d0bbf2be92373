"""How unlike the gallery's other faces a subject's crops are, judged by their pixels alone.

A matcher takes a bent or painted face for somebody's own. But a bent face's edges run where no real
face's do, and paint or a sticker leaves a mark in the shading or colour. Pose, light and expression
change them too, and the other subjects' photos show how. So a crop's map is measured in standard
deviations of theirs, as in a Mahalanobis distance.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, places_in_runs
from osrank.deciders.impostors import IMAGES_PER_SUBJECT
from osrank.deciders.similarity_levels import SURVEY
from osrank.embedding.crop_maps import COLOUR, EDGES, SHADING, WIDTH, mirrored
from osrank.search import Enrolled, Searches
from osrank.search.blocks import one_blas_thread

TRIMMED = 1 / 3  # the oddest of a survey are left out, or people from one camera excuse each other
FOLDS = 10  # so that nobody is measured against their own photos
RIDGE = 0.03  # is added to the variance in every direction
LASTING = 0.25  # the share of a photo's squared distance that all of its subject's photos have
CHANCE = 0.3  # this much oddness in one photo is chance; less is in a mean of several
# One photo, or two, against a few others is too little to go by. So their usual distance is raised
# by up to these shares, the more so the further the gallery is below SMALL subjects. There,
# `average_face.py` makes up for it.
LEEWAY, SMALL = (1, 0.4), 50

# A few subjects cannot show what is usual, so more are imagined. Their squared distance is a
# little under a sound photo's, which is the larger the fewer photos it is measured from.
IMAGINED, FEW_PHOTOS = 10, 15
USUAL_EDGES = 45


class _Mark(NamedTuple):
    part: slice
    usual: float  # as USUAL_EDGES
    # The product of a probe's and a subject's deviations, in usual squared distances, from which
    # they share a mark, and from which they clearly do.
    shared: tuple[float, float]
    weight: float  # of a clear one, as a share of the most that oddness may ask


# All were chosen on the development kinds of `benchmarks/imperfect_galleries.py`.
MARKS = _Mark(SHADING, 30, (0.8, 1.6), 0.9), _Mark(COLOUR, 150, (0.35, 0.7), 0.7)
SHOWN = 0.1, 0.4  # the share of the subject's mark that a probe must have, likewise


@dataclass(frozen=True, eq=False)
class Oddness:
    """What stands out in each subject's crops. Nothing does for a subject without maps."""

    bent: Floats  # (subjects,): the log of the edges' squared distance over the usual, or 0
    marked: Ints  # the subjects who have any of the `MARKS`; the rest have a row for each of these
    strengths: Floats  # of each mark: its squared distance over the usual
    filters: Vectors  # a map's product with one, less its offset, is what it shares of that
    offsets: Floats

    @classmethod
    def of_nobody(cls, subjects: int) -> "Oddness":
        none = np.zeros((0, len(MARKS)))
        return cls(np.zeros(subjects), np.zeros(0, int), none, np.zeros((0, WIDTH), "f4"), none)

    @classmethod
    @one_blas_thread()
    def of(cls, gallery: Enrolled, subjects: Mask) -> "Oddness":
        """Only the maps of `subjects` say what is usual."""
        if gallery.maps is None:
            return cls.of_nobody(len(subjects))
        mapped, maps = mapped_subjects(gallery)
        sizes, surveyed = maps.sizes, np.flatnonzero(subjects[mapped])
        surveyed = surveyed[:: len(surveyed) // SURVEY + 1]
        if len(surveyed) < 2:
            return cls.of_nobody(len(subjects))

        edges, bent = _Deviations.of(maps, surveyed, EDGES), np.zeros(len(subjects))
        # Averaging takes away what differs between photos, which is little if they are near copies.
        scatter = (edges.of_photo - edges.of_mean) / np.median(edges.of_photo[surveyed])
        left = np.maximum(1 - scatter, LASTING + (1 - LASTING) / sizes)
        distances = edges.of_mean / left  # as if of one photo
        usual = edges.usual(distances[surveyed], USUAL_EDGES)
        leeway = 1 + np.select([sizes == 1, sizes == 2], LEEWAY) * max(0, 1 - len(surveyed) / SMALL)
        bent[mapped] = np.maximum(np.log(distances / (usual * leeway)) - CHANCE * left, 0)

        strengths, offsets = np.zeros((2, len(sizes), len(MARKS)))
        filters = np.zeros((len(sizes), WIDTH), np.float32)
        for column, mark in enumerate(MARKS):
            found = _Deviations.of(maps, surveyed, mark.part)
            usual = found.usual(found.of_photo[surveyed], mark.usual) * leeway
            rows = found.of_mean / usual > left + mark.shared[0]
            strengths[rows, column] = (found.of_mean / usual)[rows]
            offsets[rows, column] = (found.offsets / usual)[rows]
            filters[rows, mark.part] = found.filters[rows] / usual[rows, None]
        marked = np.flatnonzero(strengths.any(axis=1))
        return cls(bent, mapped[marked], strengths[marked], filters[marked], offsets[marked])

    def shared_marks(self, searches: Searches, subject: Ints) -> Floats:
        """The weight of the marks that each probe shares with its `subject`, from 0 to 1.

        A probe without a map may have any mark.
        """
        weights, rows = np.zeros(len(subject)), np.flatnonzero(np.isin(subject, self.marked))
        if not len(rows):
            return weights
        own, make = np.searchsorted(self.marked, subject[rows]), searches.probes.maps
        products = self.filters[own] * (make(searches.probe[rows]) if make else np.nan)
        for column, mark in enumerate(MARKS):
            strength = self.strengths[own, column]
            shared = products[:, mark.part].sum(axis=1) - self.offsets[own, column]
            shared = np.where(np.isnan(shared), strength, shared)
            clearly = np.minimum(
                np.interp(shared, mark.shared, (0, 1)),
                np.interp(shared / np.maximum(strength, 1e-6), SHOWN, (0, 1)),
            )
            weights[rows] = np.maximum(weights[rows], mark.weight * clearly)
        return weights


def mapped_subjects(gallery: Enrolled) -> tuple[Ints, Enrolled]:
    """The subjects who have any maps, and those maps in the place of their vectors."""
    assert gallery.maps is not None
    known = ~np.isnan(gallery.maps[:, 0])
    mapped, sizes = np.unique(gallery.subject_of[known], return_counts=True)
    return mapped, Enrolled(gallery.maps[known], sizes)


@dataclass(frozen=True, eq=False)
class _Deviations:
    """One part of each subject's maps, measured against the usual subjects of other folds."""

    of_mean: Floats  # the squared distance of their mean map
    of_photo: Floats  # the mean squared distance of their maps
    filters: Vectors  # the mean map's deviation, divided by the covariance
    offsets: Floats  # the usual map's product with that
    photos: float  # how many they are usually measured against

    @classmethod
    def of(cls, maps: Enrolled, surveyed: Ints, part: slice) -> "_Deviations":
        values = maps.vectors[:, part]
        means = maps.subject_means(values)
        distances = np.linalg.norm(means[surveyed] - np.median(means[surveyed], axis=0), axis=1)
        usual = surveyed[distances <= np.quantile(distances, 1 - TRIMMED, method="higher")]
        folds = np.arange(len(means)) % FOLDS
        folds[usual] = np.arange(len(usual)) % FOLDS
        few = places_in_runs(maps.subject_of) < IMAGES_PER_SUBJECT
        rows, fold_of = np.isin(maps.subject_of, usual) & few, folds[maps.subject_of]
        sample = np.vstack([values[rows], mirrored(maps.vectors[rows])[:, part]])

        squares, (of_mean, offsets) = np.empty(len(values), "f4"), np.empty((2, len(means)))
        filters, counts = np.empty_like(means), []
        for fold in np.unique(folds):
            others, own = sample[np.tile(fold_of[rows], 2) != fold], folds == fold
            centre, covariance = others.mean(axis=0), np.cov(others.T, bias=True, dtype="f4")
            precision = np.linalg.inv(covariance + RIDGE * np.eye(len(centre), dtype="f4"))
            centred = values[fold_of == fold] - centre
            squares[fold_of == fold] = np.vecdot(centred @ precision, centred)
            filters[own] = (means[own] - centre) @ precision
            offsets[own] = filters[own] @ centre
            of_mean[own] = np.vecdot(filters[own], means[own] - centre)
            counts.append(len(others) / 2)
        of_photo = maps.subject_means(squares[:, None])[:, 0].astype(np.float64)
        return cls(of_mean + 1e-6, of_photo + 1e-6, filters, offsets, float(np.median(counts)))

    def usual(self, distances: Floats, imagined: float) -> float:
        imagined *= 1 + FEW_PHOTOS / (self.photos + 2)
        return float(np.median([*distances, *[imagined] * IMAGINED]))
