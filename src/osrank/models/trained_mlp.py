"""Paper 1's classifier once it is trained. Using it needs NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import safetensors.numpy

from osrank.core.arrays import Floats, Ints

Features = Literal["raw", "log"]
HIDDEN_LAYERS = ("hidden1", "hidden2")
NORM_EPSILON = 1e-5


def rank_features(ranks: Ints, features: Features) -> Floats:
    return np.log(ranks) if features == "log" else ranks.astype(np.float64)


@dataclass(frozen=True, eq=False)
class TrainedMlp:
    """Layers have `weight` (inputs by outputs) and `bias`, and a hidden one `gain` and `shift`."""

    weights: Mapping[str, np.ndarray]
    features: Features
    curves: Mapping[str, list[float]] = field(default_factory=dict)

    def log_odds(self, ranks: Ints) -> Floats:
        """Above 0 for "in the gallery"."""
        values = rank_features(ranks, self.features)
        for layer in HIDDEN_LAYERS:
            values = self._linear(layer, values)
            values -= values.mean(axis=1, keepdims=True)
            values /= np.sqrt(values.var(axis=1, keepdims=True) + NORM_EPSILON)
            values = values * self.weights[f"{layer}.gain"] + self.weights[f"{layer}.shift"]
            values = np.maximum(values, 0)
        logits = self._linear("output", values)
        return logits[:, 1] - logits[:, 0]

    def _linear(self, layer: str, values: Floats) -> Floats:
        # Unlike BLAS, einsum gives equal rows equal results, and rank patterns often repeat.
        product: Floats = np.einsum("ni,io->no", values, self.weights[f"{layer}.weight"])
        product += self.weights[f"{layer}.bias"]
        return product


def as_safetensors(models: Mapping[int, TrainedMlp]) -> bytes:
    """Classifiers by their number of ranks, under keys such as `raw3.hidden1.weight`."""
    tensors = {
        f"{model.features}{count}.{name}": values
        for count, model in models.items()
        for name, values in model.weights.items()
    }
    return safetensors.numpy.save(tensors, metadata={"format": "1"})
