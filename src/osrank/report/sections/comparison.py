"""Sweeps side by side."""

from collections.abc import Sequence

from osrank.metrics.intervals import difference
from osrank.report.blocks import Row, Section, Table, change_entry, rate_entry
from osrank.report.factors import Levels
from osrank.report.study import Setup, Study
from osrank.report.words import capital, counted, listed, method_name, study_title


def comparisons(studies: Sequence[Study]) -> list[tuple[Study, Study]]:
    """Each study with the first from an earlier sweep on its protocol, and its dataset if any."""
    pairs = []
    for index, study in enumerate(studies):
        earlier = [
            other
            for other in studies[:index]
            if other.sweep is not study.sweep and other.protocol == study.protocol
        ]
        if earlier:
            pairs.append((max(earlier, key=lambda other: other.about == study.about), study))
    return pairs


def comparison(first: Study, second: Study) -> Section:
    metric = first.headline
    factors = list(dict.fromkeys([*first.setup_factors, *second.setup_factors]))
    ours, theirs = _by_levels(first, factors), _by_levels(second, factors)
    shared = [levels for levels in ours if levels in theirs]
    setups = [[each[levels] for levels in shared or each] for each in (ours, theirs)]

    rows = []
    for method in dict.fromkeys([*first.methods, *second.methods]):
        before = first.estimate(setups[0], method, metric)
        after = second.estimate(setups[1], method, metric)
        change = difference(after, before) if shared and before and after else None
        entries = [
            rate_entry(before),
            rate_entry(after),
            change_entry(change, metric.lower_is_better),
        ]
        rows.append(Row([method_name(method)], entries))

    if shared:
        caption = (
            f"Per cent, with 95% intervals; means over the {counted(len(shared), 'setup')} that "
            "both sweeps have. Differences are paired wherever the same subjects recur."
        )
    else:
        caption = (
            "Per cent, with 95% intervals. The sweeps share no setup, so each column is a mean "
            "over its own, and no difference is given."
        )
    heads = [first.sweep_name, second.sweep_name, "Second less first"]
    title = f"{capital(metric.name)} in both sweeps"
    text = f"{study_title(second)}. {_what_differs(first, second)}"
    table = Table("comparison", title, caption, ["Decider"], heads, rows)
    return Section(f"{second.sweep_name} against {first.sweep_name}", [text, table])


def _by_levels(study: Study, factors: list[str]) -> dict[Levels, Setup]:
    return {study.cells_of(setup)[0].levels(factors): setup for setup in study.setups}


def _what_differs(first: Study, second: Study) -> str:
    before, after = _values(first), _values(second)
    changes = [
        f"{key} ({listed(before[key])}, then {listed(after[key])})"
        for key in before
        if key in after and set(before[key]) != set(after[key]) and not key.endswith(".kind")
    ]
    return f"They differ in {listed(changes, 12)}." if changes else "Their settings are the same."


def _values(study: Study) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for cell in study.cells:
        for key, value in cell.words.items():
            values.setdefault(key, []).append(value)
    return values
