"""Sweeps side by side."""

from collections.abc import Sequence

from osrank.metrics.intervals import difference
from osrank.report.blocks import Row, Section, Table, change_entry, rate_entry, text_table
from osrank.report.factors import Levels, distinct_values
from osrank.report.study import Setup, Study
from osrank.report.words import (
    PROTOCOLS,
    capital,
    counted,
    dataset_name,
    method_name,
)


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
    title = f"{capital(metric.name)} under {PROTOCOLS.get(first.protocol, first.protocol)}"
    table = Table("comparison", title, caption, ["Decider"], heads, rows)
    return Section(
        f"{second.sweep_name} against {first.sweep_name}, on {dataset_name(second)}",
        [table, _what_differs(first, second)],
    )


def _by_levels(study: Study, factors: list[str]) -> dict[Levels, Setup]:
    return {study.a_cell_of(setup).levels(factors): setup for setup in study.setups}


def _what_differs(first: Study, second: Study) -> Table | str:
    before, after = (
        distinct_values({**cell.words, **cell.result.provenance} for cell in study.cells)
        for study in (first, second)
    )
    rows = [
        (key, " | ".join(before.get(key, [])), " | ".join(after.get(key, [])))
        for key in before | after
        if set(before.get(key, [])) != set(after.get(key, []))
    ]
    if not rows:
        return "Their settings, versions and weights are the same."
    heads = ["Setting", first.sweep_name, second.sweep_name]
    return text_table(
        "what-differs", "What differs", "Settings, versions and weights.", heads, rows
    )
