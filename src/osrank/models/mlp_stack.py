"""Many small MLPs computed as one.

With 16 units a layer, nearly all the time goes on starting tensor operations. Stacking the folds
shares that cost, and writing the gradients out avoids autograd's, which is larger still.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from osrank.models.trained_mlp import HIDDEN_LAYERS, NORM_EPSILON

_layer_norm_backward = torch.ops.aten.native_layer_norm_backward.default
_relu_backward = torch.ops.aten.threshold_backward.default


def layout(inputs: int, hidden: int) -> dict[str, tuple[int, int]]:
    """The name and shape of each of one model's tensors, in the order that its row holds them."""
    shapes = {}
    for layer, width in zip(HIDDEN_LAYERS, (inputs, hidden), strict=True):
        shapes[f"{layer}.weight"] = (width, hidden)
        shapes |= {f"{layer}.{name}": (1, hidden) for name in ("bias", "gain", "shift")}
    return shapes | {"output.weight": (hidden, 2), "output.bias": (1, 2)}


def initial_row(shapes: dict[str, tuple[int, int]], random: np.random.Generator) -> Tensor:
    """One model's weights, drawn as torch.nn.Linear and LayerNorm draw theirs."""
    parts = []
    for name, shape in shapes.items():
        layer, _, role = name.partition(".")
        if role in ("weight", "bias"):
            bound = shapes[f"{layer}.weight"][0] ** -0.5
            parts.append(random.uniform(-bound, bound, math.prod(shape)))
        else:
            parts.append(np.full(math.prod(shape), float(role == "gain")))
    return torch.tensor(np.concatenate(parts))


class _Hidden(NamedTuple):
    """What a hidden layer's gradient needs from the forward pass."""

    inputs: Tensor
    summed: Tensor
    mean: Tensor
    scale: Tensor
    normed: Tensor
    outputs: Tensor


class MlpStack:
    """Named views of a (models, weights) tensor. Inputs are (models, rows, features)."""

    def __init__(self, rows: Tensor, shapes: dict[str, tuple[int, int]]) -> None:
        parts = rows.split([math.prod(shape) for shape in shapes.values()], dim=1)
        self.tensors = {
            name: part.unflatten(1, shape)
            for (name, shape), part in zip(shapes.items(), parts, strict=True)
        }
        views = list(self.tensors.values())
        self.hidden, (self.weight, self.bias) = (views[0:4], views[4:8]), views[8:]
        self.width = (self.weight.shape[1],)

    def logits(self, values: Tensor) -> Tensor:
        """Without dropout."""
        return self._forward(values, None)[0]

    def backward(
        self, values: Tensor, truth: Tensor, share: Tensor, keep: Sequence[Tensor], out: Tensor
    ) -> Tensor:
        """Write the gradient of each model's cross-entropy to its row of `out`; return the logits.

        `truth` is one-hot, `share` is each row's weight in its model's loss, and `keep` holds a
        scaled dropout mask for each hidden layer.
        """
        logits, saved = self._forward(values, keep)
        error = logits.softmax(2).sub_(truth).mul_(share)
        gradients = [error.sum(1, True), torch.bmm(saved[-1].outputs.mT, error)]
        above = self.weight
        for index in (1, 0):
            (weight, _, gain, _), layer = self.hidden[index], saved[index]
            error = _relu_backward(torch.bmm(error, above.mT).mul_(keep[index]), layer.outputs, 0)
            gradients += [error.sum(1, True), (error * layer.normed).sum(1, True)]
            error = _layer_norm_backward(
                *(error.mul_(gain), layer.summed, self.width, layer.mean, layer.scale),
                *(None, None, (True, False, False)),
            )[0]
            gradients += [error.sum(1, True), torch.bmm(layer.inputs.mT, error)]
            above = weight
        torch.cat([gradient.flatten(1) for gradient in reversed(gradients)], dim=1, out=out)
        return logits

    def _forward(
        self, values: Tensor, keep: Sequence[Tensor] | None
    ) -> tuple[Tensor, list[_Hidden]]:
        saved = []
        for index, (weight, bias, gain, shift) in enumerate(self.hidden):
            summed = torch.baddbmm(bias, values, weight)
            normed, mean, scale = torch.native_layer_norm(
                summed, self.width, None, None, NORM_EPSILON
            )
            outputs = torch.addcmul(shift, normed, gain).relu_()
            if keep is not None:
                outputs.mul_(keep[index])
            saved.append(_Hidden(values, summed, mean, scale, normed, outputs))
            values = outputs
        return torch.baddbmm(self.bias, values, self.weight), saved
