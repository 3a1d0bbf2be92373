"""The outcome of searches."""

from dataclasses import dataclass

from osrank.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Hits:
    """The top subject of each search, and its score: the higher, the likelier in the gallery."""

    subject: Ints
    score: Floats
    mate_rank: Ints  # 1 + the other subjects at or above the mate; 0 in a non-mated search
