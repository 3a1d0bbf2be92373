"""What is drawn inside a panel: lines that can be told apart in grey, and their axes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from osrank.metrics.intervals import Estimate
from osrank.report import layout
from osrank.report.blocks import Look

FONT_SIZE = 8  # In points, for all text.
EM = FONT_SIZE / 72  # In inches.
INK, MUTED, ACCENT, WARNING = "#1c2430", "#7a8493", "#0072b2", "#9a4306"
# Okabe and Ito's colours, which stay apart under colour blindness, and two more.
_COLOURS = (ACCENT, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", MUTED, "#7f52c7", INK)
_MARKERS = "os^DvP<X>"
_DASHES = ((), (4, 1.5), (1, 1.3), (5, 1.3, 1, 1.3))
_MARKER_SPACING = 0.25  # Along a curve, as a share of its panel's diagonal.

Series = tuple[Sequence[tuple[float, Estimate]], Look]


def look(index: int) -> Look:
    """That of a figure's `index`th series. The first 36 differ in more than colour."""
    colour, marker, dashes = _COLOURS[index % 9], _MARKERS[index % 9], _DASHES[index % 4]
    return Look(colour, marker, dashes)


def line_style(look: Look) -> dict[str, Any]:
    dashes = (0, look.dashes) if look.dashes else "-"
    return {
        "color": look.colour,
        "marker": look.marker,
        "linestyle": dashes if look.width else "",
        "linewidth": look.width,
    }


def draw_curves(axes: Axes, curves: Sequence[tuple[ArrayLike, ArrayLike, Look]]) -> None:
    """Each gets a few markers, at other places than its neighbours'. NaN is not drawn."""
    for index, (xs, ys, look) in enumerate(curves):
        known = np.isfinite(ys)
        every = (_MARKER_SPACING * index / len(curves), _MARKER_SPACING) if known.sum() > 2 else 1
        points = np.asarray(xs)[known], np.asarray(ys)[known]
        axes.plot(*points, markevery=every, **line_style(look))


def draw_series(axes: Axes, series: Sequence[Series], *, numeric: bool, bars: bool) -> None:
    """Draw estimates against a setting's values, or else against the places of its names."""
    values = sorted({value for points, _ in series for value, _ in points})
    if not values:
        return
    steps = np.diff(values)
    widening = len(steps) > 1 and steps[-1] > 2 * steps[0]
    is_log = numeric and widening and 0 < 6 * values[0] <= values[-1]
    for index, (points, look) in enumerate(series):
        aside = index - (len(series) - 1) / 2 if bars else 0
        places, estimates = zip(*sorted(points, key=lambda point: point[0]), strict=True)
        if not numeric:
            xs = np.array(places) + 0.7 * aside / len(series)
        elif is_log:
            xs = np.array(places) * (values[-1] / values[0]) ** (0.007 * aside)
        else:
            xs = np.array(places) + (values[-1] - values[0]) * 0.007 * aside
        if bars:
            lows, highs = 100 * np.array([estimate.interval() for estimate in estimates]).T
            axes.vlines(xs, lows, highs, look.colour, alpha=0.5, linewidth=0.8)
        axes.plot(xs, [100 * estimate.value for estimate in estimates], **line_style(look))
    if numeric:
        x_axis(axes, values, log=is_log)


def x_axis(
    axes: Axes, ticks: Sequence[float], *, log: bool, ends: tuple[float, float] | None = None
) -> None:
    """With those of the ticks that there is room for. Without `ends`, it spans what is drawn."""
    if log:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xlim(ends or axes.get_xlim())
    dpi = axes.figure.dpi
    labels, taken = {}, -math.inf
    for tick in ticks:
        label = f"{tick:.4g}" if abs(tick) < 1000 else f"{tick:.0f}"
        centre, half = axes.transData.transform((tick, 1))[0] / dpi, EM * layout.width(label) / 2
        if centre - half > taken + EM / 3:
            labels[tick], taken = label, centre + half
    axes.set_xticks(list(labels), list(labels.values()))


def percent_axis(axes: Axes, values: Iterable[float]) -> None:
    """A y axis that spans these percentages."""
    ends = [value for value in values if math.isfinite(value)] or [0]
    low, high = min(ends), max(ends)
    margin = max(0.06 * (high - low), 0.5 - (high - low) / 2)
    ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(low - margin, high + margin)
    ticks = [tick for tick in ticks if max(low - margin, 0) <= tick <= min(high + margin, 100)]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_ylim(low - margin, high + margin)


def log_percent_axis(axes: Axes, values: Iterable[float]) -> None:
    """The same on a log scale. It spans a factor of two at least, so that it has two ticks."""
    ends = [value for value in values if value > 0] or [0.1, 100]
    margin = max(1.08, (max(ends) / min(ends)) ** 0.05)
    low, high = min(min(ends) / margin, max(ends) / 2), max(ends) * margin
    for firsts in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        rounds = (float(f"{first}e{power}") for power in range(-8, 3) for first in firsts)
        ticks = [tick for tick in rounds if low <= tick <= min(high, 100)]
        if len(ticks) <= 5:
            break
    axes.set_yscale("log")
    axes.minorticks_off()
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_ylim(low, high)
