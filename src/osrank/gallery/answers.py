"""What a gallery answers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from osrank.core.records import Drop

Decision = Literal["in_gallery", "not_in_gallery", "undecided", "no_face", "unreadable"]


@dataclass(frozen=True)
class EnrolledImage:
    name: str
    image_id: str  # for `Gallery.crops`
    score: float | None = None  # the cosine with a probe
    set_aside: bool = False  # the check doubts it, so it took no part in the decision


@dataclass(frozen=True)
class Photo:
    """A probe's whole photo, made small enough for a page."""

    jpeg: bytes = field(repr=False)
    width: int  # of the original, in whose pixels the boxes are
    height: int


@dataclass(frozen=True)
class Candidate:
    """A subject to look at, whatever the decision."""

    subject: str
    image: str  # its most similar image
    score: float  # the cosine with that image: a similarity, not a probability
    rank: int  # of that image among all the gallery's, from 1
    other_ranks: tuple[int, ...]  # of the subject's other images
    image_id: str  # for `Gallery.crops`
    images: tuple[EnrolledImage, ...] = field(default=(), repr=False)  # with `pictures`; best first


@dataclass(frozen=True)
class Frame:
    """One of the photos that were searched together."""

    name: str
    weight: float = 0.0  # its share of the set's mean
    set_aside: Literal["someone_else", "too_poor", "no_face", "unreadable"] | None = None
    reason: str | None = None  # why it was set aside
    box: tuple[int, ...] | None = None
    picture: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Identification:
    """The answer for one face or one set of frames, or for a file that has no face."""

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
    lowest_fpir: float | None = None  # where the gallery is too small for `fpir`: what it measures
    candidates: tuple[Candidate, ...] = ()
    picture: bytes | None = field(default=None, repr=False)  # the aligned face, as a JPEG
    extrapolated: bool = False  # the gallery is too small to measure `fpir`, so it is an estimate
    frames: tuple[Frame, ...] = ()  # of a set that was searched together
    first_frame_only: bool = False  # the file has further frames, which were not read
    # The subject is named just if `deciding_score >= threshold`. None where no score decided.
    deciding_score: float | None = None
    threshold: float | None = None
    lower_threshold: float | None = None  # if extrapolated, scores from here up are not rejected
    typical_stranger: float | None = None  # the median deciding score of strangers
    rule: Literal["calibrated", "extrapolated", "damage"] | None = None  # that set the threshold
    nearest: str | None = None  # the decider's first choice, whom the deciding score is for
    stranger_share_is_bound: bool = False  # it is the lowest that the gallery can measure
    photo: Photo | None = field(default=None, repr=False)  # with `pictures`

    @property
    def margin(self) -> float | None:
        """How far the score is past the threshold, where a typical stranger has -1."""
        return None if self.deciding_score is None else self.scaled(self.deciding_score)

    def scaled(self, score: float) -> float | None:
        """Any score on the scale of `margin`."""
        threshold, typical = self.threshold, self.typical_stranger
        if threshold is None or typical is None or threshold <= typical:
            return None
        return (score - threshold) / (threshold - typical)


class Answers(list[Identification]):
    """A search's answers, and the files that it passed over."""

    def __init__(
        self, answers: Iterable[Identification] = (), skipped: Iterable[Drop] = ()
    ) -> None:
        super().__init__(answers)
        self.skipped = tuple(skipped)


@dataclass(frozen=True)
class SuspectPhoto:
    """It neither calibrates nor stands for its subject, until it is removed or relabelled."""

    kind: Literal["misfiled", "unreadable", "not_a_stranger"]
    image: str
    image_id: str
    subject: str | None  # None for a stored stranger
    resembles: str | None  # the subject whom it seems to show


@dataclass(frozen=True)
class SuspectSubject:
    kind: Literal["two_names", "several_people", "no_readable_photo", "poor_photos"]
    subject: str
    other: str | None = None  # the second of two names
    similarity: float | None = None  # the mean cosine between the two names' images
    people: tuple[tuple[str, ...], ...] = ()  # of several people, the image ids of each


@dataclass(frozen=True)
class Check:
    photos: tuple[SuspectPhoto, ...]
    subjects: tuple[SuspectSubject, ...]
    tested: int  # of the gallery's own photos, each left out in turn
    recognised: float | None  # the share of those that were named rightly at an FPIR of 1%
    unchecked: int  # subjects who were not compared with all the others, in a huge gallery
    fault: str | None  # why the matcher cannot tell these people apart, if it cannot


@dataclass(frozen=True)
class Lookalikes:
    """Two subjects who are about as alike as the photos of one person."""

    subject: str
    other: str
    similarity: float  # the mean cosine between their images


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
    relabelled: tuple[str, ...]  # suspect photos that came again under another subject
    check: Check  # of the whole gallery as it now is


@dataclass(frozen=True)
class Removal:
    images: int
    tuning_undone: bool  # the tuned weights had seen a removed subject
    resumed: bool = False  # an interrupted removal had made the change, and this one finished it


@dataclass(frozen=True)
class TuningTest:
    """Shares of photos named rightly at an FPIR of 1%, without and with a distilled student."""

    kept: bool  # it gained on damaged photos and cost nothing on clean ones, so the gallery has it
    tested: int  # damaged photos of people whom it never saw
    damaged_before: float
    damaged_after: float
    clean_before: float | None  # as `Check.recognised`
    clean_after: float | None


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
    settings: dict[str, Any]  # of its deciders, where an enrolment gave any
