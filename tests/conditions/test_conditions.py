import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError
from scipy import ndimage

from osrank.conditions import (
    Blur,
    Condition,
    Downsample,
    Jpeg,
    Motion,
    Noise,
    Turbulence,
    condition_named,
)
from osrank.conditions.damage import line_kernel
from osrank.core.options import BUILT_IN

NOISE = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
NOISE.flags.writeable = False
DAMAGING = [Blur(), Downsample(), Turbulence(), Jpeg(), Motion(), Noise()]


@pytest.mark.parametrize("condition", DAMAGING, ids=lambda condition: condition.kind)
def test_the_seed_matters_exactly_for_random_conditions(condition):
    alone = [condition.apply(NOISE, seed) for seed in range(2**62, 2**62 + 4)]
    with ThreadPoolExecutor(4) as pool:
        seeds = range(2**62, 2**62 + 4)
        together = list(pool.map(lambda seed: condition.apply(NOISE, seed), seeds))
    assert np.array_equal(alone, together)
    assert (alone[0] != NOISE).any()
    assert (alone[0] != alone[1]).any() == condition.is_random


@pytest.mark.parametrize("condition", DAMAGING, ids=lambda condition: condition.kind)
def test_a_small_crop_is_degraded_at_224(condition):
    degraded = condition.apply(NOISE[:112, :112], 0)
    assert (degraded.shape, degraded.dtype) == ((224, 224, 3), np.uint8)


@pytest.mark.parametrize("name", ["original", "sunglasses"])
def test_photographed_conditions_leave_pixels_alone(name):
    small = NOISE[:112, :112]
    assert np.array_equal(condition_named(name).apply(small, 0), small)


@pytest.mark.parametrize("sigma", [0.5, 1, 3, 5, 7, 50])
def test_blur_equals_scipy(sigma):
    image = cv2.resize(NOISE[:16, :16], (224, 224), interpolation=cv2.INTER_NEAREST)
    expected = ndimage.gaussian_filter(image.astype(float), (sigma, sigma, 0), mode="mirror")
    assert np.abs(Blur(sigma=sigma).apply(image, 0) - expected).max() < 0.51


def test_antialiasing_removes_detail_that_would_alias():
    assert Downsample().apply(NOISE, 0).std() < 10
    assert Downsample(antialias=False).apply(NOISE, 0).std() > 35


def test_jpeg_equals_pillows_on_colour():
    image = cv2.resize(NOISE[:20, :20], (224, 224), interpolation=cv2.INTER_CUBIC)
    Image.fromarray(image).save(encoded := io.BytesIO(), "JPEG", quality=30)
    expected = np.array(Image.open(encoded), float)
    assert np.abs(Jpeg(quality=30).apply(image, 0) - expected).mean() < 0.5


def test_noise_has_its_sigma():
    grey = np.full((224, 224, 3), 128, np.uint8)
    noisy = Noise(sigma=12).apply(grey, 0)
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 12), abs=0.1)


@pytest.mark.parametrize("length", [8, 25, 112])
@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4, 2])
def test_a_smear_is_centred_and_as_long_in_any_direction(length, angle):
    kernel = line_kernel(length, angle)
    y, x = np.indices(kernel.shape) - len(kernel) // 2
    assert (kernel.sum(), (kernel * x).sum(), (kernel * y).sum()) == pytest.approx(
        (1, 0, 0), abs=1e-4
    )
    along = x * np.cos(angle) + y * np.sin(angle)
    assert np.sqrt(12 * (kernel * along**2).sum()) == pytest.approx(length, rel=0.04)


@pytest.mark.parametrize("condition", DAMAGING, ids=lambda condition: condition.kind)
def test_absurd_strengths_are_refused(condition):
    for name, value in condition.model_dump(exclude={"kind", "antialias"}).items():
        for absurd in (value * 1000, -1, float("nan")):
            with pytest.raises(ValidationError, match=name):
                type(condition)(**{name: absurd})


def test_names_and_strengths():
    assert condition_named("blur") == Blur(sigma=5)
    assert condition_named("sunglasses").photographed == "sunglasses"
    assert Downsample().strength == "size=28 antialias=true"
    assert not Blur(sigma=3).has_default_strength


def test_a_chain_is_known_by_the_settings_of_its_steps():
    usual, mild = Condition.option("blur+jpeg"), Condition.option("blur+jpeg", blur={"sigma": 2})
    assert mild.identity() != usual.identity()
    assert mild.strength == f"blur.sigma=2 jpeg.quality={Jpeg().quality}"
    assert (usual.has_default_strength, mild.has_default_strength) == (True, False)
    restored = Condition.restore(mild.settings(), BUILT_IN)
    for copy in (restored, mild.anchored(), pickle.loads(pickle.dumps(mild))):
        assert copy == mild
        assert copy.steps == [Blur(sigma=2), Jpeg()]
