"""The group × condition × matcher heat map."""

import numpy as np
from matplotlib.figure import Figure

from osrank.report import charts
from osrank.report.blocks import Chart, Table, pivot, rate_entry
from osrank.report.study import Method, Study
from osrank.report.verdicts import overall
from osrank.report.words import capital, method_name

_MOST_SETUPS = 240


def heat_map(study: Study) -> Chart | None:
    """For the leading decider, and for paper 1's classifier."""
    varied = [f for f in ("group", "matcher", "condition") if f in study.setup_factors]
    if len(varied) < 2 or len(study.setups) > _MOST_SETUPS:
        return None
    ranked = [*overall(study).scores, *study.methods]
    methods = dict.fromkeys([ranked[0], *[m for m in ranked if m.decider == "rank_mlp"][:1]])
    across = [factor for factor in study.setup_factors if factor.startswith(varied[-1])]
    grids = {method_name(method): _grid(study, method, across) for method in methods}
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
    values = np.array(
        [
            [[e.values.get("", np.nan) for e in row.entries] for row in g.rows]
            for g in grids.values()
        ]
    )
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
