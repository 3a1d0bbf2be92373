"""What is saved about a sweep and its cells."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, model_validator

from osrank.results.migration import traits_by_name

FORMAT = 1
LABELS = ("dataset", "group", "condition", "matcher", "seed", "protocol", "finetune")
CODE = "code"  # The key, in a result's provenance, of a digest of the source and libraries.


class PlannedCell(BaseModel):
    id: str  # Its folder under `cells/`. Any setting that can change a result changes it.
    labels: dict[str, str | int]  # One value for each of LABELS.
    settings: dict[str, Any]  # Flat, such as {"mlp.dropout": 0.1}.

    def title(self, varied: Sequence[str] = ()) -> str:
        """Such as `morph aam blur adaface seed=0`, then the values of the `varied` settings."""
        words = [str(self.labels[name]) for name in ("dataset", "group", "condition", "matcher")]
        usual = {"protocol": "inout", "finetune": "none"}
        named = {name: self.labels[name] for name in usual if self.labels[name] != usual[name]}
        named |= {key: self.settings[key] for key in varied if key in self.settings}
        named["seed"] = self.labels["seed"]
        return " ".join([*words, *(f"{name}={value}" for name, value in named.items())])


class Plan(BaseModel):
    """`sweep.json`: written before the first cell, so that a partial sweep shows as one."""

    format: int = FORMAT
    name: str  # The `multirun=` option, or else the folder's name.
    cells: list[PlannedCell]


class DeciderTraits(BaseModel):
    title: str
    description: str
    tuned: bool  # Its threshold was chosen for accuracy on the training searches.
    settings: dict[str, Any]  # Of its scorer and rule, flat and resolved: {"scorer.k": 16}.


class Traits(BaseModel):
    """What the report needs to know about a cell's parts, so that it never goes by their names."""

    labelled: bool  # The protocol has labelled training searches and is judged by accuracy.
    protocol_title: str  # Such as "open-set search".
    headline: Literal["accuracy", "fnir", "dir"]
    deciders: dict[str, DeciderTraits]
    paths: list[str]  # The keys of the cell's settings that hold paths, which are never shown.
    # The plain scores that can be the reference where nothing is tuned, the preferred one first.
    baselines: list[str] = ["max_score", "cosine", "fusion"]
    # The deciders that take another's top candidate, and only classify its ranks.
    rank_classifiers: list[str] = ["rank_mlp", "mean", "median"]


class CellResult(PlannedCell):
    """`result.json`: written last, so that a cell which has one is whole."""

    format: int = FORMAT
    simulated: bool
    inputs: str  # A digest of the data, weights and code that were used.
    metrics: dict[str, dict[str, int | float | None]]  # By decider, then by column.
    traits: Traits
    curves: dict[str, list[float]] = {}  # Each has one value for each epoch.
    dropped: dict[str, int] = {}  # By reason.
    notes: list[str] = []  # Like `dropped`, these name no subject or file.
    provenance: dict[str, str] = {}  # Versions and weight hashes.
    files: dict[str, str] = {}  # The SHA-256 of each file saved beside this one.

    @model_validator(mode="before")
    @classmethod
    def _add_missing_traits(cls, saved: Any) -> Any:
        if not isinstance(saved, dict) or "traits" in saved:
            return saved
        traits = traits_by_name(saved["labels"]["protocol"], saved["metrics"], saved["settings"])
        return saved | {"traits": traits}
