"""What an experiment asks of photos, saved vectors and the simulator alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from osrank.core.arrays import Vectors
from osrank.core.records import Drop, Sample
from osrank.degrade.settings import Condition
from osrank.matchers.contract import MatcherInfo


@dataclass(frozen=True)
class Screened:
    """The samples that can be used, in their given order."""

    samples: list[Sample]
    drops: list[Drop]  # unreadable, faceless or duplicate
    digest: str  # changes when a sample's content or labels do
    copies: Sequence[frozenset[str]] = ()  # each set of keys that have the same content


class VectorSource(Protocol):
    """Gives the vectors of one dataset's samples."""

    @property
    def matcher(self) -> MatcherInfo: ...

    def supports(self, condition: Condition) -> bool:
        """Whether `vectors` can give this condition, at this very strength."""

    def screen(self, samples: Sequence[Sample]) -> Screened:
        """Leave out what cannot be used. The outcome never depends on the matcher."""

    def vectors(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        """Unnormalised vectors of screened samples: one (N, D) array for each condition."""

    def fuse(self, subjects: Sequence[Sequence[Sample]]) -> Vectors | None:
        """CAFace's fusion of each subject's images; None with any other matcher."""

    def check(self) -> None:
        """Build any network, so that bad weights fail before long work."""
