"""Where a cell's vectors come from: the contract, and the sources that need no network."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from osrank.conditions import Chain, Condition
from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.core.records import ORIGINAL, Dataset, Drop, Sample
from osrank.datasets import simulated
from osrank.datasets.samples import drop_duplicates
from osrank.matchers import Matcher, MatcherInfo
from osrank.search.enrolled import NO_VECTORS

_labels = attrgetter(
    "key", "subject", "group", "date", "condition", "role", "landmarks", "template", "media"
)


@dataclass(frozen=True)
class Screened:
    """The samples that can be used, in their given order."""

    samples: list[Sample]
    drops: list[Drop]  # unreadable, faceless or duplicate
    digest: str  # changes when a sample's content or labels do
    copies: Sequence[frozenset[str]] = ()  # each set of keys that have the same content


class VectorSource(ABC):
    """Gives the vectors of one dataset's samples."""

    matcher: MatcherInfo

    @property
    def precision(self) -> str:
        """What the matcher computes in; empty if osrank runs no network."""
        return ""

    @abstractmethod
    def supports(self, condition: Condition) -> bool:
        """Whether `vectors` can give this condition, at this very strength."""

    @abstractmethod
    def screen(self, samples: Sequence[Sample]) -> Screened:
        """Leave out what cannot be used. The outcome never depends on the matcher."""

    @abstractmethod
    def vectors(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        """Unnormalised vectors of screened samples: one (N, D) array for each condition."""

    def enrolled(
        self,
        samples: Sequence[Sample],
        conditions: Sequence[Condition],
        seed: int,
        degradation: Condition | None,
        degraded: Container[str],
    ) -> list[Vectors]:
        """The same, where samples with `degraded` keys meet the `degradation` first."""
        views = self.vectors(samples, conditions, seed)
        rows = [row for row, sample in enumerate(samples) if sample.key in degraded]
        if degradation and rows:
            both = [self.degraded(degradation, each) for each in conditions]
            damaged = self.vectors([samples[row] for row in rows], both, seed)
            for whole, view in zip(views, damaged, strict=True):
                whole[rows] = view
        return views

    def degraded(self, first: Condition, then: Condition) -> Condition:
        """One condition after another; just the `first` for vectors that cannot be damaged more."""
        chain = Chain.model_validate({"first": first, "then": then})
        return chain if then.changes_pixels and self.supports(chain) else first

    def fuse(self, subjects: Sequence[Sequence[Sample]]) -> Vectors | None:
        """CAFace's fusion of each subject's images; None with any other matcher."""
        return None

    def check(self) -> None:  # noqa: B027
        """Build any network, so that bad weights fail before long work."""


def without_duplicates(
    samples: Sequence[Sample], contents: Sequence[str], drops: Sequence[Drop], context: str
) -> Screened:
    """Screen samples by their content digests. `context` is whatever else the digest must cover."""
    kept, duplicates = drop_duplicates(samples, contents)
    total = hashlib.sha256(repr((context, drops)).encode())
    copies: dict[str, set[str]] = {c: set() for c, count in Counter(contents).items() if count > 1}
    for sample, content in zip(samples, contents, strict=True):
        total.update(f"{_labels(sample)!r}{content}".encode())
        if content in copies:
            copies[content].add(sample.key)
    same = [frozenset(keys) for keys in copies.values()]
    return Screened(list(kept), [*drops, *duplicates], total.hexdigest(), same)


class SavedVectors(VectorSource):
    """A dataset's own arrays."""

    def __init__(self, dataset: Dataset, matcher: Matcher) -> None:
        self._dataset, self._arrays = dataset, dataset.vectors
        self._clean = self._arrays.get(ORIGINAL, next(iter(self._arrays.values())))
        self.matcher = MatcherInfo(matcher.label, digest(matcher.label, self._clean.shape[1]))

    def supports(self, condition: Condition) -> bool:
        return condition.label in self._held(condition) and condition.has_default_strength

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
            self._captured(samples, condition.photographed)
            if condition.photographed != ORIGINAL
            else self._arrays[condition.label][rows].astype(np.float32, copy=False)
            for condition in conditions
        ]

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
        photographed = self._photographed if condition.photographed != ORIGINAL else set()
        return sorted({*self._arrays, *photographed})

    @cached_property
    def _photographed(self) -> set[str]:
        return {sample.condition for sample in self._dataset.samples} - {ORIGINAL}

    @cached_property
    def _digest(self) -> str:
        whole = {name: np.ascontiguousarray(array).data for name, array in self._arrays.items()}
        return digest({name: hashlib.sha256(data).hexdigest() for name, data in whole.items()})


class SimulatedVectors(VectorSource):
    """Vectors that follow from the dataset's settings, not the run's seed."""

    def __init__(self, dataset: Dataset, matcher: Matcher) -> None:
        assert dataset.simulate is not None
        self._simulate, self._quality = dataset.simulate, matcher.settings()["quality"]
        self.matcher = MatcherInfo(matcher.label, digest(self._quality))

    def supports(self, condition: Condition) -> bool:
        return condition.label in simulated.CONDITIONS and condition.has_default_strength

    def screen(self, samples: Sequence[Sample]) -> Screened:
        keys = "\n".join(sample.key for sample in samples)  # the settings decide all else
        return Screened(list(samples), [], digest(keys))

    def vectors(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        for condition in conditions:
            _require(condition, list(simulated.CONDITIONS), "simulated")
        return [self._simulate(samples, self._quality, condition.label) for condition in conditions]


class SavedScores(VectorSource):
    """Score lists, which stand in for vectors but cannot give any."""

    def __init__(self, dataset: Dataset, matcher: Matcher) -> None:
        assert dataset.lists is not None
        if matcher.takes != "saved vectors":
            raise OsrankError(
                f"dataset {dataset.name} holds score lists, and matcher {matcher.label} takes "
                f"{matcher.takes}; use matcher=saved, with matcher.name=NAME to say what made them"
            )
        self._lists, self._held = dataset.lists, {sample.condition for sample in dataset.samples}
        self.matcher = MatcherInfo(matcher.label, digest(matcher.label))

    def supports(self, condition: Condition) -> bool:
        return condition.label in self._held and condition.has_default_strength

    def screen(self, samples: Sequence[Sample]) -> Screened:
        lists = self._lists
        total = hashlib.sha256(digest(lists.candidates, lists.subjects, lists.images).encode())
        for array in (lists.sizes, lists.bounds, lists.candidate, lists.score, lists.mate):
            total.update(array.data)
        return without_duplicates(samples, [str(s.row) for s in samples], [], total.hexdigest())

    def vectors(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        raise OsrankError(NO_VECTORS)


def _require(condition: Condition, held: Sequence[str], sort: str) -> None:
    if condition.label not in held:
        raise OsrankError(
            f"the {sort} vectors have no condition {condition.label}; "
            f"choose from {', '.join(held)}, or use a dataset of photos"
        )
    if not condition.has_default_strength:
        raise OsrankError(
            f"{sort} vectors cannot be given {condition.label} at {condition.strength}; "
            "leave its strength at the default, or use a dataset of photos"
        )
