"""Splitting a text file or a workbook into rows of cells, however it was saved."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from osrank.core.errors import OsrankError
from osrank.files.discovery import require_file
from osrank.files.images import file_stamp

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_ROW_LENGTH = 2**20  # characters; 4,096 numbers at full precision take a tenth of it
DELIMITERS = ("\t", ";", "|", ",")  # the comma comes last, as it may be a decimal mark
OPENING_ROWS = 50  # how far down a header may be

Row = tuple[int, list[str]]  # its line number and its cells
Sheet = Sequence[Sequence[str]]  # the text that its CSV would hold
Split = str | int  # one way to read a file: the delimiter of text, or the number of a sheet

_END = "\0"  # follows the last line; only an unclosed quote draws it into a cell
_FORCED_TEXT = re.compile(r'="(.*)"')  # how a CSV makes a spreadsheet keep leading zeros
_INVISIBLE = " \t\r\n\xa0\u202f\u200b\ufeff\x1a"

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_LENGTH))


class _QuoteError(OsrankError):
    """The quotes do not pair up, at least with this delimiter."""


def splits(path: Path) -> Sequence[Split]:
    """The ways in which a file may hold a table, apart from text with blanks between its cells."""
    return range(len(read_sheets(path))) if is_workbook(path) else DELIMITERS


def require_one_sheet(path: Path, found: Iterable[Split]) -> None:
    """Refuse to choose among sheets that all hold a table, since the others would be lost."""
    sheets = sorted({split for split in found if isinstance(split, int)})
    if len(sheets) > 1:
        names = " and ".join(repr(list(read_sheets(path))[sheet]) for sheet in sheets)
        raise OsrankError(
            f"{path} has a table on each of the sheets {names}; "
            "join them on one sheet, or hide all but one"
        )


def read_rows(path: Path, split: Split) -> Iterator[Row]:
    """The rows that are not empty, with trimmed cells. `" "` stands for any run of blanks."""
    return _sheet_rows(path, split) if isinstance(split, int) else _text_rows(path, split)


def _sheet_rows(path: Path, sheet: int) -> Iterator[Row]:
    for line, raw in enumerate(list(read_sheets(path).values())[sheet], 1):
        if any(cells := [cell.strip(_INVISIBLE) for cell in raw]):
            yield line, cells


def _text_rows(path: Path, delimiter: str) -> Iterator[Row]:
    lines = _lines(path)
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ").replace("\xa0", " ") for line in lines)
    reader = csv.reader(chain(lines, ["\n", _END]), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for raw in reader:
            cells, text = cleaned(raw), "".join(raw)
            if _END in text:
                if reader.line_num > start:
                    raise csv.Error("the file ends inside quotes")
                return
            if any(cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise _QuoteError(f"{path}, line {start}: {error}; look for an unclosed quote") from error


def cleaned(raw: list[str]) -> list[str]:
    """Cells without the blanks around them, or the formula that keeps their leading zeros."""
    cells = [cell.strip(_INVISIBLE) for cell in raw]
    return [_FORCED_TEXT.sub(r"\1", cell) for cell in cells] if '="' in "".join(cells) else cells


def read_plain_rows(path: Path) -> Iterator[Row]:
    """The rows of a file with no header and no comments (`#`), without empty cells at the end."""
    for line, cells in read_rows(path, likely_split(path)):
        while not cells[-1]:
            cells.pop()
        if not cells[0].startswith(("#", "sep=")):
            yield line, cells


def likely_split(path: Path) -> Split:
    """The one sheet, or the first delimiter that splits half of the opening rows; else blanks."""
    if is_workbook(path):
        if not splits(path):
            raise OsrankError(f"{path} is empty; check that it is the right file")
        require_one_sheet(path, splits(path))
        return 0
    for delimiter in DELIMITERS:
        widths = [len(cells) for _, cells in opening_rows(path, delimiter)]
        if widths and 2 * sum(width > 1 for width in widths) >= len(widths):
            return delimiter
    return " "


def opening_rows(path: Path, split: Split) -> list[Row]:
    """The first rows, as far as this delimiter, which may be the wrong one, can split them."""
    rows: list[Row] = []
    with suppress(_QuoteError):
        rows.extend(islice(read_rows(path, split), OPENING_ROWS))
    return rows


def _lines(path: Path) -> Iterator[str]:
    require_file(path)
    not_text = f"{path} is not UTF-8 text; save it as 'CSV UTF-8'"
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_LENGTH + 1), ""), 1):
                if "\0" in line:
                    raise OsrankError(not_text)
                if len(line) > MAX_ROW_LENGTH:
                    raise OsrankError(
                        f"{path}, line {number} is over {MAX_ROW_LENGTH:,} characters long; "
                        "give a table with one record a line"
                    )
                yield line
    except UnicodeDecodeError as error:
        raise OsrankError(not_text) from error


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def read_sheets(path: Path) -> dict[str, Sheet]:
    """The visible sheets that hold anything, by name. Each starts at the cell A1."""
    require_file(path)
    return _read_once(path, file_stamp(path))


@lru_cache(maxsize=1)  # a table is opened several times while its header is sought
def _read_once(path: Path, stamp: str | None) -> dict[str, Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    merges = path.suffix.lower() != ".ods"  # the library does not report those of OpenDocument
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = {
                sheet.name: _cells(workbook.get_sheet_by_name(sheet.name, load_merged_cells=merges))
                for sheet in workbook.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }
    except CalamineError as error:
        raise OsrankError(
            f"{path} is damaged, has a password or is no workbook; "
            "save it again without a password, as .xlsx or as 'CSV UTF-8'"
        ) from error
    return {name: rows for name, rows in sheets.items() if any(map(any, rows))}


def _cells(sheet: "CalamineSheet") -> Sheet:
    rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged downwards, as a subject's beside their photos, stands in each row.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _text(value: object) -> str:
    """A workbook keeps every number as a float, ids included."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
