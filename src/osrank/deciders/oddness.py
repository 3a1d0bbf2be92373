"""How unlike the gallery's other faces a subject's crops are, judged by their edges alone.

A matcher takes a bent face for somebody's own, but its edges run where no real face's do. Pose and
expression move edges too. They differ from photo to photo, though, and the other subjects show how,
so oddness is the Mahalanobis distance of a subject's mean edge map from the other subjects' maps.
"""

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, places_in_runs
from osrank.deciders.impostors import IMAGES_PER_SUBJECT
from osrank.embedding.edges import mirrored
from osrank.search import Enrolled
from osrank.search.blocks import one_blas_thread

SURVEY = 500  # subjects who show what is usual
TRIMMED = 1 / 3  # of those, the oddest are left out, or people from one camera excuse each other
FOLDS = 10  # so that nobody is measured against their own photos
RIDGE = 0.03  # is added to the variance in every direction
LASTING = 0.25  # the share of a photo's squared distance that all of its subject's photos have
CHANCE = 0.3  # this much oddness in one photo is chance; less is in a mean of several
# A few subjects cannot show what is usual, so more are imagined. Their squared distance is a
# little under a sound photo's, which is the larger the fewer photos it is measured from.
IMAGINED = 10
USUAL, FEW_PHOTOS = 45, 15


@one_blas_thread()
def oddness(gallery: Enrolled, subjects: Mask) -> Floats:
    """The log of each subject's squared distance over the usual one among `subjects`.

    It is 0 for a subject who is within chance of that, or who has no edge maps.
    """
    odd = np.zeros(len(gallery.sizes))
    if gallery.edges is None:
        return odd
    known = ~np.isnan(gallery.edges[:, 0])
    mapped, sizes = np.unique(gallery.subject_of[known], return_counts=True)
    maps, surveyed = Enrolled(gallery.edges[known], sizes), np.flatnonzero(subjects[mapped])
    surveyed = surveyed[:: len(surveyed) // SURVEY + 1]
    if len(surveyed) < 2:
        return odd

    whitened, photos = _whitened(maps, surveyed)
    means = maps.subject_means(whitened)
    of_mean = np.vecdot(means, means) + 1e-6
    of_photo = maps.subject_means(np.vecdot(whitened, whitened)[:, None])[:, 0] + 1e-6
    # Averaging takes away what differs between photos, which is little if they are near copies.
    scatter = (of_photo - of_mean) / np.median(of_photo[surveyed])
    left = np.maximum(1 - scatter, LASTING + (1 - LASTING) / sizes)
    distances = np.log(of_mean / left)  # as if of one photo
    imagined = np.log(USUAL * (1 + FEW_PHOTOS / (photos + 2)))
    usual = np.median([*distances[surveyed], *[imagined] * IMAGINED])
    odd[mapped] = np.maximum(distances - usual - CHANCE * left, 0)
    return odd


def _whitened(maps: Enrolled, surveyed: Ints) -> tuple[Vectors, float]:
    """Each map in standard deviations of other folds' photos, and how many those usually are."""
    means = maps.subject_means(maps.vectors)[surveyed]
    distances = np.linalg.norm(means - np.median(means, axis=0), axis=1)
    usual = surveyed[distances <= np.quantile(distances, 1 - TRIMMED, method="higher")]
    rows = np.isin(maps.subject_of, usual) & (places_in_runs(maps.subject_of) < IMAGES_PER_SUBJECT)
    folds = np.arange(len(maps.sizes)) % FOLDS
    folds[usual] = np.arange(len(usual)) % FOLDS
    folds, whitened, counts = folds[maps.subject_of], np.empty_like(maps.vectors), []
    for fold in np.unique(folds):
        others = maps.vectors[rows & (folds != fold)]
        counts.append(len(others))
        others = np.vstack([others, mirrored(others)])
        covariance = np.cov(others.T, bias=True) + RIDGE * np.eye(others.shape[1])
        whitener = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
        whitened[folds == fold] = (maps.vectors[folds == fold] - others.mean(axis=0)) @ whitener
    return whitened, float(np.median(counts))
