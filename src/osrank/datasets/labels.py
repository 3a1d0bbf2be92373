"""From a table of labels to samples. Manifests and saved vectors share these columns."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Literal, get_args

import numpy as np

from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL, Dataset, Drop, ImageSource, Sample
from osrank.datasets.samples import BY_NAME, arrange, group_name
from osrank.datasets.settings import Point
from osrank.files.cells import is_missing, parse_numbers, plain_id, read_dates, read_numbers
from osrank.files.names import as_key
from osrank.files.tables import Table

POINTS: tuple[str, ...] = get_args(Point)

Role = Literal["", "gallery", "probe"]
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("gallery", "enrol", "enroll", "enrolled", "reference"), "gallery"),
    **dict.fromkeys(("probe", "query", "mated", "stranger"), "probe"),
}


def labelled_dataset(
    name: str,
    table: Table,
    keys: Sequence[str],
    subjects: Sequence[str],
    date_order: str,
    images: Sequence[ImageSource] | None = None,
) -> Dataset:
    """A sample for each row. Without `images`, a sample's vector is in the row of that number."""
    groups = _coded(table, "group", lambda cell: "" if is_missing(cell) else group_name(cell))
    conditions = _coded(table, "condition", lambda c: ORIGINAL if is_missing(c) else group_name(c))
    roles = _coded(table, "role", lambda cell: _role(table, cell))
    moments = read_dates(table, "date", date_order)
    landmarks = read_landmarks(table)
    ages, note = _ages(table, moments)
    samples, drops, rows = [], [], []
    for row, (key, subject, moment) in enumerate(zip(keys, subjects, moments, strict=True)):
        if not key or not subject:
            drops.append(Drop("row", table.where(row), "no subject" if key else "no path"))
            continue
        rows.append(row)
        samples.append(
            Sample(
                key,
                subject,
                image=images[row] if images else None,
                row=-1 if images else row,
                group=groups[row],
                date=moment.date() if moment else None,
                condition=conditions[row],
                role=roles[row] if conditions[row] == ORIGINAL else "probe",
                landmarks=landmarks[row],
            )
        )
    samples, repeats, notes = arrange(samples, [ages[row] for row in rows] if ages else None)
    return Dataset(name, samples, drops + repeats, [note, *notes])


def read_landmarks(table: Table) -> list[tuple[float, ...] | None]:
    """Each row's `x1, y1 ... x5, y5`, or None where a value is missing."""
    absent = [name for name in POINTS if name not in table]
    if {"x5", "y5"} <= set(absent):  # x1, y1, x2, y2 alone are a box
        return [None] * len(table)
    if absent:
        raise OsrankError(f"{table.path} has landmarks but no column {absent[0]!r}; add it")
    cells = [cell for name in POINTS for cell in table[name]]

    def where(cell: int) -> str:
        return f"{table.where(cell % len(table))}, column {POINTS[cell // len(table)]!r}"

    points = parse_numbers(cells, where).reshape(len(POINTS), -1).T
    whole = np.isfinite(points.sum(axis=1))
    return [tuple(row.tolist()) if ok else None for row, ok in zip(points, whole, strict=True)]


def clean_paths(cells: Sequence[str]) -> list[str]:
    """Paths in one spelling, without `./` or doubled slashes."""
    paths = map(as_key, cells)
    return [posixpath.normpath(p) if "./" in p or "//" in p else p for p in paths]


def clean_subjects(cells: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Subjects in one spelling. A spreadsheet turns `0045` into `45`, but the paths still know."""
    names = {cell: unicodedata.normalize("NFC", " ".join(cell.split())) for cell in set(cells)}
    spellings: defaultdict[str, set[str]] = defaultdict(set)
    for cell, start in set(zip(cells, map(_up_to_subject, paths), strict=True)):
        bare = plain_id(names[cell]).casefold()
        spellings[names[cell]].update(
            part for part in start.split("/") if part and plain_id(part).casefold() == bare
        )
    known = {name: found.pop() for name, found in spellings.items() if len(found) == 1}
    return [known.get(names[cell], names[cell]) for cell in cells]


def loose(name: str) -> str:
    """One spelling for joining two tables: `0045` is `45`, and `ANN LEE` is `Ann_Lee`."""
    return plain_id("_".join(as_key(name).casefold().split()))


def _up_to_subject(path: str) -> str:
    """The parts of a path that may name its subject: the folders, and a prefix before `_`."""
    folders, _, name = path.rpartition("/")
    prefix, underscore, _ = name.partition("_")
    return f"{folders}/{prefix}" if underscore else folders


def _coded(table: Table, name: str, meaning: Callable[[str], Any]) -> list[Any]:
    """A column of few distinct codes, each of which is interpreted once."""
    column = table.get(name)
    meanings = {cell: meaning(cell) for cell in dict.fromkeys(column)}
    return [meanings[cell] for cell in column]


def _role(table: Table, cell: str) -> Role:
    code = re.sub(r"\W", "", cell.lower())
    if not is_missing(cell) and code not in _ROLES:
        raise OsrankError(
            f"{table.where(table['role'].index(cell))}, column 'role': {cell[:40]!r} is unknown; "
            "write gallery or probe, or leave it empty"
        )
    return _ROLES.get(code, "")


def _ages(table: Table, moments: Sequence[datetime | None]) -> tuple[list[Any] | None, str]:
    """What orders a subject's samples, and a note that says so."""
    order = read_numbers(table, "order")
    undated = sum(moment is None for moment in moments)
    if undated == len(table) and np.isnan(order).all():
        return None, BY_NAME
    ranks = np.nan_to_num(order, nan=-np.inf).tolist()
    ages = [(moment or datetime.min, rank) for moment, rank in zip(moments, ranks, strict=True)]
    if undated == len(table):
        return ages, "There are no dates: a subject's most recent image has the highest order."
    note = "A subject's most recent image is the latest by date."
    return ages, f"{note} Rows with no date count as oldest: {undated}." if undated else note
