"""Numbers and missing values in a table's cells."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from osrank.core.arrays import Floats
from osrank.core.errors import OsrankError
from osrank.files.tables import Table

_MISSING = frozenset({"", "null", "na", "n/a", "#n/a", "nan", "nat", "none", "-", "\\n", "<na>"})
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+")
_WHOLE = re.compile(r"'?\+?0*([0-9]{1,100})(?:[.,]0{1,2})?")
_TYPOGRAPHY = str.maketrans("\u2212", "-", " \xa0\u202f'\u2019")


def is_missing(cell: str) -> bool:
    """Whether a cell says "no value". Not for ids, where `NA` may be a name."""
    return cell.lower() in _MISSING


def plain_id(cell: str) -> str:
    """`0045` and `45.0` are `45`, as a spreadsheet may have made one from the other."""
    whole = _WHOLE.fullmatch(cell)
    return whole[1] if whole else cell


def read_numbers(table: Table, name: str) -> Floats:
    """A column as numbers, with NaN where it has no value."""
    return parse_numbers(table[name], lambda row: f"{table.where(row)}, column {name!r}")


def parse_numbers(cells: Sequence[str], where: Callable[[int], str]) -> Floats:
    """Cells that share one decimal mark, a point or a comma. `where` names one in a message."""
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        texts = [cell.translate(_TYPOGRAPHY) for cell in cells]
    mark = _decimal_mark(texts, where)
    numbers = np.empty(len(texts))
    for index, text in enumerate(texts):
        try:
            numbers[index] = math.nan if is_missing(text) else _number(text, mark)
        except ValueError:
            raise OsrankError(
                f"{where(index)}: {cells[index][:40]!r} is not a number like 12{mark}5; correct it"
            ) from None
    return numbers


def _decimal_mark(texts: Sequence[str], where: Callable[[int], str]) -> str:
    commas = [index for index, text in enumerate(texts) if text.rfind(",") > text.rfind(".")]
    if any(not _GROUPED.fullmatch(texts[index]) for index in commas):
        return ","
    if commas and not any("." in text for text in texts):
        raise OsrankError(
            f"{where(commas[0])}: the comma in {texts[commas[0]]!r} may mark decimals or "
            "thousands; save the numbers with a decimal point and no thousands separator"
        )
    return "."


def _number(text: str, mark: str) -> float:
    whole, _, fraction = text.partition(mark)
    separator = "." if mark == "," else ","
    if separator in whole and not _GROUPED.fullmatch(whole.replace(separator, ",")):
        raise ValueError(text)
    whole = whole.replace(separator, "")
    return float(f"{whole}.{fraction}" if fraction else whole)
