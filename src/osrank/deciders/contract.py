"""What every decider is given, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy.typing as npt

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.search.enrolled import Enrolled
from osrank.search.hits import Hits
from osrank.search.searches import Searches

State = dict[str, npt.NDArray[Any]]  # plain arrays: `numpy.savez` writes them without pickle


@dataclass(frozen=True, eq=False)
class Training:
    """All that a decider may fit on. Test searches are never in it."""

    gallery: Enrolled
    subjects: Mask  # whose enrolled images may be fitted on
    unseen: Mask  # which of those may stand in for strangers: no network was tuned on them
    fpir: float  # the target of a calibrated threshold
    seed: int
    searches: Searches | None = None  # labelled searches; only paper 1's protocol has them
    units: Ints | None = None  # those searches that share a number stay in one fold
    strangers: Mapping[str, Vectors] = field(default_factory=dict)  # as embedded, by condition
    wrecks: Vectors | None = None  # `wrecks.wreck_vectors(matcher)`, where there is a network
    distortions: Vectors | None = None  # `distortion_directions`, where there are crops too

    def without_copies(self) -> "Training":
        """Without the gallery's degraded copies, which take most of the time to read."""
        return replace(self, gallery=replace(self.gallery, copies={}))


@dataclass(frozen=True, eq=False)
class Decisions:
    hits: Hits
    threshold: Floats  # of each search; NaN where the decider cannot know
    # A calibrated decider also explains each search:
    stranger_share: Floats | None = None  # estimated share of strangers who score this high
    condition: Sequence[str] | None = None  # the likely one; None unless there are several
    method: Sequence[str] | None = None  # what gave the score; None unless the scorer has several
    doubt: Sequence[str] | None = None  # why the threshold is NaN; empty where it is not
    extrapolated: Mask | None = None  # too few faces measure the target, so a rule of thumb decided

    @property
    def accepted(self) -> Mask:
        return self.hits.score >= self.threshold


class Scorer(Protocol):
    """Names the top subject and scores it."""

    def fit(self, training: Training) -> None: ...

    def score(self, searches: Searches) -> Hits: ...


@runtime_checkable
class Stateful(Protocol):
    """Keeps what `fit` found, so that another process need not fit again."""

    def state(self) -> State: ...

    def restore(self, gallery: Enrolled, state: State) -> None:
        """Stand in for `fit` on the same gallery, which need not hold its copies."""


class Decider(Protocol):
    """A scorer with a threshold."""

    @property
    def scorer(self) -> Scorer: ...

    def fit(self, training: Training) -> None: ...

    def decide(self, searches: Searches) -> Decisions: ...


def nested(name: str, state: State) -> State:
    """`state` as one part of a larger state."""
    return {f"{name}.{key}": value for key, value in state.items()}


def part(name: str, state: State) -> State:
    """The inverse of `nested`."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
