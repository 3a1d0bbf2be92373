"""What the gallery's degraded copies teach about each condition."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Vectors

SHRINKAGE = 0.1  # of the discriminant's covariance towards a sphere
PRIOR_IMAGES = 6  # for each dimension: the weight of "leave the vector alone" in a fitted map
_TINY = 1e-9  # keeps a gallery of one image, or of equal ones, solvable


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A linear discriminant that tells a vector's condition, all being equally likely."""

    weights: Floats
    bias: Floats

    @classmethod
    def fitted(cls, views: Sequence[Vectors]) -> "Discriminant":
        """`views` holds faces under each condition."""
        means = np.stack([view.mean(axis=0, dtype=np.float64) for view in views])
        centred = (view - mean.astype(np.float32) for view, mean in zip(views, means, strict=True))
        spread = np.mean([rows.T @ rows / len(rows) for rows in centred], axis=0, dtype=np.float64)
        sphere = np.eye(means.shape[1]) * (np.trace(spread) / means.shape[1] + _TINY)
        weights = np.linalg.solve((1 - SHRINKAGE) * spread + SHRINKAGE * sphere, means.T)
        return cls(weights, -(means * weights.T).sum(axis=1) / 2)

    def posterior(self, vectors: Vectors) -> Floats:
        logits = vectors @ self.weights + self.bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares: Floats = odds / odds.sum(axis=1, keepdims=True)
        return shares


def restoring_map(degraded: Vectors, clean: Vectors) -> Vectors:
    """The matrix that best takes centred degraded vectors to the same images' clean ones.

    A ridge pulls it towards plain scaling, which is nearly all that a small gallery gets.
    """
    count, width = degraded.shape
    gram, cross = ((degraded.T @ each).astype(np.float64) for each in (degraded, clean))
    energy = np.trace(gram) + _TINY
    ridge = np.eye(width) * PRIOR_IMAGES * energy / count
    scale = np.trace(cross) / energy
    return np.linalg.solve(gram + ridge, cross + scale * ridge).astype(np.float32)
