"""What every decider is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.search.enrolled import Enrolled
from osrank.search.hits import Hits
from osrank.search.searches import Searches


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
    strangers: Mapping[str, Vectors] = field(default_factory=dict)  # unit vectors, by condition


@dataclass(frozen=True, eq=False)
class Decisions:
    hits: Hits
    threshold: Floats  # of each search; NaN where the decider cannot know

    @property
    def accepted(self) -> Mask:
        return self.hits.score >= self.threshold


class Scorer(Protocol):
    """Names the top subject and scores it."""

    def fit(self, training: Training) -> None: ...

    def score(self, searches: Searches) -> Hits: ...


class Decider(Protocol):
    """A scorer with a threshold."""

    @property
    def scorer(self) -> Scorer: ...

    def fit(self, training: Training) -> None: ...

    def decide(self, searches: Searches) -> Decisions: ...
