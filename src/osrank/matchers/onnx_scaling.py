"""Learns from an ONNX graph how its pixels must be scaled.

The nodes before the first convolution, the stem, are run on a test picture under each usual
scaling. The right one leaves the picture in a range that networks are trained on. Names of nodes
would not tell: a `Mul` may rescale by 255/256, and a `Div` may follow a `Cast` and a `Transpose`.
"""

import logging
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from osrank.files.notes import noted

if TYPE_CHECKING:
    from onnx import ModelProto

log = logging.getLogger(__name__)


class Scaling(NamedTuple):
    """A model is fed (pixel - mean) / std."""

    mean: float
    std: float


INSIGHTFACE, UNSCALED = Scaling(127.5, 127.5), Scaling(0.0, 1.0)
_SCALINGS = (INSIGHTFACE, UNSCALED, Scaling(0.0, 255.0), Scaling(127.5, 1.0))  # likeliest first
_NETWORK_STARTS = frozenset(
    {"Conv", "MatMul", "Gemm", "FusedConv", "DynamicQuantizeLinear"}
    | {"QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"}
)
_VERSION = 1  # raise it when the same file comes to give another scaling


@cache
def graph_scaling(path: Path, sha256: str) -> Scaling:
    """The scaling that suits the graph. It is cached, as importing `onnx` takes half a second."""
    try:
        return Scaling(*noted("scaling", [_VERSION, sha256], lambda: _guess(path)))
    except Exception:  # a damaged model fails in many ways, and is named when it is opened to run
        return INSIGHTFACE


def _guess(path: Path) -> Scaling:
    """The result is kept in the cache, so the user hears of it once for each file."""
    scaling = _read_scaling(path)
    log.info(
        "%s is fed (pixel - %g) / %g, as its graph suggests, and RGB by default. If it was trained "
        "otherwise, set matcher.mean, matcher.std or matcher.channel_order; 'osrank verify' checks",
        path.name,
        *scaling,
    )
    return scaling


def _read_scaling(path: Path) -> Scaling:
    import onnx

    from osrank.matchers.onnx_engine import open_quietly

    stem = _stem(onnx.load(path, "protobuf", load_external_data=False))
    image = stem.graph.input[0]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(image.type.tensor_type.elem_type)
    if dtype == np.uint8:
        return UNSCALED
    if not stem.graph.node:
        return INSIGHTFACE
    onnx.load_external_data_for_model(stem, str(path.parent))
    session = open_quietly(stem.SerializeToString())
    batch, *sides = (size.dim_value for size in image.type.tensor_type.shape.dim)
    shape = [max(batch, 1), *(side if side > 0 else 112 for side in sides)]
    picture = np.linspace(0, 255, np.prod(shape)).reshape(shape)
    offsets = {}
    for scaling in _SCALINGS:
        feed = {image.name: ((picture - scaling.mean) / scaling.std).astype(dtype)}
        values = np.asarray(session.run(None, feed)[0], np.float64)
        centre, spread = float(values.mean()), float(values.std())
        if _is_usual_range(centre, spread):
            return scaling
        offsets[scaling] = round(abs(centre) / spread, 1) if spread > 0 else np.inf
    return min(offsets, key=offsets.__getitem__)  # a learnt gain changes the spread alone


def _is_usual_range(centre: float, spread: float) -> bool:
    """Whether levels that were even from 0 to 255 are now as a network's first layer takes them."""
    if abs(centre) < spread / 2:  # from -1 to 1, standardised, or less the mean colour
        return 0.2 < spread < 2 or 50 < spread < 100
    return any(np.allclose((centre, spread), (top / 2, top / 12**0.5), 0.1) for top in (1, 255))


def _stem(model: "ModelProto") -> "ModelProto":
    """A model of only the nodes between the image and the first layer. Files list them in order."""
    from onnx import ValueInfoProto, helper

    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    (image,) = (value for value in inputs if len(value.type.tensor_type.shape.dim) == 4)
    derived, end = {image.name}, image.name
    for node in graph.node:
        if fed := [name for name in node.input if name in derived]:
            if node.op_type in _NETWORK_STARTS:
                end = fed[0]
                break
            derived.update(node.output)
    needed, nodes = {end}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.append(node)
            needed.update(node.input)
    tensors = [tensor for tensor in graph.initializer if tensor.name in needed]
    stem = helper.make_graph(nodes[::-1], "stem", [image], [ValueInfoProto(name=end)], tensors)
    return helper.make_model(
        stem,
        opset_imports=model.opset_import,
        functions=model.functions,
        ir_version=max(model.ir_version, 4),  # older versions list every tensor as an input
    )
