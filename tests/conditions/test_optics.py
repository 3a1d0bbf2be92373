"""Turbulence against the closed forms of Kolmogorov optics."""

import math

import numpy as np
import pytest
from scipy import ndimage

from osrank.conditions import turbulence
from osrank.conditions.turbulence import PSF_WIDTH, draw_shifts, turbulent, varying_blur

FREQUENCIES = np.array([0.05, 0.1, 0.2, 0.3])
CLEAR = np.zeros((1, len(turbulence.MODES)))


def transfer(psf):
    """The MTF along x, by a direct sum."""
    waves = np.exp(-2j * np.pi * FREQUENCIES[:, None] * np.arange(psf.shape[1]))
    return np.abs(waves @ psf.sum(axis=0))


def test_modes_are_in_nolls_order():
    assert [turbulence.noll_orders(j) for j in range(2, 16)] == [
        *[(1, 1)] * 2, (2, 0), *[(2, 2)] * 2, *[(3, 1)] * 2, *[(3, 3)] * 2,
        (4, 0), *[(4, 2)] * 2, *[(4, 4)] * 2,
    ]  # fmt: skip
    assert turbulence.noll_orders(36) == (7, 7)


def test_modes_are_orthonormal_on_the_aperture():
    modes, aperture = turbulence._zernikes()
    inside = modes[:, aperture]
    np.testing.assert_allclose(inside @ inside.T / aperture.sum(), np.eye(35), atol=0.1)


@pytest.mark.parametrize(
    ("j", "k", "expected"),
    [
        (2, 2, 0.44887),
        (4, 4, 0.023217),
        (7, 7, 0.006191),
        (11, 11, 0.002454),
        (2, 8, -0.014164),
        (3, 7, -0.014164),
        (4, 11, -0.003879),
        (5, 13, -0.003879),
        (2, 3, 0),
        (2, 7, 0),
        (4, 6, 0),
    ],
)
def test_covariance(j, k, expected):
    assert (
        turbulence.covariance(j, k)
        == turbulence.covariance(k, j)
        == pytest.approx(expected, rel=2e-4)
    )


def test_summed_variance():
    variances = [turbulence.covariance(j, j) for j in turbulence.MODES]
    assert sum(variances) == pytest.approx(1.01929, abs=1e-5)
    assert sum(variances[2:]) == pytest.approx(0.12156, abs=1e-5)


def test_drawn_aberrations_have_that_covariance():
    drawn = turbulence.draw_aberrations(100_000, 2.0, np.random.default_rng(0))
    measured = np.cov(drawn.T) / 2 ** (5 / 3)
    assert measured[0, 0] == pytest.approx(0.44887, rel=0.02)
    assert measured[2, 2] == pytest.approx(0.023217, rel=0.02)
    assert measured[0, 6] == pytest.approx(-0.014164, rel=0.05)


def test_tilt_correlation_and_size():
    correlation = turbulence.tilt_correlation(np.array([0, 0.25, 0.5, 1, 2, 5, 10]))
    np.testing.assert_allclose(correlation, [1, 0.95, 0.842, 0.669, 0.529, 0.389, 0.309], atol=1e-3)
    assert turbulence.tilt_shift(1.5, 3.5) == pytest.approx(0.4265 * 3.5 * 1.5 ** (5 / 6), rel=1e-4)


def test_tilt_moves_the_psf_three_pixels_along_x():
    tilted = CLEAR.copy()
    tilted[0, 0] = 3 * math.pi / 4
    still, moved = turbulence.point_spread(np.concatenate([CLEAR, tilted]), 2, 64)
    np.testing.assert_allclose(moved, np.roll(still, 3, axis=1), atol=1e-6)


def test_the_psf_equals_a_padded_fft():
    aberrations = turbulence.draw_aberrations(1, 3, np.random.default_rng(1))
    modes, aperture = turbulence._zernikes()
    field = np.exp(1j * np.tensordot(aberrations[0], modes, 1)) * aperture
    power = np.fft.fftshift(np.abs(np.fft.fft2(field, (112, 112))) ** 2)[40:73, 40:73]
    psf = turbulence.point_spread(aberrations, 3.5, 33)[0]
    np.testing.assert_allclose(psf, power / power.sum(), atol=1e-6)


def test_transfer_without_aberration():
    psf = turbulence.point_spread(CLEAR, 2, 64)[0]
    np.testing.assert_allclose(transfer(psf), [0.873, 0.747, 0.505, 0.285], atol=0.005)


def test_transfer_of_a_long_exposure():
    aberrations = turbulence.draw_aberrations(3000, 1.5, np.random.default_rng(2))
    mean = turbulence.point_spread(aberrations, 2, 64).mean(axis=0)
    np.testing.assert_allclose(transfer(mean), [0.755, 0.470, 0.116, 0.016], atol=0.03)


def test_strehl_ratio_without_tilt():
    aberrations = turbulence.draw_aberrations(2000, 1.5, np.random.default_rng(3))
    aberrations[:, :2] = 0
    peaks = turbulence.point_spread(np.concatenate([CLEAR, aberrations]), 2, 64)[:, 32, 32]
    assert peaks[1:].mean() / peaks[0] == pytest.approx(0.79, abs=0.01)


@pytest.mark.parametrize(("d_over_r0", "sampling"), [(0, 2), (1.5, 3.5), (10, 8)])
def test_light_is_conserved(d_over_r0, sampling):
    random = np.random.default_rng(4)
    psfs = turbulence.point_spread(
        turbulence.draw_aberrations(25, d_over_r0, random), sampling, PSF_WIDTH
    )
    assert psfs.min() >= 0
    np.testing.assert_allclose(psfs.sum(axis=(1, 2)), 1, atol=1e-5)
    flat = np.full((224, 224, 3), (7, 128, 255), np.uint8)
    assert (turbulent(flat, d_over_r0, sampling, random) == flat).all()


def test_still_air_leaves_diffraction_blur():
    image = np.random.default_rng(5).integers(256, size=(224, 224, 3), dtype=np.uint8)
    first, second = (turbulent(image, 0, 3.5, np.random.default_rng(seed)) for seed in (0, 1))
    assert (first == second).all()
    assert first.std() < image.std() / 3


def test_the_patched_blur_equals_blending_whole_convolutions():
    random = np.random.default_rng(6)
    image = random.integers(256, size=(40, 50, 3), dtype=np.uint8)
    psfs = turbulence.point_spread(turbulence.draw_aberrations(25, 4, random), 3.5, PSF_WIDTH)
    expected = np.zeros(image.shape)
    for node, psf in enumerate(psfs):
        down, across = (
            np.interp(np.arange(side), np.linspace(0, side - 1, 5), np.eye(5)[place])
            for side, place in zip((40, 50), divmod(node, 5), strict=True)
        )
        whole = ndimage.convolve(image.astype(float), psf[..., None], mode="mirror")
        expected += whole * np.outer(down, across)[..., None]
    np.testing.assert_allclose(varying_blur(image, psfs), expected, atol=1e-3)


def test_shifts_have_unit_variance_and_tilts_correlation():
    random = np.random.default_rng(7)
    fields = np.array([draw_shifts(64, 96, random)[:, 20, 4::8] for _ in range(4000)])
    x, y = fields[:, 0], fields[:, 1]
    assert x.var() == pytest.approx(1, abs=0.06)
    assert abs(np.mean(x * y)) < 0.04
    assert np.mean(x[:, :-5] * x[:, 5:]) / x.var() == pytest.approx(
        turbulence.tilt_correlation(np.array([40 * 0.075]))[0], abs=0.04
    )


def test_an_image_is_shifted_by_as_much_as_the_optics_say():
    ramp = np.broadcast_to(np.arange(128, dtype=np.uint8)[:, None] * 2, (64, 128, 3)).copy()
    random = np.random.default_rng(8)
    moved = np.array([turbulent(ramp, 1.5, 3.5, random)[:, 32:96, 0] for _ in range(120)])
    assert np.std(moved / 2 - np.arange(32, 96)) == pytest.approx(2.09, rel=0.1)
