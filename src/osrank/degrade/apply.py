"""Puts one crop under one condition."""

import cv2
import numpy as np

from osrank.core.arrays import Pixels
from osrank.degrade.settings import SIDE, Condition, changes_pixels


def degrade(crop: Pixels, condition: Condition, seed: int) -> Pixels:
    """A 224 x 224 degraded copy, or `crop` itself if the condition leaves pixels alone.

    The same arguments give the same pixels in any thread or process.
    """
    if not changes_pixels(condition):
        return crop
    from osrank.degrade.transforms import transform_for  # albumentations imports torch

    transform = transform_for(condition)
    transform.set_random_seed(seed)
    degraded: Pixels = transform(image=full_size(crop))["image"]
    return degraded


def full_size(crop: Pixels) -> Pixels:
    """The crop at 224 pixels, so that a strength means the same for crops of any size."""
    if crop.shape[:2] == (SIDE, SIDE):
        return crop
    method = cv2.INTER_AREA if len(crop) > SIDE else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(crop, (SIDE, SIDE), interpolation=method), np.uint8)
