"""Probes, the searches made with them, and those searches as a scorer sees them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.neighbours import Hits, Neighbours, nearest_others, nearest_subjects
from osrank.search.ranks import ImageRanks, rank_images


@dataclass(frozen=True, eq=False)
class Probes:
    """Unit vectors to look for in a gallery. Deciders share each pass over the scores."""

    gallery: Enrolled
    vectors: Vectors
    true_subject: Ints  # each probe's subject in the gallery, or NOBODY
    left_out: Ints | None = None  # for probes that are gallery images: which ones
    lengths: Vectors | None = None  # of the vectors before they were normalised
    maps: Callable[[Ints], Vectors] | None = None  # makes some probes' `crop_map`, if it is needed
    _neighbours: dict[int, Neighbours] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def by_image(self) -> ImageRanks:
        return rank_images(self.vectors, self.gallery, self.true_subject, self.left_out)

    def by_prototype(self, k: int = 1) -> Neighbours:
        if k not in self._neighbours:
            self._neighbours[k] = nearest_subjects(
                self.vectors, self.gallery.prototypes, self.true_subject, k, self.gallery.device
            )
        return self._neighbours[k]


@dataclass(frozen=True, eq=False)
class Searches:
    """A search is mated, or else is made as if the probe's subject had never been enrolled."""

    probes: Probes
    probe: Ints  # the probe of each search
    mated: Mask

    @classmethod
    def non_mated(
        cls,
        gallery: Enrolled,
        vectors: Vectors,
        true_subject: Ints | None = None,
        lengths: Vectors | None = None,
    ) -> "Searches":
        """One search for each vector: of an unknown face, or with its `true_subject` left out."""
        count = len(vectors)
        true_subject = np.full(count, NOBODY) if true_subject is None else true_subject
        probes = Probes(gallery, vectors, true_subject, lengths=lengths)
        return cls(probes, np.arange(count), np.zeros(count, bool))

    @property
    def gallery(self) -> Enrolled:
        return self.probes.gallery

    @property
    def ranks(self) -> Ints:
        """Ranks of the top subject's other images, ascending, padded with 0."""
        ranks: Ints = self.probes.by_image.ranks[self.mated.astype(int), self.probe]
        return ranks

    def select(self, chosen: Mask | Ints) -> "Searches":
        return Searches(self.probes, self.probe[chosen], self.mated[chosen])


@dataclass(frozen=True, eq=False)
class Matches:
    """The top subject of each search, and its score: the higher, the likelier in the gallery."""

    subject: Ints
    score: Floats
    top: Floats  # (searches, k): the best subjects' cosines, downwards; -inf if there are too few
    # The cosine with a subject whom the search leaves out and the decider was fitted on; else 0.
    withheld: Floats

    def scored(self, score: npt.ArrayLike) -> "Matches":
        """The same subjects with another score."""
        return replace(self, score=np.asarray(score, np.float64))


@dataclass(frozen=True, eq=False)
class ScoredHits(Hits):
    """A scorer's hits."""

    cosine: Floats  # with which its search found the subject; -inf if it then named another


class BlindSearches:
    """Searches without their labels, as a scorer is given them.

    A non-mated search may leave the probe's own subject out of the gallery, which only the methods
    here know. A product of `vectors` with the gallery's would still find that subject.
    """

    def __init__(self, searches: Searches, fitted: Mask | None = None) -> None:
        """`fitted` marks the subjects whom the decider was fitted on."""
        self.gallery = searches.gallery
        self.__searches, self.__fitted = searches, fitted
        self.__last: Hits | None = None

    def __len__(self) -> int:
        return len(self.__searches.probe)

    def select(self, chosen: Mask | Ints) -> "BlindSearches":
        return BlindSearches(self.__searches.select(chosen), self.__fitted)

    @property
    def vectors(self) -> Vectors:
        """(searches, D): each probe's unit vector."""
        self.gallery.require_vectors()
        return self.__searches.probes.vectors[self.__searches.probe]

    @property
    def ranks(self) -> Ints:
        """(searches, images - 1): those of the top subject's other images, padded with 0."""
        return self.__searches.ranks

    def by_image(self) -> Matches:
        """The subject of the most similar image."""
        searches = self.__searches
        self.__last = hits = searches.probes.by_image.hits(searches.probe, searches.mated)
        return Matches(hits.subject, hits.score, hits.score[:, None], np.zeros(len(self)))

    def by_prototype(self, k: int = 1) -> Matches:
        """The subject with the most similar mean vector, and the `k` best cosines."""
        return self.__matches(self.__searches.probes.by_prototype(k))

    def by_reference(
        self,
        references: Vectors,
        k: int = 1,
        project: Callable[[Vectors], Vectors] = np.asarray,
        without_probe: Callable[[Ints], Vectors] | None = None,
    ) -> Matches:
        """The same with a vector of your own for each subject, after `project` maps the probes.

        Where probes are enrolled images, `without_probe(images)` gives their subjects' references
        as they would be without them.
        """
        self.gallery.require_vectors()
        probes = self.__searches.probes
        queries = project(probes.vectors)
        found = nearest_subjects(queries, references, probes.true_subject, k, self.gallery.device)
        if without_probe and probes.left_out is not None:
            found.true_score[:] = np.vecdot(queries, without_probe(probes.left_out))
        return self.__matches(found)

    def cohort(self, references: Vectors, subject_of: Ints, chosen: Ints, k: int) -> Vectors:
        """(searches, k): the best cosines of each search's `chosen` reference with those of the
        other subjects in that search's gallery; in no order, and -inf if there are too few.
        """
        self.gallery.require_vectors()
        searches = self.__searches
        absent = np.where(searches.mated, NOBODY, searches.probes.true_subject[searches.probe])
        return nearest_others(references, subject_of, chosen, absent, k, self.gallery.device)

    def __matches(self, found: Neighbours) -> Matches:
        probe, mated = self.__searches.probe, self.__searches.mated
        self.__last = hits = found.hits(probe, mated)
        true_subject, withheld = found.true_subject[probe], np.zeros(len(self))
        if self.__fitted is not None:
            known = ~mated & (true_subject != NOBODY) & self.__fitted[true_subject]
            withheld[known] = found.true_score[probe[known]]
        return Matches(hits.subject, hits.score, found.top_scores(probe, mated), withheld)

    @staticmethod
    def scored_by(
        score: Callable[["BlindSearches"], Matches], searches: Searches, fitted: Mask | None
    ) -> ScoredHits:
        """A scorer's matches, with the rank that its last search gave the mate.

        The scorer gets the searches shuffled, since their order can give the labels away.
        """
        order = generator("blind").permutation(len(searches.probe))
        blind, back = BlindSearches(searches.select(order), fitted), np.argsort(order)
        matches = score(blind)
        shapes = {np.shape(getattr(matches, name, 0)) for name in ("subject", "score")}
        if shapes != {order.shape} or np.isnan(matches.score).any():
            raise OsrankError(
                "a scorer must give each search one score that is not NaN, as in "
                "searches.by_prototype().scored(scores)"
            )
        if blind.__last is None:
            raise OsrankError("a scorer must search, with by_image, by_prototype or by_reference")
        searches, searched = blind.__searches, blind.__last
        named = matches.subject == searches.probes.true_subject[searches.probe]
        rank = np.where(named, 1, np.maximum(searched.mate_rank, 2)) * searches.mated
        found = matches.subject == searched.subject
        rank = np.where(found, searched.mate_rank, rank)
        cosines = np.where(found, searched.score, -np.inf)
        scores = np.where(matches.subject == NOBODY, -np.inf, matches.score)  # an empty list
        return ScoredHits(matches.subject[back], scores[back], rank[back], cosines[back])
