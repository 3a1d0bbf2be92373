"""The same layers under the same keys, arranged to train faster on the CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.matchers.adapters import AdaptedConv


def speed_up(network: nn.Module) -> None:
    """Change `network` in place. Its outputs stay the same but for rounding."""
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.PReLU):
                setattr(parent, name, _QuickPrelu(layer.weight))
            elif isinstance(layer, AdaptedConv) and layer.groups > 1:
                layer.__class__ = _CentredAdapter
            elif isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1):
                # Dilating one point changes nothing, but makes PyTorch choose oneDNN for it.
                layer.dilation = (2, 2)


class _CentredAdapter(AdaptedConv):
    """Joins the kernel's centre: PyTorch would run a depthwise 1 x 1 one channel at a time."""

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight + functional.pad(self.adapter, (1, 1, 1, 1))
        return functional.conv2d(maps, kernel, self.bias, self.stride, 1, groups=self.groups)


class _QuickPrelu(nn.Module):
    def __init__(self, slopes: nn.Parameter) -> None:
        super().__init__()
        self.weight = slopes

    def forward(self, maps: Tensor) -> Tensor:
        outputs: Tensor = _Prelu.apply(maps, self.weight)
        return outputs


class _Prelu(torch.autograd.Function):
    """PyTorch's own backward pass is not vectorised, and serves the slopes even when frozen."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(maps, slopes)
        return functional.prelu(maps, slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        maps, slopes = ctx.saved_tensors
        above_zero = torch.ops.aten.threshold_backward(gradient, maps, 0)
        of_maps = above_zero.lerp_(gradient, slopes[:, None, None])
        if not ctx.needs_input_grad[1]:
            return of_maps, None
        return of_maps, maps.clamp(max=0).mul_(gradient).sum(dim=(0, 2, 3))
