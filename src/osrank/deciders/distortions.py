"""Damage that a matcher does not notice: a bent or partly covered face.

It reads such a face with confidence, as someone else's, so no general sign of quality shows it.
These few kinds are therefore tried on some enrolled crops, to learn where each moves a vector.
A bent face is also a caricature, whose vector is longer than usual.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from osrank.conditions import SIDE, full_size
from osrank.core.arrays import Floats, Ints, Mask, Pixels, Vectors, unit
from osrank.deciders.image_quality import usual_level
from osrank.search import Enrolled

FACES = 5  # of different subjects where possible; more make the directions little better
KINDS = 12  # ten warps, a mask and sunglasses
# Chosen with the weights below on the development kinds of `benchmarks/imperfect_galleries.py`.
SUSPICION = 0.46  # from which a match must be closer
LISTED = 0.4  # from which a subject is reported

_NOSE = (SIDE / 2, 0.56 * SIDE)


@dataclass(frozen=True, eq=False)
class Distortions:
    """How distorted each subject looks."""

    directions: Vectors  # (K, D); without crops there are none
    along: Floats  # (subjects, K): each prototype's cosine with each direction, less the usual one
    longer: Floats  # (subjects,): the log of how much longer than usual their vectors are, or 0

    @classmethod
    def of(
        cls, gallery: Enrolled, subjects: Mask, signs: Vectors, directions: Vectors | None
    ) -> "Distortions":
        """`signs` are those of `ImageQuality`, and `subjects` say what is usual."""
        count = len(gallery.sizes)
        if directions is None:
            return cls(gallery.vectors[:0].copy(), np.zeros((count, 0)), np.zeros(count))
        along = np.einsum("sd,kd->sk", gallery.prototypes, directions).astype(np.float64)
        along -= [usual_level(each) for each in along[subjects].T]
        return cls(directions, along, _longer(gallery.subject_means(signs)))

    @property
    def suspicion(self) -> Floats:
        return self._suspicion(slice(None))

    def shared(self, probes: Vectors, signs: Vectors, subject: Ints) -> tuple[Mask, Floats]:
        """Whether each probe and subject seem distorted alike, and what that adds to a cosine."""
        if not len(self.directions):
            return np.zeros(len(subject), bool), np.zeros(len(subject))
        ours, theirs = np.einsum("nd,kd->nk", probes, self.directions), self.along[subject]
        likewise = np.take_along_axis(ours, theirs.argmax(axis=1)[:, None], axis=1)[:, 0]
        known = 1.7 * (np.maximum(ours, 0) * theirs).max(axis=1)
        caricature = 0.85 * np.sqrt(_longer(signs) * self.longer[subject])
        return self._suspicion(subject) + likewise / 2 > SUSPICION, known + caricature

    def _suspicion(self, subjects: Ints | slice) -> Floats:
        suspicion: Floats = (
            self.along[subjects].max(axis=1, initial=0) + 1.2 * self.longer[subjects]
        )
        return suspicion


def _longer(signs: Vectors) -> Floats:
    return np.fmax(-signs[:, 1], 0, dtype=np.float64)


def distorted_pictures(crops: Sequence[Pixels]) -> Pixels:
    """Each crop, followed by its `KINDS` distortions."""
    maps = _warps()
    pictures = []
    for crop in map(full_size, crops):
        masked, shaded = crop.copy(), crop.copy()
        masked[125:, 30:-30], shaded[84:124, 36:-36] = 235, 15
        bent = (cv2.remap(crop, *each, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) for each in maps)
        pictures += [crop, *bent, masked, shaded]
    return np.array(pictures, np.uint8)


def distortion_directions(vectors: Vectors) -> Vectors:
    """(KINDS, D), from the vectors of `distorted_pictures`: what each kind adds to any face."""
    views = unit(vectors).reshape(-1, 1 + KINDS, vectors.shape[1])
    clean, distorted = views[:, :1], views[:, 1:]
    return unit((distorted - np.vecdot(distorted, clean)[..., None] * clean).mean(axis=0))


def _warps() -> list[tuple[Vectors, Vectors]]:
    """The simplest smooth warps that keep a face symmetric, each both ways.

    Lopsided ones are left out, since a matcher takes them for poses and allows for them.
    """
    rows, columns = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    x, y = columns - _NOSE[0], rows - _NOSE[1]
    bulge, none = 0.45 * np.exp(-((np.hypot(x, y) / 80) ** 2)), np.zeros_like(x)
    shifts = [
        (x * bulge, y * bulge),  # a wide-angle lens
        (0.3 * x, none),  # a wrong aspect ratio
        (x * y / 280, none),  # keystone, from a camera above or below
        (none, y**2 / 280),  # a long chin and a short brow
        (none, x**2 / 280),  # an arch
    ]
    return [(columns + way * dx, rows + way * dy) for dx, dy in shifts for way in (1, -1)]
