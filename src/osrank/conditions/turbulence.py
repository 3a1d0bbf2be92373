"""Turbulence on an image: a blur that varies across it, then a smooth random warp.

It follows the textbook optics of Kolmogorov turbulence (Fried 1966, Noll 1976, Chanan 1992). Phase
is in radians, as Zernike coefficients in Noll's order from j = 2. Variances are for D/r0 = 1, and
grow as (D/r0) ** (5/3).
"""

import math
import threading
from functools import cache

import cv2
import numpy as np
from scipy import fft, special
from threadpoolctl import threadpool_limits

from osrank.conditions.contract import SIDE
from osrank.core.arrays import Floats, Mask, Pixels, Vectors

MODES = range(2, 37)  # the first two are tilts
PUPIL = 32  # samples across the aperture
PSF_GRID = 5  # PSFs along each side of a crop; a larger image has them as close together
PSF_WIDTH = 33
WARP_STEP = 8  # pixels between the nodes at which shifts are drawn
APERTURES_PER_PIXEL = 0.075

_factoring = threading.Lock()


def turbulent(
    image: Pixels, d_over_r0: float, sampling: float, random: np.random.Generator
) -> Pixels:
    """One exposure of an RGB image."""
    height, width = image.shape[:2]
    aberrations = draw_aberrations(len(_tents(height)) * len(_tents(width)), d_over_r0, random)
    aberrations[:, :2] = 0  # tilt is the warp's work
    blurred = varying_blur(image, point_spread(aberrations, sampling, PSF_WIDTH))
    # Drawing takes cubic time, so a crop's field is mirrored to fill a larger image.
    shifts = draw_shifts(min(height, SIDE), min(width, SIDE), random)
    beyond = [(0, max(0, side - SIDE)) for side in (0, height, width)]
    x, y = np.pad(shifts, beyond, "symmetric") * np.float32(tilt_shift(d_over_r0, sampling))
    x += np.arange(width, dtype=np.float32)
    y += np.arange(height, dtype=np.float32)[:, None]
    warped = cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(np.clip(np.rint(warped), 0, 255), np.uint8)


def varying_blur(image: Pixels, psfs: Vectors) -> Vectors:
    """Convolve with each PSF of the grid, row by row, and blend bilinearly between its nodes."""
    edge, reach = PSF_WIDTH - 1, PSF_WIDTH // 2
    padded = np.pad(image, ((reach, reach), (reach, reach), (0, 0)), mode="reflect")
    planes = np.ascontiguousarray(padded.transpose(2, 0, 1), np.float32)
    blended = np.zeros((3, *image.shape[:2]), np.float32)
    nodes = [(row, column) for row in _tents(image.shape[0]) for column in _tents(image.shape[1])]
    # A PSF counts only as far as the next nodes, so only that patch is convolved.
    for psf, ((top, down), (left, across)) in zip(psfs, nodes, strict=True):
        bottom, right = top + len(down), left + len(across)
        patch = _convolve(planes[:, top : bottom + edge, left : right + edge], psf)
        blended[:, top:bottom, left:right] += patch * np.outer(down, across)
    return np.asarray(cv2.merge(list(blended)), np.float32)


def _convolve(planes: Vectors, psf: Vectors) -> Vectors:
    """The part of the convolution that needs no pixel beyond `planes`."""
    height, width = planes.shape[1:]
    rows, columns = (fft.next_fast_len(side, real=True) for side in (height, width))
    spectrum = fft.rfft2(planes, (rows, columns))
    spectrum *= fft.fft(fft.rfft(psf, columns), rows, axis=0)
    kept = fft.ifft(spectrum, axis=1, overwrite_x=True)[:, PSF_WIDTH - 1 : height]
    return np.asarray(fft.irfft(kept, columns)[:, :, PSF_WIDTH - 1 : width])


@cache
def _tents(side: int) -> list[tuple[int, Vectors]]:
    """For each node along one side: the first pixel that it bears on, and its weights."""
    count = 1 + round((PSF_GRID - 1) * max(1, side / SIDE))
    position = np.linspace(0, count - 1, side)
    tents = (1 - np.abs(position - node) for node in range(count))
    return [(int(np.argmax(tent > 0)), tent[tent > 0].astype(np.float32)) for tent in tents]


def draw_shifts(height: int, width: int, random: np.random.Generator) -> Vectors:
    """Independent x and y fields (2, height, width), of unit variance and tilt's correlation."""
    rows, columns = math.ceil(height / WARP_STEP), math.ceil(width / WARP_STEP)
    with _factoring:
        root = _correlation_root(rows, columns)
    normal = random.standard_normal((2, rows * columns), np.float32)
    nodes = np.einsum("fk,nk->fn", normal, root)  # not BLAS, whose sums depend on its threads
    size = (columns * WARP_STEP, rows * WARP_STEP)
    fields = [cv2.resize(n.reshape(rows, -1), size, interpolation=cv2.INTER_CUBIC) for n in nodes]
    return np.asarray(fields, np.float32)[:, :height, :width]


@cache
def _correlation_root(rows: int, columns: int) -> Vectors:
    """The symmetric square root: unlike the eigenvectors, it is the same on every machine."""
    y, x = np.divmod(np.arange(rows * columns), columns)
    squares, where = np.unique((y - y[:, None]) ** 2 + (x - x[:, None]) ** 2, return_inverse=True)
    correlation = tilt_correlation(np.sqrt(squares) * WARP_STEP * APERTURES_PER_PIXEL)[where]
    with threadpool_limits(1):
        values, vectors = np.linalg.eigh(correlation.reshape(len(y), -1))
        return np.asarray(vectors * np.sqrt(values.clip(0)) @ vectors.T, np.float32)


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
