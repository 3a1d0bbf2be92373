"""Builds the network that a checkpoint holds, and fills it strictly."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from osrank.core.errors import OsrankError
from osrank.matchers.adapters import merge_changes
from osrank.matchers.checkpoints import State, read_state, under
from osrank.matchers.deltas import Delta
from osrank.matchers.networks import ir, transface
from osrank.matchers.networks.backbone import Backbone
from osrank.matchers.networks.caface import Aggregator
from osrank.matchers.networks.facenet import FaceNet
from osrank.matchers.networks.mobilefacenet import MobileFaceNet
from osrank.matchers.settings import TorchSettings
from osrank.matchers.weights import Weights

Network = TypeVar("Network", bound=nn.Module)

_ONE_SIZE: Mapping[str, Callable[[], Backbone]] = {
    "facenet": FaceNet,
    "resnet50": ir.resnet50,
    "vgg19": ir.Vgg19,
    "mobilefacenet": MobileFaceNet,
}
_SIZED: Mapping[str, Callable[..., Backbone]] = {
    "adaface": ir.adaface,
    "arcface": ir.IResNet,
    "transface": transface.TransFace,
}
_BLOCK = re.compile(r"(body|blocks|layer\d)\.\d+\.")
# FaceNet's training classifier, and CAFace's second name for `cfc`.
_UNUSED = ("logits.", "style_maker.cfcs.")


def build_networks(
    settings: TorchSettings, weights: Weights, delta: Delta | None
) -> tuple[Backbone, Aggregator | None]:
    """The backbone and, for CAFace, its fusion network; in eval mode on the CPU."""
    assert weights.layout is not None
    path, kind = weights.path, weights.layout.backbone
    state = read_state(path, weights.layout)
    wanted, aggregator = getattr(settings, "size", None), None
    if settings.kind == "caface":
        aggregator = _filled(Aggregator, under("aggregator.", state), path, "caface")
        state = under("model.", state)
    if delta:
        state = merge_changes(state, delta.tensors())
    if kind in _ONE_SIZE and not aggregator:
        return _filled(_ONE_SIZE[kind], state, path, kind), None
    size = _size(kind, state)
    if size is None or (aggregator and size != 101):
        raise OsrankError(
            f"{path} holds a size of {settings.kind} that osrank does not have; "
            "use a released file, or export the network to ONNX and use matcher=onnx"
        )
    if wanted and size != (101 if wanted == 100 else wanted):
        raise OsrankError(
            f"{path} holds {kind} of size {size}, not {wanted}; leave matcher.size unset"
        )
    return _filled(partial(_SIZED[kind], size), state, path, kind), aggregator


def _size(kind: str, state: State) -> int | str | None:
    blocks = len({found.group() for key in state if (found := _BLOCK.match(key))})
    if kind == "transface":
        shape = (len(state.get("norm.weight", ())), blocks)
        return next((size for size, known in transface.SIZES.items() if known == shape), None)
    depths = {sum(stages): depth for depth, stages in ir.STAGES.items()}
    return depths.get(blocks) if kind in _SIZED else None


def _filled(make: Callable[[], Network], state: State, path: Path, kind: str) -> Network:
    """The network starts without storage, so no value in it can be a random one."""
    with torch.device("meta"):
        network = make()
    blank = network.state_dict()
    # Files from before PyTorch 0.4.1 lack these counters, which no output depends on.
    counters = {key: torch.tensor(0) for key in blank if key.endswith("num_batches_tracked")}
    state = counters | {key: value for key, value in state.items() if not key.startswith(_UNUSED)}
    faults = {
        "missing": [key for key in blank if key not in state],
        "unexpected": [key for key in state if key not in blank],
        "misshapen": [
            key for key in blank if key in state and state[key].shape != blank[key].shape
        ],
    }
    found = [f"{len(keys)} {fault} (first {keys[0]})" for fault, keys in faults.items() if keys]
    if found:
        raise OsrankError(
            f"the tensors in {path} do not fit {kind}: {', '.join(found)}; "
            "use a released file, or export the network to ONNX and use matcher=onnx"
        )
    # Copied, so that nothing stays mapped to a file that may be overwritten.
    copies = {key: value.detach().to(blank[key].dtype, copy=True) for key, value in state.items()}
    network.load_state_dict(copies, assign=True)
    return network.eval()
