"""What the rest of osrank knows about a matcher."""

from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from osrank.core.arrays import Pixels, Vectors


@dataclass(frozen=True)
class MatcherInfo:
    """Known without building the network, so that a fully cached run never builds it."""

    name: str
    fingerprint: str  # covers the weights and every setting that changes a vector
    weights_sha256: str = ""
    channel_order: str = ""
    crop: Literal["template", "box"] = "template"  # what it was trained on
    training_set: str = ""  # a dataset's kind where osrank reads it, e.g. "casia"
    style_width: int = 0  # CAFace: columns that `embed` appends to each vector
    tuned_subjects: frozenset[str] = frozenset()  # `digest(name)` of each subject tuned on


class Matcher(Protocol):
    """Turns face crops into vectors."""

    @property
    def info(self) -> MatcherInfo: ...

    @property
    def input_size(self) -> int:
        """The side of the square that the network takes."""

    def embed(self, crops: Pixels) -> Vectors:
        """Unnormalised vectors of RGB crops (N, S, S, 3) of any size S.

        A row does not depend, to the last bit, on the other crops or the thread count.
        """

    def check(self) -> None:
        """Build the network and try it, so that bad weights fail before any long work."""


@runtime_checkable
class FusingMatcher(Protocol):
    """A matcher that also merges several images of one subject, as CAFace does."""

    def fuse(self, features: Vectors) -> Vectors:
        """One unit vector, without style columns, from the rows that `embed` gave one subject."""
