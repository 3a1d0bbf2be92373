"""From a sample of strangers' top scores to shares and thresholds."""

import math

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask
from osrank.metrics.thresholds import allowed_errors, just_above

TAIL = 50  # the highest scores, to which an exponential tail is fitted
SPARE = 1  # false matches held back where no tail can be fitted


class StrangerScores:
    """Takes the stricter of counting and a fitted tail.

    Counting alone is too bold on a gallery's own images: two subjects who look alike fill the
    top of the list with each other, so it holds fewer independent searches than it seems to.
    """

    def __init__(self, scores: Floats) -> None:
        self.scores = np.sort(scores)
        tail = min(TAIL, len(scores) // 2)
        self.knee = float(self.scores[-tail - 1])
        self.excess = float(np.maximum(self.scores - self.knee, 0).sum())
        self.tail = tail if self.excess else 0

    def share(self, scores: Floats) -> Floats:
        """The estimated share of strangers who score this high."""
        places, higher = len(self.scores) + 1, _as_high(self.scores, scores)
        share: Floats = np.where(higher, (higher + 1) / places, 0)
        if self.tail:
            # A Lomax curve: the exponential, allowing for doubt about its scale.
            beyond = np.maximum(scores - self.knee, 0) / self.excess
            share = np.maximum(share, (self.tail + 1) / places * (1 + beyond) ** -self.tail)
        return share

    def threshold(self, fpir: float) -> float:
        """The lowest score whose share is at most `fpir`."""
        places = len(self.scores) + 1
        counted = _above(self.scores, allowed_errors(fpir, places))
        rarity = (self.tail + 1) / places / fpir
        if not self.tail or rarity <= 1:
            return counted
        return max(counted, self.knee + self.excess * math.expm1(math.log(rarity) / self.tail))


class StrangerLogOdds:
    """The same for one of the rank classifier's `methods`, which scored the searches `here`.

    Each method has a ceiling of its own, so no tail fits, and one threshold for all would shut
    out every subject of some sizes. They share the false matches equally instead. Where a method
    itself says "out", a search must also beat the strangers of all methods.
    """

    def __init__(self, scores: Floats, here: Mask, methods: int) -> None:
        self.everyone, self.scores, self.methods = np.sort(scores), np.sort(scores[here]), methods

    def share(self, scores: Floats) -> Floats:
        own = _as_high(self.scores, scores)
        counted = np.where(own, self.methods * (own + 1) + SPARE, 0)
        overall = np.where(scores > 0, 0, _as_high(self.everyone, scores))
        counted = np.maximum(counted, np.where(overall, overall + 1, 0))
        return np.minimum(1, counted / (len(self.everyone) + 1))

    def threshold(self, fpir: float) -> float:
        allowed = allowed_errors(fpir, len(self.everyone) + 1)
        floor = min(_above(self.everyone, allowed), just_above(0))
        place = (allowed - SPARE) // self.methods
        return floor if max(place, 1) > len(self.scores) else max(floor, _above(self.scores, place))


def _as_high(ascending: Floats, scores: Floats) -> Ints:
    return len(ascending) - np.searchsorted(ascending, scores)


def _above(ascending: Floats, place: int) -> float:
    """Just above the score at `place` from the top; above the highest if there is no place."""
    return just_above(ascending[-max(place, 1)])
