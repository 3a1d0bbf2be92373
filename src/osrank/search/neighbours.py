"""Search over one vector for each subject, and Park et al.'s NAC score."""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.core.hardware import Device
from osrank.search.blocks import scan
from osrank.search.enrolled import NOBODY


@dataclass(frozen=True, eq=False)
class Hits:
    """The top subject of each search, and its score: the higher, the likelier in the gallery."""

    subject: Ints
    score: Floats
    mate_rank: Ints  # 1 + the other subjects at or above the mate; 0 in a non-mated search


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Each probe's own subject and its nearest others: enough to answer both its searches."""

    own: Ints
    own_score: Floats  # -inf for a stranger
    rival: Ints  # the best of the other subjects
    rival_scores: Floats  # the k best of them, downwards; -inf where there are too few
    mate_rank: Ints

    def hits(self, probe: Ints, mated: Mask) -> Hits:
        own, rival = self.own[probe], self.rival[probe]
        own_score = np.where(mated, self.own_score[probe], -np.inf)
        rival_score = self.rival_scores[probe, 0]
        wins = (own_score > rival_score) | (mated & (own_score == rival_score) & (own < rival))
        return Hits(
            subject=np.where(wins, own, rival),
            score=np.maximum(own_score, rival_score),
            mate_rank=np.where(mated, self.mate_rank[probe], 0),
        )

    def top_scores(self, probe: Ints, mated: Mask) -> Floats:
        """The k best subjects' scores in each search, downwards."""
        own_score = np.where(mated, self.own_score[probe], -np.inf)
        merged = np.column_stack([own_score, self.rival_scores[probe]])
        return np.sort(merged, axis=1)[:, :0:-1]


def nearest_subjects(
    probes: Vectors, prototypes: Vectors, own: Ints, k: int = 1, device: Device = "cpu"
) -> Neighbours:
    """Compare probes with one vector for each subject. `k` is capped at the number of subjects."""
    count, k = len(probes), min(k, len(prototypes))
    found = Neighbours(
        own=own,
        own_score=np.full(count, -np.inf),
        rival=np.zeros(count, np.int64),
        rival_scores=np.zeros((count, k)),
        mate_rank=np.ones(count, np.int64),
    )

    def visit(first: int, scores: Vectors) -> None:
        here = slice(first, first + len(scores))
        rows = np.flatnonzero(own[here] != NOBODY)
        mates = scores[rows, own[here][rows]]
        found.own_score[first + rows] = mates
        scores[rows, own[here][rows]] = -np.inf

        found.rival[here] = scores.argmax(axis=1)
        best = scores[np.arange(len(scores)), found.rival[here]]
        beaten = best[rows] >= mates
        for row, mate in zip(rows[beaten], mates[beaten], strict=True):
            found.mate_rank[first + row] += np.count_nonzero(scores[row] >= mate)
        if k == 1:
            found.rival_scores[here, 0] = best
        else:
            scores.partition(-k, axis=1)
            found.rival_scores[here] = np.sort(scores[:, -k:], axis=1)[:, ::-1]

    scan(probes, prototypes, visit, device)
    return found


def nac(top_scores: Floats) -> Floats:
    """The best subject's share of a softmax over the k best cosines; at k = 1, the cosine."""
    if top_scores.shape[1] == 1:
        return top_scores[:, 0]
    share: Floats = np.exp(top_scores[:, 0]) / np.exp(top_scores).sum(axis=1)
    return share
