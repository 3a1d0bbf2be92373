"""results.csv: a row for each cell and decider."""

import json
from collections.abc import Sequence

from osrank.files.spreadsheet import csv_text
from osrank.results.records import LABELS, PlannedCell
from osrank.results.store import Sweep

FIRST_COLUMNS = (
    *("dataset", "group", "condition", "matcher", "seed", "decider"),
    *("accuracy", "fpir", "fnir", "auroc", "fnir_at_fpir_0.01", "n_mated", "n_nonmated"),
)


def varied_settings(cells: Sequence[PlannedCell]) -> list[str]:
    """The settings that were swept, apart from those that the labels already show.

    One that merely follows from a label, as `matcher.size` and the crop do from the matcher, was
    not swept.
    """
    seen: dict[tuple[str, object], set[str]] = {}
    for cell in cells:
        for key, value in cell.settings.items():
            if key not in LABELS and key != "decider":
                group = key.partition(".")[0]
                label = cell.labels.get("matcher" if key == "align.kind" else group)
                seen.setdefault((key, label), set()).add(json.dumps(value))
    return list(dict.fromkeys(key for (key, _), values in seen.items() if len(values) > 1))


def result_rows(sweep: Sweep) -> list[dict[str, object]]:
    varied = varied_settings(sweep.plan.cells)
    return [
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


def results_csv(sweep: Sweep) -> str:
    rows = result_rows(sweep)
    columns = list(dict.fromkeys([*FIRST_COLUMNS, *(column for row in rows for column in row)]))
    return csv_text(columns, ([row.get(column) for column in columns] for row in rows))
