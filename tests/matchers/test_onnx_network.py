"""ONNX models as trainable networks, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from osrank.core.errors import OsrankError
from osrank.matchers import Onnx, Sface, onnx_network
from osrank.matchers.onnx_network import OnnxNetwork
from osrank.matchers.tuning import open_tunable, save_delta, select_layers

CROPS = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype=np.uint8)


class Graph:
    """Builds a model node by node. An array among the inputs becomes an initializer."""

    def __init__(self, shape=("N", 3, 16, 16)):
        self.shape, self.nodes, self.tensors = shape, [], []
        self.random = np.random.default_rng(0)

    def __call__(self, operator, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.stored(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def stored(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        self.tensors.append(numpy_helper.from_array(values, f"t.{len(self.tensors)}"))
        return self.tensors[-1].name

    def normal(self, *shape):
        return self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def norm(self, x, width):
        return self("BatchNormalization", x, *self.random.uniform(0.5, 1.5, (4, width)))

    def save(self, path):
        image = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)
        vector = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "test", [image], [vector], self.tensors)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
        return path


def residual(g):
    """As InsightFace exports its IR networks, with a squeeze-and-excitation block."""
    x = g("Conv", "x", g.normal(8, 3, 3, 3), g.normal(8), pads=[1] * 4)
    x = g("PRelu", x, g.normal(8, 1, 1))
    y = g.norm(g("Conv", g.norm(x, 8), g.normal(8, 8, 3, 3), pads=[1] * 4), 8)
    weight = g("Sigmoid", g("Conv", g("GlobalAveragePool", y), g.normal(8, 8, 1, 1)))
    x = g("Add", x, g("Mul", y, weight))
    x = g("Conv", x, g.normal(8, 1, 3, 3), group=8, strides=[2, 2], pads=[1] * 4)
    return g.norm(g("Gemm", g("Flatten", x), g.normal(32, 512), g.normal(32), transB=1), 32)


def from_tensorflow(g):
    """Channels last, uneven padding, and a vector of unit length."""
    g.shape = ("N", 16, 16, 3)
    x = g("Transpose", g("Div", g("Sub", "x", 0.1), 1.5), perm=[0, 3, 1, 2])
    x = g("Conv", x, g.normal(8, 3, 3, 3), strides=[2, 2], pads=[0, 0, 1, 1])
    x = g("Pad", g("Clip", x, 0.0, 6.0), [0, 0, 1, 0, 0, 0, 0, 1])
    pools = [g(kind, x, kernel_shape=[3, 3], pads=[1] * 4) for kind in ("MaxPool", "AveragePool")]
    x = g("ReduceMean", g("Concat", *pools, axis=1), axes=[2, 3], keepdims=0)
    x = g("Add", g("MatMul", g("HardSwish", x), g.normal(16, 32)), g.normal(32))
    return g("Div", x, g("Sqrt", g("ReduceSum", g("Pow", x, 2.0), [1])))


def from_pytorch(g):
    """`view(len(x), -1)` as it is traced, slopes behind an Unsqueeze, and a shared tensor."""
    same = g.stored(g.normal(8))
    x = g("Conv", "x", g.normal(8, 3, 3, 3), same, dilations=[2, 2], strides=[4, 4])
    x = g("PRelu", x, g("Unsqueeze", g.normal(8), [1, 2]))
    x = g("LeakyRelu", g("Conv", x, g.normal(8, 8, 1, 1), g("Identity", same)), alpha=0.2)
    count = g("Unsqueeze", g("Gather", g("Shape", x), g("Constant", value_int=0)), [0])
    x = g("Gemm", g("Reshape", x, g("Concat", count, [-1], axis=0)), g.normal(72, 32), alpha=0.5)
    return g("Div", x, g("Expand", g("ReduceL2", x, axes=[1]), g("Shape", x)))


def fixed_batch(g):
    g.shape = (2, 3, 16, 16)
    x = g("Relu", g("Conv", "x", g.normal(4, 3, 4, 4), strides=[4, 4]))
    return g("LpNormalization", g("Tanh", g("Reshape", x, [2, 64])))


def written(build, folder):
    graph = Graph()
    build(graph)
    return Onnx(weights=graph.save(folder / "m.onnx"), mean=127.5, precision="float32")


@pytest.mark.parametrize("build", [residual, from_tensorflow, from_pytorch, fixed_batch])
def test_it_gives_what_onnx_runtime_gives(build, tmp_path):
    path = written(build, tmp_path).weights
    session, inputs = onnxruntime.InferenceSession(path), torch.randn(6, 3, 16, 16)
    fed = inputs.permute(0, 2, 3, 1) if build is from_tensorflow else inputs
    expected = np.vstack([session.run(None, {"x": part.numpy()})[0] for part in fed.split(2)])
    found = OnnxNetwork(path)(inputs[:5]).detach()
    np.testing.assert_allclose(found, expected[:5], atol=1e-4)


def assert_saved_as_trained(matcher, layers, crops, folder):
    """Whatever training changes, the saved file makes the runtime give the same."""
    tunable = open_tunable(matcher)
    select_layers(network := tunable.network, layers, max_weights=10**5)
    with torch.no_grad():
        for each in (each for each in network.parameters() if each.requires_grad):
            each += 0.05 * torch.randn_like(each) * (each.abs().mean() + 0.01)
        expected = network(torch.tensor(tunable.preprocessing(crops))).numpy()
    base = matcher.load("cpu")
    save_delta(folder / "tuned.safetensors", network, base.info, layers, [])
    found = matcher.changed(tuned=folder / "tuned.safetensors").load("cpu").embed(crops)
    assert np.abs(found - expected).max() < 0.05 * np.abs(base.embed(crops) - expected).max()


@pytest.mark.parametrize("layers", ["full", "partial", "adapter", "bn"])
def test_every_choice_of_layers_reaches_the_runtime(layers, tmp_path):
    assert_saved_as_trained(written(residual, tmp_path), layers, CROPS, tmp_path)


def test_a_tensor_that_two_layers_share_stays_as_it_is(tmp_path):
    assert_saved_as_trained(written(from_pytorch, tmp_path), "full", CROPS, tmp_path)


@pytest.mark.parametrize(
    ("kind", "file"), [(Onnx, "mobilefacenet_ms1m"), (Sface, "face_recognition_sface_2021dec")]
)
def test_real_models_can_be_tuned(kind, file, shared, tmp_path):
    matcher = kind(weights=shared / f"models/{file}.onnx", precision="float32")
    assert_saved_as_trained(matcher, "bn", CROPS.repeat(7, 1).repeat(7, 2), tmp_path)


def test_an_unknown_operator_is_refused_by_name(tmp_path):
    matcher = written(lambda g: g("Softplus", g("Selu", residual(g))), tmp_path)
    assert matcher.load("cpu").embed(CROPS).shape == (3, 32)
    with pytest.raises(OsrankError, match="the operator Selu, Softplus; use it untuned"):
        matcher.check_tunable("distil")


def test_a_graph_that_is_misread_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_network._OPERATORS, "Sigmoid", lambda _, x: x.tanh())
    with pytest.raises(OsrankError, match="other vectors in PyTorch"):
        written(residual, tmp_path).check_tunable("distil")


@pytest.mark.parametrize(
    ("build", "static"), [(residual, True), (from_tensorflow, False), (from_pytorch, False)]
)
def test_a_graph_that_computes_sizes_is_not_recorded_for_a_gpu(build, static, tmp_path):
    assert OnnxNetwork(written(build, tmp_path).weights).is_static == static


@pytest.mark.parametrize("build", [fixed_batch, lambda g: g("Selu", residual(g))])
def test_a_graph_that_does_not_suit_pytorch_stays_off_the_gpu(build, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a card")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    matcher = written(build, tmp_path)
    assert np.array_equal(matcher.load("cuda").embed(CROPS), matcher.load("cpu").embed(CROPS))
    assert "runs on the CPU" in caplog.text
