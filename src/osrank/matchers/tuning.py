"""What fine-tuning needs from any network: a choice of its layers, and saving what changed."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.matchers.contract import Layers, Matcher, nothing_to_tune
from osrank.matchers.deltas import GATE, write_delta
from osrank.matchers.network import MatcherInfo, Preprocessing
from osrank.matchers.networks import Backbone
from osrank.matchers.onnx_network import OnnxNetwork


@dataclass(frozen=True)
class Tunable:
    """A network of its own, unfolded, in eval mode on the CPU."""

    network: nn.Module  # from preprocessed crops to raw vectors
    preprocessing: Preprocessing


class AdaptedConv(nn.Module):
    """A padded 3 x 3 convolution, under its own keys, and an adapter that starts at zero."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = conv.weight, conv.bias
        self.stride, self.groups = conv.stride, conv.groups
        self.adapter = nn.Parameter(conv.weight.new_zeros((*conv.weight.shape[:2], 1, 1)))

    def forward(self, maps: Tensor) -> Tensor:
        main = functional.conv2d(maps, self.weight, self.bias, self.stride, 1, groups=self.groups)
        return main + functional.conv2d(maps, self.adapter, None, self.stride, groups=self.groups)


def open_tunable(matcher: Matcher) -> Tunable:
    matcher.check_tunable("full")
    network, preprocessing = matcher.tunable()
    statistics = {key: value.clone() for key, value in _statistics(network).items()}
    vars(network)["released_statistics"] = statistics  # to tell later which ones tuning changed
    return Tunable(network, preprocessing)


def select_layers(network: nn.Module, layers: Layers, max_weights: int = 0) -> None:
    """Leave only these layers' parameters trainable, after adding any adapters.

    Distillation trains the first layers that mix channels: one, and more up to `max_weights`.
    """
    if layers == "adapter":
        for block in network.trunk() if isinstance(network, Backbone) else [network]:
            _add_adapters(block)
        trained = [layer.adapter for layer in network.modules() if isinstance(layer, AdaptedConv)]
    else:
        trained = [
            p
            for layer in _layers_to_train(network, layers, max_weights)
            for p in layer.parameters()
        ]
    if not trained:
        raise nothing_to_tune(type(network).__name__, layers)
    network.requires_grad_(False)
    for parameter in trained:
        parameter.requires_grad_(True)


def save_delta(
    path: Path,
    network: nn.Module,
    base: MatcherInfo,
    layers: Layers,
    subjects: Iterable[str],
    gate: Vectors | None = None,
) -> None:
    """Save the trained parameters and changed statistics, for `matcher.tuned`.

    `subjects` are the names of everyone tuned on; only their digests are kept.
    """
    changes: dict[str, Tensor] = {
        key: value for key, value in network.named_parameters() if value.requires_grad
    }
    for key, value in _statistics(network).items():
        if not torch.equal(value.cpu(), vars(network)["released_statistics"][key]):
            changes[key] = value
    if not all(value.isfinite().all() for value in changes.values()):
        raise OsrankError("fine-tuning gave NaN or infinite weights; lower the learning rate")
    if isinstance(network, OnnxNetwork):
        arrays = network.as_initializers(changes)
    else:
        arrays = {key: value.detach().cpu().contiguous().numpy() for key, value in changes.items()}
    arrays |= {} if gate is None else {GATE: gate}
    write_delta(path, arrays, base.weights_sha256, layers, subjects)


def _add_adapters(block: nn.Module) -> None:
    adaptable = [((3, 3), padding, (1, 1), "zeros") for padding in ((1, 1), "same")]
    for name, child in block.named_children():
        if type(child) is not nn.Conv2d:
            _add_adapters(child)
        elif not isinstance(child.weight, nn.Parameter):  # an ONNX layer that cannot be saved
            continue
        elif (child.kernel_size, child.padding, child.dilation, child.padding_mode) in adaptable:
            setattr(block, name, AdaptedConv(child))


def _layers_to_train(network: nn.Module, layers: Layers, max_weights: int) -> list[nn.Module]:
    if layers == "distil":
        mixing = [
            layer
            for layer in network.modules()
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.weight.shape[1] > 1
        ]
        totals = accumulate(layer.weight.numel() for layer in mixing)
        return [*mixing[: max(1, sum(total <= max_weights for total in totals))]]
    if layers == "full":
        return [network]
    if layers == "bn":
        return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    if isinstance(network, Backbone):
        return network.last_layers()
    # In a user's module, partial tuning trains every layer from the last convolution on.
    leaves = [layer for layer in network.modules() if not list(layer.children())]
    convolutions = [at for at, layer in enumerate(leaves) if isinstance(layer, nn.Conv2d)]
    return leaves[max(convolutions, default=0) :]


def _statistics(network: nn.Module) -> dict[str, Tensor]:
    return {key: value for key, value in network.named_buffers() if value.is_floating_point()}
