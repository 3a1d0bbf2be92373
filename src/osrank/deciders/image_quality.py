"""How little of a face the matcher could read, whatever the damage was.

Faces with the same damage get alike vectors, so a subject who was enrolled from poor photos
attracts strangers in photos like theirs. Three signs of this need no list of kinds of damage:

1. The vector lies towards those of pictures of nobody.
2. It is short before it is normalised.
3. Blur changes it less, or more, than usual. Only enrolled photos have a blurred copy to show that.

Each sign misses some damage with some matcher, so they are added up. The weights and levels were
chosen on the development kinds of `benchmarks/imperfect_galleries.py`.
"""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Mask, Vectors, unit
from osrank.core.records import ORIGINAL
from osrank.search import Enrolled
from osrank.search.blocks import one_blas_thread

SLIGHT = 0.05  # this much damage in a probe is chance
POOR = 0.31  # a subject with more damage gets a threshold of their own
UNREADABLE = 0.8  # a photo with more damage is not used
QUARTILE_GAP = 0.06  # in the first two signs, between a sound gallery's median and best quarter
BLURRED = "blur"  # the copy that gives the third sign


@dataclass(frozen=True, eq=False)
class ImageQuality:
    """Measures damage against the gallery's usual photo."""

    direction: Vectors  # in which damage moves a vector; zero if that is not known
    usual: Floats  # the three signs in the usual photo

    @classmethod
    def fitted(
        cls, gallery: Enrolled, subjects: Mask, unrecognisable: Vectors | None
    ) -> "ImageQuality":
        """Without the vectors of `unrecognisable` pictures, the degraded copies' drift serves."""
        if unrecognisable is not None:
            direction = unit(unrecognisable.mean(axis=0))
        else:
            share = subjects[gallery.subject_of].astype(np.float32)
            with one_blas_thread():
                clean = share @ gallery.vectors
                drifts = [share @ copy - clean for copy in gallery.copies.values()]
            direction = unit(sum(drifts, np.zeros_like(clean)))
        signs = cls(direction, np.zeros(3)).enrolled_signs(gallery)
        *first, third = gallery.subject_means(signs)[subjects].T
        return cls(direction, np.array([*map(usual_level, first), usual_level(third, np.inf)]))

    def signs(
        self, vectors: Vectors, lengths: Vectors | None, blurred: Vectors | None = None
    ) -> Vectors:
        """(N, 3), less the usual ones. A sign that cannot be known is NaN."""
        signs = np.full((len(vectors), 3), np.nan, np.float32)
        signs[:, 0] = np.einsum("nd,d->n", vectors, self.direction)
        if lengths is not None:
            lost = np.isclose(lengths, 1, atol=0.01) | (lengths == 0)  # they came normalised
            signs[:, 1] = -np.log(np.where(lost, np.nan, lengths))
        if blurred is not None:
            signs[:, 2] = np.einsum("nd,nd->n", vectors, blurred)
        return signs - self.usual.astype(np.float32)

    def enrolled_signs(self, gallery: Enrolled) -> Vectors:
        lengths, blurred = gallery.lengths.get(ORIGINAL), gallery.copies.get(BLURRED)
        return self.signs(gallery.vectors, lengths, blurred)

    @property
    def caution(self) -> float:
        """Is added to every subject's damage.

        A matcher that withstands blur shows damage faintly, and its mates can afford a higher
        threshold. Without a blurred copy, this makes up for the third sign's usual share.
        """
        steadiness = self.usual[2]
        return 0.05 if np.isnan(steadiness) else float(np.clip(0.58 * (steadiness - 0.57), 0, 0.11))


def photo_damage(signs: Vectors) -> Floats:
    """0 for a photo that is as good as the usual one, and 1 or more for one that shows nobody."""
    damage: Floats = np.fmax(signs[:, :2], 0).sum(axis=1, dtype=np.float64)
    return damage


def subject_damage(gallery: Enrolled, signs: Vectors) -> Floats:
    """From the mean of each subject's `signs`. The third is too noisy to judge a photo by."""
    means = gallery.subject_means(signs)
    third = np.nan_to_num(means[:, 2])
    return photo_damage(means) + np.where(third > 0, 1.5, -0.5) * third


def shared_damage(probe: Floats, subject: Floats) -> Floats:
    """How far a probe's and a subject's damage can raise their cosine, if it is of one kind."""
    both: Floats = np.sqrt(np.maximum(probe - SLIGHT, 0) * np.maximum(subject - POOR, 0))
    return 1.2 * both


def usual_level(sign: Vectors, gap: float = QUARTILE_GAP) -> float:
    """The median over subjects, unless so many are poor that it is far from the best quarter."""
    known = sign[~np.isnan(sign)]
    if not len(known):
        return np.nan
    return float(min(np.median(known), np.quantile(known, 0.25, method="lower") + gap))
