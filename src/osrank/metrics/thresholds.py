"""Choosing a threshold. A search is accepted when its score is at or above it."""

import math
from fractions import Fraction

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Floats, Mask


def allowed_errors(rate: float, count: int) -> int:
    """⌊rate × count⌋, taking the rate as the decimal that was typed: 0.29 of 100 is 29."""
    return math.floor(Fraction(str(rate)) * count)


def just_above(score: float) -> float:
    return math.nextafter(float(score), math.inf)


def curve_threshold(non_mated: npt.ArrayLike, fpir: float) -> float:
    """The lowest threshold at which these very scores give at most `fpir`."""
    scores = np.sort(np.asarray(non_mated, np.float64))[::-1]
    allowed = allowed_errors(fpir, len(scores))
    return -math.inf if allowed >= len(scores) else just_above(scores[allowed])


def most_accurate_threshold(scores: Floats, mated: Mask) -> float:
    """The threshold that labels most searches rightly, midway between two scores.

    Of equally good ones it takes the highest, which accepts the fewest strangers.
    """
    levels, level_of = np.unique(scores, return_inverse=True)
    gain_from_rejecting = np.bincount(level_of, weights=np.where(mated, -1, 1))
    right = np.concatenate([[0], np.cumsum(gain_from_rejecting)])
    rejected = len(levels) - int(right[::-1].argmax())
    if rejected == 0:
        return float(levels[0])
    lowest = just_above(levels[rejected - 1])
    if rejected == len(levels):
        return lowest
    return max(lowest, float(levels[rejected - 1] + levels[rejected]) / 2)
