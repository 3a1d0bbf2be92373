"""Scores pairs of photos for 1:1 verification."""

import numpy as np

from osrank.core.arrays import Floats, unit
from osrank.core.records import Drop
from osrank.datasets.pairs import Pairs
from osrank.degrade.settings import Condition, Original
from osrank.embeddings.photos import PhotoVectors


def score_pairs(
    pairs: Pairs, source: PhotoVectors, condition: Condition, seed: int
) -> tuple[Floats, list[Drop]]:
    """Each pair's cosine, with its second photo under `condition`; NaN if either is unusable."""
    usable, drops = source.usable(pairs.samples)
    keys = {sample.key for sample in usable}
    good = np.array([sample.key in keys for sample in pairs.samples])
    compared = good[pairs.left] & good[pairs.right]
    sides = []
    for side, own in ((pairs.left, Original()), (pairs.right, condition)):
        photos, places = np.unique(side[compared], return_inverse=True)
        (vectors,) = source.vectors([pairs.samples[photo] for photo in photos], [own], seed)
        sides.append(unit(vectors)[places])
    scores = np.full(len(compared), np.nan)
    scores[compared] = np.einsum("nd,nd->n", *sides)
    return scores, drops
