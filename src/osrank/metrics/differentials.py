"""How far error rates differ between groups that share one threshold."""

from collections.abc import Iterable, Sequence

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask
from osrank.metrics import rates
from osrank.metrics.rates import Outcomes
from osrank.metrics.thresholds import curve_threshold

SHARED_FPIRS = (0.01, 0.1)  # the first that the searches can measure is used


def shared_threshold(outcomes: Outcomes) -> tuple[float, float] | None:
    """An FPIR over everyone, and the threshold that gives it; None for too few strangers."""
    for fpir in SHARED_FPIRS:
        if rates.can_measure(outcomes, fpir):
            return fpir, curve_threshold(outcomes.score[~outcomes.mated], fpir)
    return None


def group_differentials(
    outcomes: Outcomes, groups: Iterable[Mask | Ints]
) -> dict[str, float | None]:
    """The columns of results.csv, from each group's rows."""
    fpir, threshold = shared_threshold(outcomes) or (None, np.inf)
    parts = [outcomes.select(rows) for rows in groups] if fpir else []
    fpirs, fnirs = (
        [value for part in parts if (value := rate(part, part.score >= threshold)) is not None]
        for rate in (rates.fpir, rates.fnir)
    )
    return {"shared_fpir": fpir, **differentials(fpirs, fnirs)}


def differentials(fpirs: Sequence[float], fnirs: Sequence[float]) -> dict[str, float | None]:
    """Of each group's rates: the highest over the lowest, Gini's coefficient, and GARBE."""
    found: dict[str, float | None] = {}
    for name, values in (("fpir", fpirs), ("fnir", fnirs)):
        several = len(values) > 1
        found[f"{name}_ratio"] = max(values) / min(values) if several and min(values) else None
        found[f"{name}_gini"] = _gini(np.array(values)) if several else None
    first, second = found["fpir_gini"], found["fnir_gini"]
    return found | {"garbe": None if first is None or second is None else (first + second) / 2}


def _gini(values: Floats) -> float:
    """Scaled so that it is 0 for equal rates, and 1 if one group has all the errors."""
    gaps = np.abs(values[:, None] - values).sum()
    return float(gaps and gaps / (2 * (len(values) - 1) * values.sum()))
