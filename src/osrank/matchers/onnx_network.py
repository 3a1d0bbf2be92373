"""An ONNX face model as a PyTorch network, so that it can be trained, or run on a GPU.

Layers with weights become ordinary `nn` layers. What training changes in them goes back under the
file's own initializer names, so a tuned model still runs in the ONNX runtimes.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.core.errors import OsrankError
from osrank.matchers.checkpoints import merge_changes
from osrank.matchers.network import Engine
from osrank.matchers.precision import drawn_heads

_TOLERANCE = 0.01  # of the difference from the runtime's output, as a share of its length

Attributes = Mapping[str, Any]


def _sizes(values: Any) -> list[int]:
    return [int(value) for value in values]


def _pool(pool: Callable[..., Tensor], x: Tensor, a: Attributes, **more: Any) -> Tensor:
    padding = a.get("pads", [0, 0])[:2]
    ceil = bool(a.get("ceil_mode"))
    return pool(x, a["kernel_shape"], a.get("strides", 1), padding, ceil_mode=ceil, **more)


def _over_axes(reduction: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduced(a: Attributes, x: Tensor, axes: Any = None) -> Tensor:
        chosen = _sizes(a.get("axes", range(x.ndim)) if axes is None else axes)
        return reduction(x, dim=chosen, keepdim=bool(a.get("keepdims", 1)))

    return reduced


def _unsqueeze(a: Attributes, x: Tensor, axes: Any = None) -> Tensor:
    return reduce(torch.unsqueeze, sorted(_sizes(a.get("axes", axes))), x)


def _pad(a: Attributes, x: Tensor, pads: Any = None, value: Any = None) -> Tensor:
    sizes = _sizes(a.get("pads", pads))
    pairs = reversed(list(zip(sizes[: x.ndim], sizes[x.ndim :], strict=True)))
    return functional.pad(x, [size for pair in pairs for size in pair], value=float(value or 0))


def _cast(a: Attributes, x: Tensor) -> Tensor:
    """Training chooses its own precision, so every float stays as wide as it is."""
    if onnx.helper.tensor_dtype_to_np_dtype(a["to"]).kind in "iu":
        return x.long()
    return x if x.is_floating_point() else x.float()


def _gemm(a: Attributes, x: Tensor, y: Tensor, bias: Tensor | None = None) -> Tensor:
    x, y = x.T if a.get("transA") else x, y.T if a.get("transB") else y
    added = x.new_zeros(()) if bias is None else bias
    return torch.addmm(added, x, y, beta=a.get("beta", 1), alpha=a.get("alpha", 1))


def _plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda _, *inputs: function(*inputs)


# Each takes a node's attributes and then its inputs. The check against the runtime catches any
# rare attribute that is not heeded here.
_OPERATORS: dict[str, Any] = {
    "Add": _plain(operator.add),
    "AveragePool": lambda a, x: _pool(
        functional.avg_pool2d, x, a, count_include_pad=bool(a.get("count_include_pad"))
    ),
    "Cast": _cast,
    "Clip": lambda a, x, low=None, high=None: x.clamp(a.get("min", low), a.get("max", high)),
    "Concat": lambda a, *xs: torch.cat(xs, a["axis"]),
    "Div": _plain(operator.truediv),
    "Dropout": lambda a, x, *_: x,
    "Erf": _plain(torch.erf),
    "Expand": lambda a, x, shape: x.expand(torch.broadcast_shapes(x.shape, _sizes(shape))),
    "Flatten": lambda a, x: x.reshape(math.prod(x.shape[: a.get("axis", 1)]), -1),
    "Gather": lambda a, x, at: x[(slice(None),) * (a.get("axis", 0) % x.ndim) + (at,)],
    "Gemm": _gemm,
    "GlobalAveragePool": lambda a, x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda a, x: (a.get("alpha", 0.2) * x + a.get("beta", 0.5)).clamp(0, 1),
    "HardSwish": _plain(functional.hardswish),
    "Identity": lambda a, x: x,
    "LeakyRelu": lambda a, x: functional.leaky_relu(x, a.get("alpha", 0.01)),
    "LpNormalization": lambda a, x: functional.normalize(x, a.get("p", 2), a.get("axis", -1)),
    "MatMul": _plain(operator.matmul),
    "MaxPool": lambda a, x: _pool(functional.max_pool2d, x, a),
    "Mul": _plain(operator.mul),
    "Neg": _plain(operator.neg),
    "Pad": _pad,
    "Pow": _plain(operator.pow),
    "PRelu": lambda a, x, slopes: torch.where(x > 0, x, x * slopes),
    "ReduceL2": _over_axes(torch.linalg.vector_norm),
    "ReduceMean": _over_axes(torch.mean),
    "ReduceSum": _over_axes(torch.sum),
    "Relu": _plain(torch.relu),
    "Reshape": lambda a, x, shape: x.reshape(
        [size or x.shape[axis] for axis, size in enumerate(_sizes(shape))]
    ),
    "Shape": lambda a, x: torch.tensor(x.shape[a.get("start") : a.get("end")], device=x.device),
    "Sigmoid": _plain(torch.sigmoid),
    "Sqrt": _plain(torch.sqrt),
    "Squeeze": lambda a, x, axes=None: x.squeeze(
        _sizes(a.get("axes", range(x.ndim)) if axes is None else axes)
    ),
    "Sub": _plain(operator.sub),
    "Tanh": _plain(torch.tanh),
    "Transpose": lambda a, x: x.permute(a.get("perm", range(x.ndim)[::-1])),
    "Unsqueeze": _unsqueeze,
}
_SUPPORTED = {*_OPERATORS, "BatchNormalization", "Constant", "Conv"}


class _Operator(nn.Module):
    """A node with nothing to learn. Its constant inputs are buffers, named by their places."""

    def __init__(self, kind: str, attributes: Attributes, constants: Sequence[Any]) -> None:
        super().__init__()
        self.kind, self.attributes, self.places = kind, attributes, range(len(constants))
        for place, constant in enumerate(constants):
            if constant is not ...:
                self.register_buffer(str(place), constant, persistent=False)

    def forward(self, *computed: Tensor) -> Tensor:
        given = iter(computed)
        inputs = [
            getattr(self, str(p)) if hasattr(self, str(p)) else next(given) for p in self.places
        ]
        output: Tensor = _OPERATORS[self.kind](self.attributes, *inputs)
        return output


class OnnxNetwork(nn.Module):
    """Maps preprocessed crops (N, 3, H, W) to raw vectors, as the file's graph does.

    Only an initializer that one layer has to itself is a parameter, as no other could be saved.
    """

    def __init__(self, path: Path, model: onnx.ModelProto | None = None) -> None:
        """`model` is the file's, with other weights."""
        super().__init__()
        graph = onnx.shape_inference.infer_shapes(model or onnx.load(path, "protobuf")).graph
        self.path, self.output = path, graph.output[0].name
        nodes = _needed(graph.node, self.output)
        if unknown := sorted({node.op_type for node in nodes} - _SUPPORTED):
            raise self._refusal(f"it uses the operator {', '.join(unknown)}")
        self._stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self._constants = {name: _tensor(values) for name, values in self._stored.items()}
        self._uses = Counter(name for node in nodes for name in node.input)
        self._ranks = {each.name: len(each.type.tensor_type.shape.dim) for each in graph.value_info}
        self._names: dict[int, str] = {}  # of the initializers, by the id of their parameter
        image = next(each for each in graph.input if each.name not in self._stored)
        self.input, sizes = image.name, image.type.tensor_type.shape.dim
        self.batch, *self.sizes = (size.dim_value for size in sizes)  # 0 stands for any size

        # A block is a run of nodes that each feed the next and nothing else.
        self.blocks = nn.ModuleList()
        self._wiring: list[tuple[list[str], str]] = []  # each block's inputs and its output
        for node in nodes:
            self._add(node)
        self.initializers = {
            key: (
                name := self._names[id(value)],
                self._stored[name].shape,
                self._stored[name].dtype,
            )
            for key, value in self.state_dict(keep_vars=True).items()
            if id(value) in self._names
        }
        del self._stored, self._constants, self._uses, self._ranks, self._names
        self.eval()

    def forward(self, crops: Tensor) -> Tensor:
        if len(crops) != self.batch and self.is_rigid:
            parts = (part[torch.arange(self.batch) % len(part)] for part in crops.split(self.batch))
            return torch.cat([self(part) for part in parts])[: len(crops)]
        values = {self.input: crops if self.sizes[0] == 3 else crops.permute(0, 2, 3, 1)}
        for block, (inputs, output) in zip(self.blocks, self._wiring, strict=True):
            first, *others = block.children()
            value = first(*(values[name] for name in inputs))
            values[output] = reduce(lambda value, layer: layer(value), others, value)
        return values[self.output].flatten(1)

    def as_initializers(self, changes: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
        """Changed parameters and statistics, as the file would hold them."""
        kernels = [
            key.removesuffix("adapter") + "weight" for key in changes if key.endswith(".adapter")
        ]
        state = self.cpu().state_dict()
        merged = merge_changes(state, {k: v.detach().cpu().numpy() for k, v in changes.items()})
        changes = {key: merged[key] for key in [*changes, *kernels] if not key.endswith(".adapter")}
        if unsaved := changes.keys() - self.initializers.keys():
            raise self._refusal(f"its layer {min(unsaved)} shares its values with another")
        saved = {}
        for key, value in changes.items():
            name, shape, dtype = self.initializers[key]
            saved[name] = np.ascontiguousarray(value.detach().cpu().reshape(shape), dtype)
        return saved

    def check(self, runtime: Engine) -> None:
        """Refuse unless it gives the vectors that the `runtime` gives."""
        inputs = runtime.preprocessing(drawn_heads())
        expected = np.concatenate([runtime.forward(each[None]) for each in inputs])
        try:
            with torch.no_grad():
                errors = np.linalg.norm(self(torch.tensor(inputs)).numpy() - expected, axis=1)
        except (RuntimeError, TypeError, ValueError, KeyError) as error:
            cause = " ".join(str(error).split())[:200]
            raise self._refusal(f"its graph does not run in PyTorch ({cause})") from error
        if not (errors <= _TOLERANCE * np.linalg.norm(expected, axis=1)).all():
            raise self._refusal("its graph gives other vectors in PyTorch than in its own runtime")

    @property
    def is_rigid(self) -> bool:
        """Whether the file fixes a batch size that may also be written into its graph."""
        return bool(self.batch) and any(
            getattr(layer, "kind", "") in ("Reshape", "Expand") for layer in self.modules()
        )

    @property
    def is_static(self) -> bool:
        """Whether no size or axis passes through a tensor, which Python would have to read."""
        return not any(
            layer.kind in ("Shape", "Pad") or not all(map(torch.is_floating_point, layer.buffers()))
            for layer in self.modules()
            if isinstance(layer, _Operator)
        )

    def _add(self, node: onnx.NodeProto) -> None:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if attributes.get("auto_pad", b"").startswith(b"SAME"):
            raise self._refusal(f"it uses the operator {node.op_type} with auto_pad")
        output, computed = node.output[0], [n for n in node.input if n and n not in self._constants]
        if node.op_type == "Constant":
            (value,) = attributes.values()
            stored = isinstance(value, onnx.TensorProto)
            self._constants[output] = _tensor(
                onnx.numpy_helper.to_array(value) if stored else value
            )
            return
        layers = self._layers(node, attributes) if computed == [node.input[0]] else []
        if not layers and node.op_type not in _OPERATORS:
            raise self._refusal(f"it uses the operator {node.op_type} without constant weights")
        constants = [self._constants.get(name, ... if name else None) for name in node.input]
        layers = layers or [_Operator(node.op_type, attributes, constants)]
        if not computed:
            self._constants[output] = layers[0]()
        elif self._wiring and computed == [self._wiring[-1][1]] and self._uses[computed[0]] == 1:
            cast(nn.Sequential, self.blocks[-1]).extend(layers)
            self._wiring[-1] = self._wiring[-1][0], output
        else:
            self.blocks.append(nn.Sequential(*layers))
            self._wiring.append((computed, output))

    def _layers(self, node: onnx.NodeProto, a: Attributes) -> list[nn.Module]:
        """The `nn` layers of a node that has weights; none for any other."""
        kind, names = node.op_type, [name for name in node.input[1:] if name]
        shape = self._constants[names[0]].shape if names else torch.Size()
        if kind == "Conv" and len(shape) == 4:
            groups, (top, left, bottom, right) = a.get("group", 1), a.get("pads", [0] * 4)
            even = (top, left) == (bottom, right)
            padding = [] if even else [nn.ZeroPad2d((left, right, top, bottom))]
            conv = nn.Conv2d(
                *(
                    shape[1] * groups,
                    shape[0],
                    (shape[2], shape[3]),
                    tuple(a.get("strides", (1, 1))),
                ),
                *((top, left) if even else 0, tuple(a.get("dilations", (1, 1))), groups),
                bias=len(names) > 1,
            )
            return [*padding, self._filled(conv, names, "weight", "bias")]
        if kind == "BatchNormalization":
            sort = nn.BatchNorm2d if self._ranks.get(node.input[0], 4) == 4 else nn.BatchNorm1d
            norm = sort(shape[0], a.get("epsilon", 1e-5))
            return [self._filled(norm, names, "weight", "bias", "running_mean", "running_var")]
        if kind == "PRelu" and shape[-2:] == (1, 1):
            return [self._filled(nn.PReLU(shape.numel()), names, "weight")]
        if kind == "Gemm" and a.get("transB") and a.get("alpha", 1) == a.get("beta", 1) == 1:
            linear = nn.Linear(shape[1], shape[0], bias=len(names) > 1)
            return [self._filled(linear, names, "weight", "bias")]
        return []

    def _filled(self, layer: nn.Module, names: Sequence[str], *keys: str) -> nn.Module:
        for key, name in zip(keys, names, strict=False):
            value = self._constants[name].reshape(getattr(layer, key).shape)
            is_own = name in self._stored and self._uses[name] == 1
            if is_own and isinstance(getattr(layer, key), nn.Parameter):
                setattr(layer, key, nn.Parameter(value))
            else:
                delattr(layer, key)
                layer.register_buffer(key, value)
            if is_own:
                self._names[id(getattr(layer, key))] = name
        return layer

    def _refusal(self, cause: str) -> OsrankError:
        return OsrankError(
            f"{self.path} cannot be fine-tuned, as {cause}; use it untuned, or load the network "
            "that it was exported from as a matcher of your own"
        )


def _needed(nodes: Sequence[onnx.NodeProto], output: str) -> list[onnx.NodeProto]:
    """The nodes that `output` depends on. Files list them in the order in which they can run."""
    names, needed = {output}, []
    for node in reversed(nodes):
        if names.intersection(node.output):
            needed.append(node)
            names.update(node.input)
    return needed[::-1]


def _tensor(values: Any) -> Tensor:
    tensor = torch.tensor(np.asarray(values))
    return tensor.float() if tensor.is_floating_point() else tensor
