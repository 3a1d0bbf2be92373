"""One person under two names, which makes a stranger's score look higher than it can be."""

from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Ints, Vectors
from osrank.core.hashing import generator
from osrank.search.enrolled import Enrolled
from osrank.search.neighbours import nearest_subjects

MAX_PAIRS = 10**9  # of subjects compared at one enrolment: all, up to 31,000 subjects
SURVEY = 200  # subjects that show what is usual
FEW = 10  # with fewer subjects than this, the figures below stand in for the gallery's own
USUAL_RIVAL, USUAL_SELF = 0.25, 0.7
NEARNESS = 0.6  # of the way from the usual nearest rival to the usual likeness to oneself


@dataclass(frozen=True)
class Lookalikes:
    """Two subjects who are about as alike as the photos of one person."""

    subject: str
    other: str
    similarity: float  # the mean cosine between their images


def find_lookalikes(
    gallery: Enrolled, names: list[str], changed: Ints
) -> tuple[list[Lookalikes], int]:
    """Compare the `changed` subjects with everyone; also count those that sampling passed over."""
    if len(names) < 2:
        return [], 0
    random = generator("lookalikes")
    checked = random.permutation(changed)[: max(1, MAX_PAIRS // len(names))]
    surveyed = random.permutation(len(names))[:SURVEY]
    means = gallery.subject_means(gallery.vectors)  # their product is a mean cosine
    asking = np.concatenate([surveyed, checked])
    found = nearest_subjects(means[asking], means, asking, device=gallery.device)
    usual, scores = np.split(found.rival_scores[:, 0], [len(surveyed)])
    rival = float(np.quantile(usual, 0.25)) if len(names) >= FEW else USUAL_RIVAL
    limit = rival + NEARNESS * max(_likeness_to_self(means, gallery.sizes) - rival, 0.1)
    pairs = {
        (min(one, other), max(one, other)): float(score)
        for one, other, score in zip(checked, found.rival[len(surveyed) :], scores, strict=True)
        if score >= limit
    }
    listed = [Lookalikes(names[a], names[b], score) for (a, b), score in sorted(pairs.items())]
    return sorted(listed, key=lambda pair: -pair.similarity), len(changed) - len(checked)


def _likeness_to_self(means: Vectors, sizes: Ints) -> float:
    """The usual cosine between two images of one subject, from the length of their mean."""
    several = sizes > 1
    if several.sum() < FEW:
        return USUAL_SELF
    squares, counts = np.einsum("sd,sd->s", means, means)[several], sizes[several]
    return float(np.median((counts * squares - 1) / (counts - 1)))
