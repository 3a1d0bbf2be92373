"""The one file that says what a gallery holds. Replacing it commits a change."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated

from pydantic import Field

from osrank.align.settings import AlignSettings
from osrank.core.hashing import digest
from osrank.core.settings import Settings
from osrank.degrade.settings import Condition
from osrank.matchers.settings import MatcherSettings

FORMAT = 2  # format 1 lacks the lengths and the references, and opens as it is
TUNED = "tuned/"  # starts the names of the vector columns that the tuned matcher made
LENGTHS = "lengths"  # the column of the vectors' lengths before they were normalised


class Blob(Settings):
    """A file in `data/`, named by the digest of its content and never changed."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int


class Segment(Settings):
    """A run of images, with one file for each column."""

    count: int
    records: Blob
    crops: Blob
    vectors: dict[str, Blob]

    @property
    def blobs(self) -> list[Blob]:
        return [self.records, self.crops, *self.vectors.values()]

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.blobs)


class Recipe(Settings):
    """How the gallery's vectors are made. The first enrolment fixes it."""

    matcher: MatcherSettings
    matcher_fingerprint: str = ""
    weights_sha256: str = ""
    tuned_on: tuple[str, ...] = ()  # digests of the names that a matcher which came tuned has seen
    align: AlignSettings | None = None  # None for saved vectors
    align_fingerprint: str = ""
    conditions: dict[str, Condition]  # the original, then the degraded copies
    width: int


class Tuning(Settings):
    """What `tune` changed in the matcher, and whom it saw."""

    delta: Blob
    mode: str
    subjects: tuple[str, ...]


class Manifest(Settings):
    recipe: Recipe
    tuning: Tuning | None = None
    segments: tuple[Segment, ...] = ()
    references: dict[str, Blob] = Field(default_factory=dict)  # see `references.py`

    @cached_property
    def state(self) -> str:
        """Changes whenever an answer may."""
        return digest(sorted(blob.sha256 for blob in self.blobs()))[:16]

    def blobs(self) -> Iterator[Blob]:
        for segment in self.segments:
            yield from segment.blobs
        if self.tuning:
            yield self.tuning.delta
        yield from self.references.values()

    def column(self, name: str) -> str:
        """The stored name of what the matcher in use made."""
        return TUNED + name if self.tuning else name

    def changed(self, **fields: object) -> "Manifest":
        """Unlike `model_copy`, this leaves the cached `state` behind."""
        kept = {name: getattr(self, name) for name in Manifest.model_fields}
        return Manifest.model_validate(kept | fields)
