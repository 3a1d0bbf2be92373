"""Probes, and the searches made with them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from osrank.core.arrays import Ints, Mask, Vectors
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.neighbours import Neighbours, nearest_subjects
from osrank.search.ranks import ImageRanks, rank_images


@dataclass(frozen=True, eq=False)
class Probes:
    """Unit vectors to look for in a gallery. Deciders share each pass over the scores."""

    gallery: Enrolled
    vectors: Vectors
    own: Ints  # each probe's subject in the gallery, or NOBODY
    left_out: Ints | None = None  # for probes that are gallery images: which ones
    lengths: Vectors | None = None  # of the vectors before they were normalised
    _neighbours: dict[int, Neighbours] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def by_image(self) -> ImageRanks:
        return rank_images(self.vectors, self.gallery, self.own, self.left_out)

    def by_prototype(self, k: int = 1) -> Neighbours:
        if k not in self._neighbours:
            self._neighbours[k] = nearest_subjects(
                self.vectors, self.gallery.prototypes, self.own, k, self.gallery.device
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
        own: Ints | None = None,
        lengths: Vectors | None = None,
    ) -> "Searches":
        """One search for each vector: of unknown faces, or with the subjects `own` left out."""
        count = len(vectors)
        own = np.full(count, NOBODY) if own is None else own
        probes = Probes(gallery, vectors, own, lengths=lengths)
        return cls(probes, np.arange(count), np.zeros(count, bool))

    @property
    def gallery(self) -> Enrolled:
        return self.probes.gallery

    @property
    def ranks(self) -> Ints:
        """Paper 1's feature: ranks of the top subject's other images, ascending, padded with 0."""
        return self.probes.by_image.ranks_of(self.probe, self.mated)

    def select(self, chosen: Mask | Ints) -> "Searches":
        return Searches(self.probes, self.probe[chosen], self.mated[chosen])
