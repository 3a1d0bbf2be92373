"""What a table's cells mean: numbers, dates and missing values.

A column has one format throughout, so nothing is guessed row by row.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta

import numpy as np

from osrank.core.arrays import Floats
from osrank.core.errors import OsrankError
from osrank.files.tables import Table

_MISSING = frozenset({"", "null", "na", "n/a", "#n/a", "nan", "nat", "none", "-", "\\n", "<na>"})
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+")
_WHOLE = re.compile(r"'?\+?0*([0-9]{1,100})(?:[.,]0{1,2})?")
_TYPOGRAPHY = str.maketrans("\u2212", "-", " \xa0\u202f'\u2019")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(
    r"(?:t|,?\s+(?:at\s+)?)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt|[+-]\d\d:?\d\d)?$"
)
_DECORATION = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b")
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)")
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")  # a spreadsheet's count of days
_SERIAL_ZERO = datetime(1899, 12, 30)
_ORDERS = ("ymd", "mdy", "dmy", "serial")


def is_missing(cell: str) -> bool:
    """Whether a cell says "no value". Not for ids, where `NA` may be a name."""
    return cell.lower() in _MISSING


def plain_id(cell: str) -> str:
    """`0045` and `45.0` are `45`, as a spreadsheet may have made one from the other."""
    whole = _WHOLE.fullmatch(cell)
    return whole[1] if whole else cell


def read_numbers(table: Table, name: str) -> Floats:
    """A column as numbers, with NaN where it has no value or the table lacks it."""
    if name not in table:
        return np.full(len(table), np.nan)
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


def read_dates(
    table: Table, name: str, order: str = "auto", witnesses: Iterable[str] = ()
) -> list[datetime | None]:
    """A column as dates and times of day, with None where it has no value.

    `order` is auto, dmy, mdy or ymd. `witnesses` are other dates in the same file, which may
    show whether the day or the month comes first.
    """
    column = table.get(name)
    readings = {cell: _readings(cell, order) for cell in dict.fromkeys(column)}
    readings = {cell: found for cell, found in readings.items() if not is_missing(cell)}

    def fault(cell: str, problem: str) -> OsrankError:
        return OsrankError(
            f"{table.where(column.index(cell))}, column {name!r}: {cell[:40]!r} {problem}"
        )

    fitting = list(_ORDERS)
    for cell, found in readings.items():
        if not found:
            hint = "" if order == "auto" else f" in dataset.date_order={order}"
            raise fault(cell, f"is not a date{hint}; write it like 2004-05-26")
        fitting = [candidate for candidate in fitting if candidate in found]
        if not fitting:
            raise fault(cell, "is not in the format of the dates above it; use one throughout")
    if len(fitting) > 1:
        witnessed = (_readings(cell, order) for cell in set(witnesses))
        proven = {next(iter(found)) for found in witnessed if len(found) == 1} & set(fitting)
        if len(proven) == 1:
            fitting = list(proven)
    for cell, found in readings.items():
        if len({found[candidate] for candidate in fitting}) > 1:
            raise fault(
                cell,
                "may have the day or the month first; set dataset.date_order=dmy or "
                "dataset.date_order=mdy, or write dates like 2004-05-26",
            )
    return [readings[cell][fitting[0]] if cell in readings else None for cell in column]


def _readings(cell: str, order: str) -> dict[str, datetime]:
    """What the cell means in each format that it fits."""
    text = cell.lower().lstrip("'")
    if len(text) > 60:
        return {}
    if _SERIAL.fullmatch(text):
        return {"serial": _SERIAL_ZERO + timedelta(days=float(text.replace(",", ".")))}
    text, clock = _split_time(_DECORATION.sub("", text))
    compact = _COMPACT.fullmatch(text)
    parts = list(compact.groups()) if compact else re.findall(r"[0-9]+|[^\W\d]+", text)
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdigit():
        orders = ["ymd"]
    elif order == "auto" or not all(map(str.isdigit, parts)):
        orders = ["mdy", "dmy"]
    else:
        orders = [order]
    days = {each: _day(**dict(zip(each, parts, strict=True))) for each in orders}
    return {each: day + clock for each, day in days.items() if day}


def _split_time(text: str) -> tuple[str, timedelta]:
    """The date's text and the time of day. A time zone is ignored."""
    time = _TIME.search(text)
    if not time:
        return text, timedelta()
    hours = int(time[1]) % 12 + 12 * (time[4] == "p") if time[4] else int(time[1]) % 24
    clock = timedelta(hours=hours, minutes=int(time[2]), seconds=int(time[3] or 0))
    return text[: time.start()], clock


def _day(y: str, m: str, d: str) -> datetime | None:
    try:
        month = int(m) if m.isdigit() else _MONTHS.index(m[:3]) + 1
        year = int(y)
        if len(y) == 2:  # no photo is from the future, so 65 is 1965
            year += 2000 if 2000 + year <= date.today().year else 1900
        return datetime(year, month, int(d)) if 1800 <= year < 3000 else None
    except (ValueError, OverflowError):
        return None
