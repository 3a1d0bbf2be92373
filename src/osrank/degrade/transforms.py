"""The conditions as albumentations transforms, each at one exact strength."""

import math
from typing import Any

import albumentations as A
import cv2
import numpy as np
from PIL import Image

from osrank.core.arrays import Pixels, Vectors
from osrank.degrade import settings
from osrank.degrade.turbulence import turbulent


def transform_for(condition: settings.Condition) -> Any:
    """A new transform. It holds a random state, so threads must not share one."""
    match condition:
        case settings.Blur(sigma=sigma):
            width = 2 * math.ceil(4 * sigma) + 1
            return A.GaussianBlur(sigma_limit=(sigma, sigma), blur_limit=(width, width), p=1)
        case settings.Downsample(size=size, antialias=antialias):
            return Resample(size, antialias)
        case settings.Turbulence(d_over_r0=d_over_r0, sampling=sampling):
            return AtmosphericTurbulence(d_over_r0, sampling)
        case settings.Jpeg(quality=quality):
            return RgbCompression(quality_range=(quality, quality), p=1)
        case settings.Motion(length=length):
            return Smear(length)
        case settings.Noise(sigma=sigma):
            return SensorNoise(sigma)
    return A.NoOp(p=1)


class Resample(A.ImageOnlyTransform):  # type: ignore[misc]
    """Bicubic down and up. albumentations' `Downscale` cannot antialias."""

    def __init__(self, size: int, antialias: bool, p: float = 1) -> None:
        super().__init__(p=p)
        self.size, self.antialias = size, antialias

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        small = (self.size, self.size)
        if self.antialias:
            reduced = Image.fromarray(img).resize(small, Image.Resampling.BICUBIC)
        else:
            reduced = Image.fromarray(cv2.resize(img, small, interpolation=cv2.INTER_CUBIC))
        # A 112-pixel network should get one bicubic enlargement, with no further smoothing. So
        # enlarge to half size and double each pixel, which its area averaging undoes exactly.
        height, width = img.shape[:2]
        step = 2 if 2 * self.size <= min(height, width) else 1
        enlarged = reduced.resize((width // step, height // step), Image.Resampling.BICUBIC)
        return np.array(enlarged.resize((width, height), Image.Resampling.NEAREST))


class AtmosphericTurbulence(A.ImageOnlyTransform):  # type: ignore[misc]
    """A short exposure through Kolmogorov turbulence."""

    def __init__(self, d_over_r0: float, sampling: float, p: float = 1) -> None:
        super().__init__(p=p)
        self.d_over_r0, self.sampling = d_over_r0, sampling

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        return turbulent(img, self.d_over_r0, self.sampling, self.random_generator)


class RgbCompression(A.ImageCompression):  # type: ignore[misc]
    """Its parent hands RGB to an encoder that expects BGR, and so mistakes the brightness."""

    def apply(self, img: Pixels, *args: Any, **params: Any) -> Pixels:
        swapped = super().apply(cv2.cvtColor(img, cv2.COLOR_RGB2BGR), *args, **params)
        return np.asarray(cv2.cvtColor(swapped, cv2.COLOR_BGR2RGB), np.uint8)


class Smear(A.ImageOnlyTransform):  # type: ignore[misc]
    """Motion blur of the same length in every direction, centred so that the face stays put."""

    def __init__(self, length: int, p: float = 1) -> None:
        super().__init__(p=p)
        self.length = length

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        kernel = line_kernel(self.length, self.random_generator.uniform(0, math.pi))
        return np.asarray(cv2.filter2D(img, -1, kernel), np.uint8)


class SensorNoise(A.ImageOnlyTransform):  # type: ignore[misc]
    """albumentations' `GaussNoise` draws from OpenCV's generator, which is shared state."""

    def __init__(self, sigma: float, p: float = 1) -> None:
        super().__init__(p=p)
        self.sigma = sigma

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        noise = self.random_generator.standard_normal(img.shape, np.float32) * self.sigma
        return np.asarray(np.clip(np.rint(img + noise), 0, 255), np.uint8)


def line_kernel(length: int, angle: float) -> Vectors:
    """A line one pixel wide with soft edges, summing to 1."""
    reach = length // 2 + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    along = np.abs(x * math.cos(angle) + y * math.sin(angle))
    across = np.abs(y * math.cos(angle) - x * math.sin(angle))
    kernel = np.clip((length + 1) / 2 - along, 0, 1) * np.clip(1 - across, 0, 1)
    return np.asarray(kernel / kernel.sum(), np.float32)
