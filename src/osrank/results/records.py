"""What is saved about a sweep and its cells."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, model_validator

FORMAT = 1
LABELS = ("dataset", "group", "condition", "matcher", "seed", "protocol", "finetune")
CODE = "code"  # The key, in a result's provenance, of a digest of the source and libraries.

Headline = Literal["accuracy", "fnir", "dir"]


class PlannedCell(BaseModel):
    id: str  # Its folder under `cells/`. Any setting that can change a result changes it.
    labels: dict[str, str | int]  # One value for each of LABELS.
    settings: dict[str, Any]  # Flat, such as {"mlp.dropout": 0.1}.

    def title(self, varied: Sequence[str] = ()) -> str:
        """Such as `adaface blur aam morph seed=0`.

        The `varied` labels and settings come first, since MLflow cuts a long name short.
        """
        words = {key: str(self.labels[key]) for key in ("matcher", "condition", "group", "dataset")}
        for key, usual in (("protocol", "inout"), ("finetune", "none")):
            if key in varied or self.labels[key] != usual:
                words[key] = f"{key}={self.labels[key]}"
        swept = [key for key in varied if key in self.settings and key not in LABELS]
        words |= {key: f"{key}={self.settings[key]}" for key in swept}
        words["seed"] = f"seed={self.labels['seed']}"
        return " ".join(words[key] for key in sorted(words, key=lambda key: key not in varied))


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
    headline: Headline
    deciders: dict[str, DeciderTraits]
    paths: list[str]  # The keys of the cell's settings that hold paths, which are never shown.
    # The plain scores that can be the reference where nothing is tuned, the preferred one first.
    baselines: list[str] = ["max_score", "cosine", "fusion"]
    # The deciders that take another's top candidate, and only classify its ranks.
    rank_classifiers: list[str] = ["rank_mlp", "rank_mlp_tuned", "mean", "median"]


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
        return saved | {"traits": _traits_by_name(saved)}


# A result that was saved before results held their traits can only name these parts.
# The title and headline of each protocol.
_PROTOCOLS: dict[str, tuple[str, Headline]] = {
    "inout": ("Bhatta et al.'s in-or-out protocol", "accuracy"),
    "openset": ("open-set search", "fnir"),
    "fewshot": ("Park et al.'s few-shot protocol", "dir"),
    "ijbc": ("IJB-C's 1:N protocol", "dir"),
}
# The title and description of each decider.
_DECIDERS = {
    "rank_mlp": (
        "Rank MLP",
        "Bhatta et al.'s classifier, on the ranks of the top subject's other images",
    ),
    "mean": ("Mean classifier", "Those ranks, given to the class with the nearer mean"),
    "median": ("Median classifier", "Those ranks, given to the class with the nearer median"),
    "max_score": ("Max score", "A threshold on the score of the best single image"),
    "fusion": ("Fusion", "A threshold on the score against each subject's mean vector"),
    "caface": ("CAFace", "A threshold on the score against each subject's CAFace fusion"),
    "max_score_tuned": ("Tuned max score", "Max score, at the threshold best on the training rows"),
    "fusion_tuned": ("Tuned fusion", "Fusion, at the threshold best on the training rows"),
    "caface_tuned": ("Tuned CAFace", "CAFace, at the threshold best on the training rows"),
    "nac_tuned": ("Tuned NAC", "NAC, at the threshold best on the training rows"),
    "cosine": ("Cosine", "A threshold on the cosine to each subject's prototype"),
    "nac": (
        "NAC",
        "Park et al.'s matcher: the top cosine against those of the k nearest subjects",
    ),
    "adapted": ("Adapted", "Prototypes enrolled and centred under each condition"),
}
# The deciders that each group of settings belongs to.
_OWNERS = {
    "mlp": ("rank_mlp",),
    "nac": ("nac", "nac_tuned"),
    "adapted": ("adapted",),
    "false_match_rate": ("max_score", "fusion", "caface"),
}
_PATHS = ("crops", "labels", "landmarks", "path", "roles", "root", "table", "tuned", "weights")


def _traits_by_name(saved: dict[str, Any]) -> Traits:
    protocol, settings = saved["labels"]["protocol"], saved["settings"]
    deciders = {}
    for name in saved["metrics"]:
        title, description = _DECIDERS.get(name, (name, ""))
        own = {k: v for k, v in settings.items() if name in _OWNERS.get(k.partition(".")[0], ())}
        deciders[name] = DeciderTraits(
            title=title, description=description, tuned=name.endswith("_tuned"), settings=own
        )
    title, headline = _PROTOCOLS.get(protocol, (protocol, "dir"))
    return Traits(
        labelled=protocol == "inout",
        protocol_title=title,
        headline=headline,
        deciders=deciders,
        paths=[key for key in settings if key.rpartition(".")[2] in _PATHS],
    )
