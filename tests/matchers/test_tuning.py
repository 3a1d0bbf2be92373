import json
import stat

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors import safe_open

from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.matchers import deltas
from osrank.matchers.networks import ir
from osrank.matchers.networks.facenet import FaceNet
from osrank.matchers.networks.transface import TransFace
from osrank.matchers.settings import Adaface, Saved, Simulated, Transface
from osrank.matchers.tuning import open_tunable, save_delta, select_layers
from tests.goldens import assert_close, read_golden

pytestmark = pytest.mark.usefixtures("eager")

MODES = {"full": "Full", "partial": "Partial", "adapter": "PA", "bn": "BN"}


def trainable(make, mode):
    with torch.device("meta"):
        network = make()
    select_layers(network, mode)
    return network, {k: v for k, v in network.named_parameters() if v.requires_grad}


def tune(settings, mode, crops, path, statistics=False):
    """Take one step, save it, and return what the tuned network then gives."""
    tunable = open_tunable(settings)
    network, inputs = tunable.network, torch.from_numpy(tunable.preprocessing(crops))
    select_layers(network, mode)
    network.train(statistics)(inputs).square().mean().backward()
    torch.optim.Adam(network.parameters(), 1e-3).step()
    save_delta(path, network, settings.load("cpu").info, mode, ["Ada", "Zoë"])
    return network.eval()(inputs).detach().numpy()


def tuned(settings, path):
    return settings.model_copy(update={"tuned": path}).load("cpu")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuned.safetensors"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("name", "make"), [("osfi_resnet50", ir.resnet50), ("osfi_vgg19", ir.Vgg19)]
)
def test_trainable_parameters_are_the_authors(name, make, mode, shared):
    want = read_golden(shared, name)["fine_tuning"][MODES[mode]]
    network, trained = trainable(make, mode)
    assert sum(value.numel() for value in trained.values()) == want["trainable_parameters"]
    assert sum(value.numel() for value in network.parameters()) == want["total_parameters"]
    assert len(trained) == want["trainable_tensors"]
    if mode == "partial":
        assert sorted(trained) == sorted(want["trainable_keys"])


@pytest.mark.parametrize(
    ("make", "last", "adapters"),
    [
        (lambda: ir.adaface(34), "body.15.", 32),
        (lambda: ir.IResNet(50), "layer4.2.", 48),
        (FaceNet, "block8.", 17),
        (lambda: TransFace("S"), "blocks.11.", 0),
    ],
)
def test_layers_of_other_networks(make, last, adapters):
    network, trained = trainable(make, "partial")
    assert set(trained) == {key for key, _ in network.named_parameters() if key.startswith(last)}
    assert trained
    if adapters:
        assert len(trainable(make, "adapter")[1]) == adapters
    else:
        with pytest.raises(OsrankError, match="no 3 x 3 convolutions"):
            trainable(make, "adapter")


def test_a_convolution_with_same_padding_takes_an_adapter():
    network, maps = (
        torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, padding="same")),
        torch.ones(1, 3, 5, 5),
    )
    want = network(maps)
    select_layers(network, "adapter")
    assert [key for key, value in network.named_parameters() if value.requires_grad] == [
        "0.adapter"
    ]
    assert torch.equal(network(maps), want)


def test_what_cannot_be_tuned_says_so_without_its_files():
    for settings in (Saved(), Simulated()):
        with pytest.raises(OsrankError, match="cannot be fine-tuned"):
            settings.check_tunable("bn")
    for mode, lack in [("bn", "BatchNorm2d"), ("adapter", "convolutions")]:
        with pytest.raises(OsrankError, match=lack):
            Transface().check_tunable(mode)
    with pytest.raises(OsrankError, match="already tuned"):
        Adaface(tuned="absent").check_tunable("bn")
    Transface().check_tunable("partial")


def test_a_fresh_network_with_adapters_equals_the_matcher(mobile, crops):
    tunable = open_tunable(mobile)
    select_layers(tunable.network, "adapter")
    got = tunable.network(torch.from_numpy(tunable.preprocessing(crops))).detach().numpy()
    assert_close(got, mobile.load("cpu").embed(crops))
    assert tunable.preprocessing.size == 112


@pytest.mark.parametrize("statistics", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_a_saved_change_gives_the_tuned_network(mobile, mode, statistics, crops, path):
    want = tune(mobile, mode, crops[:2], path, statistics)
    assert_close(tuned(mobile, path).embed(crops[:2]), want)
    assert not np.allclose(mobile.load("cpu").embed(crops[:2]), want, atol=1e-3)
    assert any("running_" in key for key in safetensors.numpy.load_file(path)) == statistics


def test_adapters_on_an_ir_network(golden_settings, crops, path):
    settings = golden_settings("cvlface_adaface_ir18")
    want = tune(settings, "adapter", crops[:1], path)
    assert_close(tuned(settings, path).embed(crops[:1]), want)
    assert all(key.endswith(".adapter") for key in safetensors.numpy.load_file(path))
    with pytest.raises(OsrankError, match="tuned from other weights"):
        tuned(golden_settings("arcface_torch_iresnet18"), path)


def test_the_file_and_the_matcher_it_makes(mobile, crops, path, tmp_path):
    tune(mobile, "partial", crops[:2], path)
    assert all(key.startswith("blocks.14.") for key in safetensors.numpy.load_file(path))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with safe_open(path, "np") as file:
        assert "Ada" not in json.dumps(file.metadata())
    info, base = tuned(mobile, path).info, mobile.load("cpu").info
    assert info.name == "mobilefacenet+tuned"
    assert info.tuned_subjects == {digest("Ada"), digest("Zoë")}

    tune(mobile, "partial", crops[:2], tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    tune(mobile, "partial", crops[2:], tmp_path / "other")
    other = tuned(mobile, tmp_path / "other").info
    assert len({base.fingerprint, info.fingerprint, other.fingerprint}) == 3


def test_bad_files_are_refused(mobile, crops, path, tmp_path, monkeypatch):
    tune(mobile, "bn", crops[:1], path)
    whole = path.read_bytes()
    other_subject = whole.replace(digest("Ada").encode(), digest("Bob").encode())
    flipped = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]
    for number, content in enumerate(
        [whole[:-4], flipped, other_subject, mobile.weights.read_bytes()]
    ):
        (tmp_path / str(number)).write_bytes(content)
        with pytest.raises(OsrankError, match="damaged or holds no tuned changes"):
            tuned(mobile, tmp_path / str(number))
    with pytest.raises(OsrankError, match=r"cannot read matcher\.tuned=.*No such file"):
        tuned(mobile, tmp_path / "absent")
    monkeypatch.setattr(deltas, "VERSION", 0)
    with pytest.raises(OsrankError, match="newer osrank"):
        tuned(mobile, path)


def test_diverged_weights_are_not_saved(mobile, path):
    network = open_tunable(mobile).network
    network.conv1.bn.bias.data.fill_(torch.nan)
    with pytest.raises(OsrankError, match="NaN"):
        save_delta(path, network, mobile.load("cpu").info, "bn", [])
    assert not path.exists()
