"""What is saved about a sweep and its cells."""

from typing import Any, Literal

from pydantic import BaseModel

FORMAT = 1
LABELS = ("dataset", "group", "condition", "matcher", "seed", "protocol", "finetune")


class PlannedCell(BaseModel):
    id: str  # its folder under `cells/`; changes with any setting that can change a result
    labels: dict[str, str | int]  # one value for each of LABELS
    settings: dict[str, Any]  # flat, such as {"mlp.dropout": 0.1}


class Plan(BaseModel):
    """`sweep.json`: written before the first cell, so that a partial sweep shows as one."""

    format: int = FORMAT
    name: str  # the `multirun=` option, or else the folder's name
    cells: list[PlannedCell]


class CellResult(PlannedCell):
    """`result.json`: written last, so that a cell which has one is whole."""

    format: int = FORMAT
    simulated: bool
    inputs: str  # digest of the data and weights that were used
    metrics: dict[str, dict[str, int | float | None]]  # by decider, then by column
    curves: dict[str, list[float]] = {}  # one value an epoch
    dropped: dict[str, int] = {}  # by reason
    notes: list[str] = []  # like `dropped`, free of subject and file names
    provenance: dict[str, str] = {}  # versions and weight hashes
    files: dict[str, str] = {}  # the SHA-256 of each file saved beside this one


Status = Literal["finished", "failed", "missing"]
