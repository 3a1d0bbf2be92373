"""The fast path is used only where it gives the vectors that float32 does."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from osrank.align import NoAlign
from osrank.conditions import Original
from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import resolve_device
from osrank.core.records import Dataset
from osrank.embedding.photos import open_photos
from osrank.files import compiled
from osrank.matchers import Onnx, onnx_engine
from osrank.matchers.network import Preprocessing
from osrank.matchers.networks.ir import IResNet
from osrank.matchers.onnx_engine import build_onnx
from tests.embedding.fakes import write_photos
from tests.goldens import assert_close, filler, read_golden
from tests.matchers.test_onnx import flat, linear_model, save

needs_bfloat16 = pytest.mark.skipif(not compiled.has_bfloat16(), reason="needs bfloat16")
FASTEST = "bfloat16" if compiled.has_bfloat16() else "float32"


@pytest.fixture
def path(tmp_path, empty_cache):
    return tmp_path / "model.onnx"


@pytest.fixture
def small(crops):
    return crops[:, :8, :8]


def cancelling_model(path):
    """Write a model that subtracts two products, and return two nearly equal matrices."""
    first, second = np.random.default_rng(2).normal(size=(2, 192, 32)).astype(np.float32)
    nodes = [helper.make_node("MatMul", ["f", name], [f"by_{name}"]) for name in "ab"]
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["x"], ["f"]),
            *nodes,
            helper.make_node("Sub", ["by_a", "by_b"], ["y"]),
        ],
        "cancelling",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 3, 8, 8])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 32])],
        [numpy_helper.from_array(first, "a"), numpy_helper.from_array(second, "b")],
    )
    save(graph, path)
    return first, first + second / 100


@pytest.mark.parametrize("name", ["mobilefacenet_ms1m", "face_recognition_sface_2021dec"])
def test_real_models_give_what_onnx_runtime_gives(shared, crops, name):
    path = shared / "models" / f"{name}.onnx"
    session = onnxruntime.InferenceSession(path)
    inputs = flat(crops, *((0, 1) if "sface" in name else ())).reshape(-1, 1, 3, 112, 112)
    feeds = [{session.get_inputs()[0].name: np.float32(one)} for one in inputs]
    want = np.concatenate([session.run(None, feed)[0] for feed in feeds])
    fast, exact = (Onnx(weights=path, precision=each).load("cpu") for each in ("auto", "float32"))
    assert (fast.precision, exact.precision) == (FASTEST, "float32")
    assert fast.info == exact.info  # so a gallery made with one takes the other
    assert_close(exact.embed(crops), want)
    assert np.vecdot(unit(fast.embed(crops)), unit(want)).min() > 0.999


@needs_bfloat16
def test_changes_replace_tensors_and_are_what_is_checked(path, small, empty_cache):
    first, near = cancelling_model(path)
    changed = build_onnx(path, Preprocessing(), "cpu", {"b": near})
    assert changed.precision == "float32"
    got = np.concatenate([changed.forward(changed.preprocessing(one[None])) for one in small])
    assert_close(got, flat(small) @ (first - near), tolerance=1e-3)
    assert not list(empty_cache.glob("models/compiled-*"))
    assert build_onnx(path, Preprocessing(), "cpu").precision == "bfloat16"
    for wrong in ({"c": near}, {"b": near[1:]}):
        with pytest.raises(OsrankError, match="has no tensor"):
            build_onnx(path, Preprocessing(), "cpu", wrong)


@pytest.mark.parametrize("fault", ["cannot compile", "gives other vectors"])
def test_onnx_runtime_runs_what_openvino_cannot(path, small, monkeypatch, fault):
    def broken(*arguments):
        if fault == "cannot compile":
            raise RuntimeError("no such operator")
        return lambda outputs, inputs: [np.ones((1, 32))]

    monkeypatch.setattr(onnx_engine, "Compiled", broken)
    matrix = linear_model(path)
    network = Onnx(weights=path).load("cpu")
    assert network.precision == "float32"
    assert_close(network.embed(small), flat(small) @ matrix)
    changed = build_onnx(path, Preprocessing(), "cpu", {"w": -matrix})
    assert_close(changed.forward(changed.preprocessing(small)), flat(small) @ -matrix)


def test_a_processor_without_bfloat16_is_not_given_it(path, monkeypatch):
    linear_model(path)
    monkeypatch.setattr(compiled, "has_bfloat16", lambda: False)
    assert Onnx(weights=path).load("cpu").build().precision == "float32"


def test_a_damaged_or_unwritable_cache_changes_no_bit(path, small, empty_cache, monkeypatch):
    linear_model(path)
    want = Onnx(weights=path).load("cpu").embed(small)
    assert np.array_equal(Onnx(weights=path).load("cpu").embed(small), want)
    for damage in (lambda data: data[:-9], lambda data: data[:-9] + bytes(9), lambda data: b""):
        for file in empty_cache.glob("models/*"):
            file.write_bytes(damage(file.read_bytes()))
        assert np.array_equal(Onnx(weights=path).load("cpu").embed(small), want)
    monkeypatch.setenv("OSRANK_CACHE", str(path / "cache"))
    assert np.array_equal(Onnx(weights=path).load("cpu").embed(small), want)


@needs_bfloat16
def test_each_precision_has_its_own_vectors_and_a_cached_run_builds_nothing(path, monkeypatch):
    linear_model(path)
    samples = write_photos(path.parent / "photos", 3)

    def vectors(precision):
        matcher = Onnx(weights=path, precision=precision)
        source = open_photos(Dataset("few", samples), matcher, NoAlign(), "cpu")
        return source.precision, source.vectors(samples, [Original()], 0)[0].tobytes()

    fast, exact = vectors("auto"), vectors("float32")
    assert (fast[0], exact[0]) == ("bfloat16", "float32")
    assert fast[1] != exact[1]
    monkeypatch.delattr(onnx_engine, "build_onnx")
    assert (vectors("auto"), vectors("float32")) == (fast, exact)


def assert_near(network, shared, golden):
    vectors = network.embed(filler(shared).make_images(2, network.build().preprocessing.size))
    assert np.vecdot(unit(vectors), golden["output"]["embedding"]).min() > 0.999
    assert_close(np.linalg.norm(vectors, axis=1), golden["output"]["norm"], tolerance=0.02)


def test_an_exported_network_gives_its_goldens_and_then_needs_no_torch(shared, real_mobile):
    golden = json.loads((shared / "models" / "mobilefacenet_casia.golden.json").read_text())
    network = real_mobile.load("cpu")
    assert network.precision == FASTEST
    assert_near(network, shared, golden)
    script = f"""
import sys
from osrank.matchers import Mobilefacenet
Mobilefacenet(weights={str(real_mobile.weights)!r}).load("cpu").check()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("cvlface_adaface_ir18", "arcface_torch_iresnet18", "facenet_vggface2"),
        *("transface_s", "osfi_vgg19"),
    ],
)
def test_each_architecture_can_be_exported(shared, golden_settings, name, caplog):
    caplog.set_level("INFO")
    assert_near(golden_settings(name).load("cpu"), shared, read_golden(shared, name))
    assert "does not run" not in caplog.text


def test_pytorch_runs_what_cannot_be_exported(shared, real_mobile, empty_cache, monkeypatch):
    monkeypatch.delattr(torch.onnx, "export")
    golden = json.loads((shared / "models" / "mobilefacenet_casia.golden.json").read_text())
    network = real_mobile.load("cpu")
    assert network.precision == "float32"
    assert_near(network, shared, golden)


def test_arcfaces_last_layer_stays_in_float32():
    with torch.no_grad(), torch.autocast("cpu"):
        assert IResNet(18).eval()(torch.zeros(1, 3, 112, 112)).dtype == torch.float32


@pytest.mark.parametrize(("card", "device"), [((7, 0), "cpu"), ((8, 9), "cuda"), ((12, 1), "cuda")])
def test_a_card_without_kernels_is_not_used(monkeypatch, card, device):
    monkeypatch.setattr("shutil.which", lambda name: name)
    for name, value in {
        "is_available": True,
        "get_arch_list": ["sm_75", "sm_86", "sm_90a", "sm_120", "compute_120"],
        "get_device_capability": card,
        "get_device_name": "Tesla V100",
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    assert resolve_device("auto") == device
    if device == "cpu":
        with pytest.raises(OsrankError, match=r"no kernels for the Tesla V100.*device=cpu"):
            resolve_device("cuda")
