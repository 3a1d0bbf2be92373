"""The traits of a result that was saved before results held them.

Such a result can only name the protocols and deciders below. Parts that came later save their own.
"""

from collections.abc import Iterable, Mapping
from typing import Any

# The title and headline of each protocol.
_PROTOCOLS = {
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


def traits_by_name(
    protocol: str, deciders: Iterable[str], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The fields of `Traits`, from the names in a result."""
    title, headline = _PROTOCOLS.get(protocol, (protocol, "dir"))
    return {
        "labelled": protocol == "inout",
        "protocol_title": title,
        "headline": headline,
        "deciders": {name: _decider_traits(name, settings) for name in deciders},
        "paths": [key for key in settings if key.rpartition(".")[2] in _PATHS],
    }


def _decider_traits(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    title, description = _DECIDERS.get(name, (name, ""))
    own = {k: v for k, v in settings.items() if name in _OWNERS.get(k.partition(".")[0], ())}
    tuned = name.endswith("_tuned")
    return {"title": title, "description": description, "tuned": tuned, "settings": own}
