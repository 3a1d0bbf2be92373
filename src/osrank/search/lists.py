"""Searches that a black-box matcher has made already, read from its candidate lists.

Striking a mate out of a list gives the non-mated search, but a shorter list. So every search reads
the same `depth`, which the struck lists still have, and cannot be told by its length.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, places_in_runs
from osrank.core.records import NOBODY, ScoreLists
from osrank.search.enrolled import Enrolled
from osrank.search.neighbours import Hits, Neighbours
from osrank.search.ranks import WITH, WITHOUT, ImageRanks
from osrank.search.searches import Probes

ROWS_AT_ONCE = 2**20


@dataclass(frozen=True)
class ListForm:
    """How lists are read. A fitted decider reads new ones in the same way."""

    length: int  # of the longest
    depth: int  # the places that a search reads. Any rank beyond is censored, as `depth + 1`
    images: int  # that each subject is taken to have; 0 if the lists hold the whole gallery
    floor: float  # the lowest score of all, which stands for whatever a short list lacks

    @classmethod
    def of(cls, lists: ScoreLists, striking: bool) -> Self:
        length, floor = int(lists.lengths.max()), float(lists.score.min())
        if length == len(lists.candidates):
            return cls(length, length, 0, floor)
        mates = listed_mates(lists)[lists.lengths == length].max() if striking else 0
        return cls(length, length - min(int(mates), length // 2), lists.images, floor)

    def sizes(self, lists: ScoreLists) -> Ints:
        """Cut lists show more images of a mate than of others, which must not tell them apart."""
        return np.full(len(lists.sizes), self.images) if self.images else lists.sizes

    def can_strike(self, lists: ScoreLists) -> Mask:
        """Which lists still reach `depth` without the mate, or were never cut."""
        is_cut = (lists.lengths == self.length) & bool(self.images)
        able: Mask = ~is_cut | (lists.lengths - listed_mates(lists) >= self.depth)
        return able


def listed_mates(lists: ScoreLists) -> Ints:
    """How many images of its own subject each list holds."""
    owner = np.repeat(np.arange(len(lists.mate), dtype=np.int32), lists.lengths)
    is_mate = lists.subject_of[lists.candidate] == lists.mate.astype(np.int32)[owner]
    return np.bincount(owner[is_mate], minlength=len(lists.mate))


class _Read(NamedTuple):
    """The rows that some searches read, each search's together and best first."""

    search: Ints
    place: Ints  # from 0
    subject: Ints
    score: Floats
    floor: Floats  # of each search: no image that it lacks scores higher
    mate: Ints  # of each search


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedProbes(Probes):
    """Probes that have a list in place of a vector. An empty list names NOBODY."""

    lists: ScoreLists
    rows: Ints  # the list of each probe
    form: ListForm

    @classmethod
    def of(cls, lists: ScoreLists, rows: Ints, form: ListForm) -> Self:
        sizes = form.sizes(lists)
        gallery = Enrolled(np.zeros((sizes.sum(), 0), np.float32), sizes, names=lists.subjects)
        vectors = np.zeros((len(rows), 0), np.float32)
        return cls(gallery, vectors, lists.mate[rows], lists=lists, rows=rows, form=form)

    @cached_property
    def by_image(self) -> ImageRanks:
        return ImageRanks(*self._both(self._by_image))

    def by_prototype(self, k: int = 1) -> Neighbours:
        """With the mean of a subject's scores, since their vectors cannot be averaged."""
        if k not in self._neighbours:
            subject, top, mate_rank = self._both(lambda read: self._by_subject(read, k, fuse=True))
            unknown = np.zeros(len(self.rows))
            self._neighbours[k] = _Fused(self.true_subject, unknown, subject, top, mate_rank)
        return self._neighbours[k]

    def _both(self, answer: Callable[[_Read], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """The arrays of `answer`, each indexed [WITHOUT or WITH, probe]."""
        step = max(1, ROWS_AT_ONCE // self.form.length)
        blocks = [self.rows[start : start + step] for start in range(0, len(self.rows), step)]
        sides = [
            zip(*(answer(self._read(rows, side)) for rows in blocks), strict=True)
            for side in (WITHOUT, WITH)
        ]
        return [np.stack(list(map(np.concatenate, pair))) for pair in zip(*sides, strict=True)]

    def _read(self, rows: Ints, side: int) -> _Read:
        lists, depth = self.lists, self.form.depth
        search, mate = np.repeat(np.arange(len(rows)), lists.lengths[rows]), lists.mate[rows]
        at = lists.bounds[rows][search] + places_in_runs(search)
        subject = lists.subject_of[lists.candidate[at]].astype(np.int64)
        kept = np.flatnonzero((subject != mate[search]) | (side == WITH))
        place = places_in_runs(search[kept])
        kept, place = kept[place < depth], place[place < depth]
        search, score = search[kept], lists.score[at[kept]]
        floor = np.full(len(rows), self.form.floor)
        floor[search[place == depth - 1]] = score[place == depth - 1]
        return _Read(search, place, subject[kept], score, floor, mate)

    def _by_image(self, read: _Read) -> tuple[Ints, Floats, Ints, Ints]:
        subject, top, mate_rank = self._by_subject(read, 1, fuse=False)
        sizes = self.gallery.sizes
        wanted = (
            np.arange(1, sizes.max())
            < np.where(subject == NOBODY, sizes.max(), sizes[subject])[:, None]
        )
        ranks = np.full(wanted.shape, self.form.depth + 1)
        own = np.flatnonzero((read.subject == subject[read.search]) & (read.place > 0))
        turn = places_in_runs(read.search[own])
        own, turn = own[turn < wanted.shape[1]], turn[turn < wanted.shape[1]]
        ranks[read.search[own], turn] = read.place[own] + 1
        return subject, top[:, 0], ranks * wanted, mate_rank

    def _by_subject(self, read: _Read, k: int, fuse: bool) -> tuple[Ints, Floats, Ints]:
        """The top subject, the `k` best subjects' scores, and the mate's rank: 0 if not listed.

        A subject's score is their best image's, or with `fuse` the mean over their images.
        """
        count, sizes = len(read.floor), self.gallery.sizes
        pair = read.search * len(sizes) + read.subject
        order = np.argsort(pair, kind="stable")
        turn = places_in_runs(pair[order])
        first = order[turn == 0]
        search, subject, score = read.search[first], read.subject[first], read.score[first]
        if fuse:
            lift = (read.score - read.floor[read.search])[order] * (
                turn < sizes[read.subject[order]]
            )
            score = (
                read.floor[search] + np.bincount(np.cumsum(turn == 0) - 1, lift) / sizes[subject]
            )

        mate_score, is_mate = np.full(count, np.inf), subject == read.mate[search]
        mate_score[search[is_mate]] = score[is_mate]
        mate_rank = np.bincount(search[score >= mate_score[search]], minlength=count)

        order = np.lexsort((first, -score, search))
        place = places_in_runs(search[order])
        order, place = order[place < k], place[place < k]
        best, top = np.full(count, NOBODY), np.repeat(read.floor[:, None], k, axis=1)
        top[:, 1:] = top[:, 1:] if self.form.images else -np.inf  # nobody is left out
        best[search[order[place == 0]]] = subject[order[place == 0]]
        top[search[order], place] = score[order]
        return best, top, mate_rank


class _Fused(Neighbours):
    """Its last three arrays are indexed [WITHOUT or WITH, probe], and hold the mate if it is in."""

    def hits(self, probe: Ints, mated: Mask) -> Hits:
        at = mated.astype(int), probe
        return Hits(self.best_impostor[at], self.impostor_scores[at][:, 0], self.mate_rank[at])

    def top_scores(self, probe: Ints, mated: Mask) -> Floats:
        top: Floats = self.impostor_scores[mated.astype(int), probe]
        return top
