"""From a command line to the grids that Hydra will sweep, and the cells in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from osrank.cli.config import compose, to_settings
from osrank.cli.home import HOME
from osrank.cli.overrides import prepare
from osrank.core.errors import OsrankError

if TYPE_CHECKING:
    from osrank.experiments.settings import RunSettings

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Grid:
    overrides: list[str]
    hydra: DictConfig  # Hydra's own settings, such as the launcher
    cells: list["RunSettings"]


def split_request(arguments: Sequence[str]) -> tuple[str | None, list[list[str]]]:
    """The name of the `multirun=` file, if any, and each grid's overrides. The user's win."""
    typed = [prepare(each) for each in arguments if not each.startswith("multirun=")]
    names = [each.removeprefix("multirun=") for each in arguments if each.startswith("multirun=")]
    if not names:
        return None, [typed]
    path = _definition(names[-1])
    grids = [
        {key: prepare(f"{key}={value}") for key, value in grid.items()} for grid in _grids(path)
    ]
    own = {each.partition("=")[0]: each for each in typed}
    return path.stem, [list((grid | own).values()) for grid in grids]


def expand(hydra: Hydra, overrides: list[str], multirun: bool) -> Grid:
    """Compose and check every cell that Hydra's sweeper will make of these overrides."""
    if not multirun:
        config = compose(hydra, overrides)
        if not config.hydra.sweeper.get("params"):
            return Grid(overrides, config.hydra, [to_settings(config)])
    config = compose(hydra, overrides, RunMode.MULTIRUN)
    params = config.hydra.sweeper.get("params") or {}
    swept = [*(f"{key}={value}" for key, value in params.items()), *config.hydra.overrides.task]
    parsed = OverridesParser.create(hydra.config_loader).parse_overrides(swept)
    (jobs,) = BasicSweeper.split_arguments(parsed, max_batch_size=None)
    if len(jobs) > MAX_CELLS:
        raise OsrankError(f"the sweep has {len(jobs)} cells; split it into parts of {MAX_CELLS}")
    return Grid(overrides, config.hydra, [to_settings(compose(hydra, job)) for job in jobs])


def _definition(name: str) -> Path:
    shipped = {path.stem: path for path in sorted((HOME / "multirun").glob("*.yaml"))}
    if name in shipped:
        return shipped[name]
    if not Path(name).is_file():
        raise OsrankError(
            f"there is no multirun={name}; name a file or one of {', '.join(shipped)}"
        )
    return Path(name)


def _grids(path: Path) -> list[dict[str, str]]:
    """Each grid of a sweep definition, laid over its `common` overrides."""
    try:
        definition = yaml.load(path.read_bytes(), yaml.BaseLoader)  # every value stays text
        common = definition.pop("common", {})
        grids = [common | grid for grid in definition.pop("grids", [{}])]
        if definition or not grids:
            raise ValueError
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        raise OsrankError(
            f"{path} is not a sweep definition; it holds `common` overrides, a list of `grids`, "
            "or both"
        ) from None
    return grids
