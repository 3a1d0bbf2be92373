"""The records that every layer passes on: samples, datasets, and what was left out."""

import datetime
import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors

ORIGINAL = "original"
NOBODY = -1  # the subject index of a probe whose subject is not enrolled
Holding = Literal["photos", "saved vectors", "simulated vectors", "score lists"]


class ImageSource(Protocol):
    """Where an encoded image lies: a file, a RecordIO record, or bytes in memory."""

    def read(self) -> bytes:
        """The encoded image. Raises UnusableImageError."""

    def stamp(self) -> str | None:
        """A cheap text that changes whenever the content may have; None if there is none."""


@dataclass(frozen=True, slots=True)
class Sample:
    """One face image, or one saved vector."""

    key: str  # unique in its dataset; NFC, with forward slashes
    subject: str
    image: ImageSource | None = None
    row: int = -1  # its row in `Dataset.vectors`, when there is no image
    group: str = ""  # lower case; the same for all of a subject's samples
    date: datetime.date | None = None
    condition: str = ORIGINAL  # as photographed; any other is a probe and never enrolled
    role: Literal["", "gallery", "probe"] = ""  # set where the dataset restricts its use
    landmarks: tuple[float, ...] | None = None  # x1, y1 ... x5, y5 in the upright image
    template: str = ""  # IJB-C: the template and the still or video it belongs to
    media: str = ""

    @property
    def is_captured_probe(self) -> bool:
        """Whether it was photographed under another condition, and may be searched with."""
        return self.condition != ORIGINAL and self.role != "gallery"


@dataclass(frozen=True, slots=True)
class Drop:
    """Something left out. `reason` holds no names; `name` never goes to MLflow or a report."""

    kind: Literal["image", "subject", "row", "file"]
    name: str
    reason: str


def count_drops(drops: Iterable[Drop]) -> dict[str, int]:
    """Counts such as `{"image: no face found": 2}`."""
    return dict(sorted(Counter(f"{drop.kind}: {drop.reason}" for drop in drops).items()))


@dataclass(frozen=True, eq=False)
class ScoreLists:
    """A black-box matcher's candidate lists, and as much of its gallery as they show."""

    candidates: Sequence[str]  # the images, with each subject's side by side
    subjects: Sequence[str]
    sizes: Ints  # how many of the candidates each subject has
    bounds: Ints  # list i has the rows from `bounds[i]` up to `bounds[i + 1]`, best first
    candidate: Ints  # of each row
    score: Floats  # of each row; higher is more alike
    mate: Ints  # each list's own subject, or NOBODY
    distances: bool  # the file's scores were negated
    images: int  # that a subject usually has

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    @cached_property
    def subject_of(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


@dataclass(frozen=True)
class Dataset:
    """Samples in natural order of subject, and within a subject from oldest to most recent."""

    name: str
    samples: Sequence[Sample]
    drops: Sequence[Drop] = ()
    notes: Sequence[str] = ()  # free of names, e.g. how "most recent" was decided
    vectors: Mapping[str, Vectors] = field(default_factory=dict)  # by condition, as saved
    aligned: bool = False  # the images are ready crops
    simulated: bool = False
    # IJB-C's 1:N lists ("G1", "G2", "probe"), each a set of template ids
    template_lists: Mapping[str, frozenset[str]] = field(default_factory=dict)
    # The simulator's vectors of some samples, for a matcher's quality and a condition.
    simulate: Callable[[Sequence[Sample], float, str], Vectors] | None = None
    lists: ScoreLists | None = None  # a sample is then a probe, and its `row` is its list

    @property
    def holds(self) -> Holding:
        if self.lists:
            return "score lists"
        return (
            "simulated vectors" if self.simulate else "saved vectors" if self.vectors else "photos"
        )


class Tracker(Protocol):
    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        """Record numbers, such as one epoch's loss."""


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """For work that makes so many objects that Python would keep scanning its whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
