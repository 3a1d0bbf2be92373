"""Adaptive symmetric score normalisation, from speaker recognition."""

import numpy as np
from pydantic import Field

from osrank.core.arrays import Floats, Vectors
from osrank.deciders.contract import Scorer
from osrank.search import BlindSearches, Matches

LEAST_SPREAD = 1e-3  # for a cohort of one subject, or of equal ones


class SNorm(Scorer):
    """The prototype cosine in standard deviations above the probe's cohort and the prototype's.

    Each of the two has as its cohort the `k` other subjects who are most like it.
    """

    k: int = Field(ge=2)

    def score(self, searches: BlindSearches) -> Matches:
        matches, prototypes = searches.by_prototype(1 + self.k), searches.gallery.prototypes
        of_subject = searches.cohort(
            prototypes, np.arange(len(prototypes)), matches.subject, self.k
        )
        each = [_standardised(matches.score, cohort) for cohort in (matches.top[:, 1:], of_subject)]
        return matches.scored(np.mean(each, axis=0))


def _standardised(scores: Floats, cohorts: Floats | Vectors) -> Floats:
    held = np.ma.masked_invalid(cohorts.astype(np.float64))
    mean, spread = held.mean(axis=1).filled(0), held.std(axis=1).filled(1)
    standardised: Floats = (scores - mean) / np.maximum(spread, LEAST_SPREAD)
    return standardised
