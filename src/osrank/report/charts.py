"""The look of the figures, and their rendering.

Margins and ticks are set by hand, since matplotlib's automatic layout costs more than the rest of
the report together.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from osrank.metrics.intervals import Estimate
from osrank.report.blocks import Chart

Look = dict[str, Any]  # The properties of a line.

WIDTH = 10.0  # In inches.
INK, MUTED, ACCENT, WARNING = "#1c2430", "#8a94a3", "#0072b2", "#b4500a"
# Okabe and Ito's colours, which stay apart under colour blindness, and two more.
_COLOURS = (ACCENT, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", MUTED, "#7f52c7", INK)
_MARKERS = "osD^v"
_DASHES = ("-", "--", ":", "-.")
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "osrank",
    "pdf.fonttype": 42,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8.5,
    "text.color": INK,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
}
_NO_DATES = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}
Series = tuple[Sequence[tuple[Any, Estimate]], Look]


def render(chart: Chart, marks: Sequence[str], form: str) -> bytes:
    """As "svg" or "pdf", with the marks stamped along the top."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has its own fonts.
        figure = chart.draw()
        stamp = shorten("  ".join(marks), 165)
        top = 1 - 0.04 / figure.get_figheight()
        figure.text(0.995, top, stamp, ha="right", va="top", size=7.5, color=WARNING)
        content = io.BytesIO()
        figure.savefig(content, format=form, metadata=_NO_DATES[form])
    return content.getvalue()


def shorten(text: str, most: int) -> str:
    """Cut out the middle, since names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def look(index: int) -> Look:
    """The colour, marker and dashes of a figure's `index`th series."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(_COLOURS) % len(_DASHES)],
    }


def panels(
    titles: Sequence[str],
    x_label: str,
    y_label: str,
    legend: Mapping[str, Look],
    columns: int = 0,
    shared_y: bool = True,
) -> tuple[Figure, list[Axes]]:
    """Small multiples under one legend. With `shared_y`, give them all the same y ticks."""
    columns = columns if 2 <= columns <= 5 else math.ceil(len(titles) / math.ceil(len(titles) / 4))
    rows = math.ceil(len(titles) / columns)
    names = [shorten(name, 70) for name in legend]
    per_row = max(1, int(WIDTH / (0.75 + 0.072 * max(map(len, names), default=0))))
    top = 0.3 + 0.19 * math.ceil(len(names) / per_row)
    step = min((WIDTH - 0.7) / columns, 7.0)
    left = 0.7 + (WIDTH - 0.7 - step * columns) / 2
    wrapped = [textwrap.wrap(shorten(title, int(25 * step)), int(13 * step)) for title in titles]
    heading = 0.12 + 0.15 * max(map(len, wrapped))
    plot = min(0.72 * step, 2.8)
    height = top + rows * (heading + plot + 0.28) + 0.28
    gap = 0.25 if shared_y else 0.6
    figure = Figure(figsize=(WIDTH, height))
    axes = []
    for index, title in enumerate(wrapped):
        row, column = divmod(index, columns)
        bottom = height - top - (row + 1) * (heading + plot) - row * 0.28
        axes.append(place(figure, left + column * step, bottom, step - gap, plot))
        axes[-1].set_title("\n".join(title))
        axes[-1].tick_params(labelleft=column == 0 or not shared_y)
    figure.supxlabel(x_label, x=0.525, y=0.08 / height, size=9)
    figure.supylabel(y_label, x=(left - 0.62) / WIDTH, y=(height - top + 0.3) / 2 / height, size=9)
    if legend:
        handles = [Line2D([], [], **style) for style in legend.values()]
        anchor = (0.5, 1 - 0.12 / height)
        figure.legend(handles, names, loc="upper center", bbox_to_anchor=anchor, ncols=per_row)
    return figure, axes


def share_y(panels: Sequence[Axes]) -> None:
    """Give percentages one scale, which spans all that these panels hold."""
    ends = [end for axes in panels for end in axes.dataLim.intervaly if math.isfinite(end)] or [0]
    low, high = min(ends), max(ends)
    margin = max(0.05 * (high - low), 0.5 - (high - low) / 2)
    ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(low - margin, high + margin)
    ticks = [tick for tick in ticks if max(low - margin, 0) <= tick <= min(high + margin, 100)]
    for axes in panels:
        axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_ylim(low - margin, high + margin)


def place(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Axes at a place given in inches."""
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_label_coords(0.5, -0.42 / height)  # This spares measuring the tick labels.
    return axes


def draw_series(
    axes: Axes, series: Sequence[Series], categories: list[str] | None, *, bars: bool
) -> None:
    """Draw estimates against a setting's values, which are numbers or else `categories`."""
    values = sorted({value for points, _ in series for value, _ in points})
    if not values:
        return
    if categories:
        _category_axis(axes, categories)
    else:
        _number_axis(axes, values)
    for index, (points, look) in enumerate(series):
        aside = index - (len(series) - 1) / 2 if bars else 0
        places, estimates = zip(*sorted(points, key=lambda point: point[0]), strict=True)
        if categories:
            xs = np.array([categories.index(place) for place in places]) + 0.7 * aside / len(series)
        elif axes.get_xscale() == "log":
            xs = np.array(places) * (values[-1] / values[0]) ** (0.007 * aside)
        else:
            xs = np.array(places) + (values[-1] - values[0]) * 0.007 * aside
        if bars:
            lows, highs = 100 * np.array([estimate.interval() for estimate in estimates]).T
            axes.vlines(xs, lows, highs, look["color"], alpha=0.4, linewidth=1)
        axes.plot(xs, [100 * estimate.value for estimate in estimates], **look)


def _category_axis(axes: Axes, categories: list[str]) -> None:
    room = max(5, int(150 * axes.get_position().width / len(categories)))
    axes.set_xticks(range(len(categories)), [shorten(category, room) for category in categories])
    axes.set_xlim(-0.5, len(categories) - 0.5)
    axes.xaxis.grid(False)


def _number_axis(axes: Axes, values: list[float]) -> None:
    """Logarithmic where the steps grow over a wide range, with a tick at each value that fits."""
    most = int(24 * axes.get_position().width) + 2
    steps = np.diff(values)
    if 0 < 6 * values[0] <= values[-1] and len(steps) > 1 and steps[-1] > 2 * steps[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
    elif len(values) > most:
        axes.xaxis.set_major_locator(MaxNLocator(most - 1))
        return
    ticks = values[:: -(-len(values) // most)]
    axes.set_xticks(ticks, [f"{tick:.7g}" for tick in ticks])
