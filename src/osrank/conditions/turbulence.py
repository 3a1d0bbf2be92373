"""Turbulence on an image: a blur that varies across it, then a smooth random warp."""

import math
import threading
from functools import cache

import cv2
import numpy as np
from scipy import fft
from threadpoolctl import threadpool_limits

from osrank.conditions.optics import draw_aberrations, point_spread, tilt_correlation, tilt_shift
from osrank.core.arrays import Pixels, Vectors

PSF_GRID = 5  # PSFs along each side of the image
PSF_WIDTH = 33
WARP_STEP = 8  # pixels between the nodes at which shifts are drawn
APERTURES_PER_PIXEL = 0.075

_factoring = threading.Lock()


def turbulent(
    image: Pixels, d_over_r0: float, sampling: float, random: np.random.Generator
) -> Pixels:
    """One exposure of an RGB image."""
    aberrations = draw_aberrations(PSF_GRID**2, d_over_r0, random)
    aberrations[:, :2] = 0  # tilt is the warp's work
    blurred = varying_blur(image, point_spread(aberrations, sampling, PSF_WIDTH))
    height, width = image.shape[:2]
    x, y = draw_shifts(height, width, random) * np.float32(tilt_shift(d_over_r0, sampling))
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
    position = np.linspace(0, PSF_GRID - 1, side)
    tents = (1 - np.abs(position - node) for node in range(PSF_GRID))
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
