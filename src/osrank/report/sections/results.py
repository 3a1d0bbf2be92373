"""Every decider in every setup, and sweeps side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from osrank.metrics.intervals import difference
from osrank.report import charts
from osrank.report.blocks import (
    Chart,
    Entry,
    Row,
    Section,
    Table,
    change_entry,
    pivot,
    rate_entry,
    text_table,
)
from osrank.report.ranking import overall, rate_entries, reference
from osrank.report.sections.answer import reference_text
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import capital, counted, distinct_values, percent

_MOST_SETUPS = 240  # A sweep with more has no heat map.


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
        "Per cent, with 95% intervals. Within a setup all deciders answer the same probes. One is "
        "marked only where its paired interval against every other leaves out zero. A dash stands "
        "where a cell is missing, or too small for the figure."
    )
    return pivot("results", title, caption, entries, _across(study))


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
        f"Points of {metric.name}, with 95% intervals; marked where the interval leaves out zero. "
    ) + reference_text(study, whole)
    title, folded = "Paired differences from the reference", len(study.setups) > 6
    return pivot("differences", title, caption, entries, _across(study), folded=folded)


def _spread(study: Study) -> Table | None:
    if all(len(cells) < 2 for cells in study.runs.values()):
        return None

    def entry(setup: Setup, method: Method) -> Entry:
        values = [estimate.value for estimate in study.by_seed(setup, method, study.headline)]
        if len(values) < 2:
            return Entry()
        low, high, deviation = min(values), max(values), float(np.std(values, ddof=1))
        return Entry(
            f"± {percent(deviation)}",
            f"{percent(low)} to {percent(high)}, {len(values)} seeds",
            {"sd": deviation, "lowest": low, "highest": high, "seeds": len(values)},
        )

    return pivot(
        "seeds",
        "Spread over seeds",
        f"The standard deviation of {study.headline.name} in points, then the lowest and highest "
        "seed. Seeds redraw the gallery, the split and the training, but reuse the same people.",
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
        "Per cent; darker is worse. The tables give the intervals.",
        lambda: _draw(grids, study.headline.lower_is_better),
    )


def _grid(study: Study, method: Method, across: list[str]) -> Table:
    entries = ((s, rate_entry(study.estimate([s], method, study.headline))) for s in study.setups)
    return pivot("", "", "", entries, across)


def _draw(grids: dict[str, Table], lower_is_better: bool) -> Figure:
    first = next(iter(grids.values()))
    labels = [charts.shorten(", ".join(filter(None, row.labels)), 40) for row in first.rows]
    left, height = 0.3 + 0.066 * max(map(len, labels)), 0.25 * len(labels)
    width = (charts.WIDTH - left) / len(grids)
    rows = [[row.entries for row in grid.rows] for grid in grids.values()]
    values = np.array([[[e.values.get("", np.nan) for e in row] for row in grid] for grid in rows])
    badness = values if lower_is_better else -values
    shades = (badness - np.nanmin(badness)) / max(np.nanmax(badness) - np.nanmin(badness), 0.05)
    figure = Figure(figsize=(charts.WIDTH, height + 0.95))
    for index, (title, grid) in enumerate(grids.items()):
        axes = charts.place(figure, left + index * width, 0.4, width - 0.2, height)
        axes.pcolormesh(shades[index], cmap="Blues", vmin=-0.05, vmax=1.05, ec="white", lw=1)
        for (y, x), shade in np.ndenumerate(shades[index]):
            colour = "white" if shade > 0.55 else charts.INK
            text = grid.rows[y].entries[x].text
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=colour)
        heads = [
            charts.shorten(head, max(4, int(15 * width / len(grid.heads)))) for head in grid.heads
        ]
        axes.set_xticks(np.arange(len(heads)) + 0.5, heads)
        names = labels if index == 0 else []
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.set(title=charts.shorten(title, 55), frame_on=False, ylim=(len(labels), 0))
        axes.grid(False)
    return figure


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
            f"Per cent, with 95% intervals; means over the {counted(len(shared), 'setup')} that "
            "both sweeps have. Differences are paired wherever the same subjects recur."
        )
    else:
        caption = (
            "Per cent, with 95% intervals. The sweeps share no setup, so each column is a mean "
            "over its own, and no difference is given."
        )
    heads = [first.sweep_name, second.sweep_name, "Second less first"]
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
    caption = "Settings, versions and weights."
    return text_table("what-differs", "What differs", caption, heads, rows)
