"""The subjects that an examiner should look at, with the exact ranks of their images."""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Ints, Vectors
from osrank.search.blocks import scan
from osrank.search.enrolled import Enrolled
from osrank.search.ranks import rank_of

MANY = 512  # from this many images on, one sort is cheaper than counting for each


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
    """The `top`-th best of any distinct subjects' first images is a floor for the best."""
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
