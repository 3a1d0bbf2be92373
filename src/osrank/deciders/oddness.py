"""How unlike the gallery's other faces a subject's crops are, judged by their edges alone.

A matcher takes a bent face for somebody's own, but its edges run where no real face's do. Pose and
expression move edges too. They differ from photo to photo, though, and the other subjects show how,
so oddness is the Mahalanobis distance of a subject's mean edge map from the other subjects' maps.
"""

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.deciders.impostors import IMAGES_PER_SUBJECT, occurrence
from osrank.search import Enrolled
from osrank.search.blocks import one_blas_thread

SURVEY = 500  # subjects who show what is usual
TRIMMED = 0.2  # of those, the oddest are left out, or people from one camera excuse each other
FOLDS = 10  # so that nobody is measured against their own photos
SHRINKAGE = 0.5  # this much of the mean variance is added in every direction
LASTING = 0.25  # the share of a photo's squared distance that all of its subject's photos have


@one_blas_thread()
def oddness(gallery: Enrolled, subjects: Mask) -> Floats:
    """The log of each subject's squared distance over the usual one among `subjects`.

    It is 0 for a subject without edge maps.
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

    whitened = _whitened(maps, surveyed)
    means = maps.subject_means(whitened)
    of_mean = np.vecdot(means, means) + 1e-6
    of_photo = maps.subject_means(np.vecdot(whitened, whitened)[:, None])[:, 0] + 1e-6
    # Averaging takes away what differs between photos, which is little if they are near copies.
    usual = np.median(of_photo[surveyed])
    expected = np.maximum(usual - (of_photo - of_mean), usual * (LASTING + (1 - LASTING) / sizes))
    ratios = np.log(of_mean / expected)
    odd[mapped] = ratios - np.median(ratios[surveyed])
    return odd


def _whitened(maps: Enrolled, surveyed: Ints) -> Vectors:
    """Each map, in standard deviations of the surveyed subjects who are in other folds."""
    means = maps.subject_means(maps.vectors)[surveyed]
    distances = np.linalg.norm(means - np.median(means, axis=0), axis=1)
    usual = surveyed[distances <= np.quantile(distances, 1 - TRIMMED, method="higher")]
    rows = np.isin(maps.subject_of, usual) & (occurrence(maps.subject_of) < IMAGES_PER_SUBJECT)
    folds = np.arange(len(maps.sizes)) % FOLDS
    folds[usual] = np.arange(len(usual)) % FOLDS
    folds, sample = folds[maps.subject_of], maps.vectors[rows].astype(np.float64)
    ridge = (SHRINKAGE * sample.var(axis=0).mean() + 1e-9) * np.eye(sample.shape[1])

    whitened = np.empty_like(maps.vectors)
    for fold in np.unique(folds):
        others = sample[folds[rows] != fold]
        whitener = np.linalg.inv(np.linalg.cholesky(np.cov(others.T, bias=True) + ridge)).T
        centred = maps.vectors[folds == fold] - others.mean(axis=0, dtype=np.float32)
        whitened[folds == fold] = centred @ whitener.astype(np.float32)
    return whitened
