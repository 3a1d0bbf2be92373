"""From the command line to an open gallery. Hydra is imported only if there are overrides."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osrank.core.errors import OsrankError
from osrank.core.options import Config, Options, flattened, merged, nested

if TYPE_CHECKING:
    from osrank.datasets import Source
    from osrank.gallery.gallery import Gallery

PARTS = ("matcher", "align", "device")
DECIDING = ("decider", "mlp", "nac", "adapted")  # the settings that an enrolment remembers too
_OVERRIDE = re.compile(r"[+~]*[a-z_][\w.]*=")


def add_face_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--face", choices=("central", "largest"), help="take this one face from each photo"
    )


def split_overrides(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Paths, and KEY=VALUE overrides. A word that names an existing file is a path."""
    overrides = [word for word in words if _OVERRIDE.match(word) and not os.path.lexists(word)]
    return [word for word in words if word not in overrides], overrides


def as_strangers(paths: Sequence[str], overrides: Sequence[str]) -> list["Source"]:
    """A list of labels belongs to the other sources, since strangers need none."""
    return [each.model_copy(update={"labels": None}) for each in with_settings(paths, overrides)]


def with_settings(paths: Sequence[str], overrides: Sequence[str]) -> list["Source"]:
    """The paths with the `dataset.` overrides, which mean what they do in `osrank run`."""
    from pydantic import ValidationError

    from osrank.datasets import Source

    names = [name for name in Source.model_fields if name != "path"]
    settings: dict[str, Any] = {"columns": {}}
    for override in overrides:
        if group_of(override) == "dataset":
            key, _, value = override.lstrip("+").removeprefix("dataset.").partition("=")
            name, _, column = key.partition(".")
            if name not in names or bool(column) != (name == "columns"):
                known = ", ".join(f"dataset.{name}" for name in names)
                raise OsrankError(
                    f"{override} is neither a file nor a setting of this command, which tells a "
                    f"source's kind by itself; it takes {known.replace('columns', 'columns.NAME')}"
                )
            (settings["columns"] if column else settings)[column or name] = value
    try:
        return [Source(path=Path(path), **settings) for path in paths]
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][:2]))
        raise OsrankError(f"dataset.{key}: {first['msg']}") from None


def group_of(override: str) -> str:
    return re.split("[.=]", override.lstrip("+~"))[0]


def open_gallery(arguments: argparse.Namespace, overrides: Sequence[str] = ()) -> "Gallery":
    """`matcher.x=...` changes what the gallery remembers, and `matcher=...` starts afresh."""
    from osrank.gallery.gallery import Gallery

    gallery = Gallery(arguments.gallery, config_dir=arguments.config_dir)
    if not (overrides := [each for each in overrides if group_of(each) != "dataset"]):
        return gallery

    from osrank.align import Aligner
    from osrank.matchers import Matcher
    from osrank.sweep.composing import general_settings, require_set

    options, keys = Options.at(arguments.config_dir), list(map(key_of, overrides))
    saved = {group: getattr(gallery.recipe, group, None) for group in ("matcher", "align")}
    named = saved.keys() & set(map(group_of, overrides))
    kept = {group: old for group in named if (old := saved[group]) and group not in keys}
    config = compose(
        overrides, PARTS, options, **{g: str(each["kind"]) for g, each in kept.items()}
    )
    for group, settings in kept.items():
        changes = nested(chosen_settings(config, overrides))[group]
        config[group] = merged(options.restore(group, settings), changes)
    require_set({group: config[group] for group in named})
    return Gallery(
        arguments.gallery,
        matcher=Matcher.build(config["matcher"]) if "matcher" in named else None,
        align=Aligner.build(config["align"]) if "align" in named else None,
        device=general_settings(config).device,
        config_dir=arguments.config_dir,
    )


def decider_settings(overrides: Sequence[str], options: Options) -> Config:
    """What a gallery is to remember of these overrides, such as `{"nac.k": 32}`."""
    if not overrides:
        return {}
    config = compose(overrides, DECIDING, options)
    if len(config["decider"]) > 1:
        raise OsrankError("a gallery remembers one decider; --decider chooses another for a search")
    settings = chosen_settings(config, [each for each in overrides if key_of(each) != "decider"])
    if any("._" in key for key in settings):
        raise OsrankError("a gallery remembers no _target_; write it in the decider's config file")
    return settings | ({"decider": next(iter(config["decider"]))} if config["decider"] else {})


def compose(
    overrides: Sequence[str], groups: Sequence[str], options: Options, **defaults: str
) -> Config:
    for override in overrides:
        if group_of(override) not in groups:
            raise OsrankError(
                f"{override} is neither a file nor a setting of this command; "
                f"it takes {', '.join(groups)}, and the options under --help"
            )
    from osrank.sweep.composing import load_config

    return load_config(overrides, options, **{"matcher": "adaface"} | defaults)


def chosen_settings(config: Config, overrides: Sequence[str]) -> Config:
    """The flat settings of `config` that `overrides` set."""
    starts = tuple(f"{key_of(each)}." for each in overrides)
    return {key: value for key, value in flattened(config).items() if f"{key}.".startswith(starts)}


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]
