"""The folder that `out=` names.

sweep.json  results.csv  report.html
cells/<id>/  config.yaml  searches.csv  dropped.csv  thresholds.csv  deciders.npz
             rank_mlp.safetensors  result.json
earlier/<number>/  a sweep like this one, with the results of other code
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from pydantic import BaseModel

from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.files.atomic import write_atomically
from osrank.results.records import CODE, FORMAT, CellResult, Plan, PlannedCell

SEARCHES = "searches.csv"
DROPPED = "dropped.csv"
CONFIG = "config.yaml"
MODEL = "rank_mlp.safetensors"
THRESHOLDS = "thresholds.csv"
DECIDERS = "deciders.npz"
_PRIVATE = (SEARCHES, DROPPED, THRESHOLDS, DECIDERS)  # They hold people's names or face vectors.

_Record = TypeVar("_Record", bound=BaseModel)


class DamagedResultError(OsrankError):
    """A saved file is not what was written."""


@dataclass(frozen=True)
class CellFolder:
    path: Path

    def save(self, result: CellResult, files: Mapping[str, bytes]) -> CellResult:
        """Write the files, then the result that vouches for them."""
        self.clear()
        for name, content in files.items():
            write_atomically(self.path / name, content, private=name in _PRIVATE)
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        result = result.model_copy(update={"files": hashes})
        write_atomically(self.path / "result.json", result.model_dump_json(indent=1))
        return result

    def load(self) -> CellResult | None:
        """The result, or None if the cell has not finished. Raises DamagedResultError."""
        if not (self.path / "result.json").exists():
            return None
        result = _read(CellResult, self.path / "result.json")
        for name, expected in result.files.items():
            if not (self.path / name).is_file() or file_digest(self.path / name) != expected:
                raise DamagedResultError(
                    f"{self.path / name} is missing or changed; run the sweep again to redo it"
                )
        return result

    def clear(self) -> None:
        """Make the cell count as not yet run."""
        for name in ("result.json", "error.txt"):
            (self.path / name).unlink(missing_ok=True)

    def fail(self, message: str) -> None:
        self.clear()
        # The message can name people.
        write_atomically(self.path / "error.txt", message + "\n", private=True)

    @property
    def error(self) -> str | None:
        """The last line of why the cell failed."""
        path = self.path / "error.txt"
        return path.read_text("utf-8").strip().rpartition("\n")[2] if path.exists() else None


@dataclass(frozen=True)
class Sweep:
    """A sweep as it stands on disk."""

    folder: "SweepFolder"
    plan: Plan
    results: list[CellResult]  # Those of the finished cells, in planned order.
    unfinished: list[PlannedCell]

    @property
    def simulated(self) -> bool:
        return any(result.simulated for result in self.results)


@dataclass(frozen=True)
class SweepFolder:
    path: Path

    def cell(self, cell_id: str) -> CellFolder:
        return CellFolder(self.path / "cells" / cell_id)

    @property
    def table(self) -> Path:
        return self.path / "results.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def set_aside(self, code: str) -> Path | None:
        """Move the results that other `code` gave into a sweep of their own, and say where.

        This code could neither use them nor make them again.
        """
        try:
            plan = _read(Plan, self.path / "sweep.json")
        except (FileNotFoundError, DamagedResultError):
            return None
        others = []
        for path in sorted(self.path.glob("cells/*/result.json")):
            with suppress(DamagedResultError):
                if _read(CellResult, path).provenance.get(CODE) != code:
                    others.append(path.parent)
        if not others:
            return None
        folders = (self.path / "earlier" / str(number) for number in count(1))
        aside = SweepFolder(next(folder for folder in folders if not folder.exists()))
        aside.save_plan(plan)
        (aside.path / "cells").mkdir()
        for path in (self.table, self.report, *others):
            if path.exists():
                path.rename(aside.path / path.relative_to(self.path))
        return aside.path

    def start(self, plan: Plan) -> None:
        """Take the folder for `plan`. An earlier sweep's cells stay; its table and report go."""
        if (self.path / "sweep.json").exists():
            with suppress(DamagedResultError):
                _read(Plan, self.path / "sweep.json")  # This refuses a newer format.
            for made in (self.table, self.report):
                made.unlink(missing_ok=True)
        elif self.table.exists() or self.report.exists():
            raise OsrankError(f"{self.path} holds results that are not osrank's; set another out=")
        self.save_plan(plan)

    def save_plan(self, plan: Plan) -> None:
        write_atomically(self.path / "sweep.json", plan.model_dump_json(indent=1))

    def add_to_plan(self, cell: PlannedCell) -> None:
        """Add a cell that an adaptive sweeper has chosen. Several processes may do so at once."""
        with FileLock(self.path / ".plan.lock"):
            plan = self._plan()
            if all(cell.id != planned.id for planned in plan.cells):
                self.save_plan(plan.model_copy(update={"cells": [*plan.cells, cell]}))

    def load(self) -> Sweep:
        plan = self._plan()
        loaded = [(cell, self.cell(cell.id).load()) for cell in plan.cells]
        results = [result for _, result in loaded if result]
        return Sweep(self, plan, results, [cell for cell, result in loaded if not result])

    def _plan(self) -> Plan:
        if not (self.path / "sweep.json").is_file():
            raise OsrankError(f"{self.path} holds no sweep.json; name the out= folder of a run")
        return _read(Plan, self.path / "sweep.json")


def _read(record: type[_Record], path: Path) -> _Record:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise OsrankError(f"{path} has format {content['format']}; upgrade osrank to read it")
        return record.model_validate(content)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedResultError(f"{path} is damaged; run the sweep again to redo it") from error
