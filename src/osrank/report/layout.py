"""Fits text and tables into a width. Lengths are in ems of DejaVu Sans, a wide font."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from matplotlib.font_manager import findfont
from PIL import ImageFont

from osrank.report.blocks import Row, Table

_GAP = 1.1  # Between two columns.
_BOLD, SMALL = 1.12, 0.86  # The widths of these types, against the table's own.
# Where room is short, a column's text is wrapped rather than given more than this.
_WRAP_LABELS_AT, _WRAP_ENTRIES_AT = 6.5, 10.0
_LONGEST_WORD = 8.5  # A longer one can be broken.


@dataclass(frozen=True)
class Part:
    """A table's labels with as many of its columns as fit."""

    table: Table
    widths: list[float]  # Of each column, the labels first.


@lru_cache(maxsize=4096)
def width(text: str) -> float:
    return sum(map(_advance, text))


@cache
def _advance(character: str) -> float:
    is_square = unicodedata.east_asian_width(character) in "WF"  # The font lacks these.
    return 1.0 if is_square else _font().getlength(character) / 1000


@cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(findfont("DejaVu Sans"), 1000)


def pieces(text: str) -> list[str]:
    """The runs that no line break divides: words, and parts of long ones. They join to `text`."""
    found: list[str] = []
    for word in re.findall(r"\S+\s*|\s+", text):
        is_long = width(word.rstrip()) > _LONGEST_WORD
        for part in re.findall(r".+?(?:[_=,+/-]|\.(?!\d)|$)\s*", word) if is_long else [word]:
            found += _letters(part) if width(part.rstrip()) > _LONGEST_WORD else [part]
    return found


def _letters(word: str) -> list[str]:
    return [word[start : start + 4] for start in range(0, len(word), 4)]


def wrap(text: str, room: float, most: int | None = None) -> list[str]:
    """Its lines. To keep to `most` the middle is cut out, as names tend to differ at their ends."""
    lines = [""]
    for piece in pieces(text):
        if lines[-1] and width((lines[-1] + piece).rstrip()) > room + 1e-6:
            lines.append("")
        lines[-1] += piece
    lines = [line.strip() for line in lines]
    if most and len(text) > 3 and (len(lines) > most or max(map(width, lines)) > room):
        keep = int(min(len(text) - 2, most * room / 0.4))
        return wrap(f"{text[: keep // 2]}…{text[-((keep + 1) // 2) :]}", room, most)
    return lines


def even_size(count: int, most: int) -> int:
    """How many to a group, for the fewest groups of at most `most` and as even as can be."""
    return math.ceil(count / max(1, math.ceil(count / most)))


def fit(table: Table, room: float) -> list[Part]:
    """The fewest parts that each fit. Labels that would crowd out the figures share one column."""
    labels = len(table.label_heads)
    least, most = _column_widths(table)
    if table.heads and labels > 1 and _span(least) > room and _span(least[:labels]) > 0.6 * room:
        return fit(_with_labels_joined(table), room)
    for count in range(1, max(1, len(table.heads)) + 1):
        size = max(1, math.ceil(len(table.heads) / count))
        bands = [slice(at, at + size) for at in range(0, max(1, len(table.heads)), size)]
        if all(_span([*least[:labels], *least[labels:][band]]) <= room for band in bands):
            break
    parts = []
    for band in bands:
        rows = [Row(row.labels, row.entries[band]) for row in table.rows]
        lows, highs = ([*ends[:labels], *ends[labels:][band]] for ends in (least, most))
        parts.append(
            Part(replace(table, heads=table.heads[band], rows=rows), _shared(lows, highs, room))
        )
    return parts


def unwrapped_width(table: Table) -> float:
    """The table's width if only its heads are wrapped."""
    least, _ = _column_widths(table)
    bodies = [_widest(row.labels[i] for row in table.rows) for i in range(len(table.label_heads))]
    return _span([*map(max, bodies, least), *least[len(bodies) :]])


def one_line_width(table: Table) -> float:
    """The same with each entry's small print beside it."""
    columns = zip(*(row.entries for row in table.rows), strict=True)
    texts = (_widest(entry.text for entry in column) for column in columns)
    return unwrapped_width(table) + sum(_BOLD * text + _GAP for text in texts)


def abreast(table: Table, room: float) -> int:
    """How many entries to set on a line, where a row's labels stand above them."""
    least, _ = _column_widths(table)
    widest = max(least[len(table.label_heads) :], default=0)
    return even_size(len(table.heads), max(1, int(room / (widest + _GAP / 2))))


def _column_widths(table: Table) -> tuple[list[float], list[float]]:
    """The least that each column needs, and the most that it could use."""
    least, most = [], []
    for index, head in enumerate([*table.label_heads, *table.heads]):
        if index < len(table.label_heads):
            labels = {row.labels[index] for row in table.rows}
            body = _widest(labels)
            needed = max(min(body, _WRAP_LABELS_AT), *map(_longest_piece, labels | {""}))
        else:
            entries = [row.entries[index - len(table.label_heads)] for row in table.rows]
            small = _widest(line for entry in entries for line in entry.small_print)
            body = max(_BOLD * _widest(entry.text for entry in entries), SMALL * small)
            needed = min(body, _WRAP_ENTRIES_AT)
        heading = max(_longest_piece(head), min(width(head) / 2.5, _WRAP_ENTRIES_AT))
        least.append(max(needed, _BOLD * heading))  # A head may take about three lines.
        most.append(max(body, _BOLD * width(head), least[-1]))
    return least, most


def _shared(least: Sequence[float], most: Sequence[float], room: float) -> list[float]:
    """Spare room goes first to the columns that need little more."""
    widths, spare = list(least), max(0.0, room - _span(least))
    order = sorted(range(len(widths)), key=lambda index: most[index] - least[index])
    for served, index in enumerate(order):
        extra = min(most[index] - least[index], spare / (len(order) - served))
        widths[index] += extra
        spare -= extra
    return widths


def _with_labels_joined(table: Table) -> Table:
    def joined(labels: Sequence[str]) -> list[str]:
        return [" / ".join(label or "–" for label in labels)]

    rows = [Row(joined(row.labels), row.entries) for row in table.rows]
    return replace(table, label_heads=joined(table.label_heads), rows=rows)


def _longest_piece(text: str) -> float:
    return _widest(map(str.rstrip, pieces(text)))


def _widest(texts: Iterable[str]) -> float:
    return max(map(width, texts), default=0)


def _span(widths: Sequence[float]) -> float:
    return sum(widths) + _GAP * len(widths)
