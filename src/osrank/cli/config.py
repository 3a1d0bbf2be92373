"""From Hydra overrides to typed settings."""

import datetime
import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from osrank.cli.home import HOME
from osrank.cli.overrides import prepare
from osrank.core.errors import OsrankError

if TYPE_CHECKING:
    from osrank.experiments.settings import RunSettings

CONFIG_NAME = "config"


def load_settings(overrides: Sequence[str]) -> "RunSettings":
    with open_hydra() as hydra:
        return to_settings(compose(hydra, [prepare(override) for override in overrides]))


def load_parts(overrides: Sequence[str], **defaults: str) -> "RunSettings":
    """As `load_settings`, with other default options for some config groups."""
    chosen = {override.partition("=")[0] for override in overrides}
    options = [f"{group}={option}" for group, option in defaults.items() if group not in chosen]
    return load_settings([*options, *overrides])


@contextmanager
def open_hydra(config_dir: Path | None = None) -> Iterator[Hydra]:
    """Hydra on osrank's configs, and on the user's own in `config_dir`."""
    search_path = create_config_search_path(f"file://{HOME / 'conf'}")
    if config_dir:
        search_path.prepend("user", f"file://{config_dir.resolve(strict=True)}")
    version.setbase("1.3")
    try:
        hydra = Hydra.create_main_hydra2("osrank", search_path)
        # Cells are composed one by one, and must agree on a folder that is named by the time.
        OmegaConf.register_new_resolver("now", datetime.datetime.now().strftime, replace=True)
        yield hydra
    except (HydraException, OmegaConfBaseException) as error:
        raise OsrankError(_explain(error)) from error
    finally:
        GlobalHydra.instance().clear()


def compose(hydra: Hydra, overrides: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
    return hydra.compose_config(CONFIG_NAME, list(overrides), mode)


def to_settings(config: DictConfig) -> "RunSettings":
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values: Any = OmegaConf.to_container(own, resolve=True)
    weights, matcher = values.pop("weights"), values["matcher"]
    if weights.get(matcher["kind"]) and matcher["weights"] in (None, "???"):
        matcher["weights"] = weights[matcher["kind"]]
    if missing := sorted(_missing(values)):
        raise OsrankError(f"{missing[0]} must be set; add {missing[0]}=... to the command")
    return _with_own_crop(values) if values["align"]["kind"] == "auto" else _validated(values)


def _with_own_crop(values: dict[str, Any]) -> "RunSettings":
    """Turn `align=auto` into the option that gives the matcher the crop it was trained on."""
    align = values["align"]
    margin = align.pop("margin", None)
    settings = _validated(values | {"align": align | {"kind": "yunet"}})

    from osrank.matchers.specs import trained_crop

    if trained_crop(settings.matcher) == "box":
        box = {"kind": "box"} | ({} if margin is None else {"margin": margin})
        return _validated(values | {"align": align | box})
    if margin is not None:
        raise OsrankError(
            f"align.margin is for boxes, and matcher {settings.matcher.label} takes aligned "
            "faces; leave it out, or add align=box"
        )
    return settings


def _validated(values: dict[str, Any]) -> "RunSettings":
    from pydantic import ValidationError

    from osrank.experiments.settings import RunSettings

    try:
        return RunSettings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = _override_key(values, first["loc"])
        shown = "" if isinstance(first["input"], dict) else f"={first['input']}"
        raise OsrankError(f"{key}{shown}: {first['msg'].removeprefix('Value error, ')}") from None


def _missing(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _missing(value, f"{prefix}{key}.")
        elif value == "???":
            yield f"{prefix}{key}"


def _override_key(values: Any, location: Sequence[str | int]) -> str:
    """Pydantic's path to a value also names the options and list places that it went through."""
    keys = []
    for step in location:
        if isinstance(values, dict) and step in values:
            keys.append(str(step))
            values = values[step]
    return ".".join(keys)


def _explain(error: Exception) -> str:
    """Hydra's message in one line, with the nearest setting where one was mistyped."""
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, OverrideParseException):
        return f"cannot read the override {error.override!r}; write KEY=VALUE, or quote the value"
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return f"there is no {group}={option}; choose from {', '.join(error.options)}"
    if first_line.startswith(("Ambiguous value", "Sweep parameters")):
        return f"{first_line}; several values need `osrank run -m`"
    if mistyped := re.match(r"Could not override '(.+?)'", first_line):
        return f"there is no setting {mistyped[1]}; {_nearest(mistyped[1], error.__cause__)}"
    return first_line or str(error.__cause__).partition("\n")[0]


def _nearest(key: str, cause: BaseException | None) -> str:
    """Offers only settings beneath the last part of `key` that was right."""
    node, wrong = getattr(cause, "parent_node", None), str(getattr(cause, "key", ""))
    steps = key.split(".")
    if isinstance(node, DictConfig) and wrong in steps:
        at = len(str(getattr(cause, "full_key", wrong)).split(".")) - 1
        names = list(_settable(OmegaConf.to_container(node)))
        if close := difflib.get_close_matches(".".join(steps[at:]), names, n=1, cutoff=0.75):
            return f"did you mean {'.'.join([*steps[:at], close[0]])}?"
    return "`osrank run --cfg job` with your other overrides lists them all"


def _settable(values: Any, prefix: str = "") -> Iterator[str]:
    """Every single setting, and every config group, which is a mapping with a `kind`."""
    for key, value in values.items():
        if not isinstance(value, dict) or "kind" in value:
            yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _settable(value, f"{prefix}{key}.")
