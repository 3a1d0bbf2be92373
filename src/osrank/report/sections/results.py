"""Every decider in every setup, and sweeps side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from osrank.core.arrays import Floats
from osrank.metrics.intervals import difference
from osrank.report import charts
from osrank.report.blocks import (
    CLEAR_CHANGE,
    Chart,
    Entry,
    Panel,
    Row,
    Section,
    Table,
    change_entry,
    pivot,
    rate_entry,
    text_table,
)
from osrank.report.layout import even_size
from osrank.report.ranking import overall, rate_entries, reference
from osrank.report.sections.answer import reference_text
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import capital, counted, distinct_values, percent

_MOST_SETUPS = 240  # A sweep with more has no heat map.
_MOST_ROWS, _MOST_COLUMNS = 16, 5  # Of a panel of the heat map.


def in_full(study: Study) -> Section | None:
    of_setups = (_heat_map, _scores, _differences) if len(study.setups) > 1 else ()
    return Section.of("Results in full", *(block(study) for block in (*of_setups, _spread)))


def _across(study: Study) -> list[str]:
    """The factors that make the columns: the condition, where that varies."""
    conditions = [factor for factor in study.setup_factors if factor.startswith("condition")]
    return conditions or study.setup_factors[-1:]


def _scores(study: Study) -> Table:
    entries = [
        ((*setup, method.level), entry)
        for setup in study.setups
        for method, entry in rate_entries(study, setup, study.headline).items()
    ]
    tunings = " and tuning" if "finetune" in study.factors else ""
    title = f"{capital(study.headline.name)} of every decider{tunings}"
    caption = (
        "Rates are in per cent. Within a setup, all deciders answer the same probes, and bold "
        "marks one that is clearly better than every other."
    )
    table = pivot("results", title, caption, entries, _across(study))
    if all(entry.values for row in table.rows for entry in row.entries):
        return table
    return replace(
        table, caption=f"{caption} A dash stands for what was not run or not measurable."
    )


def _differences(study: Study) -> Table | None:
    metric = study.headline
    bases = {setup: base for setup in study.setups if (base := reference(study, [setup]))}
    whole = reference(study, list(bases)) if bases else None
    if whole is None or len(study.methods) < 2:
        return None
    entries = (
        ((*setup, method.level), change_entry(base.change(method, score), metric.lower_is_better))
        for setup, base in bases.items()
        for method, score in study.scores(setup, metric).items()
    )
    caption = (
        f"Differences in {metric.name} are in points. {CLEAR_CHANGE} {reference_text(study, whole)}"
    )
    title, folded = "Paired differences from the reference", len(study.setups) > 6
    return pivot("differences", title, caption, entries, _across(study), folded=folded)


def _spread(study: Study) -> Table | None:
    seeds = {len(cells) for cells in study.runs.values()}
    if max(seeds) < 2:
        return None

    def entry(setup: Setup, method: Method) -> Entry:
        values = [estimate.value for estimate in study.by_seed(setup, method, study.headline)]
        if len(values) < 2:
            return Entry()
        low, high, deviation = min(values), max(values), float(np.std(values, ddof=1))
        return Entry(
            f"± {percent(deviation)}",
            f"{percent(low)} to {percent(high)}"
            + (f", {len(values)} seeds" if seeds - {len(values)} else ""),
            {"sd": deviation, "lowest": low, "highest": high, "seeds": len(values)},
        )

    return pivot(
        "seeds",
        "Spread over seeds",
        f"Each entry is the standard deviation of {study.headline.name} in points, over "
        f"{'up to ' if len(seeds) > 1 else ''}{max(seeds)} seeds, with the lowest and highest "
        "result. A new seed redraws the gallery, the split and the training, but uses the same "
        "people.",
        (((*s, m.level), entry(s, m)) for s in study.setups for m in study.methods_in(s)),
        _across(study),
        head=capital(study.headline.name),
        folded=len(study.setups) > 1,
    )


def _heat_map(study: Study) -> Chart | None:
    """For the leading decider, and for the first of the rank classifiers."""
    varied = [f for f in ("group", "matcher", "condition") if f in study.setup_factors]
    if len(varied) < 2 or len(study.setups) > _MOST_SETUPS:
        return None
    ranked = [*overall(study).scores, *study.methods]
    classifier = [m for m in ranked if m.decider in study.traits.rank_classifiers[:1]]
    methods = dict.fromkeys([ranked[0], *classifier[:1]])
    across = [factor for factor in study.setup_factors if factor.startswith(varied[-1])]
    grids = {method.name: _grid(study, method, across) for method in methods}
    if not any(e.values for grid in grids.values() for row in grid.rows for e in row.entries):
        return None
    return Chart(
        "heat-map",
        f"{capital(study.headline.name)} by {', '.join(varied[:-1])} and {varied[-1]}",
        "Rates are in per cent, and darker is worse. The tables give the intervals.",
        list(_panels(grids, study.headline.lower_is_better)),
    )


def _grid(study: Study, method: Method, across: list[str]) -> Table:
    entries = ((s, rate_entry(study.estimate([s], method, study.headline))) for s in study.setups)
    return pivot("", "", "", entries, across)


def _panels(grids: dict[str, Table], lower_is_better: bool) -> Iterator[Panel]:
    """One for each grid, or several for a large one, all shaded on one scale."""
    first = next(iter(grids.values()))
    labels = [", ".join(filter(None, row.labels)) for row in first.rows]
    entries = [[row.entries for row in grid.rows] for grid in grids.values()]
    values = np.array([[[e.values.get("", np.nan) for e in row] for row in g] for g in entries])
    badness = values if lower_is_better else -values
    shades = (badness - np.nanmin(badness)) / max(np.nanmax(badness) - np.nanmin(badness), 0.05)
    for rows in _runs(len(labels), _MOST_ROWS):
        for columns in _runs(len(first.heads), _MOST_COLUMNS):
            for index, title in enumerate(grids):
                texts = [[entry.text for entry in row[columns]] for row in entries[index][rows]]
                draw = partial(_shade, shades[index, rows, columns], texts)
                yield Panel(title, "", "", draw, labels[rows], first.heads[columns])


def _runs(count: int, most: int) -> list[slice]:
    size = even_size(count, most)
    return [slice(start, start + size) for start in range(0, count, size)]


def _shade(shades: Floats, texts: list[list[str]], axes: Axes) -> None:
    ys, xs = (np.arange(count + 1) - 0.5 for count in shades.shape)
    axes.pcolormesh(xs, ys, shades, cmap="Blues", vmin=-0.05, vmax=1.05, ec="white", lw=1)
    for (y, x), shade in np.ndenumerate(shades):
        colour = "white" if shade > 0.55 else charts.INK
        axes.text(x, y, texts[y][x], ha="center", va="center", color=colour)
    axes.set_frame_on(False)
    axes.grid(False)


def comparable(studies: Sequence[Study]) -> list[tuple[Study, Study]]:
    """Each study with the first from an earlier sweep on its protocol, and its dataset if any."""
    pairs = []
    for index, study in enumerate(studies):
        earlier = (other for other in studies[:index] if other.sweep is not study.sweep)
        if alike := [other for other in earlier if other.protocol == study.protocol]:
            pairs.append((max(alike, key=lambda other: other.about == study.about), study))
    return pairs


def comparison(first: Study, second: Study) -> Section:
    metric = first.headline
    factors = list(dict.fromkeys([*first.setup_factors, *second.setup_factors]))
    ours, theirs = (
        {study.first_cell(setup).levels(factors): setup for setup in study.setups}
        for study in (first, second)
    )
    shared = [levels for levels in ours if levels in theirs]
    setups = [[each[levels] for levels in shared or each] for each in (ours, theirs)]

    rows = []
    for method in dict.fromkeys([*first.methods, *second.methods]):
        before = first.estimate(setups[0], method, metric)
        after = second.estimate(setups[1], method, metric)
        entries = [rate_entry(before), rate_entry(after), Entry()]
        if shared and before and after:
            entries[2] = change_entry(difference(after, before), metric.lower_is_better)
        rows.append(Row([method.name], entries))

    if shared:
        caption = (
            f"Rates are in per cent, over the {counted(len(shared), 'setup')} that both sweeps "
            "have. The difference is the second less the first, and is paired wherever the same "
            f"subjects recur. {CLEAR_CHANGE}"
        )
    else:
        caption = (
            "Rates are in per cent. The sweeps share no setup, so each column is a mean over its "
            "own setups, and no difference is given."
        )
    heads = [first.sweep_name, second.sweep_name, "Difference"]
    title = f"{capital(metric.name)} under {first.protocol_title}"
    table = Table("comparison", title, caption, ["Decider"], heads, rows)
    title = f"{second.sweep_name} against {first.sweep_name}, on {second.dataset}"
    return Section(title, [table, _what_differs(first, second)])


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
    caption = "These settings, versions and weights are not the same in the two sweeps."
    return text_table("what-differs", "What differs", caption, heads, rows)
