"""How alike two photos of one person usually are in a gallery, and two of different people.

Matchers differ widely in this, so every rule about labels or small galleries is stated on the
scale between the two levels. Medians keep a few wrong labels from moving them.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors, lengths_of
from osrank.core.hashing import generator
from osrank.deciders.impostors import IMAGES_PER_SUBJECT, occurrence
from osrank.search import Enrolled
from osrank.search.blocks import one_blas_thread

SURVEY = 500  # subjects that the levels are measured on
FEW = 10  # with fewer subjects than this, a usual matcher's figures bound the gallery's own
FEWEST_TO_COMPARE = 4  # subjects; with fewer, two names of one person would set the impostor level
# The genuine level, as a share of the way from the impostor level to 1. Photos from one burst
# are more alike than the highest, and say nothing of the next photo.
LOWEST_GENUINE, USUAL_GENUINE, HIGHEST_GENUINE = 0.5, 0.62, 0.75
USUAL_SPREAD = 0.09  # of the cosines between two people's photos, on that scale too
LUCK = 0.7  # a spread that is measured on a few subjects counts for this much
CLEAR_MATCH = 0.6  # of the way from the impostor level to the genuine one
CLEAR_STRANGER = 0.8  # of the way from the impostor level to a clear match
CLEAR_LEAD = 0.3  # over the next subject, as a share of the gap between the two levels
CROWDED = 0.18  # an impostor level that unrelated people in good photos seldom give
CAUTION = 10  # an extrapolated threshold aims this many times below the target
FEWEST_TO_JUDGE = 3, 10  # subjects with several photos, and those photos
COLLAPSED = 0.9  # an impostor level at which a network's vectors hardly differ
_BLOCK = 4096  # images


@dataclass(frozen=True)
class SimilarityLevels:
    """Each score is the mean cosine between one image and a subject's (other) images."""

    impostor: float
    genuine: float
    impostor_spread: float  # a standard deviation
    genuine_spread: float
    observed: float  # the impostor level as measured, however few the subjects
    observed_spread: float
    separable: bool  # False where the vectors plainly do not tell the subjects apart

    @classmethod
    @one_blas_thread()
    def measured(cls, gallery: Enrolled, subjects: Mask) -> "SimilarityLevels":
        """From the images of `subjects`."""
        order = generator("levels").permutation(np.flatnonzero(subjects))
        surveyed, several = order[:SURVEY], order[gallery.sizes[order] > 1][:SURVEY]
        vectors, own, means = _sample(gallery, surveyed)
        impostors = (vectors @ means.T)[own[:, None] != np.arange(len(means))]
        vectors, own, own_means = _sample(gallery, several)
        genuines = _leaving_out(np.vecdot(vectors, own_means[own]), gallery.sizes[several][own])
        people = len(several)

        impostor, spread = observed = _centre_and_spread(impostors)
        genuine, genuine_spread = _centre_and_spread(genuines)
        separable = True
        if people >= FEWEST_TO_JUDGE[0] and len(genuines) >= FEWEST_TO_JUDGE[1]:
            separable = genuine > impostor + 2 * spread
        if len(surveyed) < FEWEST_TO_COMPARE:
            impostor = min(impostor, (genuine - USUAL_GENUINE) / (1 - USUAL_GENUINE))
        impostor = max(impostor, 0.0)
        room = 1 - impostor
        lowest = LOWEST_GENUINE * (people < FEW)
        genuine = genuine if people else impostor + USUAL_GENUINE * room
        genuine = min(max(genuine, impostor + lowest * room), impostor + HIGHEST_GENUINE * room)
        if len(surveyed) < FEW:
            usual = max(USUAL_SPREAD, means.shape[1] ** -0.5) * float(lengths_of(means).mean())
            spread = max(usual * room, LUCK * spread * (len(surveyed) >= FEWEST_TO_COMPARE))
        return cls(
            impostor, genuine, spread, genuine_spread * (people >= FEW), *observed, separable
        )

    @property
    def collapsed(self) -> bool:
        return self.observed > COLLAPSED

    def between(self, share: float) -> float:
        """The score at this share of the way from the impostor level to the genuine one."""
        return self.impostor + share * (self.genuine - self.impostor)

    def clear_limits(self, fpir: float, subjects: int) -> tuple[float, float]:
        """For a gallery too small to calibrate: where strangers end, and where matches begin."""
        match = max(self.between(CLEAR_MATCH), self.impostor_bound(fpir / CAUTION, subjects))
        if self.observed > CROWDED:  # such as relatives, or photos that all have the same damage
            spread = max(self.observed_spread, min(0.1, (1 - self.observed) / 8))
            match = max(match, self.observed + _deviations(fpir / CAUTION, subjects) * spread)
        return self.impostor + CLEAR_STRANGER * (match - self.impostor), match

    @property
    def clear_lead(self) -> float:
        """People from one camera, or one family, may all be like a stranger from there."""
        return CLEAR_LEAD * (self.genuine - self.impostor)

    def impostor_bound(self, rate: float, subjects: int) -> float:
        """The score that about `rate` of strangers reach with any of so many subjects."""
        return self.impostor + _deviations(rate, subjects) * self.impostor_spread


def genuine_scores(gallery: Enrolled, means: Vectors) -> Floats:
    """Each image's mean cosine with the other images of its subject; 1 if there are none."""
    sizes, with_all = gallery.sizes[gallery.subject_of], np.empty(len(gallery.vectors))
    for start in range(0, len(sizes), _BLOCK):
        rows = slice(start, start + _BLOCK)
        with_all[rows] = np.vecdot(gallery.vectors[rows], means[gallery.subject_of[rows]])
    return _leaving_out(with_all, sizes)


def _leaving_out(with_all: Floats | Vectors, sizes: Ints) -> Floats:
    """Takes an image's cosine with itself out of its mean cosine with all its subject's images."""
    return np.where(sizes > 1, (sizes * with_all - 1) / np.maximum(sizes - 1, 1), 1.0)


def _sample(gallery: Enrolled, subjects: Ints) -> tuple[Vectors, Ints, Vectors]:
    """A few images of each subject, the place of each one's subject, and the subjects' means."""
    sizes = gallery.sizes[subjects]
    own = np.repeat(np.arange(len(subjects)), np.minimum(sizes, IMAGES_PER_SUBJECT))
    steps = np.maximum(sizes // IMAGES_PER_SUBJECT, 1)[own]
    images = gallery.bounds[subjects][own] + occurrence(own) * steps
    means = gallery.means_without(subjects, np.zeros(len(gallery.vectors), bool))
    return gallery.vectors[images], own, means


def _deviations(rate: float, subjects: int) -> float:
    """Real impostor scores have a longer tail than a normal curve, hence the factor."""
    return -1.15 * NormalDist().inv_cdf(rate / subjects)


def _centre_and_spread(scores: Floats | Vectors) -> tuple[float, float]:
    """The median, and a normal curve's standard deviation from the quartiles."""
    if not len(scores):
        return 0.0, 0.0
    low, middle, high = np.quantile(scores, (0.25, 0.5, 0.75)).tolist()
    return middle, (high - low) / 1.349
