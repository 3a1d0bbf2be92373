"""The metrics of one decider on one set of searches: a row of results.csv."""

import numpy as np
import torch
from torchmetrics.functional.classification import binary_auroc, multiclass_accuracy

from osrank.core.arrays import Mask
from osrank.metrics import rates
from osrank.metrics.rates import Outcomes

FAR_TARGETS = (0.001, 0.01, 0.1, 1)


def summarise(outcomes: Outcomes, accepted: Mask | None) -> dict[str, float | None]:
    """`accepted` is None where the decider had too little data to set a threshold."""
    detected = {
        far: rates.dir_at_far(outcomes, far) if rates.can_measure(outcomes, far) else None
        for far in FAR_TARGETS
    }
    return {
        "accuracy": None if accepted is None else in_out_accuracy(outcomes.mated, accepted),
        "fpir": None if accepted is None else rates.fpir(outcomes, accepted),
        "fnir": None if accepted is None else rates.fnir(outcomes, accepted),
        "auroc": auroc(outcomes),
        "fnir_at_fpir_0.01": rates.fnir_at_fpir(outcomes, 0.01),
        "n_mated": int(np.count_nonzero(outcomes.mated)),
        "n_nonmated": int(np.count_nonzero(~outcomes.mated)),
        **{f"dir_at_far_{far}": rate for far, rate in detected.items()},
        "auc": rates.dir_far_auc(outcomes),
        f"fnir_at_fpir_{rates.FRTE_FPIR}": rates.fnir_at_fpir(outcomes, rates.FRTE_FPIR),
        **{
            f"miss_at_rank_{rank}": rates.share(~rates.found_within(outcomes, rank))
            for rank in rates.INVESTIGATION_RANKS
        },
    }


def in_out_accuracy(mated: Mask, accepted: Mask) -> float | None:
    """The share labelled rightly as mated or not, with the two kinds weighted equally."""
    if not _has_both_kinds(mated):
        return None
    predicted, truth = torch.tensor(accepted).long(), torch.tensor(mated).long()
    return float(multiclass_accuracy(predicted, truth, num_classes=2, average="macro"))


def auroc(outcomes: Outcomes) -> float | None:
    """How well the top score tells mated from non-mated searches; ties count half."""
    if not _has_both_kinds(outcomes.mated):
        return None
    # torchmetrics puts scores outside [0, 1] through a sigmoid, which would merge large ones.
    levels, level_of = np.unique(outcomes.score, return_inverse=True)
    return float(binary_auroc(torch.tensor(level_of / len(levels)), torch.tensor(outcomes.mated)))


def _has_both_kinds(mated: Mask) -> bool:
    return bool(mated.any() and not mated.all())
