"""Telling a face that is too damaged to decide on.

A matcher sends whatever it cannot read to a few places, whoever was in the picture. The gallery
does not show where those lie, so we ask the matcher about drawn pictures of nobody.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Mask, Pixels, Vectors, unit
from osrank.core.hashing import generator

DEVIATIONS = 4.0  # beyond the calibrated faces' mean likeness to an unrecognisable picture
FEWEST_FACES = 20  # to tell what likeness is usual

_SIDE = 112
_SKINS = ((225, 180, 150), (180, 130, 100), (110, 75, 55))
_EYES_AND_MOUTH = ((38, 52, 9, 6), (74, 52, 9, 6), (56, 92, 14, 4))  # x, y and both radii


@dataclass(frozen=True, eq=False)
class QualityGate:
    """Directions in which damage moves a vector, and how far no calibrated face goes in each."""

    directions: Vectors
    limits: Floats

    @classmethod
    def beyond(cls, views: Sequence[Vectors], unrecognisable: Vectors | None) -> "QualityGate":
        """`views` holds faces under each condition, the clean ones first.

        The direction in which each degraded condition drifts counts as such a direction too.
        """
        clean, *degraded = views
        if min(map(len, views)) < FEWEST_FACES:
            return cls(clean[:0], np.zeros(0))
        drifts = [view.mean(axis=0) - clean.mean(axis=0) for view in degraded]
        directions = unit(
            np.vstack([clean[:0] if unrecognisable is None else unrecognisable, *drifts])
        )
        likenesses = [(view @ directions.T).astype(np.float64) for view in views]
        limits = [each.mean(axis=0) + DEVIATIONS * each.std(axis=0) for each in likenesses]
        return cls(directions, np.max(limits, axis=0))

    def rejects(self, vectors: Vectors) -> Mask:
        found: Mask = np.any(vectors @ self.directions.T > self.limits, axis=1)
        return found


def unrecognisable_pictures() -> Pixels:
    """Blanks, and a drawn head that is lost in blur, in darkness or in noise."""
    random = generator("wrecks")
    pictures = [np.full((_SIDE, _SIDE, 3), grey) for grey in (0, 128, 255)]
    for skin in _SKINS:
        for background in (30, 190):
            pictures += [_head(skin, background, blur) for blur in (5, 8, 14)]
        head = _head(skin, 90, 5)
        pictures += [head / 20, *(head + random.normal(0, s, head.shape) for s in (30, 60, 120))]
    return np.array(np.clip(pictures, 0, 255), np.uint8)


def _head(skin: Sequence[int], background: int, blur: float) -> Floats:
    def oval(x: int, y: int, across: int, down: int) -> Mask:
        rows, columns = np.ogrid[:_SIDE, :_SIDE]
        inside: Mask = ((columns - x) / across) ** 2 + ((rows - y) / down) ** 2 < 1
        return inside

    picture = np.full((_SIDE, _SIDE, 3), float(background))
    picture[oval(56, 40, 50, 55)] = 40  # hair
    picture[oval(56, 62, 42, 54)] = skin
    for feature in _EYES_AND_MOUTH:
        picture[oval(*feature)] *= 0.5
    gaussian = np.exp(-0.5 * (np.subtract.outer(np.arange(_SIDE), np.arange(_SIDE)) / blur) ** 2)
    gaussian /= gaussian.sum(axis=1, keepdims=True)
    blurred: Floats = (gaussian @ picture.transpose(2, 0, 1) @ gaussian.T).transpose(1, 2, 0)
    return blurred
