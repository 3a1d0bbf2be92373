"""Rules that give one threshold. `calibration.py` has the rule for a target FPIR."""

import math

import numpy as np

from osrank.core.errors import OsrankError
from osrank.core.parts import Rate
from osrank.deciders.contract import FitData, Scorer, ThresholdRule
from osrank.metrics.thresholds import allowed_errors, just_above, most_accurate_threshold
from osrank.search.blocks import highest_impostor_scores


class Fixed(ThresholdRule):
    """A threshold that is given."""

    needs_labels = can_overfit = False

    value: float

    def choose(self, scorer: Scorer, data: FitData) -> float:
        return self.value


class EvenOdds(ThresholdRule):
    """Accepts where a classifier's score is positive. An exact draw is not a match."""

    can_overfit = False

    def choose(self, scorer: Scorer, data: FitData) -> float:
        return just_above(0)


class BestAccuracy(ThresholdRule):
    """The threshold that is most accurate on the training searches."""

    tuned = True

    def choose(self, scorer: Scorer, data: FitData) -> float:
        assert data.training is not None
        scores = scorer.score(data.training.searches).score
        return most_accurate_threshold(scores, data.training.mated)


class TrainingFpir(ThresholdRule):
    """The threshold for the target FPIR, from the non-mated training searches.

    Score lists take it in place of the rules that search the gallery's own vectors.
    """

    needs_labels = False

    def choose(self, scorer: Scorer, data: FitData) -> float:
        if data.training is None:
            return math.nan
        scores = np.sort(scorer.score(data.training.searches.select(~data.training.mated)).score)
        place = allowed_errors(data.fpir, len(scores) + 1)
        return just_above(scores[-place]) if place else math.nan


class FalseMatchRate(ThresholdRule):
    """Bhatta et al.'s threshold: a false match rate over single pairs of training subjects.

    It serves a scorer whose score is one cosine, and that lists its `references(gallery)`.
    """

    can_overfit = False

    rate: Rate

    def choose(self, scorer: Scorer, data: FitData) -> float:
        if not hasattr(scorer, "references"):
            raise OsrankError(
                f"scorer {scorer.label} has no references(gallery) to make pairs from; "
                "choose another threshold rule"
            )
        assert data.training is not None
        searches = data.training.searches
        own, first = np.unique(data.training.true_subject, return_index=True)
        vectors, subject_of = scorer.references(searches.gallery)
        rows = np.isin(subject_of, own)
        pairs = len(own) * rows.sum() - np.count_nonzero(rows)  # less each probe's mated ones
        allowed = allowed_errors(self.rate, int(pairs))
        if allowed == 0:
            return math.nan
        probes, device = searches.select(first).vectors, searches.gallery.device
        highest = highest_impostor_scores(
            probes, own, vectors[rows], subject_of[rows], allowed + 1, device
        )
        return just_above(highest[-1])
