"""Tables that say whose each probe and candidate of a score file is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.datasets.labels import loose
from osrank.datasets.saved import read_label_list
from osrank.datasets.vector_files import LABEL_NAMES
from osrank.files.names import as_key
from osrank.files.tables import Table, find_headers, read_table

# What a table of subjects may call the column of names, besides `probe` or `candidate`.
_IDS = {"probe": ("searchid", "search_id"), "candidate": ("templateid", "template_id", "template")}
_ANY_ID = (*LABEL_NAMES["key"], *LABEL_NAMES["path"], *LABEL_NAMES["name"])


@dataclass(frozen=True)
class SubjectTable:
    """A table of names, which gives each one's subject, and perhaps a group and a condition."""

    table: Table
    names: Sequence[str]

    @classmethod
    def read(cls, path: Path, side: str) -> "SubjectTable":
        headings = (f"{side}_subject", *LABEL_NAMES["subject"])
        if subject := next((name for name in headings if find_headers(path, [name])), None):
            table = read_table(path, [subject])
            table = replace(table, columns={**table.columns, "subject": table[subject]})
        else:
            table = read_label_list(path)
        for heading in (side, *_IDS[side], *_ANY_ID):
            if heading in table:
                return cls(table, list(map(as_key, table[heading])))
        raise OsrankError(f"{path} names no {side}s; give it the columns 'id' and 'subject'")

    @cached_property
    def row_of(self) -> Callable[[str], int | None]:
        rows: dict[str, int] = {}
        subjects = self.table.get("subject")
        for row, name in enumerate(self.names):
            if name and subjects[rows.setdefault(name, row)] != subjects[row]:
                raise OsrankError(
                    f"{self.table.where(row)}: {name!r} has two subjects; keep one, or, if probes "
                    "and candidates share names, give dataset.probes and dataset.candidates apart"
                )
        spelt = spelling_among(rows)
        return lambda name: rows.get(spelt(name))

    def labels(self, names: Iterable[str], column: str) -> list[str]:
        cells = self.table.get(column)
        return ["" if (row := self.row_of(name)) is None else cells[row] for name in names]


def spelling_among(names: Iterable[str]) -> Callable[[str], str]:
    """Gives a name as it is among these, if just one differs from it only as spreadsheets do."""
    exact, alike = set(names), dict[str, str | None]()

    def spelt(name: str) -> str:
        if name in exact or not name:
            return name
        for each in () if alike else exact:
            alike[loose(each)] = None if loose(each) in alike else each
        return alike.get(loose(name)) or name

    return spelt
