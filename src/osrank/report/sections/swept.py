"""A figure and tables for each swept setting."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from matplotlib.figure import Figure

from osrank.metrics.intervals import Estimate, difference
from osrank.report import charts
from osrank.report.blocks import Chart, Section, Table, change_entry, pivot, rate_entry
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
_MOST_UNFOLDED = 30  # A table with more rows is folded.
_OWN = "Panels and rows name what was tested."
# A title, an axis label and a remark for each factor, under a labelled protocol.
_WHEN_LABELLED = {
    "protocol.enrolled": (
        "Number of ranks (Bhatta et al.'s Figure 7)",
        "Ranks given to the classifier (enrolled images less one)",
        "A subject with n enrolled images gives n − 1 ranks.",
    ),
    "protocol.subject_share": ("Gallery size", "Subjects in the gallery", ""),
    "protocol.train_condition": ("Training on another condition", "Trained on", _OWN),
    "protocol.train_group": ("Training on another group", "Trained on", _OWN),
}
_IN_PARK = {
    "protocol.enrolled": (
        "Images a subject (Park et al.'s Figure 6)",
        "Enrolled images a subject",
        "",
    ),
    "nac.k": (
        "NAC's neighbours (Park et al.'s Figure 5)",
        "Neighbours, k",
        "k = 1 is the plain cosine, and k stops at the number of subjects.",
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
    title, folded = f"{capital(metric.name)} by {factor}", len(lines) > _MOST_UNFOLDED
    of_scores = table(name, title, "Per cent, with 95% intervals.", scores, folded=folded)
    title = f"Change in {metric.name} from the first value that was swept"
    caption = "Points, with paired 95% intervals; marked where the interval leaves out zero."
    return [of_scores, table(f"change-{name}", title, caption, changes, folded=True)]


def _values(lines: _Lines) -> list[str]:
    values = list(dict.fromkeys(point.value for points in lines.values() for point in points))
    return sorted(values, key=float) if None not in map(number, values) else values


def _chart(name: str, study: Study, factor: str, metric: Metric, lines: _Lines, axis: str) -> Chart:
    shown = choose_panels(study, list(dict.fromkeys(setup for setup, _ in lines)))
    methods, remark = choose_series(study, list(dict.fromkeys(method for _, method in lines)))
    numeric = all(point.x is not None for points in lines.values() for point in points)
    categories = None if numeric else _values(lines)
    looks = {m: look | ({} if numeric else {"linestyle": ""}) for m, look in methods.items()}

    def draw() -> Figure:
        legend = {method.name: look for method, look in looks.items()}
        figure, panels = shown.draw(axis, f"{capital(metric.name)} (%)", legend)
        for setup, axes in panels.items():
            here = [
                ([(p.x if numeric else p.value, p.estimate) for p in lines[setup, method]], look)
                for method, look in looks.items()
                if (setup, method) in lines
            ]
            charts.draw_series(axes, here, categories, bars=not metric.smooth)
        charts.share_y(figure.axes)
        return figure

    caption = "Bars are 95% intervals, set a little apart so that each shows."
    if metric.smooth:
        caption = "The tables give the intervals, which are far narrower for a paired change."
    caption += shown.remark + remark
    return Chart(name, f"{capital(metric.name)} against {factor}", caption, draw)
