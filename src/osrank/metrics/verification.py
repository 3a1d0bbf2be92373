"""Cross-validated 1:1 verification accuracy, as reported for LFW."""

import math
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask
from osrank.core.errors import OsrankError
from osrank.metrics.thresholds import most_accurate_threshold


@dataclass(frozen=True)
class Verification:
    """One entry for each fold."""

    accuracies: Floats
    thresholds: Floats

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def standard_error(self) -> float:
        return float(self.accuracies.std(ddof=1)) / math.sqrt(len(self.accuracies))


def cross_validated(scores: Floats, same: Mask, folds: Ints) -> Verification:
    """Test each fold at the threshold that is most accurate on the others.

    A pair whose score is NaN could not be compared, and is answered "different people".
    """
    accuracies, thresholds = [], []
    for fold in np.unique(folds):
        tested = folds == fold
        fitted = ~tested & ~np.isnan(scores)
        if len(np.unique(same[fitted])) < 2:
            raise OsrankError(
                "too few usable pairs to choose a threshold; "
                "give matched and mismatched pairs in at least two folds"
            )
        thresholds.append(most_accurate_threshold(scores[fitted], same[fitted]))
        accuracies.append(np.mean((scores[tested] >= thresholds[-1]) == same[tested]))
    return Verification(np.array(accuracies), np.array(thresholds))
