"""Estimates with their intervals, drawn against a setting's values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from osrank.metrics.intervals import Estimate
from osrank.report.charts import Look, shorten

Series = tuple[Sequence[tuple[Any, Estimate]], Look]


def draw_series(
    axes: Axes, series: Sequence[Series], categories: list[str] | None, *, bars: bool
) -> None:
    """The values are numbers, unless `categories` lists them."""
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
