"""What names a cell, and what tells whether its saved result still holds."""

import platform
import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import Any

from osrank import __version__
from osrank.core.code import SOURCE, code_digest, library_versions
from osrank.core.hashing import digest, file_digest
from osrank.core.records import count_drops
from osrank.experiments.inputs import Inputs
from osrank.experiments.settings import RunSettings
from osrank.results.records import CODE, PlannedCell

# These packages start a cell or show its result, and cannot change it.
_BYSTANDERS = ("cli", "report", "tracking")


def resolved(settings: RunSettings) -> dict[str, Any]:
    """Every setting that can change a result, as plain values."""
    return settings.model_dump(mode="json", exclude={"out", "tracking"})


def plan_cell(settings: RunSettings) -> PlannedCell:
    labels: dict[str, str | int] = {
        "dataset": settings.dataset.label,
        "group": settings.group,
        "condition": settings.condition.label,
        "matcher": settings.matcher.label,
        "seed": settings.seed,
        "protocol": settings.protocol.label,
        "finetune": settings.finetune.label,
    }
    values = resolved(settings)
    words = [str(labels[name])[:20] for name in ("dataset", "group", "condition", "matcher")]
    name = re.sub(r"[^\w-]", "_", "-".join(words), flags=re.ASCII)
    cell_id = f"{name}-seed{settings.seed}-{digest(values)[:10]}"
    return PlannedCell(id=cell_id, labels=labels, settings=dict(_flatten(values)))


def digest_inputs(settings: RunSettings, inputs: Inputs) -> str:
    """Changes when the data, the weights or the code do."""
    cells = [settings, *filter(None, [settings.trained_on])]
    roles = getattr(settings.protocol, "roles", None)
    dataset = inputs.dataset(settings)
    return digest(
        [inputs.screened(cell).digest for cell in cells],
        inputs.source(settings).matcher.fingerprint,
        roles and file_digest(roles),
        {name: sorted(templates) for name, templates in dataset.template_lists.items()},
        count_drops(dataset.drops),
        cell_code(),
    )


@cache
def cell_code() -> str:
    """Names the source and the libraries that this process computes a cell with."""
    packages = [path.parent.name for path in sorted(SOURCE.glob("*/__init__.py"))]
    computing = (name for name in packages if name not in _BYSTANDERS)
    return digest(__version__, code_digest(*computing, trains=True))[:16]


@cache
def versions() -> dict[str, str]:
    return {
        "osrank": __version__,
        CODE: cell_code(),
        "python": platform.python_version(),
        **library_versions(),
        "hydra-core": version("hydra-core"),
    }


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
