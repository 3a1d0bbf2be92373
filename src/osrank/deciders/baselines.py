"""The scorers that Bhatta et al. and Park et al. compare against."""

from typing import Literal

import numpy as np
from pydantic import Field

from osrank.core.arrays import Floats, Ints, Vectors
from osrank.core.errors import OsrankError
from osrank.deciders.contract import Circumstances, FitData, Scorer, State, TrainingSearches
from osrank.metrics.thresholds import most_accurate_threshold
from osrank.search import BlindSearches, Enrolled, Matches
from osrank.search.neighbours import nac

FEWEST_SEARCHES = 10  # of each kind, to learn anything for subjects of one size


class MaxScore(Scorer):
    """The cosine with the most similar image."""

    def references(self, gallery: Enrolled) -> tuple[Vectors, Ints]:
        """The vectors that a probe is compared with, and the subject of each."""
        return gallery.vectors, gallery.subject_of

    def score(self, searches: BlindSearches) -> Matches:
        return searches.by_image()


class Prototype(Scorer):
    """The cosine with a subject's mean vector: Bhatta et al.'s fusion, Park et al.'s cosine."""

    def references(self, gallery: Enrolled) -> tuple[Vectors, Ints]:
        return gallery.prototypes, np.arange(len(gallery.sizes))

    def score(self, searches: BlindSearches) -> Matches:
        return searches.by_prototype()


class Fused(Scorer):
    """The cosine with CAFace's fusion of a subject's images."""

    def references(self, gallery: Enrolled) -> tuple[Vectors, Ints]:
        assert gallery.fused is not None
        return gallery.fused, np.arange(len(gallery.sizes))

    def score(self, searches: BlindSearches) -> Matches:
        return searches.by_reference(self.references(searches.gallery)[0])

    def obstacle(self, given: Circumstances) -> str | None:
        why = "needs the feature maps of its own backbone; use matcher=caface, in a sweep"
        return None if given.fuses else why


class Nac(Scorer):
    """Park et al.'s neighbourhood-aware cosine.

    A softmax depends on the scores' scale, so on score lists it takes the form that it has for
    small gaps, as those of cosines are: the top score less the mean of the k best.
    """

    k: int = Field(ge=1)

    def score(self, searches: BlindSearches) -> Matches:
        matches = searches.by_prototype(self.k)
        if searches.gallery.has_vectors or self.k == 1:
            return matches.scored(nac(matches.top))
        return matches.scored(matches.score - matches.top.mean(1, where=np.isfinite(matches.top)))


class RankScorer(Scorer):
    """A scorer that reads the ranks of the top subject's other images."""

    def obstacle(self, given: Circumstances) -> str | None:
        if given.gallery_sizes != range(1, 2):
            return None
        return "needs two enrolled images or more for each subject; raise protocol.enrolled"


class NearestCentre(RankScorer):
    """How much nearer the ranks lie to the mated searches' centre than to the others'.

    A distractor with fewer images lacks those ranks, and is judged by the top score instead.
    """

    needs_labels = True

    centre: Literal["mean", "median"]

    def fit(self, data: FitData) -> State:
        assert data.training is not None
        ranks, mated = data.training.searches.ranks, data.training.mated
        kinds = [ranks[kind & ranks.all(axis=1)] for kind in (~mated, mated)]
        if not all(map(len, kinds)):
            raise OsrankError(
                f"too few top subjects have all {ranks.shape[1] + 1} images to find the ranks' "
                f"{self.centre}; choose other deciders, or enrol as many images of each subject"
            )
        centres = np.array([getattr(np, self.centre)(kind, axis=0) for kind in kinds])
        is_even = np.ptp(data.gallery.sizes) == 0
        return {"centres": centres} | ({} if is_even else {"line": fall_back_line(data.training)})

    def score(self, searches: BlindSearches) -> Matches:
        ranks = searches.ranks
        if ranks.shape[1:] != self.state["centres"].shape[1:]:
            raise OsrankError("the gallery must have as many images of each subject as in training")
        to_out, to_in = (np.linalg.norm(ranks - at, axis=1) for at in self.state["centres"])
        matches, nearer = searches.by_image(), to_out - to_in
        if "line" in self.state:
            slope, boundary = self.state["line"]
            nearer = np.where(ranks.all(axis=1), nearer, slope * (matches.score - boundary))
        return matches.scored(nearer)

    def obstacle(self, given: Circumstances) -> str | None:
        if given.gallery_sizes and len(given.gallery_sizes) > 1:
            return "needs the same number of images for each subject; use protocol.uneven=false"
        return super().obstacle(given)


def fall_back_line(training: TrainingSearches) -> Floats:
    """The slope and the zero of a line from the top cosine to log odds."""
    matches, mated = training.searches.by_image(), training.mated
    score, single = matches.score, np.count_nonzero(training.searches.ranks, axis=1) == 0
    # Distractors are only ever named wrongly, and the line must not learn that they are nobody's.
    right = mated & (matches.subject == training.true_subject)
    if min(np.count_nonzero(single & kind) for kind in (right, ~mated)) >= FEWEST_SEARCHES:
        score, mated = score[single], mated[single]
    gap = abs(score[mated].mean() - score[~mated].mean())
    variance = (score[mated].var() + score[~mated].var()) / 2
    return np.array([max(1.0, gap / (variance + 1e-6)), most_accurate_threshold(score, mated)])
