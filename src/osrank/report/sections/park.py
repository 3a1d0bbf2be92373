"""DIR at each FAR, and Park et al.'s Table IV, Table V and Figure 2."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from osrank.metrics import intervals
from osrank.report import charts
from osrank.report.blocks import (
    Chart,
    Entry,
    Panel,
    Section,
    Table,
    change_entry,
    pivot,
    points_table,
)
from osrank.report.measures import AUC, DIR
from osrank.report.ranking import MOST_SERIES, rate_entries
from osrank.report.study import Cell, Study
from osrank.report.wording import Levels, levels_text, percent

# A head and a number of decimals, by column of results.csv.
_CLUSTERS = {
    "inter_class": ("Inter-class separation, °", 1),
    "intra_class": ("Intra-class variance, °", 1),
    "davies_bouldin": ("Davies-Bouldin index", 3),
}
_GAPS = {"top2_gap_known": ("Known probes", 3), "top2_gap_unknown": ("Unknown probes", 3)}
_PER_EPOCH = {
    "finetune/inter_class": "Inter-class separation (higher is better)",
    "finetune/intra_class": "Intra-class variance (lower is better)",
}
_OWN_DEFINITIONS = (
    "Inter-class separation is the mean angle from a prototype to the nearest other one, and "
    "intra-class variance the mean angle from a vector to its prototype. These definitions are "
    "osrank's, so the figures need not match the paper's."
)


def detection(study: Study) -> Section | None:
    """Shown under every protocol that is not judged by accuracy."""
    entries = [
        ((*setup, *method.levels, ("decider", method.title), ("metric", metric.name)), entry)
        for setup in study.setups
        for metric in (*DIR.values(), AUC)
        for method, entry in rate_entries(study, setup, metric).items()
    ]
    if not any(entry.values for _, entry in entries):
        return None
    caption = (
        "Rates are in per cent, and bold marks one that is clearly best in its setup. DIR is the "
        "share of enrolled people who are accepted under the right name. FAR is another name for "
        "FPIR, and its threshold comes from the test searches."
    ) + (" Park et al. give these rates in their Table IV." if study.follows_park else "")
    on_intervals = (
        "The ranges are 95% intervals, which reach down to zero where there are too few strangers "
        "to fix the threshold."
    )
    table = pivot("dir", "DIR at each FAR", caption, entries, ["metric"], on_intervals=on_intervals)
    return Section("Detection and identification", [table])


def geometry(study: Study) -> Section | None:
    return Section.of(
        "Geometry of the face vectors", _table_5(study), _top_two(study), _figure_2(study)
    )


def _table_5(study: Study) -> Table | None:
    entries = []
    for row, cells in study.cells_by(study.factors).items():
        if any(cell.value("intra_class") is not None for cell in cells):
            entries += [*_means(row, cells, _CLUSTERS)]
            entries.append(((*row, ("metric", "NAC's gain in AUC")), _nac_gain(cells)))
    caption = (
        "These describe the gallery's vectors, as Park et al. do in their Table V, and are means "
        f"over seeds. {_OWN_DEFINITIONS} A Davies-Bouldin index of 0 means perfect clusters. NAC's "
        "gain over the cosine is in points."
    )
    title = "Clustering and NAC's gain"
    return pivot("table-v", title, caption, entries, ["metric"]) if entries else None


def _top_two(study: Study) -> Table | None:
    rows = study.cells_by(study.vector_factors).items()
    entries = [entry for row, cells in rows for entry in _means(row, cells, _GAPS)]
    if not any(entry.values for _, entry in entries):
        return None
    caption = (
        "The gap is the best cosine less the second best, averaged over probes. NAC relies on it "
        "being wider for known probes."
    )
    return pivot("top-two-gap", "The gap between the top two scores", caption, entries, ["metric"])


def _means(
    row: Levels, cells: list[Cell], columns: dict[str, tuple[str, int]]
) -> Iterator[tuple[Levels, Entry]]:
    for column, (head, places) in columns.items():
        mean = _mean(cells, column)
        entry = Entry() if mean is None else Entry(f"{mean:.{places}f}", values={"": mean})
        yield (*row, ("metric", head)), entry


def _mean(cells: list[Cell], column: str) -> float | None:
    values = [value for cell in cells if (value := cell.value(column)) is not None]
    return fmean(values) if len(values) == len(cells) else None


def _nac_gain(cells: list[Cell]) -> Entry:
    areas = [
        [m.estimates[AUC] for c in cells if (m := c.measured.get(name)) and AUC in m.estimates]
        for name in ("nac", "cosine")
    ]
    if all(len(each) == len(cells) for each in areas):
        nac, cosine = map(intervals.mean, areas)
        return change_entry(intervals.difference(nac, cosine, smooth=True), False, 2)
    gain = _mean(cells, "nac_auc_gain")
    return Entry() if gain is None else Entry(percent(gain, 2, signed=True), values={"": gain})


def _figure_2(study: Study) -> Chart | None:
    """Tuning sees only the gallery, so the condition and the deciders do not bear on it."""
    factors = [factor for factor in study.vector_factors if not factor.startswith("condition")]
    lines = {
        levels_text(row) or "The tuned matcher": cells
        for row, cells in study.cells_by(factors).items()
        if all(cell.result.curves.get(name) for cell in cells for name in _PER_EPOCH)
    }
    if not lines:
        return None
    looks = {name: charts.look(index) for index, name in enumerate([*lines][: 2 * MOST_SERIES])}
    means = {
        name: {c: np.mean([cell.result.curves[c] for cell in cells], axis=0) for c in _PER_EPOCH}
        for name, cells in lines.items()
    }

    def draw(curve: str, axes: Axes) -> None:
        drawn = ((means[name][curve], look) for name, look in looks.items())
        charts.draw_curves(axes, [(range(len(ys)), ys, look) for ys, look in drawn])
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(4))

    def points() -> Table:
        return points_table(
            ((("tuning", name),), {"Epoch": epoch, "Inter-class": inter, "Intra-class": intra})
            for name, curves in means.items()
            for epoch, (inter, intra) in enumerate(np.transpose([*curves.values()]).tolist())
        )

    caption = (
        "Park et al. show this in their Figure 2. The curves are means over seeds, and epoch 0 is "
        "before tuning. A large gallery is followed through a sample of its subjects, who lie "
        "further apart than the whole gallery's do."
    )
    if len(looks) < len(lines):
        caption += f" Only {len(looks)} of {len(lines)} lines are drawn."
    panels = [Panel(title, "Epoch", "Degrees", partial(draw, c)) for c, title in _PER_EPOCH.items()]
    return Chart("figure-2", "The gallery during tuning", caption, panels, looks, points=points)
