"""FNIR against FPIR, and the CMC."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from osrank.core.arrays import Floats
from osrank.report import charts
from osrank.report.blocks import Chart, Section
from osrank.report.measures import CMC_RANKS, FPIR_GRID, Measured
from osrank.report.selection import Panels, choose_panels, choose_series
from osrank.report.study import Method, Setup, Study
from osrank.report.words import listed, method_name

_Curves = dict[Method, dict[Setup, Floats]]
_Looks = dict[Method, charts.Look]
_BORROW_THEIR_CANDIDATES = ("rank_mlp", "mean", "median")  # from the best image's score


def curves(study: Study) -> Section | None:
    shown = choose_panels(study, study.setups)
    drawn = [chart for chart in (_trade_off(study, shown), _cmc(study, shown)) if chart]
    return Section("Error curves", drawn) if drawn else None


def _trade_off(study: Study, shown: Panels) -> Chart | None:
    lines, looks, remark = _distinct(study, shown, lambda measured: measured.fnir_curve)
    if not lines:
        return None
    fpirs = 100 * np.array(FPIR_GRID)
    measurable = np.isfinite([curve for line in lines.values() for curve in line.values()]).any(0)
    lowest = min(fpirs[measurable][0], 10)
    marks = (2, 5, 10, 20, 50, 100) if lowest > 1 else (0.001, 0.01, 0.1, 1, 10, 100)
    ticks = [tick for tick in marks if tick >= lowest]

    def draw() -> Figure:
        figure = _draw(shown, lines, looks, fpirs, "FPIR (%, log scale)", "FNIR (%)", "log")
        for axes in figure.axes:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.set_xlim(lowest, 100)
        return figure

    caption = (
        "Lower is better. Each threshold is read from the test searches, so the curves compare "
        "scores, not decisions. They are means over seeds, and start where the sample can measure "
        f"the FPIR.{shown.remark}{remark}"
    )
    return Chart("fnir-against-fpir", "FNIR against FPIR", caption, draw)


def _cmc(study: Study, shown: Panels) -> Chart | None:
    lines, looks, remark = _distinct(study, shown, lambda measured: measured.cmc)
    if not lines:
        return None

    def draw() -> Figure:
        figure = _draw(
            shown, lines, looks, np.array(CMC_RANKS, float), "Rank", "Found (%)", "linear"
        )
        for axes in figure.axes:
            axes.set_xticks([1, 5, 10, 15, 20])
        return figure

    caption = (
        "The share of enrolled people whose own subject is among the top candidates, with no "
        f"threshold; means over seeds.{shown.remark}{remark}"
    )
    return Chart("cmc", "Cumulative match characteristic (CMC)", caption, draw)


def _distinct(
    study: Study, shown: Panels, curve_of: Callable[[Measured], Floats]
) -> tuple[_Curves, _Looks, str]:
    """Each method's curves, less those that repeat an earlier method's, and a remark on that."""
    lines: _Curves = {}
    twins: dict[bytes, list[Method]] = {}
    for method in sorted(study.methods, key=lambda m: m.decider in _BORROW_THEIR_CANDIDATES):
        line = {
            setup: np.mean([curve_of(measured) for measured in seeds], axis=0)
            for setup in shown.setups
            if (seeds := study.measured(setup, method))
        }
        if any(np.isfinite(curve).any() for curve in line.values()):
            same = twins.setdefault(repr(list(line)).encode() + np.array([*line.values()]).data, [])
            same.append(method)
            lines[same[0]] = line
    looks, remark = choose_series(study, list(lines))
    for first, *others in twins.values():
        if others and first in looks:
            remark += f" {method_name(first)} also stands for {listed(map(method_name, others))}."
    if len(shown.setups) > 1:
        remark += " Each panel has its own vertical scale."
    return {method: lines[method] for method in looks}, looks, remark


def _draw(
    shown: Panels, lines: _Curves, looks: _Looks, xs: Floats, x_label: str, y_label: str, scale: str
) -> Figure:
    looks = {method: look | {"marker": ""} for method, look in looks.items()}
    legend = {method_name(method): look for method, look in looks.items()}
    figure, panels = charts.panels(shown.titles, x_label, y_label, legend, shown.columns, False)
    for setup, axes in zip(shown.setups, panels, strict=True):
        axes.set_xscale(scale)
        axes.minorticks_off()
        for method, line in lines.items():
            if setup in line:
                axes.plot(xs, 100 * line[setup], **looks[method])
        charts.share_y([axes])
    return figure
