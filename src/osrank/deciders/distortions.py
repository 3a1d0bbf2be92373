"""Damage that a matcher does not notice: a bent, partly covered or made-up face.

It reads such a face with confidence, as someone else's, so no general sign of quality shows it.
But smooth warps of any kind move a vector mostly within one subspace, that of a face's shape, and
random warps of some enrolled crops show where it lies. The more of a probe and a subject lies in
it together, the less their likeness proves. A bent face is often also a caricature, whose vector is
longer than usual.

Some real faces lie in that subspace too, so it cannot ask much of a match by itself. It counts for
more where the edges of the subject's crops look bent as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np

from osrank.conditions import SIDE, full_size
from osrank.core.arrays import Floats, Ints, Mask, Pixels, Vectors, unit
from osrank.core.hashing import generator
from osrank.deciders.image_quality import usual_level
from osrank.search import Enrolled
from osrank.search.blocks import one_blas_thread

# All were chosen on the development kinds of `benchmarks/imperfect_galleries.py`.
FACES = 16  # of different subjects where possible
# Each random warp's knots along a side, and the root mean square strain that it gives the face.
WARPS = [(2, 0.35), *4 * [(4, 0.5), (5, 0.35)]]
BROWS = 2  # drawn ones sway a matcher much, and look too natural for a crop's map to show
KINDS = len(WARPS) + BROWS + 2  # with a wide-angle lens and a mask
RANK = 36  # of the subspace
# A vector's share is its squared length in the subspace. These two count from the usual share.
SUSPICION = 0.03  # from which a match must be closer
LISTED = 0.18  # from which a subject is reported
WEIGHT = 1.3  # the cosine that a unit of further share adds
LONG = 0.08  # the log of how much longer than usual a vector is by chance
CARICATURE = 0.8  # the share that a unit beyond that counts for
ODDEST = 0.95  # odder edges count no more, since a real profile's are as odd as a warp's
LOW = 0.09  # below the usual share, where a share is too low for oddness to count
AMPLIFIED = 1.5  # what a unit of oddness adds, for each unit of share above that
# A bent subject among a few lifts the usual share, so an ordinary one rests partly on chance.
BY_CHANCE = 0.55  # the weight of a random vector's share in it

_NOSE = np.array([SIDE / 2, 0.56 * SIDE], np.float32)[:, None, None]
_FACE = np.s_[:, 70:200, 50:-50]


@dataclass(frozen=True, eq=False)
class Distortions:
    """How distorted each subject looks."""

    directions: Vectors  # (K, D); without crops there are none
    along: Vectors  # (subjects, K): each prototype's product with each direction
    usual: Floats  # a scalar: the usual prototype's share
    longer: Floats  # (subjects,): the log of how much too long their vectors are, or 0

    @classmethod
    def of(
        cls, gallery: Enrolled, subjects: Mask, signs: Vectors, directions: Vectors | None
    ) -> "Distortions":
        """`signs` are those of `ImageQuality`, and `subjects` say what is usual."""
        if directions is None:
            directions, longer = gallery.vectors[:0].copy(), np.zeros(len(gallery.sizes))
        else:
            longer = _longer(gallery.subject_means(signs))
        along = np.einsum("sd,kd->sk", gallery.prototypes, directions)
        usual = usual_level(np.vecdot(along, along)[subjects])
        return cls(directions, along, np.array(usual), longer)

    def suspicion(self, bent: Floats) -> Floats:
        """Of each subject, given how `bent` their edges look."""
        share = np.vecdot(self.along, self.along)
        return _amplified(share + CARICATURE * self.longer - self.usual, bent)

    def joint_share(self, probes: Vectors, subject: Ints) -> Floats:
        """The share of each probe and its subject together."""
        both = np.einsum("nd,kd->nk", probes, self.directions) + self.along[subject]
        # A doubtful match has a cosine near a half, which gives the sum a squared length of 3.
        share: Floats = np.vecdot(both, both) / 3
        return share

    def shared(
        self, share: Floats, signs: Vectors, subject: Ints, bent: Floats, most: float
    ) -> Floats:
        """What a distortion of both a probe and a subject may add to their cosine; often 0.

        `share` is their `joint_share`. Looking `bent` takes the result no higher than `most`, or
        the subject could never be named.
        """
        caricature = CARICATURE * np.sqrt(_longer(signs) * self.longer[subject])
        beyond = share + caricature - self.usual
        plain, odd = (
            WEIGHT * np.fmax(each - SUSPICION, 0)
            for each in (beyond, _amplified(beyond, bent[subject]))
        )
        added: Floats = np.maximum(plain, np.minimum(odd, most))
        return added

    def beyond_ordinary(self, share: Floats) -> Floats:
        """A `joint_share`, less an ordinary face's."""
        by_chance = np.square(self.directions).sum() / self.directions.shape[1]
        ordinary = BY_CHANCE * by_chance + (1 - BY_CHANCE) * np.nan_to_num(self.usual)
        beyond: Floats = share - ordinary
        return beyond


def _amplified(beyond: Floats, bent: Floats) -> Floats:
    """What a share that lies so far `beyond` the usual one counts for in so `bent` a subject."""
    more: Floats = AMPLIFIED * np.minimum(bent, ODDEST) * np.maximum(beyond + LOW, 0)
    return beyond + more


def _longer(signs: Vectors) -> Floats:
    longer: Floats = np.fmax(-signs[:, 1] - LONG, 0, dtype=np.float64)
    return longer


def distorted_pictures(crops: Sequence[Pixels]) -> Pixels:
    """`FACES` crops, each followed by `KINDS` distortions. Fewer crops are used again."""
    random, pen, pictures = generator("distortions"), generator("brows"), []
    places = np.indices((SIDE, SIDE), np.float32)[::-1]
    offsets = places - _NOSE
    lens = -0.45 * offsets * np.exp(-((np.hypot(*offsets) / 80) ** 2))
    for crop in islice(cycle(map(full_size, crops)), FACES):
        masked = crop.copy()
        masked[125:, 30:-30] = 235
        maps = [places + lens, *(places + _random_shift(*warp, random) for warp in WARPS)]
        bent = (cv2.remap(crop, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) for x, y in maps)
        pictures += [crop, masked, *bent, *(_with_brows(crop, pen) for _ in range(BROWS))]
    return np.array(pictures, np.uint8)


@one_blas_thread()
def distortion_directions(vectors: Vectors) -> Vectors:
    """(K, D), from the vectors of `distorted_pictures`: the principal axes of what they add.

    The first axis that is left out is taken for noise, and each direction's squared length is the
    share of its variance that lies above that.
    """
    views = unit(vectors).reshape(-1, 1 + KINDS, vectors.shape[1])
    clean, distorted = views[:, :1], views[:, 1:]
    added = (distorted - np.vecdot(distorted, clean)[..., None] * clean).reshape(-1, views.shape[2])
    _, spreads, axes = np.linalg.svd(added, full_matrices=False)
    rank, variances = min(RANK, len(spreads) // 3), spreads**2 + 1e-6
    directions: Vectors = np.sqrt(1 - variances[rank] / variances[:rank, None]) * axes[:rank]
    return directions


def _with_brows(crop: Pixels, random: np.random.Generator) -> Pixels:
    across, down = np.array([14, 40, 62]), random.integers((78, 70, 76), (91, 83, 89))
    lines = [np.column_stack([SIDE // 2 + side * across, down]).astype("i4") for side in (1, -1)]
    grey, width = random.integers((10, 5), (50, 13)).tolist()
    drawn = cv2.polylines(crop.copy(), lines, False, (grey,) * 3, width, cv2.LINE_AA)
    return np.asarray(drawn, np.uint8)


def _random_shift(knots: int, strain: float, random: np.random.Generator) -> Vectors:
    """(2, SIDE, SIDE): each pixel's move in x and y, from a spline through randomly moved knots.

    The face stays symmetric, since a matcher takes much of a lopsided warp for a pose.
    """
    x, y = random.standard_normal((2, knots, knots), np.float32)
    moves, size = (x - x[:, ::-1], y + y[:, ::-1]), (SIDE, SIDE)
    shift = np.array([cv2.resize(each, size, interpolation=cv2.INTER_CUBIC) for each in moves])
    slopes = np.gradient(shift[_FACE], axis=(1, 2))
    scaled: Vectors = shift * strain / np.sqrt(np.square(slopes).sum(axis=(0, 1)).mean())
    return scaled
