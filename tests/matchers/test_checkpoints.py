"""Files as they were released, files that are wrong, and files that would run code."""

import argparse
import collections
import os
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from osrank.core.errors import OsrankError
from osrank.matchers.checkpoints import read_state
from osrank.matchers.networks.mobilefacenet import MobileFaceNet
from osrank.matchers.settings import Adaface, Mobilefacenet
from osrank.matchers.weights import recognise
from tests.goldens import GOLDENS, read_golden

pytestmark = pytest.mark.usefixtures("eager")


@pytest.fixture
def state(mobile):
    """With BatchNorm's counters, as PyTorch saves it."""
    return MobileFaceNet().state_dict() | safetensors.torch.load_file(mobile.weights)


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(content, **saving):
        torch.save(content, tmp_path / "weights.ckpt", **saving)
        return Mobilefacenet(weights=tmp_path / "weights.ckpt").load("cpu")

    return saved_and_loaded


@pytest.fixture
def want(mobile, crops):
    return mobile.load("cpu").embed(crops)


def test_old_format_nested_and_prefixed(state, load, crops, want):
    old = {f"module.{k}": v for k, v in state.items() if "num_batches_tracked" not in k}
    matcher = load({"epoch": 68, "net_state_dict": old}, _use_new_zipfile_serialization=False)
    assert np.array_equal(matcher.embed(crops), want)


def test_lightning_file_that_names_unknown_classes(state, load, crops, want, monkeypatch):
    gone = types.ModuleType("gone")
    gone.ModelCheckpoint = type("ModelCheckpoint", (), {"__module__": "gone"})
    gone.AttributeDict = type("AttributeDict", (dict,), {"__module__": "gone"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "gone", gone)
        matcher = load(
            {
                "callbacks": {gone.ModelCheckpoint: {"best": np.float64(0.9), "dir": Path("a")}},
                "hyper_parameters": gone.AttributeDict(lr=0.1, args=argparse.Namespace(a=[1])),
                "counts": collections.defaultdict(list, a=[np.arange(3)]),
                "state_dict": {f"model.{k}": v for k, v in state.items()}
                | {"head.t": torch.ones(1)},
            }
        )
    assert np.array_equal(matcher.embed(crops), want)


class Call:
    """Pickles as a call."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_pickled_calls_are_never_made(state, load, tmp_path):
    trace = tmp_path / "trace"
    load({"state_dict": state, "x": Call(open, str(trace), "w")}).check()
    for saving in ({}, {"_use_new_zipfile_serialization": False}):
        with pytest.raises(OsrankError, match="without running code"):
            load({"state_dict": state, "x": Call(os.mkdir, str(trace))}, **saving).check()
    assert not trace.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"conv2.conv.weight": None}, r"1 missing \(first conv2.conv.weight\)"),
        ({"se.weight": torch.ones(1)}, r"1 unexpected \(first se.weight\)"),
        ({"conv2.bn.bias": torch.ones(3)}, r"1 misshapen \(first conv2.bn.bias\)"),
        ({"conv2.bn.bias": torch.full((512,), torch.nan)}, "NaN"),
    ],
)
def test_loading_is_strict(state, load, change, message):
    matcher = load(state | change)  # cheap, so it has not looked yet
    with pytest.raises(OsrankError, match=message):
        matcher.check()


def test_two_networks_in_one_file_are_ambiguous(state, load):
    with pytest.raises(OsrankError, match="several networks"):
        load(state | {f"ema.{key}": value for key, value in state.items()})
    with pytest.raises(OsrankError, match="2 sets of"):
        load({"model": state, "ema": state}).check()


def test_half_precision_file(state, load, crops, want):
    halved = {k: v.half() if v.is_floating_point() else v for k, v in state.items()}
    got = load(halved).embed(crops)
    assert got.dtype == np.float32
    assert np.abs(got - want).max() < 0.05 * np.abs(want).max()


@pytest.mark.parametrize("name", GOLDENS)
def test_a_wrong_file_says_what_it_looks_like(name, shared, tmp_path):
    golden = read_golden(shared, name)
    keys = {golden["checkpoint"]["prefix"] + key: 0 for key in golden["keys"]}
    torch.save({"state_dict": keys}, tmp_path / "file")
    with pytest.raises(OsrankError, match=f"use matcher={GOLDENS[name][0]}$"):
        Mobilefacenet(weights=tmp_path / "file").load("cpu")


def test_an_onnx_file_is_pointed_to_its_matcher(tiny_onnx):
    with pytest.raises(OsrankError, match="use matcher=onnx"):
        Adaface(weights=tiny_onnx.weights).load("cpu")


@pytest.mark.parametrize("form", ["safetensors", "zip", "old"])
def test_truncated_files_are_refused(form, state, mobile, tmp_path):
    path = tmp_path / "weights"
    torch.save(state, path, _use_new_zipfile_serialization=form == "zip")
    whole = (mobile.weights if form == "safetensors" else path).read_bytes()
    for length in (0, 5, 40, 2000, 100_000, len(whole) - 1000):
        path.write_bytes(whole[:length])
        with pytest.raises(OsrankError, match="damaged"):
            Mobilefacenet(weights=path).load("cpu").check()


def test_size_must_agree_with_the_file(golden_settings):
    golden_settings("cvlface_adaface_ir18", size=18).load("cpu").check()
    with pytest.raises(OsrankError, match="size 18, not 50"):
        golden_settings("cvlface_adaface_ir18", size=50).load("cpu").check()


def test_an_unknown_depth_is_refused(tmp_path):
    torch.save({"net.body.0.res_layer.5.running_var": torch.ones(64)}, tmp_path / "model.pt")
    with pytest.raises(OsrankError, match="a size of adaface that osrank does not have"):
        Adaface(weights=tmp_path / "model.pt").load("cpu").check()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("zipped", [False, True])
def test_any_damage_gives_a_clear_error(zipped, tmp_path):
    path = tmp_path / "weights"
    torch.save({"linear7.conv.weight": torch.ones(3)}, path, _use_new_zipfile_serialization=zipped)
    whole, random = np.fromfile(path, np.uint8), np.random.default_rng(0)
    refused = 0
    for _ in range(400):
        damaged = whole.copy()
        damaged[random.integers(len(whole), size=2)] = random.integers(256, size=2)
        damaged.tofile(path)
        try:
            if layout := recognise(path):
                read_state(path, layout)
        except OsrankError:
            refused += 1
    assert refused
