"""What a report is made of. All text is plain; each output format escapes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from matplotlib.axes import Axes

from osrank.metrics.intervals import Estimate
from osrank.report.wording import Levels, capital, levels_text, percent, without

INTERVALS = "The ranges are 95% intervals."
CLEAR_CHANGE = "Bold marks a difference whose 95% interval leaves out zero."


@dataclass(frozen=True)
class Entry:
    """One figure in a table."""

    text: str = "–"
    detail: str = ""
    values: Mapping[str, float | str] = field(default_factory=dict)  # CSV columns, by suffix.
    tone: str = ""  # "good" or "bad", where the intervals support that.
    interval: str = ""

    @property
    def small_print(self) -> list[str]:
        """The lines that are shown beneath the text."""
        return [line for line in (self.interval, self.detail) if line]


@dataclass(frozen=True)
class Row:
    labels: Sequence[str]
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Table:
    name: str  # Its exported files are named after this.
    title: str
    caption: str
    label_heads: Sequence[str]
    heads: Sequence[str]
    rows: Sequence[Row]
    folded: bool = False  # On a screen, the page hides it until the reader opens it.
    on_intervals: str = INTERVALS  # It ends the caption wherever intervals are shown.

    @property
    def whole_caption(self) -> str:
        shown = any(entry.interval for row in self.rows for entry in row.entries)
        return f"{self.caption} {self.on_intervals}" if shown else self.caption

    def without_intervals(self) -> "Table":
        rows = [Row(r.labels, [replace(e, interval="") for e in r.entries]) for r in self.rows]
        return replace(self, rows=rows)


@dataclass(frozen=True)
class Look:
    """How a series is drawn."""

    colour: str
    marker: str = ""  # In matplotlib's notation.
    dashes: tuple[float, ...] = ()  # Lengths on and off, in line widths.
    width: float = 1.1  # In points; 0 draws no line.


@dataclass(frozen=True)
class Panel:
    """One pair of axes. It can be drawn alone or beside others, at any width."""

    title: str
    x_label: str
    y_label: str
    draw: Callable[[Axes], None]
    rows: Sequence[str] = ()  # Names down the y axis, at 0, 1, 2 and so on.
    columns: Sequence[str] = ()  # Names along the x axis, likewise.


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    legend: Mapping[str, Look] = field(default_factory=dict)
    across: int = 2  # The most panels that stand side by side on the page.
    points: Callable[[], Table] | None = None  # Given where no table of the report holds them.


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Chart]  # A string is a paragraph.
    lead: str = ""  # The finding, shown in large type.

    @classmethod
    def of(cls, title: str, *blocks: str | Table | Chart | None) -> "Section | None":
        """Without the blocks that are None, and None if they all are."""
        return cls(title, [*filter(None, blocks)]) if any(blocks) else None


@dataclass(frozen=True)
class Chapter:
    name: str  # The names of its exported files start with this.
    title: str
    marks: Sequence[str]  # The warnings that go with each of its tables and figures.
    sections: Sequence[Section]


def rate_entry(estimate: Estimate | None, places: int = 1, *, best: bool = False) -> Entry:
    return _entry(estimate, places, False, "good" if best else "") if estimate else Entry()


def change_entry(change: Estimate | None, lower_is_better: bool, places: int = 1) -> Entry:
    """A difference in points, coloured where its interval leaves out zero.

    None stands for the reference, from which the differences are taken.
    """
    if change is None:
        return Entry("reference", values={"": 0})
    low, high = change.interval()
    tone = "" if low <= 0 <= high else "good" if (high < 0) == lower_is_better else "bad"
    return _entry(change, places, True, tone)


def _entry(estimate: Estimate, places: int, signed: bool, tone: str) -> Entry:
    low, high = estimate.interval()
    value, start, end = (percent(x, places, signed=signed) for x in (estimate.value, low, high))
    values = {"": estimate.value, "low": low, "high": high}
    return Entry(value, values=values, tone=tone, interval=f"{start} to {end}")


def pivot(
    name: str,
    title: str,
    caption: str,
    entries: Iterable[tuple[Levels, Entry]],
    across: Sequence[str],
    *,
    head: str = "unset",
    order: Sequence[str] = (),
    folded: bool = False,
    on_intervals: str = INTERVALS,
) -> Table:
    """The factors in `across` make the columns, and the rest the rows.

    Both keep the order of `entries`, unless `order` gives that of the columns' values.
    `head` names the column of the entries that have none of those factors.
    """
    grid: dict[Levels, dict[Levels, Entry]] = {}
    columns: dict[Levels, None] = {}
    for levels, entry in entries:
        column = tuple(level for level in levels if level[0] in across)
        columns[column] = None
        grid.setdefault(without(levels, *across), {})[column] = entry
    if order:
        columns = dict.fromkeys(sorted(columns, key=lambda column: order.index(column[0][1])))
    longest_first = sorted(grid, key=len, reverse=True)
    factors = list(dict.fromkeys(factor for row in longest_first for factor, _ in row))
    rows = [
        Row([dict(row).get(f, "") for f in factors], [found.get(c, Entry()) for c in columns])
        for row, found in grid.items()
    ]
    heads = [levels_text(column) or head for column in columns]
    label_heads = [factor_head(factor) for factor in factors]
    return Table(name, title, caption, label_heads, heads, rows, folded, on_intervals)


def points_table(points: Iterable[tuple[Levels, Mapping[str, float]]]) -> Table:
    """A row for each point of a figure: which line it is on, then its coordinates."""
    found = list(points)
    factors = list(dict.fromkeys(factor for line, _ in found for factor, _ in line))
    rows = [
        Row([dict(line).get(f, "") for f in factors], [Entry(values={"": x}) for x in at.values()])
        for line, at in found
    ]
    return Table("", "", "", [factor_head(f) for f in factors], list(found[0][1]), rows)


def text_table(
    name: str, title: str, caption: str, heads: Sequence[str], rows: Iterable[Sequence[str]]
) -> Table:
    return Table(name, title, caption, heads, [], [Row(row, []) for row in rows])


def factor_head(factor: str) -> str:
    """A setting keeps the spelling of its override."""
    return factor if "." in factor or "_" in factor else capital(factor)
