"""What a scorer and a threshold rule are, what they are fitted on, and what they answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import numpy.typing as npt
from pydantic import PrivateAttr

from osrank.core.arrays import Floats, Ints, Mask, Vectors, lengths_of, unit
from osrank.core.errors import OsrankError
from osrank.core.parts import Part
from osrank.core.records import ORIGINAL
from osrank.search import BlindSearches, Enrolled, Matches, Searches
from osrank.search.neighbours import Hits
from osrank.training.settings import TrainerSettings

State = dict[str, npt.NDArray[Any]]  # plain arrays: `numpy.savez` writes them without pickle


@dataclass(frozen=True)
class Circumstances:
    """What is known of a cell or a gallery before any vector is made."""

    labelled: bool = False  # there are training searches
    gallery_sizes: range | None = None  # the images that a subject may have, where that is known
    tuned: bool = False  # the matcher will be fine-tuned on the gallery
    fuses: bool = False  # the matcher fuses a subject's images, as CAFace does
    copies: Sequence[str] = ()  # the conditions under which the gallery can be enrolled again


@dataclass(frozen=True, eq=False)
class TrainingSearches:
    """The labelled searches that a decider may learn from."""

    searches: BlindSearches
    mated: Mask
    true_subject: Ints
    cv_groups: Ints  # searches that share a number stay in one fold

    def select(self, rows: Mask | Ints) -> "TrainingSearches":
        labels = self.mated[rows], self.true_subject[rows], self.cv_groups[rows]
        return TrainingSearches(self.searches.select(rows), *labels)


@dataclass(frozen=True, eq=False)
class FitData:
    """All that a decider may fit on. Test searches are never in it."""

    gallery: Enrolled
    subjects: Mask  # whose enrolled images may be fitted on
    unseen: Mask  # which of those may play impostors: no network was tuned on them
    fpir: float  # the target of a calibrated threshold
    seed: int
    training: TrainingSearches | None = None  # only a labelled protocol has them
    strangers: Mapping[str, Vectors] = field(default_factory=dict)  # as embedded, by condition
    unrecognisable: Vectors | None = None  # of pictures of nobody, where there is a network
    distortions: Vectors | None = None  # `distortion_directions`, where there are crops too
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    # Where degraded faces go through a distilled student: the subjects whom that learnt from.
    distilled_on: Mask | None = None

    def without_copies(self) -> "FitData":
        """Without the gallery's degraded copies, which take most of the time to read."""
        return replace(self, gallery=replace(self.gallery, copies={}))


@dataclass(frozen=True, eq=False)
class Grounds:
    """The comparison that settled each search: it is accepted just if `score >= threshold`.

    The figures are NaN where none did, as when a doubt about the subject overrules any score.
    """

    subject: Ints  # whom the score is for
    rule: npt.NDArray[np.str_]  # calibrated, extrapolated or damage
    score: Floats
    threshold: Floats
    lower_threshold: Floats  # an extrapolated rule leaves scores from here up undecided
    typical_stranger: Floats  # the median score of strangers, which gives the others a scale
    share_is_bound: Mask  # `stranger_share` is the lowest that can be measured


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
    grounds: Grounds | None = None  # `hits` and `threshold` keep to the scale of an error curve

    @property
    def accepted(self) -> Mask:
        return self.hits.score >= self.threshold


class Scorer(Part):
    """Names the top subject of each search, and scores it. Subclass this and write `score`."""

    config_group = "scorer"
    needs_labels: ClassVar[bool] = False  # `fit` cannot do without `data.training`
    # False if its state holds vectors of the subjects. That state serves one gallery, is searched
    # in place of the gallery's images, and is not saved with a sweep's results.
    portable: ClassVar[bool] = True

    _state: State = PrivateAttr(default_factory=dict)

    @abstractmethod
    def score(self, searches: BlindSearches) -> Matches:
        """A search's score must not depend on the other searches."""

    def fit(self, data: FitData) -> State:
        """The arrays that it learns, which `score` then finds in `self.state`."""
        return {}

    @property
    def state(self) -> State:
        return self._state

    def with_state(self, state: Mapping[str, Any] | None) -> Self:
        fitted = self.changed()
        fitted._state = {name: np.asarray(value) for name, value in (state or {}).items()}
        return fitted

    def obstacle(self, given: Circumstances) -> str | None:
        """Why it cannot run, with the fix."""
        return None

    def caveat(self, given: Circumstances) -> str | None:
        """Why it is of little use here. It then runs only if it is asked for by name."""
        return None

    # The rest serves scorers that calibration or the results must know more about.

    @property
    def copies(self) -> Sequence[str]:
        """The conditions under which it wants the gallery enrolled again."""
        return ()

    @property
    def known_conditions(self) -> Sequence[str]:
        """Those that it tells apart once fitted. Each gets a threshold of its own."""
        return (ORIGINAL,)

    def likely(self, vectors: Vectors) -> Ints:
        """Each vector's most likely condition, as an index into `known_conditions`."""
        return np.zeros(len(vectors), np.int64)

    def method_for(self, size: int) -> str:
        """Where subjects of different sizes are scored on different scales, this size's name."""
        return ""

    @property
    def trained_on(self) -> Ints:
        """The gallery images that it learnt from as probes, which must not calibrate it too."""
        return np.zeros(0, np.int64)

    @property
    def val_accuracy(self) -> float | None:
        """Its own cross-validated accuracy at a score of 0, which spares fitting it again."""
        return None

    @property
    def curves(self) -> dict[str, list[float]]:
        """Values by epoch, for MLflow."""
        return {}

    @property
    def files(self) -> dict[str, bytes]:
        """Models to save in the cell's folder, by file name."""
        return {}


class ThresholdRule(Part):
    """Sets a scorer's threshold. Subclass this and write `choose`."""

    config_group = "threshold"
    needs_labels: ClassVar[bool] = True  # where there are none, `TargetFpir` takes its place
    tuned: ClassVar[bool] = False  # it seeks the best accuracy on the training searches
    can_overfit: ClassVar[bool] = True  # so validation must choose again without each fold
    portable: ClassVar[bool] = True  # False if its thresholds hold for one gallery only

    def choose(self, scorer: Scorer, data: FitData) -> float:
        """The lowest score to accept; NaN if the data cannot tell. `scorer` is fitted."""
        raise NotImplementedError(f"{type(self).__name__} must define choose(scorer, data)")

    def fit(self, scorer: Scorer, data: FitData) -> "FittedDecider":
        scorer = scorer.with_state(scorer.fit(data))
        return Thresholded(scorer, float(self.choose(scorer, data)), data.gallery, data.subjects)

    def resume(self, scorer: Scorer, gallery: Enrolled | None, state: State) -> "FittedDecider":
        """What `fit` gave, from its `state`. A portable rule and scorer need no gallery."""
        scorer = scorer.with_state(substate("scorer", state))
        return Thresholded(scorer, float(state["threshold"]), gallery)


class FittedDecider(ABC):
    """A scorer with its thresholds."""

    scorer: Scorer
    gallery: Enrolled | None  # that it was fitted on

    @property
    def threshold(self) -> float | None:
        """For clean probes; None if the data could not set one."""
        value = next(iter(self.thresholds().values()))
        return value if math.isfinite(value) else None

    @abstractmethod
    def thresholds(self) -> dict[tuple[str, str, str], float]:
        """By the probe's likely condition, the subject's group and the method; empty for any."""

    @abstractmethod
    def decide(self, searches: Searches) -> Decisions: ...

    @abstractmethod
    def state(self) -> State:
        """All that `ThresholdRule.resume` needs."""

    @property
    def notes(self) -> list[str]:
        """For the results. They hold no counts, so that a sweep says each once."""
        return []

    @property
    def portable(self) -> bool:
        return self.scorer.portable

    def identify(self, vectors: npt.ArrayLike, gallery: Enrolled | None = None) -> list[str | None]:
        """The subject of each of (N, D) probes, or None for one that is not accepted."""
        if gallery is not None and gallery is not self.gallery and not self.portable:
            raise OsrankError(
                "this decider holds for the gallery that it was fitted on, and no other; "
                "enrol yours with the same settings instead"
            )
        if (gallery := gallery or self.gallery) is None:
            raise OsrankError("give a gallery to search, such as Enrolled.of(vectors, subjects)")
        probes = np.atleast_2d(np.asarray(vectors, np.float32))
        if probes.shape[1:] != gallery.vectors.shape[1:] or not np.isfinite(probes).all():
            raise OsrankError(f"the probes must be finite, and {gallery.vectors.shape[1]} wide")
        made = self.decide(Searches.non_mated(gallery, unit(probes), lengths=lengths_of(probes)))
        answers = zip(made.hits.subject.tolist(), made.accepted, strict=True)
        return [gallery.names[subject] if accepted else None for subject, accepted in answers]


@dataclass(frozen=True, eq=False)
class Thresholded(FittedDecider):
    """One threshold for every search."""

    scorer: Scorer
    value: float
    gallery: Enrolled | None = None
    fitted: Mask | None = None  # the subjects whom it was fitted on

    def thresholds(self) -> dict[tuple[str, str, str], float]:
        return {("", "", ""): self.value}

    def decide(self, searches: Searches) -> Decisions:
        fitted = (
            self.fitted if self.gallery and searches.gallery.names == self.gallery.names else None
        )
        hits = BlindSearches.scored_by(self.scorer.score, searches, fitted)
        return Decisions(hits, np.full(len(hits.score), self.value))

    def state(self) -> State:
        return {"threshold": np.array(self.value), **prefixed("scorer", self.scorer.state)}


def prefixed(name: str, state: State) -> State:
    """`state` as one part of a larger state."""
    return {f"{name}.{key}": value for key, value in state.items()}


def substate(name: str, state: State) -> State:
    """The inverse of `prefixed`."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
