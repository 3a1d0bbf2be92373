"""Rewrites a network for inference alone."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


def fold_batch_norms(network: nn.Module) -> None:
    """Fold each BatchNorm that follows a convolution into that convolution."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())


def pack_weights(network: nn.Module, example: Tensor) -> None:
    """Lay out weights once as oneDNN wants them for this input; eager mode does it every call."""
    if not torch.backends.mkldnn.is_available():
        return
    shapes: dict[nn.Module, list[int]] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        shapes[layer] = list(inputs[0].shape)

    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    network(example)
    for hook in hooks:
        hook.remove()
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Conv2d):
                setattr(parent, name, _PackedConv(layer, shapes[layer]))
            elif isinstance(layer, nn.Linear) and len(shapes[layer]) == 3:
                setattr(parent, name, _PackedLinear(layer, shapes[layer]))


class _PackedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d, shape: list[int]) -> None:
        super().__init__()
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.packed = torch.ops.mkldnn._reorder_convolution_weight(
            conv.weight, *self.geometry, shape
        )
        self.bias = conv.bias

    def forward(self, maps: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._convolution_pointwise.default(
            maps, self.packed, self.bias, *self.geometry, "none", [], ""
        )
        return output


class _PackedLinear(nn.Module):
    """For a transformer's tokens. A layer that takes one row gains nothing."""

    def __init__(self, linear: nn.Linear, shape: list[int]) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight, shape[0] * shape[1])
        self.bias = linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise.default(
            tokens, self.packed, self.bias, "none", [], ""
        )
        return output
