"""Thresholds for a target FPIR, from the gallery alone."""

import numpy as np

from osrank.deciders.contract import Decisions, Scorer, Training
from osrank.metrics.thresholds import decision_threshold
from osrank.search.searches import Searches


class Calibrated:
    """Each enrolled image plays a stranger, by searching with its own subject left out."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def fit(self, training: Training) -> None:
        self.scorer.fit(training)
        gallery = training.gallery
        rows = (training.subjects & training.unseen)[gallery.subject_of]
        strangers = Searches.non_mated(gallery, gallery.vectors[rows], gallery.subject_of[rows])
        self.threshold = decision_threshold(self.scorer.score(strangers).score, training.fpir)

    def decide(self, searches: Searches) -> Decisions:
        hits = self.scorer.score(searches)
        return Decisions(hits, np.full(len(hits.score), self.threshold))
