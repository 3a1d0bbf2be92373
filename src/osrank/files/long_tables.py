"""Tables of millions of rows, read into arrays. The result is what `read_table` would give."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Floats
from osrank.core.errors import OsrankError
from osrank.core.hardware import batches
from osrank.files.cells import read_numbers
from osrank.files.rows import cleaned, is_workbook
from osrank.files.tables import Header, no_rows, rows_below, table_of

MAX_ROWS = 50_000_000
_ROWS_AT_ONCE, _BYTES_AT_ONCE, _READS_IN_A_BLOCK = 100_000, 2**22, 32
_NULLS = ["", "NA", "N/A", "NULL", "None"]

Codes = npt.NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of text: its distinct `values` as they first occur, and the one in each row."""

    values: list[str]
    codes: Codes

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Coded":
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(cell, len(places)) for cell in cells], np.int32)
        return cls(list(places), codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.values, self.codes[rows])

    def mapped(self, change: Callable[[str], str]) -> "Coded":
        """With each distinct value changed. Those that become equal are merged."""
        return Coded.of(map(change, self.values))[self.codes]

    def filled(self) -> npt.NDArray[np.bool_]:
        """Which rows are not empty."""
        return np.array(list(map(bool, self.values)), bool)[self.codes]

    def texts(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


@dataclass(frozen=True, eq=False)
class LongTable:
    texts: dict[str, Coded]
    numbers: dict[str, Floats]  # NaN where a cell has no value
    where: Callable[[int], str]  # a row's place in the file, for messages


class _IrregularError(ValueError):
    """The file needs the careful reader, which mends it or names the line."""


# Some rows: each text column, and each column of numbers.
_Block = tuple[dict[str, Coded], dict[str, Floats]]


def read_long_table(header: Header, texts: Sequence[str], numbers: Sequence[str]) -> LongTable:
    """Those of these columns that the table has. `texts[0]` must be one of them."""
    path = header.path
    texts, numbers = ([name for name in each if name in header.names] for each in (texts, numbers))

    def where(row: int) -> str:
        line, _ = next(islice(rows_below(path, header.split, header.row), row, None))
        return f"{path}, {'row' if is_workbook(path) else 'line'} {line}"

    if not is_workbook(path):
        lines, quotes = _count(path)
        require_few_rows(path, lines - header.row[0])
        with suppress(ValueError, KeyError):  # which PyArrow's errors are
            if quotes % 2 == 0:
                return LongTable(*_joined(path, _regular_blocks(header, texts, numbers)), where)
    return LongTable(*_joined(path, _careful_blocks(header, texts, numbers)), where)


def require_few_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise OsrankError(
            f"{path} has {rows:,} scores, and the limit is {MAX_ROWS:,}; "
            "keep the top 50 to 200 candidates of each probe, or fewer probes"
        )


def _count(path: Path) -> tuple[int, int]:
    """The lines, and the quotes."""
    lines = quotes = 0
    with path.open("rb") as file:
        while block := file.read(_BYTES_AT_ONCE):
            lines += block.count(b"\n") or block.count(b"\r")
            quotes += block.count(b'"') if b'"' in block else 0
    return lines, quotes


def _regular_blocks(header: Header, texts: list[str], numbers: list[str]) -> Iterator[_Block]:
    """Through PyArrow, which is ten times as fast, but takes only a table without blemishes."""
    import pyarrow as pa
    from pyarrow import csv

    line, headings = header.row
    if any(header.names.count(name) > 1 for name in (*texts, *numbers)):
        raise _IrregularError
    heading = dict(zip(header.names, headings, strict=True))
    types = {heading[name]: pa.string() for name in texts}
    types |= {heading[name]: pa.float64() for name in numbers}

    def coded(column: Any) -> Coded:
        column = column.combine_chunks().dictionary_encode()
        values = column.dictionary.to_pylist()
        if any(mark in "".join(values) for mark in '"\0'):
            raise _IrregularError
        return Coded(cleaned(values), column.indices.to_numpy())

    with header.path.open("rb") as file:
        reader = csv.open_csv(
            file,
            csv.ReadOptions(use_threads=False, block_size=_BYTES_AT_ONCE, skip_rows=line - 1),
            csv.ParseOptions(delimiter=header.split, newlines_in_values=True),
            csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=_NULLS),
        )
        # Python handles each distinct value of a block, so the larger the block, the less often.
        for block in map(pa.Table.from_batches, batches(reader, _READS_IN_A_BLOCK)):
            columns = {name: coded(block[heading[name]]) for name in texts}
            if "" in columns[texts[0]].values:  # the row may be empty, and so not count
                raise _IrregularError
            yield columns, {name: np.array(block[heading[name]], np.float64) for name in numbers}
    pa.default_memory_pool().release_unused()


def _careful_blocks(header: Header, texts: list[str], numbers: list[str]) -> Iterator[_Block]:
    for rows in batches(rows_below(header.path, header.split, header.row), _ROWS_AT_ONCE):
        table = table_of(header.path, header.names, rows)
        columns = {name: Coded.of(table[name]) for name in texts}
        yield columns, {name: read_numbers(table, name) for name in numbers}


def _joined(path: Path, blocks: Iterator[_Block]) -> _Block:
    if (first := next(blocks, None)) is None:
        raise no_rows(path, "score")
    places = {name: defaultdict[str, int](count().__next__) for name in first[0]}
    pieces: defaultdict[str, list[npt.NDArray[Any]]] = defaultdict(list)
    for texts, numbers in chain([first], blocks):
        for name, column in texts.items():
            codes = np.fromiter(map(places[name].__getitem__, column.values), np.int32)
            pieces[name].append(codes[column.codes])
        for name, values in numbers.items():
            pieces[name].append(values)
    whole: Mapping[str, Any] = {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}
    columns = {name: Coded(list(own), whole[name]) for name, own in places.items()}
    return columns, {name: whole[name] for name in first[1]}
