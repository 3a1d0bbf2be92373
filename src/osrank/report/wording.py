"""How the report writes settings, lists and numbers."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from osrank.core.schema import DeciderSettings
from osrank.metrics.intervals import Estimate
from osrank.results.records import LABELS, CellResult, PlannedCell

Levels = tuple[tuple[str, str], ...]  # Pairs of a factor and its value.

LABEL_FACTORS = ("dataset", "protocol", "matcher", "group", "condition", "finetune")
OWN_TRAINING_SET = "†"
_NEVER_PATHS = (".name", ".kind", ".monitor", "._target_")  # A monitor is like "val/accuracy".
# How the built-in datasets and matchers are written in a sentence.
_DATASETS = {
    "casia": "CASIA-WebFace",
    "cfp": "CFP",
    "ijbc": "IJB-C",
    "lfw": "LFW",
    "mfad": "ND-MFAD",
    "morph": "MORPH",
    "simulated": "simulated data",
    "simulated_mfad": "simulated data of ND-MFAD's size",
}
_MATCHERS = {
    "adaface": "AdaFace",
    "arcface": "ArcFace",
    "caface": "CAFace's AdaFace backbone",
    "facenet": "FaceNet",
    "mobilefacenet": "a MobileFaceNet",
    "onnx": "an ONNX model",
    "resnet50": "a ResNet-50",
    "sface": "SFace",
    "transface": "TransFace",
    "vgg19": "a VGG-19",
}


class Wording:
    """Puts cells' settings into words. A path becomes a number, with the hash of any weights."""

    def __init__(self, results: Sequence[CellResult]) -> None:
        self._paths = {key for result in results for key in result.traits.paths}
        self._texts = {k for r in results for k, v in r.settings.items() if isinstance(v, str)}
        self._numbers: dict[str, dict[str, int]] = {}

    def settings(self, cell: PlannedCell) -> dict[str, str]:
        """The labels, then the settings."""
        words = {label: value_text(cell.labels[label]) for label in LABELS}
        if isinstance(cell, CellResult) and is_own_training_set(cell):
            words["matcher"] += OWN_TRAINING_SET
        for key, value in cell.settings.items():
            group, _, name = key.partition(".")
            repeats_label = name in ("kind", "name") and value in (None, cell.labels.get(group))
            if key not in words and key != "decider" and not repeats_label:
                hidden = value is not None and self._may_be_path(key, value)
                words[plain(key)] = self._numbered(cell, key) if hidden else value_text(value)
        return words

    def _may_be_path(self, key: str, value: Any) -> bool:
        """An unfinished cell has no traits, so its text shows only if a finished cell's does."""
        if key in self._paths or key.endswith(_NEVER_PATHS):
            return key in self._paths
        unknown = isinstance(value, str) and key not in self._texts
        return unknown or "/" in str(value) or "\\" in str(value)

    def _numbered(self, cell: PlannedCell, key: str) -> str:
        numbers = self._numbers.setdefault(key, {})
        name = f"path {numbers.setdefault(str(cell.settings[key]), len(numbers) + 1)}"
        digest = cell.provenance.get("matcher_sha256") if isinstance(cell, CellResult) else None
        return f"{name} (sha256 {digest[:8]})" if digest and key == "matcher.weights" else name


def plain(text: str) -> str:
    """One line without control characters, which XML and LaTeX cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def sweep_title(name: str) -> str:
    """A run without out= is named after its folder, which is named after the moment it began."""
    try:
        began = datetime.strptime(name, "%Y-%m-%d_%H-%M-%S_%f")
    except ValueError:
        return plain(name)
    return f"Run of {began.day} {began:%B %Y at %H:%M}"


def dataset_name(label: str) -> str:
    return _DATASETS.get(label.lower(), f"the dataset “{label}”")


def matcher_name(label: str) -> str:
    name = label.removesuffix(OWN_TRAINING_SET)
    return _MATCHERS.get(name, f"“{name}”") + label[len(name) :]


def value_text(value: Any) -> str:
    if isinstance(value, dict):
        return plain("{" + ", ".join(f"{k}: {value_text(v)}" for k, v in value.items()) + "}")
    if isinstance(value, list | tuple):
        return ",".join(map(value_text, value)) or "none"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else plain(str(value))


def number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def without(levels: Levels, *factors: str) -> Levels:
    return tuple(level for level in levels if level[0] not in factors)


@cache
def is_default(factor: str, value: str) -> bool:
    """Whether it is a decider's setting, at its default."""
    default: object = DeciderSettings()
    for name in factor.split("."):
        default = getattr(default, name, None)
    return default is not None and value_text(default) == value


def is_own_training_set(result: CellResult) -> bool:
    return result.provenance.get("own_training_set") == "true"


def distinct_values(records: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    """The values that each key takes, in order."""
    values: dict[str, list[str]] = {}
    for key, value in dict.fromkeys(item for record in records for item in record.items()):
        values.setdefault(plain(key), []).append(plain(value))
    return values


def levels_text(levels: Levels) -> str:
    """Such as `aam, blur, sigma=3`."""
    return ", ".join(_level_text(*lv) for lv in levels if lv != ("finetune.degraded", "none"))


def _level_text(factor: str, value: str) -> str:
    if factor == "finetune":
        return "pretrained" if value == "none" else f"{value} tuning"
    if factor == "finetune.init":
        return f"{value} start"
    if factor in (*LABEL_FACTORS, "metric"):
        return value
    # The name leaves out whose setting it is: `nac.k` is `k`, `decider.gap.scorer.k` is `scorer.k`.
    steps = factor.removesuffix(".kind").removesuffix("._target_").split(".")
    return f"{'.'.join(steps[2 if steps[0] == 'decider' else 1 :]) or steps[-1]}={value}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[str], most: int = 4, last: str = "and") -> str:
    """`a, b and c`, or `a, b, c and 5 more`."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return (
        f"one {noun}" if count == 1 else f"{count:,} {noun}{'es' if noun.endswith('ch') else 's'}"
    )


def some_of(count: int, total: int, noun: str) -> str:
    """`2 of the 3 setups`, `both setups` or `all 3 setups`."""
    if count < total:
        return f"{count} of the {counted(total, noun)}"
    return f"both {noun}s" if total == 2 else f"all {counted(total, noun)}"


def percent(rate: float, places: int = 1, *, signed: bool = False) -> str:
    """In per cent or points, without the unit."""
    return f"{100 * rate:{'+' if signed else ''}z.{places}f}".replace("-", "−")


def span(estimate: Estimate) -> str:
    return " to ".join(map(percent, estimate.interval()))
