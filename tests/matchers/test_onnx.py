import os
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.matchers.onnx_scaling import graph_scaling
from osrank.matchers.settings import Onnx, Sface
from tests.goldens import assert_close


def linear_model(path, shape=("N", 3, 8, 8), width=32, dtype=np.float32, gain=1.0, **saving):
    """Write a model that multiplies its flattened input by a matrix, and return the matrix."""
    matrix = gain * np.random.default_rng(1).normal(size=(np.prod(shape[1:]), width))
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["x"], ["f"]), helper.make_node("MatMul", ["f", "w"], ["y"])],
        "linear",
        [helper.make_tensor_value_info("x", kind, shape)],
        [helper.make_tensor_value_info("y", kind, [shape[0], width])],
        [numpy_helper.from_array(matrix.astype(dtype), "w")],
    )
    save(graph, path, **saving)
    return matrix


def stem_model(path, steps, shape=("N", 3, 8, 8), dtype=np.float32, extra=(), **saving):
    """Write a model that gives back what its steps make of the image: (operator, constants...)."""
    nodes, tensors, last = [], [numpy_helper.from_array(np.eye(192, dtype=np.float32), "w")], "x"
    for number, (operator, *given) in enumerate([*steps, ("Flatten",)]):
        attributes = given.pop() if given and isinstance(given[-1], dict) else {}
        names = [f"c{number}.{index}" for index in range(len(given))]
        tensors += map(numpy_helper.from_array, (np.array(c, np.float32) for c in given), names)
        nodes.append(helper.make_node(operator, [last, *names], [f"n{number}"], **attributes))
        last = f"n{number}"
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [*nodes, helper.make_node("MatMul", [last, "w"], ["y"])],
        "stem",
        [*extra, helper.make_tensor_value_info("x", kind, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 192])],
        tensors,
    )
    save(graph, path, **saving)


def save(graph, path, **saving):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, path, **saving)


def flat(pixels, mean=127.5, std=127.5):
    return ((pixels.transpose(0, 3, 1, 2) - float(mean)) / std).reshape(len(pixels), -1)


def embed(path, crops, **settings):
    return Onnx(weights=path, precision="float32", **settings).load("cpu").embed(crops)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def small(crops):
    return crops[:, :8, :8]


def test_real_model_reproduces_the_saved_lfw_vectors(shared, real_onnx):
    template = 2 * np.array(
        [38.2946, 51.6963, 73.5318, 51.5014, 56.0252, 71.7366, 41.5493, 92.3655, 70.7299, 92.2041]
    )
    saved = np.load(shared / "lfw" / "embeddings" / "original.npz")
    rows = (shared / "lfw" / "manifest.csv").read_text().splitlines()[1:4]
    matcher = real_onnx.load("cpu")
    for name, _, *numbers in (row.split(",") for row in rows):
        points = np.array(numbers, float).reshape(5, 2)
        design = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
        a, b, dx, dy = np.linalg.lstsq(design, template)[0]
        photo = cv2.imread(str(shared / "lfw" / name), cv2.IMREAD_COLOR_RGB)
        crop = cv2.warpAffine(photo, np.array([[a, -b, dx], [b, a, dy]]), (224, 224))
        (want,) = saved["embedding"][np.char.find(saved["key"], name.split("/")[-1][:-4]) >= 0]
        assert unit(matcher.embed(crop[None])[0]) @ unit(want) > 0.999


def test_channel_order_and_scaling(path, small):
    matrix = linear_model(path)
    assert_close(embed(path, small), flat(small) @ matrix)
    got = embed(path, small, channel_order="bgr", mean=10, std=2)
    assert_close(got, flat(small[..., ::-1], 10, 2) @ matrix)


CENTRE = [("Sub", 127.5), ("Mul", 1 / 128)]
CHANNELS_FIRST = ("Transpose", {"perm": [0, 3, 1, 2]})


@pytest.mark.parametrize(
    ("steps", "mean", "std"),  # what the network behind the steps was trained on
    [
        (CENTRE, 127.5, 128),
        ([("Div", 127.5), ("Add", -1)], 127.5, 127.5),
        ([("Div", 255)], 0, 255),
        ([("Div", 255), ("Sub", 0.45), ("Div", 0.225)], 114.75, 57.375),
        ([*[("Identity",)] * 9, *CENTRE], 127.5, 128),
        ([("Sub", [[[110]]] * 3)], 110, 1),
        ([("BatchNormalization", [1] * 3, [0] * 3, [120] * 3, [3600] * 3)], 120, 60),
        ([("BatchNormalization", [0.1] * 3, [0] * 3, [120] * 3, [3600] * 3)], 120, 600),
        ([("Sub", 0.5), ("Div", 0.5)], 127.5, 127.5),  # these take pixels from 0 to 1
        ([("Sub", 0.45), ("Div", 0.225)], 114.75, 57.375),
        ([("Mul", 1 / 128)], 127.5, 128),  # this takes them less their mean
        ([("Mul", 255 / 256)], 127.5, 128),  # and these from -1 to 1
        ([("Mul", 127.5), ("Add", 127.5)], 0, 1),
        ([("BatchNormalization", [0.1] * 3, [0] * 3, [0] * 3, [1] * 3)], 127.5, 1275),
    ],
)
def test_scaling_inside_the_graph_is_not_done_twice(path, small, steps, mean, std):
    stem_model(path, steps)
    assert_close(embed(path, small), flat(small, mean, std))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_scaling_is_seen_behind_a_cast_and_a_transpose(path, small, dtype):
    steps = [("Cast", {"to": TensorProto.FLOAT}), CHANNELS_FIRST, *CENTRE]
    stem_model(path, steps, ("N", 8, 8, 3), dtype)
    assert_close(embed(path, small), flat(small, 127.5, 128))
    if dtype == np.uint8:
        with pytest.raises(OsrankError, match=r"8-bit pixels.*matcher\.mean=0 matcher\.std=1"):
            embed(path, small, std=2)


def test_scaling_is_seen_in_tensors_beside_the_model(path, small):
    stem_model(path, CENTRE, save_as_external_data=True, location="all", size_threshold=0)
    assert_close(embed(path, small), flat(small, 127.5, 128))


def test_a_guessed_scaling_is_told_once_and_a_given_one_never(path, small, empty_cache, caplog):
    def told(**settings):
        caplog.clear()
        graph_scaling.cache_clear()  # as in a new process
        embed(path, small, **settings)
        return [line for line in caplog.messages if "pixel" in line or "RGB" in line]

    caplog.set_level("INFO", "osrank")
    stem_model(path, CENTRE)
    assert told(mean=0, std=1) == []
    (line,) = told()
    assert line.startswith("model.onnx is fed (pixel - 0) / 1") and "matcher.channel_order" in line
    assert told() == []


@pytest.mark.parametrize("given", [{"mean": 127.5, "std": 127.5}, {"mean": 127.5}, {"std": 127.5}])
def test_a_given_scaling_overrules_the_graph(path, small, given):
    stem_model(path, CENTRE)
    assert_close(embed(path, small, **given), (flat(small) - 127.5) / 128)


def test_real_models_have_the_fingerprints_that_galleries_hold(shared, real_onnx):
    def fingerprint(settings):
        return settings.load("cpu").info.fingerprint

    stored = Onnx(weights=real_onnx.weights, mean=127.5, std=127.5)
    assert fingerprint(real_onnx) == fingerprint(stored)
    assert fingerprint(stored) == "9099e13bca934cf71f0c95f267fe2675c3a7980a50aa8b0aeccd51ab50c439f4"
    sface = shared / "models/face_recognition_sface_2021dec.onnx"
    assert fingerprint(Onnx(weights=sface)) == fingerprint(Onnx(weights=sface, mean=0, std=1))


def test_a_training_switch_is_turned_off_and_other_inputs_are_named(path, small):
    def model(name):
        switch = helper.make_tensor_value_info(name, TensorProto.BOOL, [])
        stem_model(path, CENTRE, extra=[switch])
        whole = onnx.load(path)
        whole.graph.node[-1].output[0] = "inferred"
        whole.graph.node.append(helper.make_node("Neg", ["inferred"], ["trained"]))
        whole.graph.node.append(helper.make_node("Where", [name, "trained", "inferred"], ["y"]))
        onnx.save(whole, path)

    model("phase_train:0")
    assert_close(embed(path, small), flat(small, 127.5, 128))
    model("flip")
    with pytest.raises(OsrankError, match=r"2 inputs \(flip, x\).*as constants"):
        embed(path, small)


def test_larger_crops_are_averaged_by_area(path, crops):
    matrix = linear_model(path)
    large = crops[:, :32, :32] // 16 * 16  # so that the means are whole numbers
    means = large.reshape(5, 8, 4, 8, 4, 3).mean((2, 4))
    assert_close(embed(path, large), flat(means) @ matrix)


def test_mirror_averages_raw_outputs(path, small):
    matrix = linear_model(path)
    want = (flat(small) + flat(small[:, :, ::-1])) / 2 @ matrix
    assert_close(embed(path, small, mirror=True), want)


def test_sface_takes_unscaled_rgb(path, crops):
    matrix = linear_model(path, (1, 3, 112, 112))
    sface = Sface(weights=path, precision="float32")
    assert_close(sface.load("cpu").embed(crops), flat(crops, 0, 1) @ matrix)


@pytest.mark.parametrize("batch", [1, 3, 7])
def test_fixed_batch(path, small, batch):
    matrix = linear_model(path, (batch, 3, 8, 8))
    together = embed(path, small)
    assert_close(together, flat(small) @ matrix)
    assert np.array_equal(together, np.concatenate([embed(path, crop[None]) for crop in small]))


def test_channels_last_narrow_and_half_inputs(path, small):
    matrix = linear_model(path, ("N", 8, 8, 3))
    assert_close(embed(path, small), ((small - 127.5) / 127.5).reshape(5, -1) @ matrix)
    matrix = linear_model(path, ("N", 3, 8, 6))
    assert_close(embed(path, small), flat(small[:, :, 1:7]) @ matrix)
    matrix = linear_model(path, dtype=np.float16)
    assert_close(embed(path, small), flat(small) @ matrix, tolerance=5e-3)


def test_open_image_size_means_112(path):
    graph = helper.make_graph(
        [
            helper.make_node("GlobalAveragePool", ["x"], ["p"]),
            helper.make_node("Conv", ["p", "w"], ["y"]),
        ],
        "pooled",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 3, "H", "W"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 32, 1, 1])],
        [numpy_helper.from_array(np.ones((32, 3, 1, 1), np.float32), "w")],
    )
    save(graph, path)
    assert Onnx(weights=path).load("cpu").build().preprocessing.size == 112
    assert_close(embed(path, np.full((2, 224, 224, 3), 255, np.uint8)), np.full((2, 32), 3))


def test_tensors_beside_the_model_are_fingerprinted(path, small):
    fingerprints = set()
    for gain in (1, 2):
        path.with_name("model.onnx.data").unlink(missing_ok=True)
        matrix = linear_model(
            path, gain=gain, save_as_external_data=True, location="model.onnx.data"
        )
        assert_close(embed(path, small), flat(small) @ matrix)
        fingerprints.add(Onnx(weights=path).load("cpu").info.fingerprint)
    assert len(fingerprints) == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"shape": ("N", 10)}, "not a face recognition model: its input"),
        ({"shape": ("N", 1, 8, 8)}, "not a face recognition model: its input"),
        ({"shape": ("N", 3, 4, 8)}, "8 wide and 4 high"),
        ({"width": 2}, r"first output has shape \(1, 2\)"),
        ({"gain": np.nan}, "NaN or infinite"),
    ],
)
def test_unfit_models_are_refused(path, model, message):
    linear_model(path, **model)
    with pytest.raises(OsrankError, match=message):
        Onnx(weights=path).load("cpu").check()


def test_wrong_files_are_named(shared, mobile, real_onnx, path):
    path.write_bytes(real_onnx.weights.read_bytes()[:100_000])
    for file, message in [
        (shared / "models" / "face_detection_yunet_2023mar.onnx", "align.weights"),
        (mobile.weights, "use matcher=mobilefacenet"),
        (path, "cannot be read as an ONNX model"),
    ]:
        with pytest.raises(OsrankError, match=message) as caught:
            Onnx(weights=file).load("cpu").check()
        assert "\n" not in str(caught.value)


def test_needs_no_torch_and_sends_no_telemetry(tiny_onnx, empty_cache):
    script = f"""
import os, sys
from osrank.matchers.settings import Onnx
matcher = Onnx(weights={str(tiny_onnx.weights)!r}).load("cpu")
assert ("onnx" in sys.modules) == ("onnxruntime" in sys.modules) == (sys.argv[1] == "first")
matcher.check()
assert ("onnxruntime" in sys.modules) == (sys.argv[1] == "first")
assert "openvino" in sys.modules and "openvino_telemetry" not in sys.modules
assert "torch" not in sys.modules
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    for time in ("first", "second"):  # the graph is read once, so that later commands start fast
        subprocess.run([sys.executable, "-c", script, time], check=True, env=clean)
