"""Textbook optics of Kolmogorov turbulence (Fried 1966, Noll 1976, Chanan 1992).

Phase is in radians, as Zernike coefficients in Noll's order from j = 2. Variances are for
D/r0 = 1, and grow as (D/r0) ** (5/3).
"""

import math
from functools import cache

import numpy as np
from scipy import special

from osrank.core.arrays import Floats, Mask, Vectors

MODES = range(2, 37)  # the first two are tilts
PUPIL = 32  # samples across the aperture


def noll_orders(j: int) -> tuple[int, int]:
    """The radial order n and the azimuthal order m of mode j."""
    n = (math.isqrt(8 * j - 7) - 1) // 2
    place = j - n * (n + 1) // 2
    return n, 2 * ((place - 1) // 2) + 1 if n % 2 else 2 * (place // 2)


def covariance(j: int, k: int) -> float:
    """Between the coefficients of modes j and k."""
    (n, m), (other_n, other_m) = noll_orders(j), noll_orders(k)
    if m != other_m or (m > 0 and (j - k) % 2):
        return 0.0
    total, gap = n + other_n, n - other_n
    sign = -1 if (total - 2 * m) // 2 % 2 else 1
    above = math.sqrt((n + 1) * (other_n + 1)) * math.gamma((total - 5 / 3) / 2)
    below = math.prod(math.gamma(x / 2) for x in (17 / 3 + gap, 17 / 3 - gap, total + 23 / 3))
    return 2.246 * sign * above / below


@cache
def _covariance_root() -> Floats:
    matrix = [[covariance(j, k) for k in MODES] for j in MODES]
    return np.asarray(np.linalg.cholesky(matrix), np.float64)


def draw_aberrations(count: int, d_over_r0: float, random: np.random.Generator) -> Floats:
    """Independent coefficients (count, 35), tilts included."""
    normal = random.standard_normal((count, len(MODES)))
    return np.asarray(np.einsum("nk,jk->nj", normal, _covariance_root()) * d_over_r0 ** (5 / 6))


@cache
def _zernikes() -> tuple[Vectors, Mask]:
    """Each mode on the aperture's samples, and which samples the aperture covers."""
    axis = (np.arange(PUPIL) - (PUPIL - 1) / 2) / (PUPIL / 2)
    radius, angle = np.hypot(axis, axis[:, None]), np.arctan2(axis[:, None], axis)
    modes = []
    for j in MODES:
        n, m = noll_orders(j)
        half = (n - m) // 2
        radial = (-1) ** half * radius**m * special.eval_jacobi(half, m, 0, 1 - 2 * radius**2)
        turn = math.sqrt(2) * (np.sin if j % 2 else np.cos)(m * angle) if m else 1
        modes.append(math.sqrt(n + 1) * radial * turn)
    return np.array(modes, np.float32), radius <= 1


def point_spread(aberrations: Floats, sampling: float, width: int) -> Vectors:
    """The central `width` x `width` pixels of each PSF, scaled to sum to 1."""
    modes, aperture = _zernikes()
    phase = np.einsum("nj,jyx->nyx", aberrations.astype(np.float32), modes)
    field = (np.cos(phase) + 1j * np.sin(phase)) * aperture
    # The same as a padded FFT, but only at the pixels that are kept, and for any `sampling`.
    cycles = np.outer(np.arange(width) - width // 2, np.arange(PUPIL)) / (PUPIL * sampling)
    fourier = np.exp(-2j * np.pi * cycles).astype(np.complex64)
    power = np.abs(fourier @ field @ fourier.T) ** 2
    return np.asarray(power / power.sum(axis=(1, 2), keepdims=True), np.float32)


def tilt_shift(d_over_r0: float, sampling: float) -> float:
    """The standard deviation, in pixels along one axis, of the shift that tilt causes."""
    return 2 * sampling / math.pi * math.sqrt(covariance(2, 2) * d_over_r0 ** (5 / 3))


def tilt_correlation(separations: Floats) -> Floats:
    """Between the shifts of points this many aperture widths apart, averaged over direction."""
    z = np.geomspace(1e-15, 50, 6000)  # the integrand is singular at 0
    weights = z ** (-11 / 3) * special.jv(2, z) ** 2  # with dz = z d(log z)
    terms = special.j0(2 * separations[:, None] * z) * weights
    return np.asarray(terms.sum(axis=1) / weights.sum())
