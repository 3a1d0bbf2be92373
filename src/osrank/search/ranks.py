"""Search by image, with exact ranks: Bhatta et al.'s feature, and an examiner's candidates."""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Floats, Ints, Mask, Vectors
from osrank.search.blocks import scan
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.neighbours import Hits

WITHOUT, WITH = 0, 1  # a search without, and with, the probe's own subject in the gallery

MANY = 512  # from this many images on, one sort is cheaper than counting for each


@dataclass(frozen=True, eq=False)
class ImageRanks:
    """Both searches of every probe. Arrays are indexed [WITHOUT or WITH, probe]."""

    subject: Ints
    score: Floats
    ranks: Ints  # ascending along the last axis, then padded with 0
    mate_rank: Ints

    def hits(self, probe: Ints, mated: Mask) -> Hits:
        at = mated.astype(int), probe
        return Hits(self.subject[at], self.score[at], self.mate_rank[at])


def rank_of(scores: Vectors, image: int) -> int:
    """Where `image` would stand, from 1, if the scores were sorted. Earlier images win ties."""
    score = scores[image]
    ahead = np.count_nonzero(scores[:image] >= score) + np.count_nonzero(scores[image:] > score)
    return int(ahead) + 1


def rank_images(
    probes: Vectors, gallery: Enrolled, own: Ints, left_out: Ints | None = None
) -> ImageRanks:
    """Search for each probe without and with its subject `own`, in one pass over the scores.

    Where probes are gallery images, `left_out` names the image that each one must not find.
    """
    shape = (2, len(probes))
    found = ImageRanks(
        subject=np.zeros(shape, np.int64),
        score=np.zeros(shape),
        ranks=np.zeros((*shape, int(gallery.sizes.max()) - 1), np.int64),
        mate_rank=np.zeros(shape, np.int64),
    )
    bounds, subject_of = gallery.bounds.tolist(), gallery.subject_of

    def images(subject: int) -> range:
        return range(0) if subject == NOBODY else range(bounds[subject], bounds[subject + 1])

    def record(search: int, probe: int, subject: int, score: float, ranks: list[int]) -> None:
        found.subject[search, probe] = subject
        found.score[search, probe] = score
        found.ranks[search, probe, : len(ranks)] = sorted(ranks)

    def search_twice(probe: int, scores: Vectors) -> None:
        # An image is (-score, index): such pairs sort in rank order.
        mine = images(own[probe])
        skipped = -1 if left_out is None else left_out[probe]
        mates = sorted((-float(scores[i]), i) for i in mine if i != skipped)
        scores[mine.start : mine.stop] = -np.inf

        top = int(scores.argmax())
        impostor, best = int(subject_of[top]), (-float(scores[top]), top)
        others = [(-float(scores[i]), i) for i in images(impostor) if i != top]
        ranks = [rank_of(scores, image) for _, image in others]
        record(WITHOUT, probe, impostor, -best[0], ranks)

        if mates and mates[0] < best:
            # Only a mate that some other subject's image outranks costs a pass over the scores.
            ranks = [
                place + (1 if mate < best else _rank_among_others(scores, mate))
                for place, mate in enumerate(mates[1:], start=1)
            ]
            record(WITH, probe, own[probe], -mates[0][0], ranks)
        else:
            ranks = [r + sum(m < o for m in mates) for r, o in zip(ranks, others, strict=True)]
            record(WITH, probe, impostor, -best[0], ranks)
        if mates:
            found.mate_rank[WITH, probe] = 1
            if best[0] <= mates[0][0]:
                ahead = subject_of[scores >= -mates[0][0]]  # in order, and never none
                found.mate_rank[WITH, probe] = 2 + np.count_nonzero(np.diff(ahead))

    def visit(first: int, block: Vectors) -> None:
        for probe, scores in enumerate(block, start=first):
            search_twice(probe, scores)

    scan(probes, gallery.vectors, visit, gallery.device)
    return found


def _rank_among_others(scores: Vectors, mate: tuple[float, int]) -> int:
    """The rank that one blanked-out image would have if it alone were put back."""
    negated, image = mate
    scores[image] = -negated
    rank = rank_of(scores, image)
    scores[image] = -np.inf
    return rank


@dataclass(frozen=True)
class Listed:
    """One subject, by its most similar image."""

    subject: int
    image: int
    score: float
    ranks: list[int]  # of all its images among the gallery's, ascending, from 1


def list_candidates(
    probes: Vectors, gallery: Enrolled, top: int, including: Ints | None
) -> list[list[Listed]]:
    """For each probe, the `top` subjects with the most similar images, downwards.

    A probe's subject in `including` takes the last place if it has not earned one.
    """
    lists: list[list[Listed]] = [[] for _ in probes]

    def visit(first: int, block: Vectors) -> None:
        for probe, scores in enumerate(block, start=first):
            subjects = _best_subjects(scores, gallery, top)
            if including is not None and including[probe] not in subjects:
                subjects[-1] = int(including[probe])
            lists[probe] = _describe(scores, gallery, subjects)

    scan(probes, gallery.vectors, visit, gallery.device)
    return lists


def _best_subjects(scores: Vectors, gallery: Enrolled, top: int) -> list[int]:
    """The `top` subjects, best first."""
    # To sort few scores: `top` subjects reach this floor, so no image below it can matter.
    firsts = scores[gallery.bounds[: -1 : max(1, len(gallery.sizes) // (1024 * top))]]
    floor = np.sort(firsts)[-min(top, len(firsts))]
    images = np.flatnonzero(scores >= floor)
    downwards = gallery.subject_of[images[np.argsort(-scores[images], kind="stable")]]
    return list(dict.fromkeys(downwards.tolist()))[:top]


def _describe(scores: Vectors, gallery: Enrolled, subjects: list[int]) -> list[Listed]:
    spans = [np.arange(gallery.bounds[s], gallery.bounds[s + 1]) for s in subjects]
    ranks = _ranks(scores, np.concatenate(spans))
    each = np.split(ranks, np.cumsum([len(span) for span in spans[:-1]], dtype=int))
    best = [int(span[mine.argmin()]) for span, mine in zip(spans, each, strict=True)]
    return [
        Listed(subject, image, float(scores[image]), sorted(mine.tolist()))
        for subject, image, mine in zip(subjects, best, each, strict=True)
    ]


def _ranks(scores: Vectors, images: Ints) -> Ints:
    if len(images) < MANY:
        return np.array([rank_of(scores, image) for image in images])
    ranks = np.empty(len(scores), np.int64)
    ranks[np.argsort(-scores, kind="stable")] = np.arange(1, len(scores) + 1)
    return ranks[images]
