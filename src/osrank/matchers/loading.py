"""From settings to a matcher. Loading is cheap: the network is built on first use."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import digest, file_digest
from osrank.matchers.contract import Matcher, MatcherInfo
from osrank.matchers.deltas import Delta, open_delta
from osrank.matchers.running import CafaceMatcher, Engine, NetworkMatcher
from osrank.matchers.settings import MatcherSettings, NetworkSettings, Onnx, TorchSettings
from osrank.matchers.specs import SPECS, trained_crop
from osrank.matchers.weights import Weights, find_weights, remembered

log = logging.getLogger(__name__)

_VERSION = 1  # raise it when the same weights and settings come to give other vectors


def load_matcher(settings: MatcherSettings, device: Device) -> Matcher:
    """Find and hash the weights. `Matcher.check` goes on to build the network."""
    if not isinstance(settings, NetworkSettings):
        raise OsrankError(
            f"matcher {settings.label} stands for {settings.kind} vectors and cannot embed photos; "
            "choose a network, such as matcher=adaface or matcher=onnx matcher.weights=FILE"
        )
    weights = find_weights(settings)
    tuned = settings.tuned if isinstance(settings, TorchSettings) else None
    delta = open_delta(tuned, weights) if tuned else None
    spec = SPECS[settings.kind]
    info = MatcherInfo(
        name=settings.label,
        fingerprint=_fingerprint(settings, weights, delta),
        weights_sha256=weights.sha256,
        channel_order=weights.preprocessing.channel_order,
        crop=trained_crop(settings),
        training_set=weights.training_set,
        style_width=spec.style_width,
        tuned_subjects=delta.subjects if delta else frozenset(),
    )
    matcher = CafaceMatcher if settings.kind == "caface" else NetworkMatcher
    input_size = None if isinstance(settings, Onnx) else weights.preprocessing.size
    build = partial(_build, settings, weights, delta, device)
    return matcher(info, build, settings.mirror, input_size)


def _fingerprint(settings: NetworkSettings, weights: Weights, delta: Delta | None) -> str:
    # A large ONNX export keeps its tensors beside the model, in NAME.data or NAME_data.
    beside = (weights.path.with_name(weights.path.name + end) for end in (".data", "_data"))
    return digest(
        _VERSION,
        weights.sha256,
        [_sha256(path) for path in beside if path.exists()],
        asdict(weights.preprocessing),
        settings.mirror,
        isinstance(settings, TorchSettings) and settings.half,
        delta and delta.content,
    )


def _sha256(path: Path) -> str:
    return remembered(file_digest, path, "matcher.weights", "put the file back")


def _build(
    settings: NetworkSettings, weights: Weights, delta: Delta | None, device: Device
) -> Engine:
    if _sha256(weights.path) != weights.sha256:  # or vectors would go under the old fingerprint
        raise OsrankError(f"{weights.path} changed while it was in use; run the command again")
    feed = weights.preprocessing
    takes = f"{feed.channel_order} ({weights.order_reason})"
    if isinstance(settings, Onnx):
        takes += f" as (pixel - {feed.mean:g}) / {feed.std:g}"
    log.info("Matcher %s takes %s", settings.label, takes)
    if isinstance(settings, TorchSettings):
        from osrank.matchers.torch_engine import build_torch

        return build_torch(settings, weights, delta, device)
    from osrank.matchers.onnx_engine import build_onnx

    return build_onnx(weights.path, weights.preprocessing, device)
