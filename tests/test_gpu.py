"""Each CUDA path against the CPU's. These run only where PyTorch finds a GPU."""

import numpy as np
import pytest
import torch

import osrank
from osrank import Gallery
from osrank.align import Yunet
from osrank.core.arrays import unit
from osrank.matchers import Mobilefacenet
from osrank.search.blocks import scan
from osrank.training.settings import BatchNorm

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def networks(shared):
    return {
        "matcher": Mobilefacenet(weights=shared / "models/mobilefacenet_casia.safetensors"),
        "align": Yunet(weights=shared / "models/face_detection_yunet_2023mar.onnx"),
    }


@pytest.fixture
def photos(networks, few_photos):
    weights = [f"{group}.weights={part.weights}" for group, part in networks.items()]
    return "dataset=folders", f"dataset.root={few_photos}", "matcher=mobilefacenet", *weights


def on_both(*overrides):
    """The results on the CPU and on the GPU."""
    return [osrank.run(*overrides, f"device={d}", f"out={d}") for d in ("cpu", "cuda")]


def test_cosines_keep_float32_precision():
    random = np.random.default_rng(0)
    probes, gallery = (unit(random.normal(size=(n, 512)).astype("f4")) for n in (700, 9000))
    found = np.empty((700, 9000))

    def keep(first, scores):
        found[first : first + len(scores)] = scores

    scan(probes, gallery, keep, "cuda")
    np.testing.assert_allclose(found, probes.astype("f8") @ gallery.T, atol=1e-6)


@pytest.mark.parametrize("protocol", ["inout", "openset"])
def test_a_simulated_cell(protocol):
    cpu, gpu = (
        each.table for each in on_both("group=cf", "condition=blur", f"protocol={protocol}")
    )
    learns = cpu.decider == "rank_mlp"
    np.testing.assert_allclose(gpu.accuracy[~learns], cpu.accuracy[~learns], atol=0.003)
    np.testing.assert_allclose(gpu.auroc[learns], cpu.auroc[learns], atol=0.02)


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
def test_the_rank_mlp_in_mixed_precision(precision):
    cell = "group=cf", "decider=rank_mlp", "device=cuda"
    table = osrank.run(*cell, f"trainer.precision=32-true,{precision}").table
    assert table.auroc[1] == pytest.approx(table.auroc[0], abs=0.02)


@pytest.mark.parametrize("layers", ["bn", "partial", "adapter", "full"])
def test_fine_tuning(photos, layers):
    fewshot = "protocol=fewshot", "protocol.min_images=6", "decider=cosine"
    cpu, gpu = on_both(*photos, *fewshot, f"finetune={layers}", "finetune.epochs=3")
    for column in ("intra_class", "inter_class"):  # degrees
        assert gpu.table[column][0] == pytest.approx(cpu.table[column][0], abs=0.3)


def test_fine_tuning_in_mixed_precision(photos):
    fewshot = "protocol=fewshot", "protocol.min_images=6", "decider=cosine", "device=cuda"
    tuning = "finetune=bn", "finetune.epochs=3", "trainer.precision=32-true,16-mixed"
    table = osrank.run(*photos, *fewshot, *tuning).table
    assert table.intra_class[1] == pytest.approx(table.intra_class[0], abs=0.3)


@pytest.mark.parametrize(("enrolled", "searched"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_gallery_moves_between_devices(networks, few_photos, enrolled, searched):
    gallery, probes = Gallery("g", device=enrolled, **networks), sorted(few_photos.glob("*/*"))
    gallery.enrol(few_photos, face="central")
    for _ in ("untuned", "tuned"):
        here = gallery.identify(*probes, face="central")
        there = Gallery("g", device=searched).identify(*probes, face="central")
        assert [each.subject for each in there] == [each.subject for each in here]
        assert sum(each.subject is not None for each in there) > 0 or gallery.info().tuning
        scores = [[each.candidates[0].score for each in answers] for answers in (here, there)]
        np.testing.assert_allclose(*scores, atol=2e-3)
        gallery.tune(BatchNorm(epochs=1))
