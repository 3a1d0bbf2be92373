"""osrank's own kinds of damage. Lengths are in pixels of the 224 x 224 crop."""

import math

import cv2
import numpy as np
from PIL import Image
from pydantic import Field

from osrank.conditions.contract import SIDE, Condition, Deterministic
from osrank.core.arrays import Pixels, Vectors
from osrank.core.parts import IN_CONF


class Blur(Deterministic):
    """Gaussian blur, cut off at four sigma."""

    kind: str = "blur"
    sigma: float = Field(default=IN_CONF, gt=0, le=50)

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        reach = math.ceil(4 * self.sigma)
        kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / self.sigma) ** 2)
        kernel /= kernel.sum()
        return np.asarray(cv2.sepFilter2D(crop, -1, kernel, kernel), np.uint8)


class Downsample(Deterministic):
    """Bicubic reduction to `size` x `size`, and bicubic enlargement back."""

    kind: str = "downsample"
    size: int = Field(default=IN_CONF, ge=2, le=SIDE)
    antialias: bool = IN_CONF

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        height, width = crop.shape[:2]
        small = max(1, round(self.size * width / SIDE)), max(1, round(self.size * height / SIDE))
        if self.antialias:
            reduced = Image.fromarray(crop).resize(small, Image.Resampling.BICUBIC)
        else:
            reduced = Image.fromarray(cv2.resize(crop, small, interpolation=cv2.INTER_CUBIC))
        # A 112-pixel network should get one bicubic enlargement, with no further smoothing. So
        # enlarge to half size and double each pixel, which its area averaging undoes exactly.
        halve = 2 * self.size <= SIDE == height == width
        size = (SIDE // 2, SIDE // 2) if halve else (width, height)
        enlarged = reduced.resize(size, Image.Resampling.BICUBIC)
        return np.array(enlarged.resize((width, height), Image.Resampling.NEAREST))


class Jpeg(Deterministic):
    """JPEG compression."""

    kind: str = "jpeg"
    quality: int = Field(default=IN_CONF, ge=1, le=100)

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        bgr = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR)
        _, encoded = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, self.quality))
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)[..., ::-1].copy()


class Turbulence(Condition):
    """A short exposure through Kolmogorov turbulence."""

    kind: str = "turbulence"
    d_over_r0: float = Field(default=IN_CONF, ge=0, le=10)
    sampling: float = Field(default=IN_CONF, ge=2, le=8)  # pixels per wavelength / aperture

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        from osrank.conditions.turbulence import turbulent  # imports SciPy

        return turbulent(crop, self.d_over_r0, self.sampling, random)


class Motion(Condition):
    """A straight smear in a random direction, centred so that the face stays put."""

    kind: str = "motion"
    length: int = Field(default=IN_CONF, ge=2, le=SIDE // 2)

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        kernel = line_kernel(self.length, random.uniform(0, math.pi))
        return np.asarray(cv2.filter2D(crop, -1, kernel), np.uint8)


class Noise(Condition):
    """Gaussian noise, independent in each pixel and channel."""

    kind: str = "noise"
    sigma: float = Field(default=IN_CONF, gt=0, le=255)  # grey levels

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        noise = random.standard_normal(crop.shape, np.float32) * self.sigma
        return np.asarray(np.clip(np.rint(crop + noise), 0, 255), np.uint8)


def line_kernel(length: int, angle: float) -> Vectors:
    """A line one pixel wide with soft edges, summing to 1."""
    reach = length // 2 + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    along = np.abs(x * math.cos(angle) + y * math.sin(angle))
    across = np.abs(y * math.cos(angle) - x * math.sin(angle))
    kernel = np.clip((length + 1) / 2 - along, 0, 1) * np.clip(1 - across, 0, 1)
    return np.asarray(kernel / kernel.sum(), np.float32)
