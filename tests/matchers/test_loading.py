"""Finding weights, choosing the channel order, and what a matcher says of itself."""

import hashlib
import logging
import shutil

import numpy as np
import pydantic
import pytest
import safetensors.torch
import torch

from osrank.core import hashing
from osrank.core.errors import OsrankError
from osrank.matchers import weights
from osrank.matchers.settings import (
    Adaface,
    Arcface,
    Facenet,
    Mobilefacenet,
    Saved,
    Sface,
    Simulated,
    Transface,
)
from osrank.matchers.weights import Release


def info(settings, **changes):
    return settings.model_copy(update=changes).load("cpu").info


def adaface_keys(path, prefix):
    """A file with just enough of AdaFace's keys to be recognised."""
    path.parent.mkdir(parents=True, exist_ok=True)
    save = safetensors.torch.save_file if path.suffix == ".safetensors" else torch.save
    save({f"{prefix}body.0.res_layer.5.running_var": torch.ones(1)}, path)
    return Adaface(weights=path)


def test_info(mobile, tiny_onnx):
    got = info(mobile)
    assert got.weights_sha256 == hashlib.sha256(mobile.weights.read_bytes()).hexdigest()
    assert (got.name, got.training_set, got.crop) == ("mobilefacenet", "casia", "template")
    got = info(tiny_onnx, name="mine", crop="box", training_set="CASIA")
    assert (got.name, got.training_set, got.crop) == ("mine", "casia", "box")


def test_smaller_sizes_do_not_take_the_full_name():
    sized = [Adaface(), Arcface(size=100), Adaface(size=18), Transface(size="s")]
    assert [each.label for each in sized] == ["adaface", "arcface", "adaface_18", "transface_s"]


def test_fingerprint_follows_what_changes_vectors(mobile, tiny_onnx, tmp_path):
    changes = [{}, {"mirror": True}, {"channel_order": "BGR"}, {"mean": 0}, {"std": 128}]
    prints = [info(tiny_onnx, **change).fingerprint for change in changes]
    prints += [info(mobile).fingerprint, info(mobile, half=True).fingerprint]
    assert len(set(prints)) == len(prints)
    moved = shutil.copy(tiny_onnx.weights, tmp_path / "moved.onnx")
    assert info(tiny_onnx, weights=moved, name="other").fingerprint == prints[0]


def test_a_file_is_hashed_once_until_it_changes(mobile, tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr(
        hashing, "file_digest", lambda path: hashed.append(path) or str(len(hashed))
    )
    settings = Mobilefacenet(weights=shutil.copyfile(mobile.weights, tmp_path / "weights"))
    stale = settings.load("cpu")
    assert info(settings) == stale.info
    assert len(hashed) == 1
    torch.save(safetensors.torch.load(mobile.weights.read_bytes()), settings.weights)
    assert info(settings).fingerprint != stale.info.fingerprint
    with pytest.raises(OsrankError, match="changed while it was in use"):
        stale.check()


def test_matchers_without_a_network():
    for settings in (Saved(), Simulated()):
        with pytest.raises(OsrankError, match="cannot embed photos"):
            settings.load("cpu")
    with pytest.raises(pydantic.ValidationError, match="must start with 'sim'"):
        Simulated(name="adaface")


def test_missing_weights_say_where_to_get_them(tmp_path):
    for path in (None, tmp_path / "absent.pt", tmp_path):
        with pytest.raises(OsrankError, match="timesler/facenet-pytorch"):
            Facenet(weights=path).load("cpu")


@pytest.mark.parametrize(
    ("file", "prefix", "order"),
    [
        ("adaface.ckpt", "model.", "BGR"),
        ("renamed.pt", "model.", "BGR"),
        ("model.safetensors", "model.net.", "RGB"),
        ("model.pt", "net.", "RGB"),
    ],
)
def test_channel_order_follows_the_kind_of_file(tmp_path, file, prefix, order):
    settings = adaface_keys(tmp_path / file, prefix)
    assert info(settings).channel_order == order
    assert info(settings, channel_order=order[::-1]).channel_order == order[::-1]


@pytest.mark.parametrize(
    ("file", "prefix"), [("model.safetensors", "model.net."), ("pretrained_model/model.pt", "net.")]
)
def test_channel_order_follows_model_yaml(tmp_path, file, prefix):
    settings = adaface_keys(tmp_path / file, prefix)
    description = tmp_path / "pretrained_model" / "model.yaml"
    description.parent.mkdir(exist_ok=True)
    description.write_text("name: ir101\ncolor_space: 'BGR'\n")
    assert info(settings).channel_order == "BGR"
    description.write_text("color_space: [")
    with pytest.raises(OsrankError, match="no color_space"):
        info(settings)
    assert info(settings, channel_order="RGB").channel_order == "RGB"


def test_a_bare_adaface_file_needs_the_order(tmp_path):
    with pytest.raises(OsrankError, match=r"set matcher\.channel_order"):
        info(adaface_keys(tmp_path / "bare.pt", ""))


def test_cvlface_pt_in_bgr_equals_its_safetensors_on_swapped_crops(
    golden_settings, tmp_path, crops, caplog
):
    settings = golden_settings("cvlface_adaface_ir18")
    state = safetensors.torch.load_file(settings.weights)
    torch.save({k.removeprefix("model."): v for k, v in state.items()}, tmp_path / "model.pt")
    (tmp_path / "model.yaml").write_text("color_space: BGR")
    with caplog.at_level(logging.DEBUG, "osrank"):
        got = Adaface(weights=tmp_path / "model.pt").load("cpu").embed(crops[:1])
    assert f"takes BGR (from {tmp_path / 'model.yaml'})" in caplog.text
    assert np.array_equal(got, settings.load("cpu").embed(crops[:1, ..., ::-1]))


@pytest.mark.parametrize(
    ("settings", "repo"),
    [
        (Adaface(), "minchul/cvlface_adaface_ir101_webface12m"),
        (Adaface(size=100, training_set="MS1MV2"), "minchul/cvlface_adaface_ir101_ms1mv2"),
        (Adaface(size=18, training_set="casia"), "minchul/cvlface_adaface_ir18_casia"),
        (Adaface(size=50), "minchul/cvlface_adaface_ir50_webface4m"),
    ],
)
def test_hub_release_and_its_model_yaml(settings, repo, tmp_path, monkeypatch):
    def hub_file(repo, filename, sha256, revision):
        path = tmp_path / repo / filename
        adaface_keys(path, "model.net.")
        if path.suffix == ".yaml":
            path.write_text("color_space: BGR")
        return path

    monkeypatch.setattr(weights, "hub_file", hub_file)
    assert (info(settings).channel_order, info(settings).training_set) == (
        "BGR",
        repo.split("_")[-1],
    )
    assert (tmp_path / repo / "model.safetensors").exists()


def test_no_release_or_no_hub(monkeypatch):
    def refuse(*request):
        raise OsrankError("refused")

    monkeypatch.setattr(weights, "hub_file", refuse)
    with pytest.raises(OsrankError, match="choose from 101 webface4m"):
        info(Arcface(size=18))
    with pytest.raises(OsrankError, match=r"refused.*opencv/face_recognition_sface.*weights=FILE"):
        info(Sface())


@pytest.mark.slow
def test_a_real_download_reaches_the_loader(monkeypatch):
    """A small public model stands in for a face model, and is rightly not taken for one."""
    release = Release("timm/resnet18.a1_in1k")
    monkeypatch.setattr(Facenet, "releases", (release,))
    with pytest.raises(OsrankError, match=r"resnet18.*model\.safetensors is .* not the weights of"):
        info(Facenet())
