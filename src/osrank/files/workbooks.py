"""The sheets of a workbook, as the rows of text that their CSV would hold."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from osrank.core.errors import OsrankError
from osrank.files.discovery import require_file
from osrank.files.images import file_stamp

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

Sheet = Sequence[Sequence[str]]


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
