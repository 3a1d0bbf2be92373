"""From a command line to the grids that Hydra will sweep, and the cells in them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from omegaconf import DictConfig

from osrank.core.errors import OsrankError
from osrank.core.hardware import resolve_device
from osrank.core.options import HOME
from osrank.sweep.composing import allow_real_conditions, as_values, prepare, quoted, to_settings
from osrank.sweep.hydra_app import HydraApp

if TYPE_CHECKING:
    from osrank.experiment.settings import RunSettings

MAX_CELLS = 100_000


@dataclass(frozen=True)
class Grid:
    overrides: list[str]
    hydra: DictConfig  # Hydra's own settings, such as the launcher
    # Each cell, and its overrides. A sweeper that chooses its own cells has one here, to check.
    cells: list[tuple["RunSettings", list[str]]]
    adaptive: bool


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


def expand(app: HydraApp, requested: Sequence[list[str]], multirun: bool) -> list[Grid]:
    """Compose and check every cell that these grids make, having first counted them."""
    allow_real_conditions(requested, app.options)
    grids = []
    for overrides in requested:
        config = app.compose(overrides, multirun)
        params = config.hydra.sweeper.get("params") or {}
        swept = app.parse(
            [*(prepare(f"{key}={value}") for key, value in params.items()), *overrides]
        )
        grids.append((overrides, config, swept))
    size = sum(_size(swept) for _, config, swept in grids if app.is_grid(config))
    if size > MAX_CELLS:
        raise OsrankError(
            f"the sweep has {size:,} cells, and the limit is {MAX_CELLS:,}; split it into parts"
        )

    def cell(job: list[str], config: DictConfig | None = None) -> tuple["RunSettings", list[str]]:
        config = config or app.compose(job)
        settings = to_settings(as_values(config, app.options), app.options)
        return _placed(settings, config.hydra, multirun), job

    expanded = []
    for overrides, config, swept in grids:
        if not multirun and len(swept) == len(overrides):  # nothing is swept
            cells = [cell(overrides, config)]
        elif app.is_grid(config):
            cells = list(map(cell, app.combinations(swept)))
        else:
            cells = [cell(list(map(_first_value, swept)))]
        if "Slurm" not in config.hydra.launcher._target_:  # the cells will run on this machine
            for device in {settings.device for settings, _ in cells}:
                resolve_device(device)
        expanded.append(Grid(overrides, config.hydra, cells, not app.is_grid(config)))
    return expanded


def first_cell(app: HydraApp, overrides: Sequence[str]) -> list[str]:
    allow_real_conditions([overrides], app.options)
    return list(map(_first_value, app.parse(overrides)))


def launcher_folder(path: Path) -> str:
    """Make a private folder for the jobs' logs, which can name people, and give its override."""
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(0o700)
    return f"hydra.sweep.dir={quoted(str(path))}"


def _first_value(override: Override) -> str:
    if isinstance(sweep := override.value(), IntervalSweep):
        return f"{override.get_key_element()}={sweep.start:g}"
    if override.is_sweep_override():
        return f"{override.get_key_element()}={next(override.sweep_string_iterator())}"
    return str(override.input_line)


def _size(overrides: Sequence[Override]) -> int:
    """How many cells these make, without listing a range."""

    def values(override: Override) -> int:
        if isinstance(sweep := override.value(), RangeSweep):
            start, stop, step = (str(each) for each in (sweep.start, sweep.stop, sweep.step))
            try:
                return max(0, math.ceil((Fraction(stop) - Fraction(start)) / Fraction(step)))
            except (ValueError, ZeroDivisionError):
                raise OsrankError(
                    f"{override.input_line} never ends; give finite bounds and a step other than 0"
                ) from None
        if override.is_interval_sweep():
            raise OsrankError(
                f"{override.input_line} needs hydra/sweeper=optuna; or list its values"
            )
        return len(list(override.sweep_iterator())) if override.is_sweep_override() else 1

    sizes = {override.get_key_element(): values(override) for override in overrides}
    if empty := [key for key, size in sizes.items() if not size]:
        raise OsrankError(f"the sweep gives {empty[0]} no value; give it at least one")
    return math.prod(sizes.values())


def _placed(settings: "RunSettings", hydra: DictConfig, multirun: bool) -> "RunSettings":
    """Hydra's own names for the results folder mean the same as `out`."""
    modes = ("sweep", "run") if multirun else ("run", "sweep")
    mode = next((mode for mode in modes if hydra[mode].dir), None)
    if mode is None:
        return settings
    folder = Path(hydra[mode].dir)
    if settings.out and settings.out.absolute() != folder.absolute():
        raise OsrankError(f"out and hydra.{mode}.dir name different folders; leave one out")
    return settings.model_copy(update={"out": folder})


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
