"""From overrides as people type them to typed settings."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationToMissingValueError

from osrank.core.errors import OsrankError
from osrank.core.options import BUILT_IN, Config, Options, flattened
from osrank.sweep.hydra_app import PART_GROUPS, HydraApp, hydra_errors

if TYPE_CHECKING:
    from osrank.core.schema import GeneralSettings
    from osrank.experiment.settings import RunSettings

_PATHS = re.compile(
    r"out|hydra\.(run|sweep)\.dir|(weights|paths)\.\w+|tracking\.uri"
    r"|\w+\.(root|path|weights|tuned|roles|labels|groups|probes|candidates|table|crops|landmarks)"
)
_NAMES = re.compile(
    r"group|tracking\.(experiment|tags\..+)|dataset\.columns\.\w+|\w+\.(name|train_group|train_condition)"
)
_SWEEP_FUNCTION = re.compile(r"(choice|glob|range|sort|shuffle)\(.*\)")


def prepare(override: str) -> str:
    """Quote paths and names, which Hydra would misread if they hold `(`, `é` or only digits."""
    key, _, value = override.partition("=")
    if key == "decider" and re.fullmatch(r"[\w-]+(,[\w-]+)+", value):
        return f"decider=[{value}]"  # one cell can evaluate them all on the same vectors
    if key == "condition":  # a chain is one option, so that its steps keep their own settings
        return re.sub(
            r"\[([^\]]+)\]", lambda steps: "+".join(re.findall(r"[^\s,'\"]+", steps[1])), override
        )
    # The simulator's `subjects` is a mapping, and that of score lists a file.
    is_path = bool(_PATHS.fullmatch(key.lstrip("+"))) or (
        key == "dataset.subjects" and "{" not in value
    )
    written_for_hydra = (
        value in ("", "null") or value[0] in "'\"" or _SWEEP_FUNCTION.fullmatch(value)
    )
    if written_for_hydra or not (is_path or _NAMES.fullmatch(key.lstrip("+"))):
        return override
    is_one_path = is_path and (
        key == "out" or key.endswith(".dir") or Path(value).expanduser().exists()
    )
    values = [value] if is_one_path else value.split(",")
    return f"{key}={','.join(_literal(each, is_path) for each in values)}"


def allow_real_conditions(grids: Sequence[Sequence[str]], options: Options) -> None:
    """Let `condition=profile` stand for the photos that a dataset labels so, unless a file does.

    Only the data knows its labels, so without a dataset a mistyped condition still fails at once.
    """
    store, captured = ConfigStore.instance(), BUILT_IN.read("condition", "captured")
    for file, stored in list(store.repo.get("condition", {}).items()):
        if stored.provider == __name__:  # of an earlier run in this process
            del store.repo["condition"][file]
    for overrides in grids:
        given = {key: value for key, _, value in (each.partition("=") for each in overrides)}
        listed = given.get("condition", "").removeprefix("choice(")
        if given.keys() & {"dataset", "experiment"} and "(" not in listed:  # no glob()
            for name in set(re.findall(r"\w[\w -]*", listed)) - set(options.names("condition")):
                option = captured | {"kind": "captured", "name": name.lower()}
                store.store(name, option, "condition", provider=__name__)


def quoted(value: str) -> str:
    return QuotedString(value, Quote.single).with_quotes()


def _literal(value: str, is_path: bool) -> str:
    if value == "null":
        return value
    if is_path and value.startswith("~"):
        value = str(Path(value).expanduser())
    return quoted(value)


def load_config(overrides: Sequence[str], options: Options, **defaults: str) -> Config:
    """The composed config as plain values, with other default options for some groups."""
    chosen = {override.partition("=")[0] for override in overrides}
    added = [f"{group}={option}" for group, option in defaults.items() if group not in chosen]
    with hydra_errors():
        allow_real_conditions([prepared := [*added, *map(prepare, overrides)]], options)
        return as_values(HydraApp(options).compose(prepared), options)


def load_settings(
    overrides: Sequence[str], options: Options = BUILT_IN, **defaults: str
) -> "RunSettings":
    return to_settings(load_config(overrides, options, **defaults), options)


def as_values(config: DictConfig, options: Options) -> Config:
    """Hydra's config in the form that `to_settings` takes."""
    for group in PART_GROUPS if "hydra" in config else ():
        if group not in config.hydra.runtime.choices:
            raise OsrankError(
                f"{group} takes one option; chain conditions as in condition=blur+jpeg"
            )
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    try:
        values: Any = OmegaConf.to_container(own, resolve=True)
    except InterpolationToMissingValueError as error:  # such as ${paths.cfp}
        raise _must_be_set(str(error).partition("\n")[0].rpartition(" ")[2]) from None
    del values["paths"]
    for group in PART_GROUPS:
        if "_target_" not in values[group]:  # it builds on the option that its `kind` names
            values[group] = options.restore(group, values[group])
    weights, matcher = values.pop("weights"), values["matcher"]
    if weights.get(matcher["kind"]) and matcher.get("weights") in (None, "???"):
        matcher["weights"] = weights[matcher["kind"]]

    deciders, written = values.get("decider") or {}, {}
    if isinstance(deciders, dict) and deciders:
        unresolved: Any = OmegaConf.to_container(config.decider)
        written = flattened(unresolved, "decider.")
    elif not isinstance(deciders, dict):  # an overlay may give just their names
        deciders = dict.fromkeys([deciders] if isinstance(deciders, str) else deciders)
    values["decider"], values["callbacks"] = deciders, values.get("callbacks") or {}
    values["decider_settings"] = {
        key: value
        for key, value in written.items()
        if "${" not in str(value) and not key.endswith((".kind", ".title", ".description"))
    }
    return dict(values)


def to_settings(values: Config, options: Options) -> "RunSettings":
    require_set(values)
    general = general_settings(values)

    from osrank.experiment.settings import RunSettings  # only now, so that a typo fails at once

    return RunSettings.build(values, general, options)


def general_settings(values: Config) -> "GeneralSettings":
    from osrank.core.parts import explained
    from osrank.core.schema import GeneralSettings

    groups = (*PART_GROUPS, "decider", "decider_settings", "trainer", "callbacks")
    with explained():
        return GeneralSettings(**{key: value for key, value in values.items() if key not in groups})


def require_set(values: Config) -> None:
    if missing := sorted(key for key, value in flattened(values).items() if value == "???"):
        raise _must_be_set(missing[0])


def _must_be_set(key: str) -> OsrankError:
    return OsrankError(f"{key} must be set; add {key}=... to the command")
