"""DIR at each FAR, and Park et al.'s Table IV, Table V and Figure 2."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from osrank.metrics import intervals
from osrank.report import charts
from osrank.report.blocks import Chart, Entry, Section, Table, change_entry, pivot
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
        "Per cent, with 95% intervals; marked where one is clearly best in its setup. DIR is the "
        "share of enrolled people who are accepted under the right name. FAR is another name for "
        "FPIR, and its threshold is read from the test searches. An interval reaches down to zero "
        "where there are too few strangers to fix that threshold."
    )
    source = " (Park et al.'s Table IV)" if study.follows_park else ""
    table = pivot("dir", f"DIR at each FAR{source}", caption, entries, ["metric"])
    return Section("Detection and identification", [table])


def geometry(study: Study) -> Section | None:
    return Section.of("How the vectors lie", _table_5(study), _top_two(study), _figure_2(study))


def _table_5(study: Study) -> Table | None:
    entries = []
    for row, cells in study.cells_by(study.factors).items():
        if any(cell.value("intra_class") is not None for cell in cells):
            entries += [*_means(row, cells, _CLUSTERS)]
            entries.append(((*row, ("metric", "NAC's gain in AUC")), _nac_gain(cells)))
    caption = (
        f"Of the gallery's vectors; means over seeds. {_OWN_DEFINITIONS} A Davies-Bouldin index of "
        "0 means perfect clusters. NAC's gain over the cosine is in points, with a paired 95% "
        "interval where both deciders ran."
    )
    title = "Clustering, and NAC's gain (Park et al.'s Table V)"
    return pivot("table-v", title, caption, entries, ["metric"]) if entries else None


def _top_two(study: Study) -> Table | None:
    rows = study.cells_by(study.vector_factors).items()
    entries = [entry for row, cells in rows for entry in _means(row, cells, _GAPS)]
    if not any(entry.values for _, entry in entries):
        return None
    caption = (
        "The mean of the best cosine less the second best. NAC relies on this being wider for "
        "known probes."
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
    looks: dict[str, charts.Look] = {
        n: charts.look(i) | {"marker": ""} for i, n in enumerate([*lines][: 2 * MOST_SERIES])
    }

    def draw() -> Figure:
        titles = list(_PER_EPOCH.values())
        figure, panels = charts.panels(titles, "Epoch", "Degrees", looks, shared_y=False)
        for curve, axes in zip(_PER_EPOCH, panels, strict=True):
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            for name, look in looks.items():
                axes.plot(np.mean([c.result.curves[curve] for c in lines[name]], axis=0), **look)
        return figure

    caption = (
        "Means over seeds; epoch 0 is before tuning. A large gallery is followed through a sample "
        "of its subjects, who lie further apart than the whole gallery's do."
    )
    if len(looks) < len(lines):
        caption += f" Only {len(looks)} of {len(lines)} lines are drawn."
    return Chart("figure-2", "The gallery during tuning (Park et al.'s Figure 2)", caption, draw)
