"""Parallel adapters: a 1 x 1 convolution whose output is added to a 3 x 3 one's."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.core.arrays import Vectors
from osrank.matchers.checkpoints import State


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


def add_adapters(block: nn.Module) -> None:
    for name, child in block.named_children():
        if isinstance(child, nn.Conv2d) and (child.kernel_size, child.padding) == ((3, 3), (1, 1)):
            setattr(block, name, AdaptedConv(child))
        else:
            add_adapters(child)


def merge_changes(state: State, changes: Mapping[str, Vectors]) -> State:
    """`state` after tuning. An adapter joins its kernel's centre, and then costs nothing to run."""
    merged = dict(state)
    for key, values in changes.items():
        if key.endswith(".adapter"):
            kernel = key.removesuffix("adapter") + "weight"
            merged[kernel] = state[kernel] + functional.pad(torch.tensor(values), (1, 1, 1, 1))
        else:
            merged[key] = torch.tensor(values)
    return merged
