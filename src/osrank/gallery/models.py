"""Keeps every vector of a gallery in one space: the same matcher, and faces cut the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from osrank.align import Aligner, Auto, NoAlign
from osrank.conditions import Condition, Original
from osrank.core.arrays import Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.options import Config, Options
from osrank.core.parts import Part
from osrank.core.records import ORIGINAL, Dataset
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.embedding import Embedder
from osrank.embedding.embedder import warn_of_crop_mismatch
from osrank.gallery.intake import saved_views
from osrank.gallery.store import EmbedderSpec
from osrank.matchers import Adaface, Matcher, MatcherInfo, Saved

_FILES = ("weights", "tuned")  # the settings that say where a file is, and not what it holds
_ROUNDING = 0.005  # the most that a unit vector's values differ between devices
_SAMPLE = slice(3, None, 8)  # of the reference pictures: drawn heads, and noise
_Part = TypeVar("_Part", bound=Part)


@dataclass(frozen=True)
class RequestedModels:
    """The matcher and alignment that the caller asked for, if any, and where to find parts."""

    matcher: Matcher | None
    align: Aligner | None
    options: Options
    device: Device

    def defaulting_to(self, old: EmbedderSpec) -> "RequestedModels":
        """With an emptied photo gallery's choices wherever the caller made none."""
        assert old.align is not None
        try:
            before = Matcher.restore(old.matcher, self.options)
        except OsrankError:  # its config file is not needed if the caller gives a matcher
            before = self.matcher or _restored(Matcher, old.matcher, self)
        matcher, align = self.matcher or before, self.align
        if not align and matcher.trained_crop == before.trained_crop:
            align = Aligner.restore(old.align, self.options)
        return replace(self, matcher=matcher, align=align)


@dataclass(frozen=True)
class Models:
    """A photo gallery's networks."""

    matcher: Matcher
    align: Config  # the aligner's settings for the gallery to remember
    embedder: Embedder

    def with_tuning(self, delta: Path) -> Embedder:
        aligner, device = self.embedder.aligner, self.embedder.device
        return Embedder(aligner, self.matcher.changed(tuned=delta).load(device), device)


def new_spec(
    requested: RequestedModels, dataset: Dataset, copies: Mapping[str, Condition]
) -> EmbedderSpec:
    """For a gallery that starts with this dataset."""
    conditions = saved_conditions(copies)
    if dataset.vectors:
        views = saved_views(dataset)
        spec = EmbedderSpec(
            matcher=Saved(name=_saved_name(requested) or "saved").settings(),
            conditions={name: each for name, each in conditions.items() if name in views},
            width=views[ORIGINAL].shape[1],
        )
        check_sources(spec, requested, [dataset])
        return spec
    matcher = (requested.matcher or Adaface()).anchored()
    aligner = requested.align or (NoAlign() if dataset.aligned else Auto())
    aligner = aligner.suited_to(matcher.trained_crop).anchored()
    embedder = Embedder(aligner, network := matcher.load(requested.device), requested.device)
    aligner.check()
    warn_of_crop_mismatch(network.info, aligner.style)
    return EmbedderSpec(
        matcher=matcher.settings(),
        matcher_fingerprint=network.info.fingerprint,
        weights_sha256=network.info.weights_sha256,
        tuned_on=tuple(sorted(network.info.tuned_subjects)),
        align=aligner.settings(),
        align_fingerprint=aligner.fingerprint,
        conditions=conditions,
        width=embedder.embed_clean([]).shape[1],
    )


def saved_conditions(copies: Mapping[str, Condition]) -> dict[str, Config]:
    return {name: each.settings() for name, each in {ORIGINAL: Original(), **copies}.items()}


def matcher_label(spec: EmbedderSpec, options: Options) -> str:
    """A gallery can be described even where its matcher's code is not installed."""
    try:
        return Matcher.restore(spec.matcher, options).label
    except OsrankError:
        return str(spec.matcher.get("name") or spec.matcher["kind"])


def check_sources(
    spec: EmbedderSpec, requested: RequestedModels, datasets: Sequence[Dataset]
) -> None:
    """Refuse photos for a gallery of saved vectors, the reverse, and other matchers' vectors."""
    for dataset in datasets:
        if dataset.vectors and spec.align:
            raise OsrankError(
                f"this gallery embeds photos with {matcher_label(spec, requested.options)}, and "
                "saved vectors may come from another matcher; give it photos, or keep vectors in "
                "their own gallery"
            )
        if not dataset.vectors and not spec.align:
            raise OsrankError(
                "this gallery holds saved vectors and has no matcher to embed photos with; "
                "give it vectors, or keep photos in their own gallery"
            )
        for vectors in dataset.vectors.values():
            if vectors.shape[1] != spec.width:
                raise OsrankError(
                    f"the vectors have {vectors.shape[1]} dimensions and the gallery's have "
                    f"{spec.width}; use vectors from the gallery's matcher"
                )
    if not spec.align and (name := _saved_name(requested)) and name != spec.matcher["name"]:
        raise OsrankError(
            f"the gallery's vectors are from matcher {spec.matcher['name']!r}, not {name!r}; "
            "scores across matchers mean nothing, so start another gallery"
        )


def open_models(
    spec: EmbedderSpec, requested: RequestedModels, references: Vectors | None
) -> Models:
    """Load the gallery's networks, from where the caller says that they now are.

    `references` are the stored vectors of `unrecognisable_pictures`, if there are any.
    """
    assert spec.align is not None
    matcher = (requested.matcher or _restored(Matcher, spec.matcher, requested)).anchored()
    if matcher.kind != spec.matcher["kind"]:  # before any weights are fetched
        raise _another_matcher(f"it is {matcher.kind}, not {spec.matcher['kind']}")
    network = matcher.load(requested.device)
    if network.info.fingerprint != spec.matcher_fingerprint:
        raise _another_matcher(_difference(spec, matcher, network.info))
    aligner = requested.align or _restored(Aligner, spec.align, requested)
    aligner = aligner.suited_to(matcher.trained_crop).anchored()
    align = aligner.settings()
    if aligner.fingerprint != spec.align_fingerprint:
        if not requested.align:
            raise OsrankError(
                "the gallery's face detector has changed since enrolment; set align.weights=FILE "
                f"to the one to use, or add align={aligner.kind} to use it as it now is"
            )
        if aligner.cut != (cut := Aligner.restore(spec.align, requested.options).cut):
            raise OsrankError(
                f"the gallery holds {cut}, and this alignment gives {aligner.cut}; "
                "leave out the align setting, or start another gallery"
            )
        align = spec.align  # another way to find faces serves this call alone
    embedder = Embedder(aligner, network, requested.device)
    if network.info.code and references is not None:
        # A user's source may be edited freely, as long as it gives the same vectors.
        now = unit(embedder.embed_clean(unrecognisable_pictures()[_SAMPLE]))
        before = references[_SAMPLE]
        if now.shape != before.shape or np.abs(now - before).max() > _ROUNDING:
            raise _another_matcher("its code has changed, and now gives other vectors")
    return Models(matcher, align, embedder)


def missing_files(settings: Config | None) -> list[str]:
    """The settings whose files are no longer where they were."""
    paths = {name: Path(str((settings or {}).get(name))) for name in _FILES}
    return [name for name, path in paths.items() if path.is_absolute() and not path.exists()]


def _saved_name(requested: RequestedModels) -> str | None:
    if requested.align or (requested.matcher and requested.matcher.takes == "photos"):
        raise OsrankError(
            "saved vectors are neither aligned nor embedded; leave out the matcher and align "
            "settings, or say what made them with matcher=saved matcher.name=NAME"
        )
    return requested.matcher.label if requested.matcher else None


def _restored(part: type[_Part], saved: Config, requested: RequestedModels) -> _Part:
    """The part that the gallery remembers, provided that its files are still there."""
    if missing := missing_files(saved):
        name = missing[0]
        raise OsrankError(
            f"the gallery's {part.config_group} file {saved[name]} is gone; "
            f"say where it is now with {part.config_group}.{name}=FILE"
        )
    if not saved["kind"]:
        raise OsrankError(
            f"the gallery's {part.config_group} has no config file; "
            f"pass it again, as in Gallery(folder, {part.config_group}=...)"
        )
    return part.restore(saved, requested.options)


def _another_matcher(difference: str) -> OsrankError:
    return OsrankError(
        f"this is not the matcher that the gallery was enrolled with: {difference}; scores "
        "across matchers mean nothing, so use the gallery's matcher or start another gallery"
    )


def _difference(spec: EmbedderSpec, matcher: Matcher, info: MatcherInfo) -> str:
    if info.weights_sha256 != spec.weights_sha256:
        now, before = info.weights_sha256[:12], spec.weights_sha256[:12]
        return f"its weights have SHA-256 {now}, not {before}"
    changes = [
        f"{name} is {value}, not {spec.matcher.get(name)}"
        for name, value in matcher.settings().items()
        if value != spec.matcher.get(name) and name not in ("name", "weights", "precision")
    ]
    return ", ".join(changes) or "a file that it reads, or osrank's use of it, has changed"
