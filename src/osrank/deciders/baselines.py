"""The scorers that Bhatta et al. and Park et al. compare against."""

from typing import Literal

import numpy as np
from pydantic import Field

from osrank.core.arrays import Ints, Vectors
from osrank.core.errors import OsrankError
from osrank.deciders.contract import Circumstances, FitData, Scorer, State
from osrank.search import BlindSearches, Enrolled, Matches
from osrank.search.neighbours import nac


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
    """Park et al.'s neighbourhood-aware cosine."""

    k: int = Field(ge=1)

    def score(self, searches: BlindSearches) -> Matches:
        matches = searches.by_prototype(self.k)
        return matches.scored(nac(matches.top))


class RankScorer(Scorer):
    """A scorer that reads the ranks of the top subject's other images."""

    def obstacle(self, given: Circumstances) -> str | None:
        if given.gallery_sizes != range(1, 2):
            return None
        return "needs two enrolled images or more for each subject; raise protocol.enrolled"


class NearestCentre(RankScorer):
    """How much nearer the ranks lie to the mated searches' centre than to the others'."""

    needs_labels = True

    centre: Literal["mean", "median"]

    def fit(self, data: FitData) -> State:
        assert data.training is not None
        ranks, mated = data.training.searches.ranks, data.training.mated
        centre_of = getattr(np, self.centre)
        return {"centres": np.array([centre_of(ranks[kind], axis=0) for kind in (~mated, mated)])}

    def score(self, searches: BlindSearches) -> Matches:
        ranks = searches.ranks
        if ranks.shape[1:] != self.state["centres"].shape[1:]:
            raise OsrankError("the gallery must have as many images of each subject as in training")
        to_out, to_in = (np.linalg.norm(ranks - at, axis=1) for at in self.state["centres"])
        return searches.by_image().scored(to_out - to_in)

    def obstacle(self, given: Circumstances) -> str | None:
        if given.gallery_sizes and len(given.gallery_sizes) > 1:
            return "needs the same number of images for each subject; use protocol.uneven=false"
        return super().obstacle(given)
