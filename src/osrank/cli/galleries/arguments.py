"""From the command line to an open gallery. Hydra is imported only if there are overrides."""

import argparse
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from osrank.core.errors import OsrankError

if TYPE_CHECKING:
    from osrank.core.settings import Choice
    from osrank.datasets.settings import Source
    from osrank.experiments.settings import RunSettings
    from osrank.gallery.gallery import Gallery

PARTS = ("matcher", "align", "device")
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

    from osrank.datasets.settings import Source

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


def open_gallery(folder: Path, overrides: Sequence[str]) -> "Gallery":
    """`matcher.x=...` changes what the gallery remembers, and `matcher=...` starts afresh."""
    from osrank.gallery.gallery import Gallery

    gallery = Gallery(folder)
    overrides = [override for override in overrides if group_of(override) != "dataset"]
    if not overrides:
        return gallery
    named, recipe = {group_of(override) for override in overrides}, gallery.recipe
    remembered = []
    for group in named & {"matcher", "align"}:
        part = getattr(recipe, group, None)
        if part and not any(override.startswith(f"{group}=") for override in overrides):
            remembered += _as_overrides(group, part)
    settings = compose([*remembered, *overrides], PARTS)
    return Gallery(
        folder,
        matcher=settings.matcher if "matcher" in named else None,
        align=settings.align if "align" in named else None,
        device=settings.device,
    )


def compose(overrides: Sequence[str], groups: Sequence[str], **defaults: str) -> "RunSettings":
    for override in overrides:
        if group_of(override) not in groups:
            raise OsrankError(
                f"{override} is neither a file nor a setting of this command; "
                f"it takes {', '.join(groups)}, and the options under --help"
            )
    from osrank.cli.config import load_parts

    return load_parts(overrides, matcher="adaface", **defaults)


def group_of(override: str) -> str:
    return re.split("[.=]", override.lstrip("+~"))[0]


def _as_overrides(group: str, part: "Choice") -> list[str]:
    from osrank.cli.overrides import quoted

    values = part.model_dump(mode="json", exclude_none=True)
    kind = values.pop("kind")
    return [f"{group}={kind}"] + [
        f"{group}.{name}={quoted(value) if isinstance(value, str) else value}"
        for name, value in values.items()
    ]
