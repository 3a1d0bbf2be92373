"""Tables and figures as LaTeX floats, which fit the `article` class in one column or two."""

import math
import re
from collections.abc import Iterator, Sequence

from osrank.report import layout
from osrank.report.blocks import Chart, Entry, Table

# The article class at 10 pt, in points: a column of two, the text of one, and the text's height.
_COLUMN, _TEXT, _HEIGHT = 229, 345, 550
_LINE, _CAPTION_LINE = 10.5, 12  # In a table, which is set at 8 pt, and in a caption.
_EM, _CAPTION_EM = 7.0, 8.9  # What an em of `layout` comes to in Computer Modern, in the same two.
_MOST_WAITING = 12  # LaTeX can hold only so many floats that it has not yet placed.
_CONTINUED = " This is the first part."
_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*`"},  # A \\ would take these for its arguments.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "°": r"$^\circ$",
    }
)
# A cell of several lines, and the width to which a box shrinks if the line has no room for it.
_STACK = r"\def\stack#1#2#3{\begin{tabular}[#1]{@{}#2@{}}#3\end{tabular}}"
_AT_MOST = r"\def\atmost{\ifdim\width>\linewidth\linewidth\else\width\fi}"


def table_floats(table: Table, name: str, marks: Sequence[str]) -> str:
    """A table that is too wide or too long for a page is continued in further floats."""
    in_a_column = layout.unwrapped_width(table) <= _COLUMN / _EM
    room, kind = (_COLUMN, "table") if in_a_column else (_TEXT, "table*")
    caption = " ".join([f"{table.title}.", table.whole_caption, *marks])
    lines = int(_room_beside(caption + _CONTINUED, room) / _LINE)
    grids = [grid for part in layout.fit(table, room / _EM) for grid in _grids(part, lines)]
    caption += _CONTINUED if len(grids) > 1 else ""
    setup = [r"\footnotesize\setlength{\tabcolsep}{3.5pt}", _STACK]
    floats = [
        [_heading(table.title, caption, f"tab:{name}", "Table", index, marks), *setup, *grid]
        for index, grid in enumerate(grids)
    ]
    return _document(r"\usepackage{booktabs,graphicx}", kind, floats)


def figure_floats(chart: Chart, name: str, files: Sequence[str], marks: Sequence[str]) -> str:
    """`files` are the figure's sheets, which carry the marks too."""
    caption = _figure_caption(chart, marks) + (_CONTINUED if len(files) > 1 else "")
    floats = [
        [
            rf"\resizebox{{\atmost}}{{!}}{{\includegraphics{{{file}}}}}\par",
            _heading(chart.title, caption, f"fig:{name}", "Figure", index, []),
        ]
        for index, file in enumerate(files)
    ]
    return _document(r"\usepackage{graphicx}, and this folder in \graphicspath", "figure", floats)


def figure_height(chart: Chart, marks: Sequence[str]) -> float:
    """The inches that a page leaves for the figure, above its caption."""
    return _room_beside(_figure_caption(chart, marks) + _CONTINUED, _COLUMN) / 72.27


def _figure_caption(chart: Chart, marks: Sequence[str]) -> str:
    return " ".join([f"{chart.title}.", chart.caption, *marks])


def _room_beside(caption: str, width: float) -> float:
    lines = len(layout.wrap(f"Figure 10: {caption}", width / _CAPTION_EM))
    return max(_HEIGHT - _CAPTION_LINE * (lines + 3), _HEIGHT / 4)


def _heading(
    title: str, caption: str, label: str, noun: str, index: int, marks: Sequence[str]
) -> str:
    """The caption, or for a later float a line that refers to it."""
    if index:
        return rf"{noun}~\ref{{{label}}}, continued. {_breakable(' '.join(marks))}\par\medskip"
    return rf"\caption[{{{_escape(title)}}}]{{{_breakable(caption)}}}\label{{{label}}}\smallskip"


def _document(needs: str, kind: str, floats: Sequence[Sequence[str]]) -> str:
    lines = [f"% Needs {needs}"]
    for index, content in enumerate(floats):
        lines += [r"\clearpage"] if index and not index % _MOST_WAITING else []
        lines += [
            rf"\begin{{{kind}}}",
            r"\centering\sloppy" + _AT_MOST,
            *content,
            rf"\end{{{kind}}}",
        ]
    return "\n".join([*lines, ""])


def _grids(part: layout.Part, most: int) -> Iterator[list[str]]:
    """The part as tabulars of even length, each with at most that many lines of text."""
    table, widths = part.table, part.widths
    sides = "l" * len(table.label_heads) + "r" * len(table.heads)
    heads = [*map(_lines, [*table.label_heads, *table.heads], widths)]
    rows = [
        [
            *map(_lines, row.labels, widths),
            *map(_entry_lines, row.entries, widths[len(row.labels) :]),
        ]
        for row in table.rows
    ]
    most = max(1, most - _height(heads) - 1)
    total = sum(map(_height, rows))
    even = total / max(1, math.ceil(total / most))
    pages: list[list[list[list[str]]]] = [[]]
    for row in rows:
        used = sum(map(_height, pages[-1]))
        if used and (used + _height(row) > most or used > even):
            pages.append([])
        pages[-1].append(row)
    gap = r" \addlinespace[2pt]" if total > len(rows) else ""
    for page in pages:
        yield [
            rf"\resizebox{{\atmost}}{{!}}{{\begin{{tabular}}{{@{{}}{sides}@{{}}}}",
            r"\toprule",
            _row(heads, sides, "b"),
            r"\midrule",
            f"{gap}\n".join(_row(row, sides, "t") for row in page),
            r"\bottomrule",
            r"\end{tabular}}",
        ]


def _height(row: Sequence[Sequence[str]]) -> int:
    return max(map(len, row))


def _row(cells: Sequence[Sequence[str]], sides: str, level: str) -> str:
    def cell(lines: Sequence[str], side: str) -> str:
        text = r"\\".join(lines)
        return rf"\stack{{{level}}}{{{side}}}{{{text}}}" if len(lines) > 1 else text

    return " & ".join(map(cell, cells, sides)) + r" \\"


def _lines(text: str, room: float) -> list[str]:
    return [*map(_escape, layout.wrap(text, room))]


def _entry_lines(entry: Entry, room: float) -> list[str]:
    lines = [rf"\textbf{{{line}}}" if entry.tone else line for line in _lines(entry.text, room)]
    small = (line for text in entry.small_print for line in _lines(text, room / layout.SMALL))
    return [*lines, *(rf"{{\scriptsize {line}}}" for line in small)]


def _breakable(text: str) -> str:
    """With places at which a line can break inside a long word."""
    *firsts, last = map(_escape, layout.pieces(text) or [""])
    text = "".join(p if p.endswith(" ") else p + r"\allowbreak{}" for p in firsts) + last
    return text.replace("et al. ", r"et al.\ ")  # No sentence ends there.


def _escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_ESCAPES))  # Two hyphens would make a dash.
