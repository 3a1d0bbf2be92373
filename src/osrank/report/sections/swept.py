"""A figure and tables for each swept setting."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from matplotlib.axes import Axes

from osrank.metrics.intervals import Estimate, difference
from osrank.report import charts
from osrank.report.blocks import (
    CLEAR_CHANGE,
    Chart,
    Section,
    Table,
    change_entry,
    pivot,
    rate_entry,
)
from osrank.report.measures import ACCURACY, AUC, FPIR, Metric
from osrank.report.ranking import choose_panels, choose_series
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import LABEL_FACTORS, Levels, capital, number, without

_AFFECT_FPIR = (  # These get a figure of FPIR too.
    "protocol.subject_share",
    "protocol.train_condition",
    "protocol.train_group",
    "protocol.fpir",
    "protocol.distractors",
    "protocol.probe_images",
    "protocol.gallery_condition",
    "protocol.gallery_condition_share",
)
_MOST_NAMES = 4  # A chart with more names along its x axis gets wide panels.
_OWN = "The panels and rows are named after what was tested."
# A title, an axis label and a remark for each factor, under a labelled protocol.
_WHEN_LABELLED = {
    "protocol.enrolled": (
        "Number of ranks",
        "Ranks given to the classifier",
        "A subject with n enrolled images gives n − 1 ranks. Bhatta et al. show this in their "
        "Figure 7.",
    ),
    "protocol.subject_share": ("Gallery size", "Subjects in the gallery", ""),
    "protocol.train_condition": ("Training on another condition", "Trained on", _OWN),
    "protocol.train_group": ("Training on another group", "Trained on", _OWN),
}
_IN_PARK = {
    "protocol.enrolled": (
        "Images per subject",
        "Enrolled images per subject",
        "Park et al. show this in their Figure 6.",
    ),
    "nac.k": (
        "NAC's neighbours",
        "Neighbours, k",
        "With k = 1, NAC is the plain cosine, and k cannot exceed the number of subjects. Park et "
        "al. show this in their Figure 5.",
    ),
}


@dataclass(frozen=True, eq=False)
class _Point:
    value: str
    x: float | None  # None where the setting is not a number.
    estimate: Estimate


_Lines = dict[tuple[Setup, Method], list[_Point]]  # Along a line, all else is held fixed.


def sections(study: Study) -> list[Section]:
    factors = (factor for factor in study.factors if factor not in LABEL_FACTORS)
    return [section for factor in factors if (section := _section(study, factor))]


def _section(study: Study, factor: str) -> Section | None:
    known = _IN_PARK if study.follows_park else {}
    known = _WHEN_LABELLED if study.traits.labelled else known
    title, axis, remark = known.get(factor, (f"Varying {factor}", factor, ""))
    main = AUC if factor == "nac.k" and study.headline is not ACCURACY else study.headline
    metrics = {f"by-{factor}": main}
    if factor in _AFFECT_FPIR:
        metrics[f"fpir-by-{factor}"] = FPIR
    blocks: list[Chart | Table] = []
    for name, metric in metrics.items():
        if lines := _lines(study, factor, metric):
            blocks.append(_chart(name, study, factor, metric, lines, axis))
            blocks += _tables(name, factor, metric, lines)
    text = f"Along each line and row, only {factor} changes. {remark}".strip()
    return Section(title, [text, *blocks]) if blocks else None


def _lines(study: Study, factor: str, metric: Metric) -> _Lines:
    lines: _Lines = defaultdict(list)
    for setup in study.setups:
        for method, estimate in study.scores(setup, metric).items():
            if (value := dict((*setup, *method.levels)).get(factor)) is not None:
                point = _Point(value, _position(study, factor, value, setup, method), estimate)
                lines[without(setup, factor), method.without(factor)].append(point)
    return {key: points for key, points in lines.items() if len(points) > 1}


def _position(study: Study, factor: str, value: str, setup: Setup, method: Method) -> float | None:
    subjects = round(fmean(cell.count("gallery_subjects") for cell in study.runs[setup, method]))
    if factor == "protocol.subject_share":
        return subjects
    if (x := number(value)) is not None and factor == "nac.k":
        return min(x, subjects)
    return x - 1 if x and factor == "protocol.enrolled" and study.traits.labelled else x


def _tables(name: str, factor: str, metric: Metric, lines: _Lines) -> list[Table]:
    scores, changes = [], []
    for (setup, method), points in lines.items():
        for point in points:
            place: Levels = (*setup, method.level, (factor, point.value))
            change = difference(point.estimate, points[0].estimate, smooth=metric.smooth)
            moved = None if point is points[0] else change
            scores.append((place, rate_entry(point.estimate, metric.places)))
            changes.append((place, change_entry(moved, metric.lower_is_better, metric.places)))
    table = partial(pivot, across=[factor], order=_values(lines))
    of_scores = table(name, f"{capital(metric.name)} by {factor}", "Rates are in per cent.", scores)
    title = f"Change in {metric.name} with {factor}"
    caption = (
        f"Each is the paired difference, in points, from the first value swept. {CLEAR_CHANGE}"
    )
    return [of_scores, table(f"change-{name}", title, caption, changes, folded=True)]


def _values(lines: _Lines) -> list[str]:
    values = list(dict.fromkeys(point.value for points in lines.values() for point in points))
    return sorted(values, key=float) if None not in map(number, values) else values


def _chart(name: str, study: Study, factor: str, metric: Metric, lines: _Lines, axis: str) -> Chart:
    shown = choose_panels(study, list(dict.fromkeys(setup for setup, _ in lines)))
    methods, remark = choose_series(study, list(dict.fromkeys(method for _, method in lines)))
    numeric = all(point.x is not None for points in lines.values() for point in points)
    names = [] if numeric else _values(lines)
    looks = {m: look if numeric else replace(look, width=0) for m, look in methods.items()}
    drawn = [
        p.estimate for (s, m), ps in lines.items() if s in shown.setups and m in looks for p in ps
    ]
    span = [100 * end for e in drawn for end in ([e.value] if metric.smooth else e.interval())]

    def place(point: _Point) -> float:
        return point.x if numeric and point.x is not None else names.index(point.value)

    def draw(setup: Setup, axes: Axes) -> None:
        here = [
            ([(place(point), point.estimate) for point in lines[setup, method]], look)
            for method, look in looks.items()
            if (setup, method) in lines
        ]
        charts.draw_series(axes, here, numeric=numeric, bars=not metric.smooth)
        charts.percent_axis(axes, span)

    caption = "Bars are 95% intervals, set a little apart so that each can be seen."
    if metric.smooth:
        caption = "The tables give the intervals, which are far narrower for a paired change."
    return Chart(
        name,
        f"{capital(metric.name)} against {factor}",
        caption + shown.remark + remark,
        shown.panels(axis, f"{capital(metric.name)} (%)", draw, names),
        {method.name: look for method, look in looks.items()},
        2 if len(names) > _MOST_NAMES else shown.across,
    )
