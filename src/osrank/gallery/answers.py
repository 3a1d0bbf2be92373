"""What a gallery answers."""

from dataclasses import dataclass, field
from typing import Literal

from osrank.core.records import Drop
from osrank.gallery.lookalikes import Lookalikes

Decision = Literal["in_gallery", "not_in_gallery", "undecided", "no_face", "unreadable"]


@dataclass(frozen=True)
class Candidate:
    """A subject to look at, whatever the decision."""

    subject: str
    image: str  # its most similar image
    score: float  # the cosine with that image: a similarity, not a probability
    rank: int  # of that image among all the gallery's, from 1
    other_ranks: tuple[int, ...]  # of the subject's other images
    image_id: str  # for `Gallery.crops`


@dataclass(frozen=True)
class Identification:
    """The answer for one face, or for a file that has none."""

    probe: str
    decision: Decision
    subject: str | None = None  # None unless the decision is `in_gallery`
    reason: str | None = None  # for any decision but `in_gallery` and `not_in_gallery`
    face: int | None = None  # from 1, left to right
    box: tuple[int, ...] | None = None  # x, y, width, height in the upright photo
    stranger_share: float | None = None  # estimated share of strangers who would score this high
    condition: str | None = None  # the likely one
    conflict: bool = False  # another face in this photo was given the same subject
    method: str | None = None  # the decider, or the part of `rank_mlp` that answered
    fpir: float | None = None  # the target
    lowest_fpir: float | None = None  # where the gallery is too small for `fpir`: what it supports
    candidates: tuple[Candidate, ...] = ()
    picture: bytes | None = field(default=None, repr=False)  # the aligned face, as a JPEG


@dataclass(frozen=True)
class Enrolment:
    added: int  # images
    subjects: int  # who gained an image
    strangers: int  # calibration faces that were stored
    already: int  # images that the gallery held before, or that were given twice
    left_out: tuple[Drop, ...]
    dominant: tuple[str, ...]  # photos in which the dominant one of several faces was taken
    lookalikes: tuple[Lookalikes, ...]  # perhaps one person under two names
    unchecked: int  # subjects that the search for lookalikes passed over, in a huge gallery


@dataclass(frozen=True)
class Removal:
    images: int
    tuning_undone: bool  # the tuned weights had seen a removed subject


@dataclass(frozen=True)
class Subject:
    name: str
    images: int
    group: str | None


@dataclass(frozen=True)
class Info:
    format: int
    subjects: int
    images: int
    crops: int
    strangers: int
    groups: dict[str, int]  # subjects in each
    lowest_fpir: float | None  # None if it supports no rate
    matcher: str
    weights: str | None
    weights_sha256: str | None
    align: str | None  # None for saved vectors
    dimensions: int
    conditions: tuple[str, ...]
    tuning: str | None  # the layers that were tuned
    tuned_subjects: int
    bytes: int
