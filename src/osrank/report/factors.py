"""Settings as text that is fit to show, and which of them tell cells apart."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from osrank.core.settings import Settings
from osrank.deciders.settings import DeciderSettings
from osrank.results.records import LABELS, CellResult, PlannedCell
from osrank.results.table import varied_settings

Levels = tuple[tuple[str, str], ...]  # (factor, value) pairs

LABEL_FACTORS = ("dataset", "protocol", "matcher", "group", "condition", "finetune")
OWN_TRAINING_SET = "†"
_PACKAGES_WITH_PATHS = ("datasets", "align", "matchers", "protocols")
_DEFAULTS = DeciderSettings()


def plain(text: str) -> str:
    """One line without control characters, which XML and LaTeX cannot hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def value_text(value: Any) -> str:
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


def is_default(factor: str, value: str) -> bool:
    """Whether it is a decider's setting, at its default."""
    default: object = _DEFAULTS
    for name in factor.split("."):
        default = getattr(default, name, None)
    return default is not None and value_text(default) == value


def is_own_training_set(result: CellResult) -> bool:
    return result.provenance.get("own_training_set") == "true"


class Wording:
    """Puts cells' settings into words. A path becomes its weights' hash, or a number."""

    def __init__(self) -> None:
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
                is_path = _is_path(key, value)
                words[key] = self._stand_in(cell, key) if is_path else value_text(value)
        return words

    def _stand_in(self, cell: PlannedCell, key: str) -> str:
        numbers = self._numbers.setdefault(key, {})
        name = f"path {numbers.setdefault(str(cell.settings[key]), len(numbers) + 1)}"
        digest = cell.provenance.get("matcher_sha256") if isinstance(cell, CellResult) else None
        return f"{name} (sha256 {digest[:8]})" if digest and key == "matcher.weights" else name


def swept(plan: Sequence[PlannedCell], words: Sequence[Mapping[str, str]]) -> list[str]:
    """The factors that tell these cells of `plan` apart, all but the seed."""
    factors = [
        factor
        for factor in (*LABEL_FACTORS, *varied_settings(plan))
        if len({cell.get(factor) for cell in words} - {None}) > 1
    ]
    # Cells that still look alike can differ in a setting that only some of them have.
    alike: dict[tuple[str | None, ...], Mapping[str, str]] = {}
    unshared: set[str] = set()
    for cell in words:
        first = alike.setdefault(tuple(map(cell.get, factors)), cell)
        unshared |= {key for key, _ in first.items() ^ cell.items()}
    return [*factors, *sorted(unshared - {"seed"})]


def distinct_values(records: Iterable[Mapping[str, str]]) -> dict[str, list[str]]:
    """Those of each key, in order."""
    values: dict[str, dict[str, None]] = {}
    for record in records:
        for key, value in record.items():
            values.setdefault(plain(key), {})[plain(value)] = None
    return {key: list(each) for key, each in values.items()}


def _is_path(key: str, value: Any) -> bool:
    if value is None or key.endswith(".name"):
        return False
    return key.rpartition(".")[2] in _path_fields() or any(mark in str(value) for mark in "/\\")


@cache
def _path_fields() -> set[str]:
    """The names of the settings that are typed as paths."""
    for package in _PACKAGES_WITH_PATHS:
        import_module(f"osrank.{package}.settings")
    classes: list[type[Settings]] = [Settings]
    for settings in classes:
        classes.extend(settings.__subclasses__())
    return {
        name
        for settings in classes
        for name, field in settings.model_fields.items()
        if "pathlib" in str(field.annotation)
    }
