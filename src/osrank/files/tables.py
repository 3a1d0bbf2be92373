"""The one table reader. Cells stay text, so `0000045` and `NA` are ids like any other."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.files.names import as_key
from osrank.files.rows import (
    Row,
    Split,
    is_workbook,
    likely_split,
    opening_rows,
    read_plain_rows,
    read_rows,
    require_one_sheet,
    splits,
)

_NUMBER = re.compile(r"[-+−]?[0-9.,]+([eE][-+]?[0-9]+)?|nan")


@dataclass(frozen=True)
class Table:
    """Columns of trimmed text under names such as `picture_num`; `table["path"]` is one."""

    path: Path
    columns: Mapping[str, Sequence[str]] = field(repr=False)
    lines: Sequence[int] = field(repr=False)  # where each row is in the file
    unit: str = "line"  # what `lines` counts: a file of arrays has rows

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Sequence[str]:
        return self.columns[name]

    def get(self, name: str) -> Sequence[str]:
        """A column, or empty cells if the table lacks it."""
        return self.columns.get(name) or [""] * len(self)

    def where(self, row: int) -> str:
        """`faces.csv, line 7`, for messages."""
        return f"{self.path}, {self.unit} {self.lines[row]}"


@dataclass(frozen=True)
class Header:
    """Where a table starts, and what its columns are called here."""

    path: Path
    split: Split
    row: Row
    names: list[str]


def read_table(
    path: Path, required: Sequence[str], mapped: Mapping[str, str] | None = None
) -> Table:
    """Read a table whose header holds the `required` names, with any title rows above it.

    `mapped` gives the file's own heading for a name, as in `{"subject": "Person ID"}`.
    """
    header = locate_header(path, required, mapped)
    return table_of(path, header.names, rows_below(path, header.split, header.row))


def locate_header(path: Path, required: Sequence[str], mapped: Mapping[str, str] | None) -> Header:
    names = {column_name(theirs): ours for ours, theirs in (mapped or {}).items()}
    wanted = {name for name in required if name not in names.values()} | set(names)
    found = find_headers(path, wanted)
    if not found:
        raise OsrankError(_missing_columns(path, wanted, None if mapped is None else names))
    require_one_sheet(path, (split for split, _ in found))
    split, (start, headings) = found[0]
    header = [
        names.get(name, "" if name in names.values() else name)
        for name in map(column_name, headings)
    ]
    return Header(path, split, (start, headings), header)


def no_rows(path: Path, each: str = "image") -> OsrankError:
    return OsrankError(f"{path} has a header but no rows; add a row for each {each}")


def read_table_or_list(path: Path, names: Sequence[str]) -> Table:
    """A table with these columns, or a list with no header whose first columns are these."""
    if find_headers(path, names):
        return read_table(path, names)
    blanks = likely_split(path) == " "
    rows = read_plain_rows(path)
    # The last column is a number in each such list, and in no title or header.
    rows = dropwhile(
        lambda row: not _NUMBER.fullmatch(row[1][-1]) or len(row[1]) < len(names), rows
    )
    table = table_of(path, names, (_fitted(path, row, len(names), blanks) for row in rows))
    if not len(table):
        raise OsrankError(f"{path} has no rows of {', '.join(names)}; check that it is that file")
    return table


def _fitted(path: Path, row: Row, width: int, blanks: bool) -> Row:
    line, cells = row
    while blanks and len(cells) > width and not _NUMBER.fullmatch(cells[1]):
        cells[:2] = [" ".join(cells[:2])]  # a path with a space in it
    if len(cells) < width:
        raise OsrankError(f"{path}, line {line} has {len(cells)} values, not {width}; correct it")
    return line, cells[:width]


def column_name(heading: str) -> str:
    """`Picture Num`, `picture-num` and `# PICTURE_NUM` are all `picture_num`."""
    return re.sub(r"[\W_]+", "_", as_key(heading).lower()).strip("_")


def find_headers(
    path: Path, names: Iterable[str], *, blanks: bool = True
) -> list[tuple[Split, Row]]:
    """The rows that hold all these column names, the likeliest header first, and how to split."""
    wanted = set(names)
    headers = [
        (split, row)
        for split in [*reversed(splits(path)), *[" "] * (blanks and not is_workbook(path))]
        for row in opening_rows(path, split)
        if wanted <= set(map(column_name, row[1]))
    ]
    # A title such as "Path, subject and date" may hold the names too, but blanks rarely delimit.
    return sorted(headers, key=lambda h: (h[0] == " ", -len(h[1][1]), h[1][0]))


def rows_below(path: Path, split: Split, header: Row) -> Iterator[Row]:
    """The rows under a header, as wide as it is. Files joined end to end repeat the header."""
    start, headings = header
    width = len(headings)
    for line, cells in dropwhile(lambda row: row[0] <= start, read_rows(path, split)):
        if len(cells) != width:
            if any(cells[width:]):
                raise OsrankError(
                    f"{path}, line {line} has {len(cells)} cells under {width} headings; "
                    f"put quotes around any cell that holds {split!r}"
                )
            cells = (cells + [""] * width)[:width]
        if cells != headings:
            yield line, cells


def table_of(path: Path, header: Sequence[str], rows: Iterable[Row]) -> Table:
    """Gather rows into columns; a column without a name is left out."""
    lines: list[int] = []
    cells: list[str] = []
    for line, row in rows:
        lines.append(line)
        cells += row
    columns: dict[str, list[str]] = {}
    for index, name in enumerate(header):
        column = cells[index :: len(header)]
        if name and columns.setdefault(name, column) != column:
            raise OsrankError(f"{path} has two columns named {name!r}; rename or remove one")
    return Table(path, columns, lines, "row" if is_workbook(path) else "line")


def _missing_columns(path: Path, wanted: set[str], ours: Mapping[str, str] | None) -> str:
    """`ours` gives the names behind mapped headings, and is None if headings cannot be mapped."""
    rows = [cells for split in splits(path) for _, cells in opening_rows(path, split)]
    if not rows:
        return f"{path} is empty; it needs a header with {', '.join(sorted(wanted))}"
    closest = max(rows, key=lambda row: (len(wanted & set(map(column_name, row))), len(row)))
    missing = sorted(wanted - set(map(column_name, closest)))
    fix = "add or correct the header"
    if ours is not None:
        settings = (f"dataset.columns.{ours.get(name, name)}=NAME" for name in missing)
        fix += f", or name your own heading with {' '.join(settings)}"
    return (
        f"{path} has no column {' or '.join(map(repr, missing))}, only "
        f"{', '.join(closest)[:200]!r}; {fix}"
    )
