"""How unlike the gallery's other faces a subject's crops are, judged by their pixels alone.

A matcher takes a bent or painted face for somebody's own. But a bent face's edges run where no real
face's do, and paint or a sticker leaves a mark in the shading. Pose, light and expression change
both too, and the other subjects' photos show how. So a crop's map is measured in standard
deviations of theirs, as in a Mahalanobis distance.
"""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, places_in_runs
from osrank.deciders.impostors import IMAGES_PER_SUBJECT
from osrank.embedding.crop_maps import EDGES, SHADING, mirrored
from osrank.search import Enrolled, Searches
from osrank.search.blocks import one_blas_thread

SURVEY = 500  # subjects who show what is usual
TRIMMED = 1 / 3  # of those, the oddest are left out, or people from one camera excuse each other
FOLDS = 10  # so that nobody is measured against their own photos
RIDGE = 0.03  # is added to the variance in every direction
LASTING = 0.25  # the share of a photo's squared distance that all of its subject's photos have
CHANCE = 0.3  # this much oddness in one photo is chance; less is in a mean of several

# A few subjects cannot show what is usual, so more are imagined. Their squared distance is a
# little under a sound photo's, which is the larger the fewer photos it is measured from.
IMAGINED, FEW_PHOTOS = 10, 15
USUAL_EDGES, USUAL_SHADING = 45, 30

# A mark counts from the first to fully at the second of these, by whichever counts for less:
SHARED = 0.8, 1.6  # the product of a probe's and a subject's shading, in usual squared distances
SHOWN = 0.1, 0.4  # the share of the subject's mark that the probe has
MARKED = 1.5  # usual squared distances. A fainter mark is not looked for.


@dataclass(frozen=True, eq=False)
class Oddness:
    """What stands out in each subject's crops. Nothing does for a subject without maps."""

    bent: Floats  # (subjects,): the log of the edges' squared distance over the usual, or 0
    marked: Ints  # the subjects whose shading stands out; the rest have a row for each of these
    strength: Floats  # its squared distance over the usual
    filters: Vectors  # a map's product with one, less its offset, is what it shares of that
    offsets: Floats

    @classmethod
    def of_nobody(cls, subjects: int) -> "Oddness":
        nothing = np.zeros(0)
        return cls(np.zeros(subjects), np.zeros(0, int), nothing, np.zeros((0, 0), "f4"), nothing)

    @classmethod
    @one_blas_thread()
    def of(cls, gallery: Enrolled, subjects: Mask) -> "Oddness":
        """Only the maps of `subjects` say what is usual."""
        if gallery.maps is None:
            return cls.of_nobody(len(subjects))
        known = ~np.isnan(gallery.maps[:, 0])
        mapped, sizes = np.unique(gallery.subject_of[known], return_counts=True)
        maps, surveyed = Enrolled(gallery.maps[known], sizes), np.flatnonzero(subjects[mapped])
        surveyed = surveyed[:: len(surveyed) // SURVEY + 1]
        if len(surveyed) < 2:
            return cls.of_nobody(len(subjects))

        edges, bent = _Deviations.of(maps, surveyed, EDGES), np.zeros(len(subjects))
        # Averaging takes away what differs between photos, which is little if they are near copies.
        scatter = (edges.of_photo - edges.of_mean) / np.median(edges.of_photo[surveyed])
        left = np.maximum(1 - scatter, LASTING + (1 - LASTING) / sizes)
        distances = edges.of_mean / left  # as if of one photo
        usual = edges.usual(distances[surveyed], USUAL_EDGES)
        bent[mapped] = np.maximum(np.log(distances / usual) - CHANCE * left, 0)

        shading = _Deviations.of(maps, surveyed, SHADING)
        usual = shading.usual(shading.of_photo[surveyed], USUAL_SHADING)
        marked = np.flatnonzero(shading.of_mean > MARKED * usual)
        filters, offsets = shading.filters[marked] / usual, shading.offsets[marked] / usual
        return cls(bent, mapped[marked], shading.of_mean[marked] / usual, filters, offsets)

    def shared_marks(self, searches: Searches, subject: Ints) -> Floats:
        """From 0 to 1, how clearly each probe has its `subject`'s mark; 1 if it has no map."""
        clearly = np.isin(subject, self.marked).astype(np.float64)
        if clearly.any() and searches.probes.maps:
            rows = np.flatnonzero(clearly)
            mark = np.searchsorted(self.marked, subject[rows])
            maps = searches.probes.maps(searches.probe[rows])[:, SHADING]
            shared = np.vecdot(maps, self.filters[mark]) - self.offsets[mark]
            clearly[rows] = np.minimum(
                np.interp(shared, SHARED, (0, 1)),
                np.interp(shared / self.strength[mark], SHOWN, (0, 1)),
            )
        return np.nan_to_num(clearly, nan=1)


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
