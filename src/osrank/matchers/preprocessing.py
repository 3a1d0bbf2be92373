"""From face crops to what a network takes."""

from dataclasses import dataclass

import cv2
import numpy as np

from osrank.core.arrays import Pixels, Vectors


@dataclass(frozen=True)
class Preprocessing:
    """Resize to a square, keep the central columns, order the channels and scale."""

    size: int = 112
    channel_order: str = "RGB"
    mean: float = 127.5
    std: float = 127.5
    width: int | None = None  # for networks that take less than the whole square

    def __call__(self, crops: Pixels) -> Vectors:
        """Inputs (N, 3, size, width) from RGB crops (N, S, S, 3)."""
        width = self.width or self.size
        left = (self.size - width) // 2
        step = -1 if self.channel_order == "BGR" else 1
        inputs = np.empty((len(crops), 3, self.size, width), np.float32)
        for planes, crop in zip(inputs, crops, strict=True):
            planes[:] = self._resize(crop)[:, left : left + width, ::step].transpose(2, 0, 1)
        inputs -= self.mean
        inputs /= self.std
        return inputs

    def _resize(self, crop: Pixels) -> Pixels:
        if crop.shape[:2] == (self.size, self.size):
            return crop
        method = cv2.INTER_AREA if len(crop) > self.size else cv2.INTER_LINEAR
        return np.asarray(cv2.resize(crop, (self.size, self.size), interpolation=method), np.uint8)
