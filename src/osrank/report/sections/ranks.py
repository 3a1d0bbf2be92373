"""Paper 1's Figure 5: where the top subject's other images rank."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osrank.core.arrays import Ints
from osrank.report import charts
from osrank.report.blocks import Chart, Entry, Section, Table, pivot
from osrank.report.measures import DEEPEST_RANK
from osrank.report.selection import choose_panels
from osrank.report.study import Setup, Study
from osrank.report.words import percent

_FEWEST = 10  # images at a rank, for P(in gallery) to be drawn there
_BANDS = {
    "2": (2, 2),
    "3 to 5": (3, 5),
    "6 to 10": (6, 10),
    "11 to 50": (11, 50),
    "over 50": (51, 51),
}
_OUT, _IN = "#d55e00", charts.ACCENT


def rank_patterns(study: Study) -> Section | None:
    counts = {
        setup: np.sum([cell.rank_counts for cell in cells], axis=0)
        for setup, cells in study.cells_by(study.vector_factors).items()
    }
    counts = {setup: found for setup, found in counts.items() if found.any(axis=1).all()}
    if study.protocol != "inout" or not counts:
        return None
    text = (
        "When the top subject is the right one, their other images rank just behind the first. "
        "When it is a look-alike, they scatter. The rank classifiers see only this."
    )
    return Section(
        "Rank patterns (paper 1's Figure 5)", [text, _chart(study, counts), _table(counts)]
    )


def _chart(study: Study, counts: dict[Setup, Ints]) -> Chart:
    shown = choose_panels(study, list(counts))
    legend: dict[str, charts.Look] = {
        "Share of images, in gallery": {"color": _IN, "linewidth": 7, "alpha": 0.6},
        "Share of images, out of gallery": {"color": _OUT, "linewidth": 7, "alpha": 0.6},
        "P(in gallery | rank)": {"color": charts.INK, "marker": "o", "markersize": 3},
    }

    def draw() -> Figure:
        x_label = "Rank of the top subject's other images (log scale)"
        figure, panels = charts.panels(shown.titles, x_label, "%", legend, shown.columns)
        for setup, axes in zip(shown.setups, panels, strict=True):
            _draw_panel(axes, counts[setup])
        return figure

    caption = (
        f"Ranks up to {DEEPEST_RANK}, counted over all seeds. The line is the chance that an image "
        f"at that rank comes from an in-gallery search, where at least {_FEWEST} images have it; "
        f"half of all searches are in the gallery.{shown.remark}"
    )
    return Chart("rank-patterns", "Rank histograms and P(in gallery given rank)", caption, draw)


def _draw_panel(axes: Axes, counts: Ints) -> None:
    ranks = np.arange(2, DEEPEST_RANK + 1)
    edges = np.append(ranks, DEEPEST_RANK + 1) - 0.5
    axes.set(xscale="log", xlim=edges[[0, -1]], ylim=(0, 104), yticks=[0, 25, 50, 75, 100])
    axes.minorticks_off()
    axes.set_xticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
    for kind, colour in ((1, _IN), (0, _OUT)):
        shares = 100 * counts[kind, ranks] / counts[kind].sum()
        axes.fill_between(edges, np.append(shares, 0), step="post", fc=colour, alpha=0.6)
    seen = counts[:, ranks].sum(axis=0)
    chance = 100 * counts[1, ranks] / np.where(seen >= _FEWEST, seen, np.nan)
    axes.plot(ranks, chance, color=charts.INK, marker="o", markersize=2, linewidth=0.9)


def _table(counts: dict[Setup, Ints]) -> Table:
    def entry(outside: int, inside: int) -> Entry:
        if not inside + outside:
            return Entry()
        chance = inside / (inside + outside)
        values = {"": chance, "in gallery": inside, "out of gallery": outside}
        return Entry(percent(chance), f"{inside:,} in, {outside:,} out", values)

    return pivot(
        "rank-patterns",
        "P(in gallery given rank)",
        "Per cent, then the number of images from each kind of search.",
        (
            ((*setup, ("rank", band)), entry(*found[:, first : last + 1].sum(axis=1).tolist()))
            for setup, found in counts.items()
            for band, (first, last) in _BANDS.items()
        ),
        ["rank"],
        folded=True,
    )
