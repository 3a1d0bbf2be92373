"""Thresholds for a target FPIR, from the gallery alone."""

import numpy as np

from osrank.core.records import ORIGINAL
from osrank.deciders.adapted import Adapted
from osrank.deciders.contract import Decisions, Scorer, State, Stateful, Training, nested, part
from osrank.metrics.thresholds import decision_threshold
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.searches import Searches

TOO_FEW = "the gallery is too small for this false-match rate"


class Calibrated:
    """Each enrolled image plays a stranger, by searching with its own subject left out."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    def fit(self, training: Training) -> None:
        self.scorer.fit(training)
        self.fpir = training.fpir
        gallery = training.gallery
        rows = np.flatnonzero((training.subjects & training.unseen)[gallery.subject_of])
        rows = rows[:: max(1, len(rows) // 2000)]
        views = {ORIGINAL: gallery.vectors, **gallery.copies}
        names = self.scorer.conditions if isinstance(self.scorer, Adapted) else (ORIGINAL,)
        extra = [training.strangers[name] for name in names if name in training.strangers]
        vectors = np.concatenate([views[name][rows] for name in names] + extra)
        own = np.full(len(vectors), NOBODY)
        own[: len(names) * len(rows)] = np.tile(gallery.subject_of[rows], len(names))
        strangers = Searches.non_mated(gallery, vectors, own)
        self.scores = self.scorer.score(strangers).score
        self.strata = self._strata(strangers)

    def _strata(self, searches: Searches) -> np.ndarray:
        if isinstance(self.scorer, Adapted):
            return self.scorer.likely(searches.probes.vectors)[searches.probe]
        return np.zeros(len(searches.probe), np.int64)

    @property
    def lowest_fpir(self) -> float:
        """The lowest target that these calibration searches support; 1 if there are none."""
        return 1 / (1 + int(np.bincount(self.strata, minlength=1).min()))

    def decide(self, searches: Searches, fpir: float | None = None) -> Decisions:
        """Decide at `fpir`, or else at the target that was fitted for."""
        hits, strata = self.scorer.score(searches), self._strata(searches)
        threshold, share = np.empty((2, len(strata)))
        for stratum in np.unique(strata):
            here, scores = strata == stratum, np.sort(self.scores[self.strata == stratum])
            threshold[here] = decision_threshold(scores, fpir or self.fpir)
            share[here] = 1 - np.searchsorted(scores, hits.score[here]) / (len(scores) + 1)
        names = self.scorer.conditions if isinstance(self.scorer, Adapted) else None
        return Decisions(
            hits,
            threshold,
            stranger_share=share,
            condition=None if names is None else [names[stratum] for stratum in strata],
            doubt=[TOO_FEW if unknown else "" for unknown in np.isnan(threshold)],
        )

    def state(self) -> State:
        inner = self.scorer.state() if isinstance(self.scorer, Stateful) else {}
        own = {"fpir": np.array(self.fpir), "scores": self.scores, "strata": self.strata}
        return own | nested("scorer", inner)

    def restore(self, gallery: Enrolled, state: State) -> None:
        """Stand in for `fit` on the same gallery, which need not hold its copies."""
        if isinstance(self.scorer, Stateful):
            self.scorer.restore(gallery, part("scorer", state))
        self.fpir, self.scores, self.strata = float(state["fpir"]), state["scores"], state["strata"]
