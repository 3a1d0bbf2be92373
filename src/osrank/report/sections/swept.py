"""A figure and tables for each swept setting: paper 1's Figure 7, paper 2's 5 and 6, or any."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from osrank.metrics.intervals import Estimate, difference
from osrank.report import charts
from osrank.report.blocks import REFERENCE, Chart, Section, Table, change_entry, pivot, rate_entry
from osrank.report.factors import Levels, number, without
from osrank.report.measures import AUC, Metric
from osrank.report.selection import choose_panels, choose_series
from osrank.report.study import Method, Setup, Study
from osrank.report.words import capital, method_name

_HAVE_OTHER_SECTIONS = ("dataset", "protocol", "matcher", "group", "condition", "finetune")
_OWN = "A value of none stands for the tested cell's own."
# A title, an axis label and a remark, by factor and then by protocol.
_KNOWN = {
    ("protocol.enrolled", "inout"): (
        "Number of ranks (paper 1's Figure 7)",
        "Ranks given to the classifier (enrolled images less one)",
        "A subject with n enrolled images gives n − 1 ranks.",
    ),
    ("protocol.enrolled", "fewshot"): (
        "Images a subject (paper 2's Figure 6)",
        "Enrolled images a subject",
        "",
    ),
    ("nac.k", "fewshot"): (
        "NAC's neighbours (paper 2's Figure 5)",
        "Neighbours, k",
        "k = 1 is the plain cosine.",
    ),
    ("protocol.subject_share", "inout"): ("Gallery size", "Subjects in the gallery", ""),
    ("protocol.train_condition", "inout"): ("Training on another condition", "Trained on", _OWN),
    ("protocol.train_group", "inout"): ("Training on another group", "Trained on", _OWN),
}


@dataclass(frozen=True, eq=False)
class _Point:
    value: str
    x: float | None  # None for a setting that is not a number
    estimate: Estimate


_Lines = dict[tuple[Setup, Method], list[_Point]]  # everything else held fixed


def swept(study: Study) -> list[Section]:
    factors = (factor for factor in study.factors if factor not in _HAVE_OTHER_SECTIONS)
    return [section for factor in factors if (section := _section(study, factor))]


def _section(study: Study, factor: str) -> Section | None:
    metric = AUC if factor == "nac.k" and study.protocol != "inout" else study.headline
    lines = _lines(study, factor, metric)
    if not lines:
        return None
    title, axis, remark = _KNOWN.get((factor, study.protocol), (f"Varying {factor}", factor, ""))
    text = f"{capital(metric.name)} as {factor} changes, with all else held fixed. {remark}".strip()
    chart = _chart(study, factor, metric, lines, axis)
    return Section(title, [text, chart, *_tables(factor, metric, lines)])


def _lines(study: Study, factor: str, metric: Metric) -> _Lines:
    lines: _Lines = defaultdict(list)
    for setup in study.setups:
        for method, estimate in study.scores(setup, metric).items():
            if (value := dict((*setup, *method.levels)).get(factor)) is not None:
                point = _Point(value, _position(study, factor, value, setup, method), estimate)
                lines[without(setup, factor), method.without(factor)].append(point)
    for points in lines.values():
        if all(point.x is not None for point in points):
            points.sort(key=lambda point: point.x or 0)
    return {key: points for key, points in lines.items() if len(points) > 1}


def _position(study: Study, factor: str, value: str, setup: Setup, method: Method) -> float | None:
    if factor == "protocol.subject_share":
        return round(fmean(cell.count("gallery_subjects") for cell in study.runs[setup, method]))
    if (factor, study.protocol) == ("protocol.enrolled", "inout"):
        return int(value) - 1
    return number(value)


def _tables(factor: str, metric: Metric, lines: _Lines) -> list[Table]:
    places = 2 if metric.smooth else 1
    scores, changes = [], []
    for (setup, method), points in lines.items():
        for point in points:
            place: Levels = (*setup, ("decider", method_name(method)), (factor, point.value))
            change = difference(point.estimate, points[0].estimate, smooth=metric.smooth)
            entry = change_entry(change, metric.lower_is_better, places)
            scores.append((place, rate_entry(point.estimate, places)))
            changes.append((place, REFERENCE if point is points[0] else entry))
    order = _values(lines)
    return [
        pivot(name, title, caption, entries, [factor], order=order, folded=folded)
        for name, title, caption, entries, folded in (
            (
                f"by-{factor}",
                f"{capital(metric.name)} by {factor}",
                "Per cent, with 95% intervals.",
                scores,
                False,
            ),
            (
                f"change-by-{factor}",
                f"Change in {metric.name} from the first {factor}",
                "Points, with paired 95% intervals; marked where the interval leaves out zero.",
                changes,
                True,
            ),
        )
    ]


def _values(lines: _Lines) -> list[str]:
    values = list(dict.fromkeys(point.value for points in lines.values() for point in points))
    return sorted(values, key=float) if None not in map(number, values) else values


def _chart(study: Study, factor: str, metric: Metric, lines: _Lines, axis: str) -> Chart:
    shown = choose_panels(study, list(dict.fromkeys(setup for setup, _ in lines)))
    methods, remark = choose_series(study, list(dict.fromkeys(method for _, method in lines)))
    numeric = all(point.x is not None for points in lines.values() for point in points)
    looks = {m: look | ({} if numeric else {"linestyle": ""}) for m, look in methods.items()}

    def draw() -> Figure:
        legend = {method_name(method): look for method, look in looks.items()}
        y_label = f"{capital(metric.name)}, %"
        figure, panels = charts.panels(shown.titles, axis, y_label, legend, shown.columns)
        for setup, axes in zip(shown.setups, panels, strict=True):
            here = [(lines[setup, m], looks[m]) for m in methods if (setup, m) in lines]
            _draw_panel(axes, here, None if numeric else _values(lines))
        charts.share_y(panels)
        return figure

    caption = f"Bars are 95% intervals.{shown.remark}{remark}"
    return Chart(f"by-{factor}", f"{capital(metric.name)} against {factor}", caption, draw)


def _draw_panel(
    axes: Axes, lines: list[tuple[list[_Point], charts.Look]], categories: list[str] | None
) -> None:
    for index, (points, look) in enumerate(lines):
        if categories:
            aside = 0.7 * ((index + 0.5) / len(lines) - 0.5)
            xs = [categories.index(point.value) + aside for point in points]
        else:
            xs = [point.x or 0 for point in points]
        lows, highs = 100 * np.array([point.estimate.interval() for point in points]).T
        axes.vlines(xs, lows, highs, look["color"], alpha=0.45)
        axes.plot(xs, [100 * point.estimate.value for point in points], **look)
    if categories:
        room = int(130 * axes.get_position().width / len(categories))
        axes.set_xticks(
            range(len(categories)), [charts.shorten(c, max(room, 5)) for c in categories]
        )
        axes.set_xlim(-0.5, len(categories) - 0.5)
        axes.xaxis.grid(False)
    elif ticks := sorted({point.x or 0 for points, _ in lines for point in points}):
        _number_axis(axes, ticks)


def _number_axis(axes: Axes, ticks: list[float]) -> None:
    """Logarithmic where the values span a wide range, with a tick at each where they fit."""
    most = int(34 * axes.get_position().width)
    if ticks[0] > 0 and ticks[-1] >= 8 * ticks[0] and ticks[-1] - ticks[-2] > ticks[1] - ticks[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
    elif len(ticks) > most:
        axes.xaxis.set_major_locator(MaxNLocator(most - 1))
        return
    ticks = ticks[:: -(-len(ticks) // most)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
