"""Config files by group and name, read without Hydra so that a gallery opens quickly.

A file's name is what galleries and results save for a part. Only these files say which code a
name stands for: a `_target_` in saved data is never followed.
"""

import copy
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from osrank.core.errors import OsrankError
from osrank.core.hashing import reread_outside_code

Config = dict[str, Any]

_PACKAGE = Path(__file__).resolve().parents[1]
# conf/ and multirun/ lie inside the package in a wheel, and at the top in a checkout.
HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]
ENTRY_POINTS = "osrank.configs"
CHAIN = "osrank.conditions.Chain"
TARGET_FPIR = "osrank.deciders.TargetFpir"


@dataclass(frozen=True)
class Options:
    """The options of each config group: the user's own, then osrank's, then other packages'."""

    config_dir: Path | None = None

    @classmethod
    def at(cls, config_dir: "str | os.PathLike[str] | None") -> "Options":
        """For the start of a command or a call, from which on the user's code is read afresh."""
        reread_outside_code()
        return cls(Path(config_dir).expanduser().absolute() if config_dir else None)

    def folders(self) -> Iterator[Path]:
        if self.config_dir:
            if not self.config_dir.is_dir():
                raise OsrankError(f"--config-dir {self.config_dir} is not a folder")
            yield self.config_dir
        yield HOME / "conf"
        yield from _installed_folders()

    def names(self, group: str) -> list[str]:
        return sorted({path.stem for top in self.folders() for path in top.glob(f"{group}/*.yaml")})

    def find(self, group: str, name: str) -> Path | None:
        """The option's file. A name that could lead out of the group's folder has none."""
        paths = (folder / group / f"{name}.yaml" for folder in self.folders())
        plain = re.fullmatch(r"\w[\w.+ -]{0,200}", name)
        return next(filter(Path.is_file, paths), None) if plain else None

    def read(self, group: str, name: str) -> Config:
        """The option's settings, over those of the files in its `defaults` list."""
        path = self.find(group, name)
        if not path and group == "condition" and "+" in name:
            steps = {step: self.read(group, step) | {"kind": step} for step in chained(name)}
            return {"_target_": CHAIN, **steps}
        if not path:
            raise OsrankError(
                f"there is no {group}={name}; choose from {', '.join(self.names(group))}, "
                "or say where your own is with --config-dir DIR"
            )
        config, inherited = read_yaml(path), Config()
        defaults = config.pop("defaults", ())
        config = _with_scorer(config) if group == "decider" else config
        for entry in defaults:
            if isinstance(entry, str) and entry != "_self_":
                folder, _, base = entry.partition("@")[0].rpartition("/")
                inherited = merged(inherited, self.read(folder.lstrip("/") or group, base))
        if group == "decider":
            inherited = {"threshold": {"_target_": TARGET_FPIR}} | inherited
        return merged(inherited, config)

    def restore(self, group: str, saved: Mapping[str, Any]) -> Config:
        """The option that `saved["kind"]` names, with the saved settings in place of its own."""
        config: Config = _overlaid(self.read(group, str(saved.get("kind"))), dict(saved))
        return config


BUILT_IN = Options()  # with those of installed packages


def chained(name: str) -> list[str]:
    """The steps of a chain of conditions, whose name is such as `blur+jpeg`."""
    steps = name.split("+")
    if len(set(steps)) < len(steps):
        raise OsrankError(f"the chain {name} has a step twice; give it a second config file")
    return steps


def _with_scorer(config: Config) -> Config:
    """A decider's file may have its scorer's `_target_` and settings at the top."""
    if "_target_" not in config:
        return config
    outer = ("threshold", "labelled_only", "title", "description")
    scorer = {key: value for key, value in config.items() if key not in outer}
    return {key: config[key] for key in outer if key in config} | {"scorer": scorer}


def read_yaml(path: Path) -> Config:
    try:
        config = _parsed(path.read_bytes())
    except yaml.YAMLError as error:
        raise OsrankError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise OsrankError(f"{path} must hold settings, one `key: value` a line")
    return copy.deepcopy(config)


def merged(base: Config, changes: Mapping[str, Any]) -> Config:
    """Nested settings with `changes` laid over them."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def flattened(values: Mapping[str, Any], prefix: str = "") -> Config:
    """Nested settings under dotted keys, such as `mlp.dropout`."""
    flat = Config()
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def nested(flat: Mapping[str, Any]) -> Config:
    """The inverse of `flattened`."""
    values = Config()
    for key, value in flat.items():
        for step in reversed(key.split(".")):
            value = {step: value}
        values = merged(values, value)
    return values


def interpolated(value: Any, root: Config) -> Any:
    """`value` with each reference such as `${nac.k}` replaced by that setting of `root`."""
    if isinstance(value, dict):
        return {key: interpolated(each, root) for key, each in value.items()}
    if not (isinstance(value, str) and (reference := re.fullmatch(r"\$\{(.*)\}", value))):
        return value
    found: Any = root
    for step in reference[1].split("."):
        if not isinstance(found, dict) or step not in found:
            raise OsrankError(f"{value} is none of {', '.join(root)}; write the value in its place")
        found = found[step]
    return found


def _overlaid(registered: Any, saved: Any) -> Any:
    """Saved values at any depth, except for the keys such as `_target_` that choose code."""
    if isinstance(saved, dict):
        own = registered if isinstance(registered, dict) else {}
        settings = {key: value for key, value in saved.items() if not str(key).startswith("_")}
        return own | {key: _overlaid(own.get(key), value) for key, value in settings.items()}
    if isinstance(saved, list):
        alike = isinstance(registered, list) and len(registered) == len(saved)
        return list(map(_overlaid, registered if alike else [None] * len(saved), saved))
    return saved


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads 1e-3 as a number, as Hydra does."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


@cache
def _parsed(content: bytes) -> Any:
    return yaml.load(content, _Loader) or {}


@cache
def _installed_folders() -> list[Path]:
    """The config folders that packages name in their entry points. No package is imported."""
    from importlib.metadata import entry_points
    from importlib.util import find_spec

    folders = []
    for entry in entry_points(group=ENTRY_POINTS):
        package, *inner = entry.module.split(".")
        if spec := find_spec(package):
            folders += [Path(top, *inner) for top in spec.submodule_search_locations or ()]
    return sorted(folders)
