"""Deciders with one threshold, set on paper 1's labelled training searches."""

import math
from collections.abc import Callable

import numpy as np

from osrank.deciders.baselines import Fused, MaxScore, Prototype
from osrank.deciders.contract import Decider, Decisions, Scorer, Training
from osrank.metrics.thresholds import allowed_errors, just_above, most_accurate_threshold
from osrank.search.pairs import highest_impostor_scores
from osrank.search.searches import Searches


class Thresholded:
    def __init__(self, scorer: Scorer, choose: Callable[[Searches], float]) -> None:
        self.scorer = scorer
        self.choose = choose

    def fit(self, training: Training) -> None:
        assert training.searches is not None
        self.scorer.fit(training)
        self.threshold = self.choose(training.searches)

    def decide(self, searches: Searches) -> Decisions:
        hits = self.scorer.score(searches)
        return Decisions(hits, np.full(len(hits.score), self.threshold))


def classifier(scorer: Scorer) -> Decider:
    """Accept where the score is positive; an exact draw is not a match."""
    return Thresholded(scorer, lambda _: just_above(0))


def tuned(scorer: Scorer) -> Decider:
    """The threshold that is most accurate on the training searches."""
    return Thresholded(
        scorer, lambda train: most_accurate_threshold(scorer.score(train).score, train.mated)
    )


def at_false_match_rate(scorer: MaxScore | Prototype | Fused, rate: float) -> Decider:
    """Paper 1's threshold: a false match rate over single pairs of training subjects."""

    def choose(train: Searches) -> float:
        probes = np.unique(train.probe)
        own = train.probes.own[probes]
        vectors, subject_of = scorer.references(train.gallery)
        rows = np.isin(subject_of, own)
        mated_pairs = np.bincount(subject_of)[own].sum()
        allowed = allowed_errors(rate, int(len(probes) * rows.sum() - mated_pairs))
        if allowed == 0:
            return math.nan
        highest = highest_impostor_scores(
            train.probes.vectors[probes],
            own,
            vectors[rows],
            subject_of[rows],
            allowed + 1,
            train.gallery.device,
        )
        return just_above(highest[-1])

    return Thresholded(scorer, choose)
