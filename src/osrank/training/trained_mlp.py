"""A trained rank MLP and its file. Using them needs NumPy alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast

import numpy as np
import safetensors.numpy

from osrank.core.arrays import Floats, Ints
from osrank.core.errors import OsrankError

Features = Literal["raw", "log"]
HIDDEN_LAYERS = ("hidden1", "hidden2")
NORM_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class TrainedMlp:
    """Layers have `weight` (inputs by outputs) and `bias`, and a hidden one `gain` and `shift`."""

    weights: Mapping[str, np.ndarray]
    features: Features
    curves: Mapping[str, list[float]] = field(default_factory=dict)
    val_accuracy: float | None = None  # the mean over folds after the last epoch; not saved

    def log_odds(self, ranks: Ints) -> Floats:
        """From ranks (N, width) to (N,), above 0 for "in the gallery"."""
        values = np.log(ranks) if self.features == "log" else ranks.astype(np.float64)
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


def read_safetensors(path: Path) -> dict[int, TrainedMlp]:
    """The classifiers that `as_safetensors` wrote to `path`, by their number of ranks."""
    models = {}
    try:
        tensors = safetensors.numpy.load(path.read_bytes())
        for prefix in {key.partition(".")[0] for key in tensors}:
            ((features, width),) = re.findall(r"^(raw|log)(\d+)$", prefix)
            own = {k.partition(".")[2]: v for k, v in tensors.items() if k.startswith(f"{prefix}.")}
            model = models[int(width)] = TrainedMlp(own, cast(Features, features))
            model.log_odds(np.ones((1, int(width)), np.int64))  # fails if a layer does not fit
        if not models:
            raise ValueError("it is empty")
    except (OSError, safetensors.SafetensorError, KeyError, ValueError) as error:
        raise OsrankError(
            f"cannot read a rank MLP from {path} ({error}); run its cell again"
        ) from error
    return dict(sorted(models.items()))
