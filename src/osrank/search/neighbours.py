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

    true_subject: Ints
    true_score: Floats  # -inf for a stranger
    best_impostor: Ints  # the best of the other subjects
    impostor_scores: Floats  # the k best of them, downwards; -inf where there are too few
    mate_rank: Ints

    def hits(self, probe: Ints, mated: Mask) -> Hits:
        true_subject, best_impostor = self.true_subject[probe], self.best_impostor[probe]
        true_score = np.where(mated, self.true_score[probe], -np.inf)
        impostor_score = self.impostor_scores[probe, 0]
        wins = (true_score > impostor_score) | (
            mated & (true_score == impostor_score) & (true_subject < best_impostor)
        )
        return Hits(
            subject=np.where(wins, true_subject, best_impostor),
            score=np.maximum(true_score, impostor_score),
            mate_rank=np.where(mated, self.mate_rank[probe], 0),
        )

    def top_scores(self, probe: Ints, mated: Mask) -> Floats:
        """The k best subjects' scores in each search, downwards."""
        true_score = np.where(mated, self.true_score[probe], -np.inf)
        merged = np.column_stack([true_score, self.impostor_scores[probe]])
        return np.sort(merged, axis=1)[:, :0:-1]


def nearest_subjects(
    probes: Vectors, prototypes: Vectors, true_subject: Ints, k: int = 1, device: Device = "cpu"
) -> Neighbours:
    """Compare probes with one vector for each subject. `k` is capped at the number of subjects."""
    count, k = len(probes), min(k, len(prototypes))
    found = Neighbours(
        true_subject=true_subject,
        true_score=np.full(count, -np.inf),
        best_impostor=np.zeros(count, np.int64),
        impostor_scores=np.zeros((count, k)),
        mate_rank=np.ones(count, np.int64),
    )

    def visit(first: int, scores: Vectors) -> None:
        here = slice(first, first + len(scores))
        rows = np.flatnonzero(true_subject[here] != NOBODY)
        mates = scores[rows, true_subject[here][rows]]
        found.true_score[first + rows] = mates
        scores[rows, true_subject[here][rows]] = -np.inf

        found.best_impostor[here] = scores.argmax(axis=1)
        best = scores[np.arange(len(scores)), found.best_impostor[here]]
        beaten = best[rows] >= mates
        for row, mate in zip(rows[beaten], mates[beaten], strict=True):
            found.mate_rank[first + row] += np.count_nonzero(scores[row] >= mate)
        if k == 1:
            found.impostor_scores[here, 0] = best
        else:
            scores.partition(-k, axis=1)
            found.impostor_scores[here] = np.sort(scores[:, -k:], axis=1)[:, ::-1]

    scan(probes, prototypes, visit, device)
    return found


def nearest_others(
    references: Vectors, subject_of: Ints, chosen: Ints, absent: Ints, k: int, device: Device
) -> Vectors:
    """Each `chosen` reference's k best cosines with other subjects', apart from an `absent` one's.

    They are in no order, and -inf where there are too few. `subject_of` never decreases.
    """
    k, barred = min(k, len(references)), np.column_stack([subject_of[chosen], absent])
    firsts, ends = (np.searchsorted(subject_of, barred, side) for side in ("left", "right"))
    found = np.empty((len(chosen), k), np.float32)

    def visit(first: int, scores: Vectors) -> None:
        for at, row in enumerate(scores, start=first):
            row[firsts[at, 0] : ends[at, 0]] = row[firsts[at, 1] : ends[at, 1]] = -np.inf
        scores.partition(-k, axis=1)
        found[first : first + len(scores)] = scores[:, -k:]

    scan(references[chosen], references, visit, device)
    return found


def nac(top_scores: Floats) -> Floats:
    """The best subject's share of a softmax over the k best cosines; at k = 1, the cosine."""
    if top_scores.shape[1] == 1:
        return top_scores[:, 0]
    share: Floats = np.exp(top_scores[:, 0]) / np.exp(top_scores).sum(axis=1)
    return share
