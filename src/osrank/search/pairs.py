"""The highest scores among pairs of different people."""

import threading

import numpy as np

from osrank.core.arrays import Ints, Vectors
from osrank.core.hardware import Device
from osrank.search.blocks import scan


def highest_impostor_scores(
    probes: Vectors, own: Ints, gallery: Vectors, subject_of: Ints, count: int, device: Device
) -> Vectors:
    """The `count` highest cosines, downwards, of probes with rows of other subjects.

    `subject_of` labels the gallery's rows and never decreases.
    """
    firsts, ends = (np.searchsorted(subject_of, own, side) for side in ("left", "right"))
    kept = np.full(count, -np.inf, np.float32)  # the lowest is first
    lock = threading.Lock()

    def visit(first: int, scores: Vectors) -> None:
        nonlocal kept
        for probe, row in enumerate(scores, start=first):
            row[firsts[probe] : ends[probe]] = -np.inf
        higher = scores[scores > kept[0]]
        with lock:
            kept = np.partition(np.concatenate([kept, higher]), -count)[-count:]

    scan(probes, gallery, visit, device)
    return np.sort(kept)[::-1]
