"""How little of a face the matcher could read, whatever the damage was.

Faces with the same damage get alike vectors, so a subject who was enrolled from poor photos
attracts strangers in photos like theirs. Two signs of this need no list of kinds of damage: the
vector is short before it is normalised, and it lies towards the vectors of pictures of nobody.
Either sign misses some damage with some matcher, so they are added up.
"""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Mask, Vectors, unit
from osrank.core.records import ORIGINAL
from osrank.search.blocks import one_blas_thread
from osrank.search.enrolled import Enrolled

# Levels of damage, chosen on the development kinds of `benchmarks/imperfect_galleries.py`.
SLIGHT = 0.1  # a usual photo lies below this
POOR = 0.26  # a subject above this gets a threshold of their own
UNREADABLE = 0.8  # a photo above this is not used
QUARTILE_GAP = 0.06  # in either sign, between a sound gallery's median and its best quarter


@dataclass(frozen=True, eq=False)
class ImageQuality:
    """Measures damage against the gallery's usual photo."""

    direction: Vectors  # in which damage moves a vector; zero if that is not known
    usual: Floats  # both signs in the usual photo

    @classmethod
    def fitted(cls, gallery: Enrolled, subjects: Mask, wrecks: Vectors | None) -> "ImageQuality":
        """Without a network to give `wrecks`, the drift of any degraded copies stands in."""
        if wrecks is not None:
            direction = unit(wrecks.mean(axis=0))
        else:
            share = subjects[gallery.subject_of].astype(np.float32)
            with one_blas_thread():
                clean = share @ gallery.vectors
                drifts = [share @ copy - clean for copy in gallery.copies.values()]
            direction = unit(sum(drifts, np.zeros_like(clean)))
        signs = _signs(gallery.vectors, gallery.lengths.get(ORIGINAL), direction)
        by_subject = gallery.subject_means(signs)[subjects]
        return cls(direction, np.array([_usual(sign) for sign in by_subject.T]))

    def excess(self, vectors: Vectors, lengths: Vectors | None) -> Vectors:
        """Both signs (N, 2), less the usual ones. The second is NaN where a length is unknown."""
        return (_signs(vectors, lengths, self.direction) - self.usual).astype(np.float32)


def damage_of(excess: Vectors) -> Floats:
    """0 for a photo that is as good as the usual one, and 1 or more for one that shows nobody."""
    damage: Floats = np.fmax(excess, 0).sum(axis=1, dtype=np.float64)
    return damage


def shared_damage(probe: Floats, subject: Floats) -> Floats:
    """How far a probe's and a subject's damage can raise their cosine, if it is of one kind."""
    both: Floats = np.sqrt(np.maximum(probe - SLIGHT, 0) * np.maximum(subject - POOR, 0))
    return 1.25 * both


def _signs(vectors: Vectors, lengths: Vectors | None, direction: Vectors) -> Vectors:
    """The cosine with `direction`, and minus the log of the length."""
    lengths = np.full(len(vectors), np.nan, np.float32) if lengths is None else lengths
    normalised = np.isclose(lengths, 1, atol=0.01) | (lengths == 0)  # so its length was lost
    shortness = -np.log(np.where(normalised, np.nan, lengths))
    return np.column_stack([np.einsum("nd,d->n", vectors, direction), shortness])


def _usual(sign: Vectors) -> float:
    """The median over subjects, unless so many are poor that it is far from the best quarter."""
    known = sign[~np.isnan(sign)]
    if not len(known):
        return np.nan
    return float(min(np.median(known), np.quantile(known, 0.25, method="lower") + QUARTILE_GAP))
