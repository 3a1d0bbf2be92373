"""A poor camera, drawn afresh for each picture: what a matcher is distilled for."""

import threading
from itertools import pairwise, product
from typing import Any

import cv2
import numpy as np
from pydantic import Field

from osrank.conditions.contract import SIDE, Condition
from osrank.core.arrays import Pixels
from osrank.core.parts import IN_CONF

LARGEST = 64  # pixels across; a face that keeps more loses next to nothing

_pipelines = threading.local()  # each holds a random state, which threads cannot share


class Camera(Condition):
    """Slight misalignment, then any of wrong exposure, blur, shake, shrinking, noise and JPEG."""

    kind: str = "camera"
    smallest: int = Field(default=IN_CONF, ge=4, lt=LARGEST)
    sigma: float = Field(default=IN_CONF, gt=1, le=20)

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        own = vars(_pipelines)
        if (key := f"{self.smallest} {self.sigma}") not in own:
            own[key] = self._pipeline()
        own[key].set_random_seed(int(random.integers(2**31)))
        image: Pixels = own[key](image=crop)["image"]
        return image

    def _pipeline(self) -> Any:
        import albumentations as A

        # Sizes are drawn about evenly on a log scale, and mostly with a sensor's averaging.
        scales = pairwise(np.geomspace(self.smallest, LARGEST, 4) / SIDE)
        shrinking = [
            A.Downscale(scale, {"downscale": down, "upscale": up}, p=down_weight * up_weight)
            for scale, (down, down_weight), (up, up_weight) in product(
                scales,
                [(cv2.INTER_AREA, 1), (cv2.INTER_LINEAR, 0.25)],
                [(cv2.INTER_LINEAR, 1), (cv2.INTER_CUBIC, 1), (cv2.INTER_NEAREST, 0.3)],
            )
        ]
        # A recorder compresses a far face while it is small, and the blocks are enlarged with it.
        recording = [
            A.Compose(
                [
                    A.Resize(side, side, cv2.INTER_AREA),
                    A.ImageCompression(quality_range=(20, 80), p=1),
                    A.Resize(SIDE, SIDE, cv2.INTER_CUBIC),
                ],
                p=0.3,
            )
            for side in range(32, LARGEST + 1, 8)
        ]
        misalignment = A.Affine(
            scale=(0.97, 1.03),
            translate_px=(-3, 3),
            rotate=(-3, 3),
            keep_ratio=True,
            border_mode=cv2.BORDER_REPLICATE,
            p=1,
        )
        return A.Compose(
            [
                misalignment,
                A.RandomGamma((70, 140), p=0.7),
                A.RandomBrightnessContrast((-0.05, 0.05), (-0.25, 0.15), p=0.7),
                A.GaussianBlur(sigma_limit=(1, self.sigma), p=0.6),
                A.MotionBlur((5, 21), allow_shifted=False, direction_range=(0, 0), p=0.15),
                A.OneOf([*shrinking, *recording], p=0.68),
                A.GaussNoise(std_range=(1 / 255, 8 / 255), p=0.2),
                A.ImageCompression(quality_range=(35, 95), p=0.2),
            ]
        )
