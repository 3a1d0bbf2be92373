"""The table of a sweep's results, with a row for each cell and decider."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osrank.core.errors import OsrankError
from osrank.files.spreadsheet import csv_text
from osrank.results.records import LABELS, PlannedCell
from osrank.results.store import Sweep, SweepFolder

if TYPE_CHECKING:
    import pandas as pd

FIRST_COLUMNS = (
    *("dataset", "group", "condition", "matcher", "seed", "decider"),
    *("accuracy", "fpir", "fnir", "auroc", "fnir_at_fpir_0.01", "n_mated", "n_nonmated"),
)


@dataclass(frozen=True, repr=False)
class Results:
    """A sweep's results as they stood when they were loaded."""

    sweep: Sweep

    @property
    def folder(self) -> Path:
        return self.sweep.folder.path

    @property
    def report(self) -> Path:
        return self.sweep.folder.report

    @cached_property
    def table(self) -> "pd.DataFrame":
        """results.csv, for the cells that have finished. An empty value is NaN."""
        import pandas as pd

        columns, rows = _columns_and_rows(self.sweep)
        return pd.DataFrame([[*map(_scalar, row)] for row in rows], columns=columns)

    def cell(self, row_or_id: "str | int | Mapping[str, Any] | pd.Series") -> Path:
        """A cell's folder, from its id, a row of `table`, or that row's number."""
        cell = row_or_id
        if isinstance(cell, Integral):
            cell = self.table["cell"].get(cell)
        elif not isinstance(cell, str):
            cell = cell.get("cell") if hasattr(cell, "get") else getattr(cell, "cell", None)
        if not isinstance(cell, str) or all(cell != result.id for result in self.sweep.results):
            raise OsrankError(
                f"{self.folder} has no such finished cell; "
                "give one row of the table, or a value of its column 'cell'"
            )
        return self.sweep.folder.cell(cell).path

    def __repr__(self) -> str:
        done, planned = len(self.sweep.results), len(self.sweep.plan.cells)
        return f"<Results of {done} of {planned} cells in {self.folder}>"


def load_results(folder: str | Path) -> Results:
    """Read the `out=` folder of a run, whether or not the run has finished."""
    return Results(SweepFolder(Path(folder).expanduser().absolute()).load())


def results_csv(sweep: Sweep) -> str:
    return csv_text(*_columns_and_rows(sweep))


def varied_settings(cells: Sequence[PlannedCell]) -> list[str]:
    """The settings that were swept, apart from those that the labels already show.

    A setting that merely follows from another choice was not swept. For example, `matcher.size`
    and the aligner follow from the matcher, a part's `_target_` follows from its `kind`, and a
    decider's config can interpolate `${nac.k}`.
    """
    # Callbacks have no label, so one that only some cells have is told by its `_target_`.
    keys = dict.fromkeys(key for cell in cells for key in cell.settings)
    absent = {key: None for key in keys if re.fullmatch(r"callbacks\.[^.]+\._target_", key)}
    first: dict[tuple[str, object], Any] = {}
    changed = set()
    for cell in cells:
        for key, value in (absent | cell.settings).items():
            choice = cell.labels.get("matcher" if key == "align.kind" else key.split(".")[0])
            if key.endswith("_target_"):
                choice = str(cell.settings.get(key.removesuffix("_target_") + "kind", choice))
            if first.setdefault((key, choice), value) != value:
                changed.add(key)

    def is_interpolated(key: str) -> bool:
        having = [cell.settings for cell in cells if key in cell.settings]
        others = (other for other in keys if not other.startswith("decider."))
        return any(all(each.get(other) == each[key] for each in having) for other in others)

    varied = (key for key in keys if key in changed and key not in (*LABELS, "decider"))
    return [key for key in varied if not (key.startswith("decider.") and is_interpolated(key))]


def _columns_and_rows(sweep: Sweep) -> tuple[list[str], list[list[object]]]:
    varied = varied_settings(sweep.plan.cells)
    rows = [
        {
            **result.labels,
            "decider": decider,
            **metrics,
            **{key: result.settings.get(key) for key in varied},
            "simulated": result.simulated,
            "cell": result.id,
        }
        for result in sweep.results
        for decider, metrics in result.metrics.items()
    ]
    columns = list(dict.fromkeys([*FIRST_COLUMNS, *(key for row in rows for key in row), "cell"]))
    return columns, [[row.get(column) for column in columns] for row in rows]


def _scalar(value: object) -> object:
    """A list is given as its text in results.csv, so that rows can be grouped by it."""
    return math.nan if value is None else str(value) if isinstance(value, list | dict) else value
