"""What fine-tuning needs from a matcher: its network, a choice of layers, and saving the change."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn

from osrank.core.errors import OsrankError
from osrank.matchers.adapters import AdaptedConv, add_adapters
from osrank.matchers.building import build_networks
from osrank.matchers.contract import MatcherInfo
from osrank.matchers.deltas import write_delta
from osrank.matchers.networks.backbone import Backbone
from osrank.matchers.preprocessing import Preprocessing
from osrank.matchers.settings import MatcherSettings, NetworkSettings, TorchSettings
from osrank.matchers.weights import find_weights

Mode = Literal["full", "partial", "adapter", "bn"]

_TRANSFACE_LACKS = {"bn": "BatchNorm2d layers", "adapter": "3 x 3 convolutions to adapt"}


@dataclass(frozen=True)
class Tunable:
    """A network of its own, unfolded, in eval mode on the CPU."""

    network: nn.Module  # from preprocessed crops to raw vectors
    preprocessing: Preprocessing

    @property
    def input_size(self) -> int:
        return self.preprocessing.size


def check_tunable(settings: MatcherSettings, mode: Mode) -> None:
    """Refuse, without opening any file, a matcher that cannot be tuned in this mode."""
    _torch_settings(settings)
    if settings.kind == "transface" and mode in _TRANSFACE_LACKS:
        raise OsrankError(
            f"transface has no {_TRANSFACE_LACKS[mode]}, so finetune={mode} would train nothing; "
            "use finetune=partial or finetune=full"
        )


def open_tunable(settings: MatcherSettings) -> Tunable:
    """For CAFace this is the backbone alone."""
    tunable = _torch_settings(settings)
    weights = find_weights(tunable)
    network, _ = build_networks(tunable, weights, delta=None)
    network.released_statistics = {
        key: value.clone() for key, value in _statistics(network).items()
    }
    return Tunable(network, weights.preprocessing)


def select_layers(network: nn.Module, mode: Mode) -> None:
    """Leave only this mode's parameters trainable, after adding any adapters."""
    assert isinstance(network, Backbone)
    if mode == "adapter":
        for block in network.trunk():
            add_adapters(block)
    network.requires_grad_(False)
    for parameter in _trained(network, mode):
        parameter.requires_grad_(True)


def save_delta(
    path: Path, network: nn.Module, base: MatcherInfo, mode: Mode, subjects: Iterable[str]
) -> None:
    """Save the trained parameters and changed statistics, for `matcher.tuned`.

    `subjects` are the names of everyone tuned on; only their digests are kept.
    """
    assert isinstance(network, Backbone)
    changes: dict[str, Tensor] = {
        key: value for key, value in network.named_parameters() if value.requires_grad
    }
    for key, value in _statistics(network).items():
        if not torch.equal(value.cpu(), network.released_statistics[key]):
            changes[key] = value
    if not all(value.isfinite().all() for value in changes.values()):
        raise OsrankError("fine-tuning gave NaN or infinite weights; lower the learning rate")
    arrays = {key: value.detach().cpu().contiguous().numpy() for key, value in changes.items()}
    write_delta(path, arrays, base.weights_sha256, mode, subjects)


def _torch_settings(settings: MatcherSettings) -> TorchSettings:
    if not isinstance(settings, TorchSettings):
        what = (
            "an ONNX model" if isinstance(settings, NetworkSettings) else f"{settings.kind} vectors"
        )
        raise OsrankError(
            f"matcher {settings.label} cannot be fine-tuned, as it is {what}; use photos with a "
            "PyTorch matcher, such as matcher=adaface, resnet50 or mobilefacenet"
        )
    if settings.tuned:
        raise OsrankError(
            f"matcher {settings.label} is already tuned; leave matcher.tuned unset to tune its "
            "base weights afresh"
        )
    return settings


def _trained(network: Backbone, mode: Mode) -> list[nn.Parameter]:
    if mode == "adapter":
        return [layer.adapter for layer in network.modules() if isinstance(layer, AdaptedConv)]
    layers: dict[Mode, Iterable[nn.Module]] = {
        "full": [network],
        "partial": network.last_layers(),
        "bn": [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)],
    }
    return [parameter for layer in layers[mode] for parameter in layer.parameters()]


def _statistics(network: nn.Module) -> dict[str, Tensor]:
    return {key: value for key, value in network.named_buffers() if value.is_floating_point()}
