"""The figures that NIST's FRTE states: identification, investigation, and differentials."""

from collections.abc import Iterator

from osrank.metrics import differentials as formulas
from osrank.report.blocks import Entry, Section, pivot, rate_entry
from osrank.report.measures import FNIR, FPIR, FRTE_FNIR, MISSED, Errors, Metric
from osrank.report.sections.errors import errors_by_group, gap_entry
from osrank.report.study import Study
from osrank.report.wording import Levels, listed

_SUMMARIES = {"fpir_ratio": "FPIR ratio", "fnir_ratio": "FNIR ratio", "garbe": "GARBE"}


def rates(study: Study) -> Section | None:
    entries = [
        ((*setup, method.level, ("metric", metric.name)), rate_entry(estimate))
        for setup in study.setups
        for method in study.methods_in(setup)
        for metric in (FRTE_FNIR, *MISSED.values())
        for estimate in [study.estimate([setup], method, metric)]
    ]
    if not any(entry.values for _, entry in entries):
        return None
    caption = (
        "Rates are in per cent. Identification uses the threshold at which 0.3% of strangers are "
        "accepted, so it needs at least 334 searches for strangers. Investigation uses no "
        "threshold: an enrolled person is missed unless they are in the top 1, 10 or 50."
    )
    table = pivot("investigation", "Miss rates", caption, entries, ["metric"])
    return Section("Identification and investigation", [table])


def differentials(study: Study) -> Section | None:
    """Shown where several groups were searched in one gallery."""
    found = errors_by_group(study, lambda measured: measured.shared_by_group)
    if not found:
        return None
    targets = {m.shared_fpir for cell in study.cells for m in cell.measured.values()}
    shown = listed(f"{100 * target:g}%" for target in sorted(filter(None, targets)))
    each_group = [
        ((method.level, *setup, ("group", group), ("metric", metric.name)), rate_entry(errors.rate))
        for (method, setup), kinds in found.items()
        for metric, groups in kinds.items()
        for group, errors in groups.items()
    ]
    summaries = [
        ((method.level, *setup, *column), entry)
        for (method, setup), kinds in found.items()
        for column, entry in _summary(kinds)
    ]
    text = (
        "Here every group meets the same threshold: the one at which FPIR over all the test "
        f"searches is {shown}. A decider's own thresholds, in the section above, may differ by "
        "group."
    )
    caption = (
        "A ratio is the highest group's rate over the lowest's, and has no value if that is zero. "
        "GARBE is the mean of Gini's coefficients of FPIR and FNIR: 0 for equal rates, and 1 if "
        "one group has every error. Both are noisy when errors are few, so check whether the gap, "
        "in points, is clear."
    )
    tables = (
        pivot("differentials", "Differentials", caption, summaries, ["metric"]),
        pivot(
            "shared-threshold",
            "FPIR and FNIR of each group at the shared threshold",
            "Rates are in per cent.",
            each_group,
            ["metric"],
            on_intervals="The ranges are 95% intervals that hold the threshold fixed.",
        ),
    )
    return Section("Groups at one shared threshold", [text, *tables])


def _summary(kinds: dict[Metric, dict[str, Errors]]) -> Iterator[tuple[Levels, Entry]]:
    fpirs, fnirs = ([errors.rate.value for errors in kinds[m].values()] for m in (FPIR, FNIR))
    values = formulas.differentials(fpirs, fnirs)
    for column, head in _SUMMARIES.items():
        value = values[column]
        entry = Entry() if value is None else Entry(f"{value:.2f}", values={"": value})
        yield (("metric", head),), entry
    for metric, groups in kinds.items():
        yield (
            (("metric", f"Gap in {metric.name}"),),
            gap_entry(groups) if len(groups) > 1 else Entry(),
        )
