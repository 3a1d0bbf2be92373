"""Open-set identification rates. One that no search supports is None, never 0."""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask
from osrank.metrics.thresholds import allowed_errors, curve_threshold

FRTE_FPIR = 0.003  # at which NIST's FRTE states the FNIR of identification
INVESTIGATION_RANKS = (1, 10, 50)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Searches with their truth. A probe with no usable face has score -inf and mate rank 0."""

    mated: Mask
    score: Floats  # of the top subject
    mate_rank: Ints

    def select(self, rows: Mask | Ints) -> "Outcomes":
        return Outcomes(self.mated[rows], self.score[rows], self.mate_rank[rows])

    @property
    def named_rightly(self) -> Mask:
        """Mated searches whose top subject is the mate, and not by a tie."""
        right: Mask = self.mated & (self.mate_rank == 1)
        return right


def share(events: Mask) -> float | None:
    return float(events.mean()) if len(events) else None


def fpir(outcomes: Outcomes, accepted: Mask) -> float | None:
    """The share of non-mated searches that are accepted."""
    return share(accepted[~outcomes.mated])


def fnir(outcomes: Outcomes, accepted: Mask) -> float | None:
    """The share of mated searches that are rejected or name the wrong subject."""
    return share(~(accepted & outcomes.named_rightly)[outcomes.mated])


def cmc(outcomes: Outcomes, rank: int) -> float | None:
    """The share of mated searches with the mate among the top `rank` subjects."""
    return share(found_within(outcomes, rank))


def dir_at_far(outcomes: Outcomes, far: float) -> float | None:
    """1 - FNIR at the lowest threshold that keeps these searches' FPIR within `far`."""
    threshold = curve_threshold(outcomes.score[~outcomes.mated], far)
    return share((outcomes.named_rightly & (outcomes.score >= threshold))[outcomes.mated])


def fnir_at_fpir(outcomes: Outcomes, fpir: float) -> float | None:
    """None if there are too few non-mated searches to measure `fpir`."""
    detected = dir_at_far(outcomes, fpir) if can_measure(outcomes, fpir) else None
    return None if detected is None else 1 - detected


def found_within(outcomes: Outcomes, rank: int) -> Mask:
    """For each mated search, whether the mate is among the top `rank` subjects."""
    ranks = outcomes.mate_rank[outcomes.mated]
    return (ranks >= 1) & (ranks <= rank)


def can_measure(outcomes: Outcomes, far: float) -> bool:
    """Whether there are enough non-mated searches for one of them to be a share of `far`."""
    return allowed_errors(far, int(np.count_nonzero(~outcomes.mated))) >= 1


def dir_far_auc(outcomes: Outcomes) -> float | None:
    """The area under DIR against FAR, on a linear axis from 0 to 1."""
    strangers = np.sort(outcomes.score[~outcomes.mated])
    if not len(strangers) or not outcomes.mated.any():
        return None
    outscored = np.searchsorted(strangers, outcomes.score[outcomes.named_rightly], side="left")
    return float(outscored.sum() / (len(strangers) * np.count_nonzero(outcomes.mated)))
