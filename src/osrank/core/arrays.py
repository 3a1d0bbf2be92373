"""Array types, and the one way to normalise vectors."""

import numpy as np
import numpy.typing as npt

Pixels = npt.NDArray[np.uint8]  # RGB, channels last
Vectors = npt.NDArray[np.float32]
Floats = npt.NDArray[np.float64]
Ints = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]


def lengths_of(vectors: npt.ArrayLike) -> Vectors:
    """Along the last axis."""
    values = np.asarray(vectors, dtype=np.float32)
    return np.asarray(np.sqrt(np.einsum("...d,...d->...", values, values)), np.float32)


def unit(vectors: npt.ArrayLike) -> Vectors:
    """Scale the last axis to length 1. A zero vector stays zero, so it matches nothing."""
    values = np.asarray(vectors, dtype=np.float32)
    lengths = np.maximum(lengths_of(values), np.finfo(np.float32).tiny)
    return np.asarray(values / lengths[..., None], np.float32)


def places_in_runs(labels: npt.NDArray[np.integer]) -> Ints:
    """For labels that lie in runs of equal ones, each one's place in its run, from 0."""
    places = np.arange(len(labels))
    starts = places * np.concatenate([[True], labels[1:] != labels[:-1]])[: len(labels)]
    return places - np.maximum.accumulate(starts)
