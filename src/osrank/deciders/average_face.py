"""What a probe and a subject share that an average face lacks, for galleries of few subjects.

A few subjects cannot show what is usual, and a bent or painted one may pass for it. So their crops
are also held against a fixed average face. Only the symmetric part of a map is used, since a turned
head and light from one side are lopsided. One photo still departs much from the average by chance,
but two photos seldom depart alike unless something has bent or painted both.
"""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.deciders.oddness import SMALL, mapped_subjects
from osrank.embedding.crop_maps import symmetric_halves
from osrank.search import Enrolled, Searches

# The mean direction of edges, in hundredths, over the 1,152 frontal photos of 192 people from
# Celebrities in Frontal-Profile (Sengupta et al., WACV 2016). Rows run from the brow to below the
# mouth. Each has the cosines of four cells from the cheek to the midline and then their sines,
# first for aligned crops and then for boxes.
AVERAGE_EDGES = np.array(
    [
        [-19, -60, -44,  -5,  23,  -1, -27, -18, -57, -61, -31,   7,   8,  -3, -11,  -5],
        [-14, -47, -22,  31,  11,   6,  -3,  -2, -39, -42, -13,  22,  -1,  10,  15,   8],
        [ -6, -35, -10,  38,  -6,   5,  20,  13, -14, -20,  -6,   0,  -3,  18,  19,   6],
        [ 17,  -9,   7,  20, -12,  10,  24,   9,  -3, -16, -23, -39,  -4,  19,   6,  -5],
        [ 23,   3,   0, -22, -17,  14,  12,  -8,   8, -25, -53, -66, -12,   0,  -2,  -3],
        [ 31,   5, -26, -44, -16,   5,   5,  -5,   9, -11, -44, -67, -32, -19, -15,  -6],
        [ 36,  12, -36, -65, -29, -15, -11,  -6,  -1, -11, -27, -45, -49, -39, -21,  -6],
        [ 31,  17, -11, -47, -40, -31, -21, -10,   0, -26, -47, -58, -41, -50, -37, -11],
    ]
).reshape(8, 2, 2, 4).transpose(1, 2, 0, 3)  # fmt: skip

# All were chosen on the development kinds of `benchmarks/imperfect_galleries.py`. The weights give
# the cosine that a unit of each adds.
EDGE_WEIGHT, COLOUR_WEIGHT = 0.175, 0.1  # of the product of two departures
SHARE_WEIGHT = 1.4  # of the vectors' share in the subspace of distortions, beyond an ordinary one
LENGTH_WEIGHT, LONGEST = 0.3, 0.2  # of the log of the probe's length over the usual, up to this
FEW_FACES = 0.4  # is divided by the number of subjects, since few faces show that subspace poorly
ORDINARY_SHAPE, ORDINARY_COLOUR = 0.14, 0.08  # what the evidence must exceed to count
COMMON = 0.3  # a product that two people have by chance
MOST_COMMON = 0.8  # another way of cropping adds this much; beyond it, all may be bent

# Real faces differ most in how strong their edges are and in which way most of them run.
_ORDINARY, _ = np.linalg.qr(np.vstack([AVERAGE_EDGES.reshape(2, 64), np.eye(2).repeat(32, 1)]).T)


def departures(maps: Vectors) -> Floats:
    """(N, 2, 64): how each map's edges, and its red and blue patches, depart from the average."""
    halves = symmetric_halves(maps).reshape(len(maps), 7, 32)
    edges, colour = halves[:, :2].reshape(-1, 64), halves[:, 5:].reshape(-1, 64)
    unusual = edges - np.einsum("nk,ck->nc", np.einsum("nc,ck->nk", edges, _ORDINARY), _ORDINARY)
    return np.stack([unusual, colour], axis=1)


@dataclass(frozen=True, eq=False)
class Departures:
    """Each subject's departure from the average face. Only a small gallery with maps has any."""

    mean: Floats  # (subjects, 2, 64), or no rows; zero for a subject without maps
    photos: Ints  # that each mean is of
    # (subjects, 2): what three quarters of the others share with each subject too, beyond chance.
    # That comes from the gallery's way of cropping or lighting, and so counts against nobody.
    common: Floats
    subjects: Ints  # a scalar: how many say what is usual

    @classmethod
    def of_nobody(cls) -> "Departures":
        return cls(np.zeros((0, 2, 64)), np.zeros(0, int), np.zeros((0, 2)), np.array(0))

    @classmethod
    def of(cls, gallery: Enrolled, subjects: Mask) -> "Departures":
        """Only the maps of `subjects` say what is common."""
        if gallery.maps is None or subjects.sum() >= SMALL:
            return cls.of_nobody()
        mapped, maps = mapped_subjects(gallery)
        mean, photos = np.zeros((len(subjects), 2, 64)), np.zeros(len(subjects), int)
        mean[mapped], photos[mapped] = departures(maps.subject_means(maps.vectors)), maps.sizes
        others, common = mapped[subjects[mapped]], np.zeros((len(subjects), 2))
        if len(others) > 1:
            products = np.einsum("spc,opc->sop", mean, mean[others])
            products[others, np.arange(len(others))] = np.nan
            by_most = np.nanquantile(products, 0.25, axis=1, method="lower")
            common = np.clip(by_most - COMMON, 0, MOST_COMMON)
        return cls(mean, photos, common, np.maximum(subjects.sum(), 2))

    def shared(self, searches: Searches, subject: Ints, share: Floats, signs: Vectors) -> Floats:
        """What a bend or paint in both a probe and its `subject` may add to their cosine; often 0.

        `share` is `Distortions.beyond_ordinary`, and `signs` are the probes' from `ImageQuality`.
        A probe without a map may share all of the subject's departure.
        """
        if not len(self.mean):
            return np.zeros(len(subject))
        longer = np.clip(np.nan_to_num(-signs[:, 1]), -LONGEST, LONGEST)
        in_vectors = SHARE_WEIGHT * share + LENGTH_WEIGHT * longer + FEW_FACES / self.subjects

        def added(products: Floats) -> Floats:
            edges, colour = (products - self.common[subject]).T
            bent = EDGE_WEIGHT * edges + in_vectors - ORDINARY_SHAPE
            cosine: Floats = np.maximum(bent, COLOUR_WEIGHT * colour - ORDINARY_COLOUR).clip(0)
            return cosine

        mean, probes = self.mean[subject], searches.probes
        products = np.vecdot(mean, mean)
        rows = np.flatnonzero(added(products))  # no other probe needs a map
        if probes.maps and len(rows):
            own, theirs = departures(probes.maps(searches.probe[rows])), mean[rows]
            if probes.left_out is not None:  # a photo shares nothing with itself
                itself = probes.true_subject[searches.probe[rows]] == subject[rows]
                rest = np.maximum(self.photos[subject[rows]] - 1, 1)
                theirs += (itself / rest)[:, None, None] * (theirs - own)
            products[rows] = np.fmin(np.vecdot(own, theirs), products[rows])
        return added(products)
