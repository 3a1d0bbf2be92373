"""Softmax losses on cosines, with or without a margin on the true class."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional


def cosines(features: Tensor, classifier: Tensor) -> Tensor:
    """Of each feature (N, D) with each class's weights (C, D)."""
    return functional.linear(functional.normalize(features), functional.normalize(classifier))


@dataclass(frozen=True)
class MarginLoss:
    """CosFace, ArcFace, or the normalised softmax, which ignores the margin."""

    kind: Literal["cosface", "arcface", "softmax"]
    scale: float
    margin: float

    def __call__(self, cosines: Tensor, labels: Tensor) -> Tensor:
        """The sum over the rows, so that the parts of a batch add up to the whole."""
        return functional.cross_entropy(self.logits(cosines, labels), labels, reduction="sum")

    def logits(self, cosines: Tensor, labels: Tensor) -> Tensor:
        true = labels[:, None]
        return self.scale * cosines.scatter(1, true, self._penalise(cosines.gather(1, true)))

    def _penalise(self, cosine: Tensor) -> Tensor:
        if self.kind == "softmax":
            return cosine
        if self.kind == "cosface":
            return cosine - self.margin
        sine = (1 - cosine.square()).clamp(min=1e-12).sqrt()  # the clamp keeps the slope finite
        widened = cosine * math.cos(self.margin) - sine * math.sin(self.margin)
        # Past 180 degrees a wider angle would score higher, so go on down in a straight line.
        limit = -math.cos(self.margin)
        return torch.where(cosine > limit, widened, cosine - limit - 1)
