"""From a sample of strangers' top scores to shares and thresholds."""

import math

import numpy as np

from osrank.core.arrays import Floats
from osrank.metrics.thresholds import allowed_errors, just_above

TAIL = 50  # the highest scores, to which an exponential tail is fitted
SPARE = 2  # false matches held back where no tail can be fitted


class StrangerScores:
    """Takes the stricter of counting and a fitted tail.

    Counting alone is too bold on a gallery's own images: two subjects who look alike fill the
    top of the list with each other, so it holds fewer independent searches than it seems to.
    Scores that are `bounded`, as those of ranks are, have no tail; they count `SPARE` more.
    """

    def __init__(self, scores: Floats, bounded: bool = False) -> None:
        self.scores = np.sort(scores)
        self.spare = SPARE if bounded else 0
        self.tail = 0 if bounded else min(TAIL, len(scores) // 2)
        if self.tail:
            self.knee = float(self.scores[-self.tail - 1])
            self.excess = float((self.scores[-self.tail :] - self.knee).sum())
            self.tail = self.tail if self.excess > 0 else 0

    def share(self, scores: Floats) -> Floats:
        """The estimated share of strangers who score this high."""
        places = len(self.scores) + 1
        higher = len(self.scores) - np.searchsorted(self.scores, scores)
        share: Floats = np.where(higher, np.minimum(1, (higher + 1 + self.spare) / places), 0)
        if self.tail:
            # A Lomax curve: the exponential, allowing for doubt about its scale.
            beyond = np.maximum(scores - self.knee, 0) / self.excess
            share = np.maximum(share, (self.tail + 1) / places * (1 + beyond) ** -self.tail)
        return share

    def threshold(self, fpir: float) -> float:
        """The lowest score whose share is at most `fpir`."""
        count = len(self.scores)
        place = min(max(allowed_errors(fpir, count + 1) - self.spare, 1), count)
        counted = just_above(self.scores[-place])
        rarity = (self.tail + 1) / (count + 1) / fpir
        if not self.tail or rarity <= 1:
            return counted
        return max(counted, self.knee + self.excess * math.expm1(math.log(rarity) / self.tail))
