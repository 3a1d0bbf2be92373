"""Dates in a table's column: one format for the whole column, never a guess for each row."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta

from osrank.core.errors import OsrankError
from osrank.files.numbers import is_missing
from osrank.files.tables import Table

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


def read_dates(
    table: Table, name: str, order: str = "auto", witnesses: Iterable[str] = ()
) -> list[datetime | None]:
    """A column as dates and times of day, with None where it has no value.

    `order` is auto, dmy, mdy or ymd. `witnesses` are other dates in the same file, which may
    show whether the day or the month comes first.
    """
    column = table[name]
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
        fitting = _confirmed(fitting, (_readings(cell, order) for cell in set(witnesses)))
    for cell, found in readings.items():
        if len({found[candidate] for candidate in fitting}) > 1:
            raise fault(
                cell,
                "may have the day or the month first; set dataset.date_order=dmy or "
                "dataset.date_order=mdy, or write dates like 2004-05-26",
            )
    return [readings[cell][fitting[0]] if cell in readings else None for cell in column]


def _confirmed(orders: list[str], witnesses: Iterable[Mapping[str, datetime]]) -> list[str]:
    """The one order that the witnesses allow, or else all of them."""
    proven = {next(iter(found)) for found in witnesses if len(found) == 1} & set(orders)
    return list(proven) if len(proven) == 1 else orders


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
