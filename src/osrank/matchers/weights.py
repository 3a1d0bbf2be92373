"""Finds a matcher's weights and learns what they are, without building the network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import yaml

from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.files.downloads import hub_file
from osrank.matchers.layouts import Layout, recognise
from osrank.matchers.onnx_scaling import INSIGHTFACE, Scaling, graph_scaling
from osrank.matchers.preprocessing import Preprocessing
from osrank.matchers.settings import Facenet, IrSettings, NetworkSettings, Onnx, TorchSettings
from osrank.matchers.specs import SPECS, Release

T = TypeVar("T")

_MODEL_YAML = "pretrained_model/model.yaml"


@dataclass(frozen=True)
class Weights:
    """A weights file and how its network is fed."""

    path: Path
    sha256: str
    preprocessing: Preprocessing
    order_reason: str  # what settled the channel order
    training_set: str
    layout: Layout | None = None  # None for ONNX


def find_weights(settings: NetworkSettings) -> Weights:
    """The user's file, or else the authors' release from the hub."""
    spec = SPECS[settings.kind]
    if settings.weights:
        path, training_set = settings.weights.expanduser().absolute(), spec.training_set
    else:
        release = _choose_release(settings)
        path, training_set = _download(settings, release), release.training_set
    sha256 = remembered(file_digest, path, "matcher.weights", f"it should be {spec.source}")
    training_set = (getattr(settings, "training_set", None) or training_set).lower()
    weights = Weights(path, sha256, spec.preprocessing, "as it was trained", training_set)
    if isinstance(settings, Onnx):
        feed = Preprocessing(112, settings.channel_order, *_scaling(settings, weights))
        return replace(weights, preprocessing=feed, order_reason="from matcher.channel_order")
    if not isinstance(settings, TorchSettings):
        return weights
    layout = _expect_layout(settings.kind, path)
    order, reason = _channel_order(settings, layout, path)
    size = settings.input_size if isinstance(settings, Facenet) else spec.preprocessing.size
    feed = replace(spec.preprocessing, size=size, channel_order=order)
    return replace(weights, preprocessing=feed, order_reason=reason, layout=layout)


def remembered(read: Callable[[Path], T], path: Path, setting: str, advice: str) -> T:
    """`read(path)`, done once in a process for as long as the file's size and time stay."""
    try:
        status = path.stat()
        result: T = _read_once(read, path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise OsrankError(f"cannot read {setting}={path}: {error.strerror}; {advice}") from error
    return result


@cache
def _read_once(read: Callable[[Path], Any], path: Path, size: int, modified: int) -> Any:
    return read(path)


def _scaling(settings: Onnx, weights: Weights) -> Scaling:
    if settings.mean is None and settings.std is None:
        return graph_scaling(weights.path, weights.sha256)
    mean = INSIGHTFACE.mean if settings.mean is None else settings.mean
    return Scaling(mean, settings.std or INSIGHTFACE.std)


def _choose_release(settings: NetworkSettings) -> Release:
    spec = SPECS[settings.kind]
    if not spec.releases:
        raise OsrankError(
            f"matcher={settings.kind} has no weights on the hub; get {spec.source} "
            f"(licence: {spec.licence}) and set matcher.weights=FILE"
        )
    if not isinstance(settings, IrSettings):
        return spec.releases[0]
    depth = 101 if settings.size in (None, 100) else settings.size
    wanted = (settings.training_set or "").lower()
    for release in spec.releases:
        if release.depth == depth and wanted in ("", release.training_set):
            return release
    offered = ", ".join(f"{release.depth} {release.training_set}" for release in spec.releases)
    raise OsrankError(
        f"no hub release of {settings.kind} is known with that matcher.size and "
        f"matcher.training_set; choose from {offered}, or set matcher.weights=FILE"
    )


def _download(settings: NetworkSettings, release: Release) -> Path:
    try:
        if isinstance(settings, IrSettings) and not settings.channel_order:
            hub_file(release.repo, _MODEL_YAML)  # lands beside the weights
        return hub_file(release.repo, release.filename)
    except OsrankError as error:
        raise OsrankError(
            f"no weights for matcher={settings.kind}: {error}; or get {release.filename} from "
            f"https://huggingface.co/{release.repo} and set matcher.weights=FILE"
        ) from error


def _expect_layout(kind: str, path: Path) -> Layout:
    advice = f"it should be {SPECS[kind].source}"
    layout = remembered(recognise, path, "matcher.weights", advice)
    if layout is None and path.suffix.lower() == ".onnx":
        raise OsrankError(f"{path} is not {kind} weights: it looks like ONNX; use matcher=onnx")
    if layout is None:
        raise OsrankError(
            f"{path} is damaged, incomplete or not the weights of any known matcher; {advice}"
        )
    if layout.kind != kind:
        raise layout.mistaken_for(f"{kind} weights", path)
    return layout


def _channel_order(settings: TorchSettings, layout: Layout, path: Path) -> tuple[str, str]:
    """The order and the reason for it. AdaFace's RGB and BGR releases have the same keys."""
    if layout.kind == "caface" and layout.backbone == "arcface":
        return "RGB", "as its iresnet backbone was trained"
    if not isinstance(settings, IrSettings):
        return SPECS[settings.kind].preprocessing.channel_order, "as it was trained"
    if settings.channel_order:
        return settings.channel_order, "from matcher.channel_order"
    if layout.prefix in ("model.net.", "net."):
        return _cvlface_order(path)
    if layout.kind == "arcface":
        return "RGB", "as InsightFace trains"
    if layout.prefix == "model.":
        return "BGR", "as AdaFace's own checkpoints were trained"
    raise OsrankError(
        f"{path} is in neither AdaFace's layout (BGR) nor CVLface's (RGB), so its channel order "
        "is unknown; set matcher.channel_order=BGR or RGB"
    )


def _cvlface_order(path: Path) -> tuple[str, str]:
    for description in (path.parent / _MODEL_YAML, path.with_name("model.yaml")):
        if description.is_file():
            return _color_space(description), f"from {description}"
    return "RGB", "CVLface's usual order, as no model.yaml lies with the weights"


def _color_space(description: Path) -> str:
    try:
        order = str(yaml.safe_load(description.read_text("utf-8-sig"))["color_space"]).upper()
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        order = ""
    if order not in ("RGB", "BGR"):
        raise OsrankError(
            f"{description} gives no color_space of RGB or BGR; set matcher.channel_order"
        )
    return order
