"""What the report needs from one cell's searches, so that they need not stay in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask
from osrank.metrics import intervals, rates
from osrank.metrics.intervals import Estimate, Resampled
from osrank.metrics.rates import Outcomes
from osrank.metrics.thresholds import allowed_errors
from osrank.report.searches import SavedSearches


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    lower_is_better: bool = False
    smooth: bool = False


def _dir(far: float) -> Metric:
    return Metric(
        f"DIR at FAR {100 * far:g}%",
        f"the share of enrolled people named rightly when {100 * far:g}% of strangers are accepted",
    )


ACCURACY = Metric("accuracy", "the share of searches rightly called in or out of the gallery")
FPIR = Metric("FPIR", "the share of strangers who are accepted", lower_is_better=True)
FNIR = Metric("FNIR", "the share of enrolled people rejected or misnamed", lower_is_better=True)
FNIR_AT_1 = Metric(
    "FNIR at FPIR 1%",
    "the share of enrolled people rejected or misnamed when 1% of strangers are accepted",
    lower_is_better=True,
)
DIR = {far: _dir(far) for far in (0.001, 0.01, 0.1, 1)}
AUC = Metric("AUC", "the area under DIR against FAR", smooth=True)

FPIR_GRID = (*(float(f"{m}e{e}") for e in range(-5, 0) for m in (1, 1.5, 2, 3, 4, 5, 6, 8)), 1.0)
CMC_RANKS = range(1, 21)
DEEPEST_RANK = 50  # as in paper 1's Figure 5


@dataclass(frozen=True, eq=False)
class Errors:
    """One kind of error at the decider's own threshold."""

    rate: Estimate
    errors: int
    searches: int


@dataclass(frozen=True, eq=False)
class Measured:
    """One decider in one cell. A metric that its searches cannot support is absent."""

    estimates: dict[Metric, Estimate]
    by_group: dict[str, dict[Metric, Errors]]  # FPIR and FNIR
    fnir_curve: Floats  # at FPIR_GRID; NaN where there are too few strangers
    cmc: Floats  # at CMC_RANKS


class _Part:
    """Some test rows, ready for resampling."""

    def __init__(self, searches: SavedSearches, rows: Ints) -> None:
        self.rows = rows
        self.is_mated = searches.mated[rows]
        self.mated = Resampled(searches.subject[rows][self.is_mated])
        self.strangers = Resampled(searches.subject[rows][~self.is_mated])

    def errors(self, outcomes: Outcomes, accepted: Mask | None) -> dict[Metric, Errors]:
        if accepted is None:
            return {}
        passed = accepted[self.rows]
        kinds = (
            (FPIR, self.strangers, passed[~self.is_mated]),
            (FNIR, self.mated, ~(passed & outcomes.named_rightly)[self.is_mated]),
        )
        return {
            metric: Errors(searches.share(wrong), int(wrong.sum()), len(wrong))
            for metric, searches, wrong in kinds
            if len(wrong)
        }

    def estimates(
        self, outcomes: Outcomes, accepted: Mask | None, in_out: bool
    ) -> dict[Metric, Estimate]:
        found = {metric: e.rate for metric, e in self.errors(outcomes, accepted).items()}
        if self.is_mated.all() or not self.is_mated.any():
            return found
        if not in_out:
            return found | self._open_set(outcomes)
        if accepted is not None:
            passed = self.mated.share(accepted[self.rows][self.is_mated])
            found[ACCURACY] = intervals.accuracy(passed, found[FPIR])
        return found

    def _open_set(self, outcomes: Outcomes) -> dict[Metric, Estimate]:
        found = {
            metric: intervals.dir_at_far(outcomes, self.mated, self.strangers, far)
            for far, metric in DIR.items()
            if rates.can_measure(outcomes, far)
        }
        if DIR[0.01] in found:
            found[FNIR_AT_1] = found[DIR[0.01]].complement()
        return found | {AUC: intervals.dir_far_auc(outcomes, self.mated, self.strangers)}


def measure(searches: SavedSearches, deciders: Sequence[str], in_out: bool) -> dict[str, Measured]:
    """Trials, such as IJB-C's two galleries, are measured apart and averaged."""
    trials = [_Part(searches, rows) for rows in searches.trials.values()]
    groups = {
        name: trials[0] if len(trials) == len(searches.groups) == 1 else _Part(searches, rows)
        for name, rows in searches.groups.items()
    }

    def one(decider: str) -> Measured:
        accepted = searches.accepted(decider)
        outcomes = [searches.outcomes(decider, trial.rows) for trial in trials]
        each = [t.estimates(o, accepted, in_out) for t, o in zip(trials, outcomes, strict=True)]
        return Measured(
            {
                metric: intervals.mean([found[metric] for found in each])
                for metric in each[0]
                if all(metric in found for found in each)
            },
            {
                name: part.errors(searches.outcomes(decider, part.rows), accepted)
                for name, part in groups.items()
            },
            np.mean([fnir_curve(o) for o in outcomes], axis=0),
            np.mean([_cmc(o) for o in outcomes], axis=0),
        )

    return {decider: one(decider) for decider in deciders} if trials else {}


def _cmc(outcomes: Outcomes) -> Floats:
    return np.array([rates.cmc(outcomes, rank) for rank in CMC_RANKS], np.float64)


def fnir_curve(outcomes: Outcomes) -> Floats:
    """1 - `rates.dir_at_far` at every FPIR of the grid, from one sort."""
    strangers = np.sort(outcomes.score[~outcomes.mated])[::-1]
    allowed = np.array([allowed_errors(fpir, len(strangers)) for fpir in FPIR_GRID])
    right = np.sort(outcomes.score[outcomes.named_rightly])
    rejected = np.searchsorted(right, np.append(strangers, -np.inf)[allowed], side="right")
    detected = (len(right) - rejected) / (np.count_nonzero(outcomes.mated) or np.nan)
    return np.where(allowed > 0, 1 - detected, np.nan)


def rank_counts(searches: SavedSearches, rows: Mask) -> Ints:
    """How often each rank occurs, out of gallery then in it. The last bin holds all deeper ones."""

    def count(ranks: Floats) -> Ints:
        ranks = np.minimum(ranks[ranks >= 2], DEEPEST_RANK + 1).astype(np.int64)
        return np.bincount(ranks, minlength=DEEPEST_RANK + 2)

    return np.array([count(searches.ranks[rows & (searches.mated == kind)]) for kind in (0, 1)])
