"""Lays a chart's panels out, and renders them: singly for the page, or together for a paper.

Margins are set by hand, since matplotlib's automatic layout costs more than the rest of the report
together. Lengths are in inches.
"""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from osrank.report import layout
from osrank.report.blocks import Chart, Look, Panel
from osrank.report.charts import EM, FONT_SIZE, INK, MUTED, WARNING, line_style

COLUMN = 3.15  # An exported figure is as wide as a column of a two-column paper.
_PAGE = 7.2  # The text of a printed page.
_LINE = 1.25 * EM
_Y_TICKS, _RIGHT, _PAD = 0.4, 0.12, 0.07
# Panels across a column, and their height over their width. The first shape that fits is taken.
_SHAPES = ((1, 0.72), (1, 0.6), (1, 0.5), (1, 0.4), (2, 0.9))
_MOST_IN_A_HALF = 4  # A panel with more lines or names needs the whole column.
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "osrank",
    "pdf.fonttype": 42,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": FONT_SIZE,
    "text.color": INK,
    "axes.titlesize": FONT_SIZE,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e0e4ea",
    "grid.linewidth": 0.6,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.labelspacing": 0.25,
    "legend.columnspacing": 0.8,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.4,
}
_NO_DATES = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": {"CreationDate": None},
}


def panel_width(chart: Chart) -> float:
    """That of a panel on the page, where the browser sets as many side by side as fit."""
    return _PAGE / min(chart.across, 4)


def panels_as_svg(chart: Chart) -> list[str]:
    """Each panel alone, without the legend."""
    frame = _Frame.of(chart.panels, panel_width(chart), 1, aspect=0.7 if chart.across == 2 else 0.9)
    with _styled():
        return [_saved(_figure([panel], frame), "svg").decode() for panel in chart.panels]


def sheets(chart: Chart, marks: Sequence[str], height: float) -> list[dict[str, bytes]]:
    """The chart a column wide, as SVG and PDF. Panels beyond `height` start a new sheet."""
    stamp = layout.wrap(" ".join(marks), (COLUMN - 2 * _PAD) / EM, 4) if marks else []
    room = height - _Key.of(chart.legend, COLUMN).height - _LINE * len(stamp)
    count, first = len(chart.panels), chart.panels[0]
    is_plain = max(len(chart.legend), len(first.columns)) <= _MOST_IN_A_HALF and not first.rows
    can_pair = is_plain and count > 2
    for across, aspect in _SHAPES if can_pair else _SHAPES[:-1]:
        frame = _Frame.of(chart.panels, COLUMN, across, aspect)
        most = max(1, int(room / max(map(frame.height, chart.panels))))
        if count <= most * across:
            break
    size = across * layout.even_size(math.ceil(count / across), most)
    groups = (chart.panels[at : at + size] for at in range(0, count, size))
    with _styled():
        drawn = (_figure(group, frame, chart.legend, stamp) for group in groups)
        return [{form: _saved(figure, form) for form in _NO_DATES} for figure in drawn]


def marker_outline(look: Look) -> str:
    """The marker as the points of an SVG polygon, in points from its centre."""
    marker = MarkerStyle(look.marker)
    (corners,) = marker.get_path().to_polygons(marker.get_transform() + Affine2D().scale(45))
    return " ".join(f"{x / 10:z.1f},{-y / 10:z.1f}" for x, y in np.asarray(corners))


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A browser has its own fonts.
        yield


def _saved(figure: Figure, form: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=form, metadata=_NO_DATES[form])
    return content.getvalue()


@dataclass(frozen=True)
class _Frame:
    """The margins that a chart's panels share, so that they line up."""

    width: float  # Of the whole figure.
    across: int
    edge: float  # The figure's left margin, for the label of the y axis.
    left: float  # Each panel's, for its ticks.
    top: float
    foot: float  # For the ticks of the x axis.
    bottom: float  # For those and its label.
    aspect: float
    row: float  # The height of a named row.

    @classmethod
    def of(cls, panels: Sequence[Panel], width: float, across: int, aspect: float) -> "_Frame":
        edge = _LINE + 0.02 if any(panel.y_label for panel in panels) else 0.02
        rows = [_row_name(name, width) for panel in panels for name in panel.rows]
        names = [layout.width(line) for lines in rows for line in lines]
        left = EM * max(names) + 0.1 if rows else _Y_TICKS
        row = _LINE * max(map(len, rows), default=0) + 0.04
        frame = cls(width, across, edge, left, 0, 0, 0, aspect, row)
        top = _PAD + max(_LINE * len(frame.caption(panel.title)) for panel in panels) + 0.05
        foot = max(frame.column_names(panel)[2] for panel in panels) + _PAD
        bottom = foot + max(_LINE * len(frame.caption(panel.x_label)) for panel in panels) + _PAD
        return cls(width, across, edge, left, top, foot, bottom, aspect, row)

    @property
    def step(self) -> float:
        return (self.width - self.edge) / self.across

    @property
    def plot_width(self) -> float:
        return self.step - self.left - _RIGHT

    def plot_height(self, panel: Panel) -> float:
        return self.row * len(panel.rows) if panel.rows else self.aspect * self.plot_width

    def height(self, panel: Panel) -> float:
        return self.top + self.plot_height(panel) + self.bottom

    def caption(self, text: str) -> list[str]:
        """The lines of a title or label, which is centred on the plot."""
        return layout.wrap(text, (self.plot_width + 2 * _RIGHT - 0.04) / EM, 4) if text else []

    def column_names(self, panel: Panel) -> tuple[list[str], int, float]:
        """The names, their slant in degrees, and the height that they take."""
        cell = self.plot_width / max(1, len(panel.columns))
        level = [layout.wrap(name, (cell - 0.04) / EM) for name in panel.columns]
        lines = max(map(len, level), default=1)
        if lines <= 2 and all(EM * layout.width(line) < cell for name in level for line in name):
            return ["\n".join(name) for name in level], 0, _LINE * lines
        slant = 45 if cell > 1.4 * EM else 90
        room = min(1.2, 1.4 * (self.edge + self.left + cell / 2 - _PAD))
        names = [layout.wrap(name, room / EM, 1)[0] for name in panel.columns]
        longest = EM * max(map(layout.width, names))
        return names, slant, longest * math.sin(math.radians(slant)) + 0.7 * EM


def _row_name(name: str, width: float) -> list[str]:
    return layout.wrap(name, 0.48 * width / EM, 2)


@dataclass(frozen=True)
class _Key:
    """The legend's names, and how they are set."""

    names: list[str]
    across: int
    height: float

    @classmethod
    def of(cls, legend: Mapping[str, Look], width: float) -> "_Key":
        room, sample = (width - 2 * _PAD) / EM, 3.0
        names = [layout.wrap(name, room - sample, 2) for name in legend]
        widest = max((layout.width(line) for name in names for line in name), default=0)
        across = max(1, int((room + 0.8) / (widest + sample + 0.8)))
        lines = math.ceil(len(names) / across) if across > 1 else sum(map(len, names))
        return cls(["\n".join(name) for name in names], across, 1.04 * _LINE * lines)


def _figure(
    panels: Sequence[Panel],
    frame: _Frame,
    legend: Mapping[str, Look] | None = None,
    stamp: Sequence[str] = (),
) -> Figure:
    """From the top: the stamp, the legend, and the panels row by row."""
    key, width = _Key.of(legend or {}, frame.width), frame.width
    rows = [panels[at : at + frame.across] for at in range(0, len(panels), frame.across)]
    below = _LINE * len(stamp) + 0.03
    height = below + key.height + sum(frame.height(row[0]) for row in rows)
    figure = Figure(figsize=(width, height))
    if stamp:
        figure.text(0.5, 1 - 0.02 / height, "\n".join(stamp), ha="center", va="top", color=WARNING)
    if legend:
        samples = [Line2D([], [], **line_style(look)) for look in legend.values()]
        anchor = (0.5, 1 - below / height)
        figure.legend(
            samples, key.names, loc="upper center", bbox_to_anchor=anchor, ncols=key.across
        )
    below += key.height
    for row in rows:
        for column, panel in enumerate(row):
            _draw(figure, frame, panel, column, height - below - frame.height(panel))
        below += frame.height(row[0])
    return figure


def _draw(figure: Figure, frame: _Frame, panel: Panel, column: int, bottom: float) -> None:
    across, up = figure.get_size_inches()
    left, width = frame.edge + column * frame.step + frame.left, frame.plot_width
    bottom, height = bottom + frame.bottom, frame.plot_height(panel)
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    axes.set_title("\n".join(frame.caption(panel.title)))
    axes.set_xlabel("\n".join(frame.caption(panel.x_label)))
    axes.set_ylabel("" if column else panel.y_label)
    # Placing the labels here spares measuring the ticks.
    axes.xaxis.set_label_coords(0.5, -frame.foot / height)
    axes.yaxis.set_label_coords(-frame.left / width, 0.5)
    panel.draw(axes)
    if panel.rows:
        names = ["\n".join(_row_name(name, frame.width)) for name in panel.rows]
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
    if panel.columns:
        names, slant, _ = frame.column_names(panel)
        shown = range(0, len(names), math.ceil(len(names) * EM / width))
        labels = [tick.label1 for tick in axes.set_xticks(shown, [names[at] for at in shown])]
        for label in labels if slant else ():
            label.set(rotation=slant, rotation_mode="anchor", ha="right", va="center")
        axes.set_xlim(-0.5, len(names) - 0.5)
        axes.xaxis.grid(False)
