"""Vectors that need no network: saved ones, and the simulator's."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.core.records import ORIGINAL, Dataset, Sample
from osrank.datasets import simulated
from osrank.datasets.settings import Simulation
from osrank.degrade.settings import Captured, Condition, has_default_strength, strength
from osrank.embeddings.contract import Screened
from osrank.embeddings.screening import without_duplicates
from osrank.matchers.contract import MatcherInfo
from osrank.matchers.settings import Saved, Simulated


class SavedVectors:
    """A `VectorSource` over a dataset's own arrays."""

    def __init__(self, dataset: Dataset, settings: Saved) -> None:
        self._dataset, self._arrays = dataset, dataset.vectors
        self._clean = self._arrays.get(ORIGINAL, next(iter(self._arrays.values())))
        fingerprint = digest(settings.kind, settings.label, self._clean.shape[1])
        self.matcher = MatcherInfo(settings.label, fingerprint)

    def check(self) -> None:
        """There is nothing to build."""

    def supports(self, condition: Condition) -> bool:
        return condition.label in self._held(condition) and has_default_strength(condition)

    def screen(self, samples: Sequence[Sample]) -> Screened:
        rows = (self._clean[sample.row].tobytes() for sample in samples)
        contents = [hashlib.sha256(row).hexdigest() for row in rows]
        return without_duplicates(samples, contents, [], self._digest)

    def vectors(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        for condition in conditions:
            _require(condition, self._held(condition), "saved")
        rows = np.array([sample.row for sample in samples], np.int64)
        return [
            self._captured(samples, condition.name)
            if isinstance(condition, Captured)
            else self._arrays[condition.label][rows].astype(np.float32, copy=False)
            for condition in conditions
        ]

    def fuse(self, subjects: Sequence[Sequence[Sample]]) -> None:
        return None

    def _captured(self, samples: Sequence[Sample], name: str) -> Vectors:
        """A sample photographed that way has its own vector; any other needs the saved array."""
        vectors = np.empty((len(samples), self._clean.shape[1]), np.float32)
        for vector, sample in zip(vectors, samples, strict=True):
            array = self._clean if sample.condition == name else self._arrays.get(name)
            if array is None:
                raise OsrankError(f"{sample.key} has no {name} vector; save a {name}.npz as well")
            vector[:] = array[sample.row]
        return vectors

    def _held(self, condition: Condition) -> list[str]:
        photographed = self._photographed if isinstance(condition, Captured) else set()
        return sorted({*self._arrays, *photographed})

    @cached_property
    def _photographed(self) -> set[str]:
        return {sample.condition for sample in self._dataset.samples} - {ORIGINAL}

    @cached_property
    def _digest(self) -> str:
        whole = {name: np.ascontiguousarray(array).data for name, array in self._arrays.items()}
        return digest({name: hashlib.sha256(data).hexdigest() for name, data in whole.items()})


class SimulatedVectors:
    """A `VectorSource` whose vectors follow from the dataset's settings, not the run's seed."""

    def __init__(self, data: Simulation, settings: Simulated) -> None:
        self._data, self._quality = data, settings.quality
        self.matcher = MatcherInfo(settings.label, digest(settings.kind, settings.quality))

    def check(self) -> None:
        """There is nothing to build."""

    def supports(self, condition: Condition) -> bool:
        return condition.label in simulated.CONDITIONS and has_default_strength(condition)

    def screen(self, samples: Sequence[Sample]) -> Screened:
        keys = "\n".join(sample.key for sample in samples)  # the settings decide all else
        return Screened(list(samples), [], digest(self._data.model_dump(), keys))

    def vectors(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        for condition in conditions:
            _require(condition, list(simulated.CONDITIONS), "simulated")
        return [
            simulated.simulate(self._data, samples, self._quality, condition.label)
            for condition in conditions
        ]

    def fuse(self, subjects: Sequence[Sequence[Sample]]) -> None:
        return None


def _require(condition: Condition, held: Sequence[str], sort: str) -> None:
    if condition.label not in held:
        raise OsrankError(
            f"the {sort} vectors have no condition {condition.label}; "
            f"choose from {', '.join(held)}, or use a dataset of photos"
        )
    if not has_default_strength(condition):
        raise OsrankError(
            f"{sort} vectors cannot be given {condition.label} at {strength(condition)}; "
            "leave its strength at the default, or use a dataset of photos"
        )
