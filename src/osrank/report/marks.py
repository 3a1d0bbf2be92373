"""The warnings that must travel with results: in full atop the page, briefly on every exhibit."""

from collections.abc import Sequence

from osrank.report.factors import OWN_TRAINING_SET, is_own_training_set, plain
from osrank.report.words import listed
from osrank.results.records import CellResult
from osrank.results.store import Sweep


def marks(sweep: Sweep, results: Sequence[CellResult]) -> list[str]:
    """For a table or figure that is made of `results`."""
    found = ["Simulated data."] if any(result.simulated for result in results) else []
    if sweep.unfinished:
        found.append(f"Partial sweep: {len(sweep.results)} of {len(sweep.plan.cells)} cells.")
    if own := _on_own_training_set(results):
        found.append(f"{OWN_TRAINING_SET} The matcher's own training set: {own}.")
    return found


def warnings(sweep: Sweep) -> list[str]:
    found = []
    if sweep.simulated:
        found.append(
            "Simulated data: random vectors stand in for faces and matchers. These results show "
            "how osrank works, and say nothing about any real matcher or group of people."
        )
    if sweep.unfinished:
        found.append(
            f"Partial sweep: only {len(sweep.results)} of {len(sweep.plan.cells)} cells finished. "
            "Every figure here may change once the rest have run."
        )
    if own := _on_own_training_set(sweep.results):
        found.append(
            f"{OWN_TRAINING_SET} On the matcher's own training set, which flatters it: {own}."
        )
    return found


def _on_own_training_set(results: Sequence[CellResult]) -> str:
    return listed(
        plain(f"{result.labels['matcher']} on {result.labels['dataset']}")
        for result in results
        if is_own_training_set(result)
    )
