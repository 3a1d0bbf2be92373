"""Forms of a network's layers that give the same outputs and train faster."""

import copy
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from osrank.matchers.networks import Backbone
from osrank.matchers.tuning import AdaptedConv


class Folded:
    """A copy of a network in eval mode, with each BatchNorm folded into the convolution before it.

    The same layers learn in it as in the original.
    """

    def __init__(self, original: nn.Module) -> None:
        self._original, self.network = original, copy.deepcopy(original)
        self._norms = dict(_foldable(original))  # by their convolutions' names
        modules: dict[str, Any] = dict(self.network.named_modules())
        for conv_name, norm_name in self._norms.items():
            conv, norm = modules[conv_name], modules[norm_name]
            folded = fuse_conv_bn_eval(conv, norm).requires_grad_(conv.weight.requires_grad)
            self.network.set_submodule(conv_name, folded)
            self.network.set_submodule(norm_name, nn.Identity())

    @torch.no_grad()
    def write_back(self) -> None:
        """Give the original what the copy learnt. A BatchNorm that was folded then only shifts."""
        for name, learnt in self.network.named_modules():
            if not any(each.requires_grad for each in learnt.parameters(recurse=False)):
                continue
            layer: Any = self._original.get_submodule(name)
            if name not in self._norms:
                layer.load_state_dict(learnt.state_dict())
                continue
            norm: Any = self._original.get_submodule(self._norms[name]).requires_grad_()
            layer.weight.copy_(learnt.weight)
            norm.weight.copy_((norm.running_var + norm.eps).sqrt())
            norm.bias.copy_(
                learnt.bias.cpu()
                + norm.running_mean
                - (layer.bias if layer.bias is not None else 0)
            )


def _foldable(network: nn.Module) -> Iterator[tuple[str, str]]:
    """Only in osrank's own networks, and in a Sequential, is it known what runs after what."""
    for prefix, parent in network.named_modules():
        if isinstance(network, Backbone) or type(parent) is nn.Sequential:
            for (first, conv), (second, norm) in pairwise(parent.named_children()):
                paired = type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d
                if paired and len([*norm.parameters()]) == 2 and norm.track_running_stats:
                    yield f"{prefix}.{first}".lstrip("."), f"{prefix}.{second}".lstrip(".")


def speed_up(network: nn.Module) -> None:
    """Rearrange osrank's own networks to train faster on the CPU, under the same keys.

    One with outside layers is left alone: a `view` in it, say, would fail with channels last.
    """
    if not all(type(m).__module__.startswith(("torch.nn.", "osrank.")) for m in network.modules()):
        return
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():
        if type(layer) is nn.PReLU:
            layer.__class__ = _QuickPrelu
        elif isinstance(layer, AdaptedConv) and layer.groups > 1:
            layer.__class__ = _CentredAdapter
        elif isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1):
            layer.dilation = (2, 2)  # changes nothing, but makes PyTorch choose oneDNN
        elif type(layer) is nn.Conv2d and _halves_each_channel(layer):
            layer.__class__ = _QuickHalving


def _halves_each_channel(conv: nn.Conv2d) -> bool:
    shape = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.padding_mode
    depthwise = conv.groups == conv.in_channels == conv.out_channels
    frozen = not any(each.requires_grad for each in conv.parameters())
    return depthwise and frozen and shape == ((3, 3), (2, 2), (1, 1), (1, 1), "zeros")


class _QuickHalving(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        outputs: Tensor = _Halving.apply(maps, self.weight, self.bias)
        return outputs


class _Halving(torch.autograd.Function):
    """In bfloat16, PyTorch's own backward pass of this layer takes longer than all the others."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        ctx.kernels, ctx.shape = kernels, maps.shape
        return functional.conv2d(maps, kernels, bias, 2, 1, groups=len(kernels))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        spread = torch.empty(ctx.shape, dtype=gradient.dtype, memory_format=torch.channels_last)
        spread.zero_()[:, :, ::2, ::2] = gradient
        flipped = ctx.kernels.flip(2, 3).to(gradient.dtype)
        return functional.conv2d(spread, flipped, None, 1, 1, groups=len(flipped)), None, None


class _CentredAdapter(AdaptedConv):
    """Joins the kernel's centre: PyTorch would run a depthwise 1 x 1 one channel at a time."""

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight + functional.pad(self.adapter, (1, 1, 1, 1))
        return functional.conv2d(maps, kernel, self.bias, self.stride, 1, groups=self.groups)


class _QuickPrelu(nn.PReLU):
    def forward(self, maps: Tensor) -> Tensor:
        prelu = _Prelu.apply if maps.ndim == 4 else functional.prelu
        outputs: Tensor = prelu(maps, self.weight.to(maps.dtype))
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
        positive = torch.gt(maps, 0, out=torch.empty_like(maps))
        of_maps = positive.mul_(gradient).lerp_(gradient, slopes[:, None, None])
        if not ctx.needs_input_grad[1]:
            return of_maps, None
        return of_maps, maps.clamp(max=0).mul_(gradient).sum(dim=(0, 2, 3))
