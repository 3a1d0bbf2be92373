"""Keeps every vector of a gallery in one space: the same matcher, and faces cut the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from osrank.align.aligners import Aligner, load_aligner
from osrank.align.settings import AlignSettings, Box, NoAlign, Yunet
from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.records import ORIGINAL, Dataset
from osrank.core.settings import Choice
from osrank.deciders.settings import AdaptedSettings
from osrank.degrade.settings import Condition, Original
from osrank.embeddings.extraction import embed_crops, image_seed, warn_of_crop_mismatch
from osrank.gallery.inputs import saved_views
from osrank.gallery.manifest import Recipe
from osrank.matchers.contract import Matcher
from osrank.matchers.loading import load_matcher
from osrank.matchers.settings import Adaface, MatcherSettings, NetworkSettings, Saved
from osrank.matchers.specs import trained_crop

Part = TypeVar("Part", bound=Choice)
_FILES = ("weights", "tuned")  # the settings that say where a file is, and not what it holds


@dataclass(frozen=True)
class Named:
    """The matcher and alignment that the caller asked for, if any."""

    matcher: MatcherSettings | None = None
    align: AlignSettings | None = None


@dataclass(frozen=True)
class Embedder:
    """A photo gallery's networks."""

    recipe: Recipe  # with the files where they are now
    aligner: Aligner
    matcher: Matcher


def new_recipe(named: Named, dataset: Dataset, device: Device) -> Recipe:
    """For a gallery that starts with this dataset."""
    conditions: dict[str, Condition] = {ORIGINAL: Original(), **AdaptedSettings().copies()}
    if dataset.vectors:
        views = saved_views(dataset)
        recipe = Recipe(
            matcher=_saved(named) or Saved(),
            conditions={name: each for name, each in conditions.items() if name in views},
            width=views[ORIGINAL].shape[1],
        )
        check_sources(recipe, named, [dataset])
        return recipe
    settings = _absolute(named.matcher or Adaface())
    own_crop = Box() if trained_crop(settings) == "box" else Yunet()
    align = _absolute(named.align or (NoAlign() if dataset.aligned else own_crop))
    matcher, aligner = load_matcher(settings, device), load_aligner(align)
    aligner.check()
    warn_of_crop_mismatch(matcher.info, aligner.style)
    return Recipe(
        matcher=settings,
        matcher_fingerprint=matcher.info.fingerprint,
        weights_sha256=matcher.info.weights_sha256,
        tuned_on=tuple(sorted(matcher.info.tuned_subjects)),
        align=align,
        align_fingerprint=aligner.fingerprint,
        conditions=conditions,
        width=embed_crops(matcher, [], [Original()], [])[0].shape[1],
    )


def check_sources(recipe: Recipe, named: Named, datasets: Sequence[Dataset]) -> None:
    """Refuse photos for a gallery of saved vectors, the reverse, and other matchers' vectors."""
    for dataset in datasets:
        if dataset.vectors and recipe.align:
            raise OsrankError(
                f"this gallery embeds photos with {recipe.matcher.label}, and saved vectors may "
                "come from another matcher; give it photos, or keep vectors in their own gallery"
            )
        if not dataset.vectors and not recipe.align:
            raise OsrankError(
                "this gallery holds saved vectors and has no matcher to embed photos with; "
                "give it vectors, or keep photos in their own gallery"
            )
        for vectors in dataset.vectors.values():
            if vectors.shape[1] != recipe.width:
                raise OsrankError(
                    f"the vectors have {vectors.shape[1]} dimensions and the gallery's have "
                    f"{recipe.width}; use vectors from the gallery's matcher"
                )
    if not recipe.align and (saved := _saved(named)) and saved != recipe.matcher:
        raise OsrankError(
            f"the gallery's vectors are from matcher {recipe.matcher.label!r}, not "
            f"{saved.label!r}; scores across matchers mean nothing, so start another gallery"
        )


def open_embedder(recipe: Recipe, named: Named, device: Device) -> Embedder:
    """Load the gallery's networks, from where the caller says that they now are."""
    assert recipe.align is not None
    settings = _absolute(named.matcher or _still_there(recipe.matcher, "matcher"))
    if settings.kind != recipe.matcher.kind:  # before any weights are fetched
        raise _another_matcher(f"it is {settings.kind}, not {recipe.matcher.kind}")
    matcher = load_matcher(settings, device)
    if matcher.info.fingerprint != recipe.matcher_fingerprint:
        raise _another_matcher(_difference(recipe, settings, matcher))
    align = _absolute(named.align or _still_there(recipe.align, "align"))
    if _cut(align) != _cut(recipe.align):
        raise OsrankError(
            f"the gallery holds {_cut(recipe.align)}, and this alignment gives {_cut(align)}; "
            "leave out the align setting, or start another gallery"
        )
    aligner = load_aligner(align)
    if aligner.fingerprint != recipe.align_fingerprint:
        if not named.align:
            raise OsrankError(
                "the gallery's face detector has changed since enrolment; "
                "set align.weights=FILE to the one to use"
            )
        align = recipe.align  # another way to find faces serves this call alone
    return Embedder(
        recipe.model_copy(update={"matcher": settings, "align": align}), aligner, matcher
    )


def with_tuning(embedder: Embedder, delta: Path, device: Device) -> Matcher:
    return load_matcher(embedder.recipe.matcher.model_copy(update={"tuned": delta}), device)


def embed_views(
    matcher: Matcher, recipe: Recipe, crops: Sequence[Pixels], digests: Sequence[str]
) -> dict[str, Vectors]:
    """Unnormalised vectors of the crops under each of the gallery's conditions."""
    seeds = [image_seed(0, digest) for digest in digests]
    views = embed_crops(matcher, crops, list(recipe.conditions.values()), seeds)
    return dict(zip(recipe.conditions, views, strict=True))


def missing_files(settings: Choice | None) -> list[str]:
    """The settings whose files are no longer where they were."""
    return [name for name, path in _files(settings).items() if not path.exists()]


def _saved(named: Named) -> Saved | None:
    if isinstance(named.matcher, NetworkSettings) or named.align:
        raise OsrankError(
            "saved vectors are neither aligned nor embedded; leave out the matcher and align "
            "settings, or say what made them with matcher=saved matcher.name=NAME"
        )
    return Saved(name=named.matcher.label) if named.matcher else None


def _files(settings: Choice | None) -> dict[str, Path]:
    return {name: path for name in _FILES if (path := getattr(settings, name, None))}


def _absolute(settings: Part) -> Part:
    files = {name: path.expanduser().absolute() for name, path in _files(settings).items()}
    return settings.model_copy(update=files)


def _still_there(settings: Part, group: str) -> Part:
    for name in missing_files(settings):
        raise OsrankError(
            f"the gallery's {group} file {getattr(settings, name)} is gone; "
            f"say where it is now with {group}.{name}=FILE"
        )
    return settings


def _another_matcher(difference: str) -> OsrankError:
    return OsrankError(
        f"this is not the matcher that the gallery was enrolled with: {difference}; scores "
        "across matchers mean nothing, so use the gallery's matcher or start another gallery"
    )


def _difference(recipe: Recipe, settings: MatcherSettings, matcher: Matcher) -> str:
    if matcher.info.weights_sha256 != recipe.weights_sha256:
        found, wanted = matcher.info.weights_sha256[:12], recipe.weights_sha256[:12]
        return f"its weights have SHA-256 {found}, not {wanted}"
    then, now = (
        each.model_dump(exclude={"name", "weights"}) for each in (recipe.matcher, settings)
    )
    changes = [
        f"{name} is {now[name]}, not {then[name]}" for name in now if now[name] != then[name]
    ]
    return ", ".join(changes) or "a file that it reads, or osrank's use of it, has changed"


def _cut(align: AlignSettings) -> str:
    if isinstance(align, Box):
        return f"boxes with a margin of {align.margin:g}"
    return "ready crops" if isinstance(align, NoAlign) else "faces warped by five landmarks"
