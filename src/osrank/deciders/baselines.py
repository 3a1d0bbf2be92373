"""The scorers that paper 1 and paper 2 compare against."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors
from osrank.deciders.contract import Training
from osrank.search.enrolled import Enrolled
from osrank.search.hits import Hits
from osrank.search.neighbours import nac, nearest_subjects
from osrank.search.searches import Searches


class _NothingToFit:
    def fit(self, training: Training) -> None:
        """The score follows from the gallery alone."""


class MaxScore(_NothingToFit):
    """The cosine with the most similar image."""

    def references(self, gallery: Enrolled) -> tuple[Vectors, Ints]:
        """The vectors that a probe is compared with, and the subject of each."""
        return gallery.vectors, gallery.subject_of

    def score(self, searches: Searches) -> Hits:
        return searches.probes.by_image.hits(searches.probe, searches.mated)


class Prototype(_NothingToFit):
    """The cosine with a subject's mean vector: paper 1's naive fusion, paper 2's cosine."""

    def references(self, gallery: Enrolled) -> tuple[Vectors, Ints]:
        return gallery.prototypes, np.arange(len(gallery.sizes))

    def score(self, searches: Searches) -> Hits:
        return searches.probes.by_prototype().hits(searches.probe, searches.mated)


class Fused(_NothingToFit):
    """The cosine with CAFace's fusion of a subject's images."""

    def references(self, gallery: Enrolled) -> tuple[Vectors, Ints]:
        assert gallery.fused is not None
        return gallery.fused, np.arange(len(gallery.sizes))

    def score(self, searches: Searches) -> Hits:
        probes, gallery = searches.probes, searches.gallery
        fused, _ = self.references(gallery)
        found = nearest_subjects(probes.vectors, fused, probes.own, device=gallery.device)
        return found.hits(searches.probe, searches.mated)


class Nac(_NothingToFit):
    """Paper 2's neighbourhood-aware cosine."""

    def __init__(self, k: int) -> None:
        self.k = k

    def score(self, searches: Searches) -> Hits:
        found = searches.probes.by_prototype(self.k)
        hits = found.hits(searches.probe, searches.mated)
        return replace(hits, score=nac(found.top_scores(searches.probe, searches.mated)))


class NearestCentre:
    """How much nearer the ranks lie to the mated searches' centre than to the others'."""

    def __init__(self, centre_of: Callable[..., Floats]) -> None:
        self.centre_of = centre_of

    def fit(self, training: Training) -> None:
        assert training.searches is not None
        ranks, mated = training.searches.ranks, training.searches.mated
        self.centres = [self.centre_of(ranks[kind], axis=0) for kind in (~mated, mated)]

    def score(self, searches: Searches) -> Hits:
        to_out, to_in = (np.linalg.norm(searches.ranks - at, axis=1) for at in self.centres)
        return replace(MaxScore().score(searches), score=to_out - to_in)
