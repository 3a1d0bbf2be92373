"""What a report is made of. All text is plain; each output format escapes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from osrank.metrics.intervals import Estimate
from osrank.report.wording import Levels, capital, levels_text, percent, without


@dataclass(frozen=True)
class Entry:
    """One figure in a table."""

    text: str = "–"
    detail: str = ""  # Shown beneath, in small type.
    values: Mapping[str, float | str] = field(default_factory=dict)  # CSV columns, by suffix.
    tone: str = ""  # "good" or "bad", where the intervals support that.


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
    folded: bool = False  # The page hides it until the reader opens it.


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    draw: Callable[[], Figure]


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
    return Entry(value, f"{start} to {end}", {"": estimate.value, "low": low, "high": high}, tone)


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
    return Table(name, title, caption, [factor_head(f) for f in factors], heads, rows, folded)


def text_table(
    name: str, title: str, caption: str, heads: Sequence[str], rows: Iterable[Sequence[str]]
) -> Table:
    return Table(name, title, caption, heads, [], [Row(row, []) for row in rows])


def factor_head(factor: str) -> str:
    """A setting keeps the spelling of its override."""
    return factor if "." in factor or "_" in factor else capital(factor)
