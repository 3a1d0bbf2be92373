"""Each network against the outputs of its authors' code, through the loader that users get."""

import json

import numpy as np
import pytest
import torch

from osrank.core.arrays import unit
from osrank.matchers.settings import Caface
from tests.goldens import GOLDENS, assert_close, filler, read_golden

pytestmark = pytest.mark.usefixtures("eager")

# Larger sizes of an architecture and layout that the quick tests cover too.
LARGE = {"cvlface_adaface_ir101", "arcface_torch_iresnet100", "transface_b", "transface_l"}


def assert_matches(vectors, output):
    assert vectors.dtype == np.float32
    assert_close(unit(vectors), output["embedding"])
    assert_close(np.linalg.norm(vectors, axis=1), output["norm"])


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.slow] * (n in LARGE)) for n in GOLDENS if n != "caface"],
)
def test_golden(name, shared, golden_settings):
    golden = read_golden(shared, name)
    matcher = golden_settings(name).load("cpu")
    assert matcher.build().preprocessing.size == golden["preprocessing"]["size"]
    assert matcher.info.channel_order == golden["preprocessing"]["channel_order"]
    assert not matcher.info.style_width
    images = filler(shared).make_images(2, matcher.build().preprocessing.size)
    assert_matches(matcher.embed(images), golden["output"])


def test_mobilefacenet_golden(shared, real_mobile):
    golden = json.loads((shared / "models" / "mobilefacenet_casia.golden.json").read_text())
    vectors = real_mobile.load("cpu").embed(filler(shared).make_images(2, 112))
    assert_matches(vectors, golden["output"])


def test_facenet_at_112(shared, golden_settings):
    matcher = golden_settings("facenet_vggface2", input_size=112).load("cpu")
    want = read_golden(shared, "facenet_vggface2")["output_at_112"]["embedding"]
    assert_close(unit(matcher.embed(filler(shared).make_images(2, 112))), want)


def test_caface_golden(shared, golden_settings):
    golden = read_golden(shared, "caface")
    matcher = golden_settings("caface").load("cpu")
    assert matcher.info.style_width
    assert (matcher.info.style_width, matcher.info.channel_order) == (64, "BGR")
    features = matcher.embed(filler(shared).make_images(4, 112))
    assert_matches(features[:, :512], golden["output"])
    assert_close(features[:, 512:], golden["output"]["style_code"])
    assert_close(matcher.fuse(features), golden["output"]["fused"])
    assert_close(matcher.fuse(features[::-1]), golden["output"]["fused"])
    assert np.array_equal(matcher.fuse(features[:1]), unit(features[0, :512]))

    # These vectors are short enough to reach the middle rows of the length code.
    vectors, _ = filler(shared).make_fusion_inputs(4)
    features = np.hstack([vectors, golden["fusion_only"]["style_code"]], dtype=np.float32)
    assert_close(matcher.fuse(features), golden["fusion_only"]["fused"])


def test_caface_on_an_iresnet_backbone(shared, tmp_path):
    golden = read_golden(shared, "caface")
    backbone = read_golden(shared, "arcface_torch_iresnet100")["keys"]
    golden["keys"] = {k: v for k, v in golden["keys"].items() if k.startswith("aggregator.")}
    golden["keys"] |= {f"model.{key}": shape for key, shape in backbone.items()}
    path = tmp_path / "caface.ckpt"
    torch.save(filler(shared).make_checkpoint(golden), path)
    matcher = Caface(weights=path).load("cpu")
    features = matcher.embed(filler(shared).make_images(4, 112))
    path.unlink()
    want = golden["with_iresnet100_backbone"]
    assert matcher.info.channel_order == "RGB"
    assert_close(np.linalg.norm(features[:, :512], axis=1), want["norm"])
    assert_close(features[:, 512:], want["style_code"])
    assert_close(matcher.fuse(features), want["fused"])
