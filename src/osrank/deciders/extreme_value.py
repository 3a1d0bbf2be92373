"""The Extreme Value Machine, by Rudd et al."""

import numpy as np
from pydantic import Field

from osrank.core.arrays import Floats, Mask, Vectors
from osrank.deciders.contract import Scorer
from osrank.deciders.impostors import occurrence
from osrank.search import BlindSearches, Matches

AT_ONCE = 2048  # Weibull fits
NEWTON_STEPS = 8
LEAST_DISTANCE = 1e-6
STEEPEST = 1000.0  # the shape for a tail of equal margins


class ExtremeValue(Scorer):
    """Each image has a Weibull curve over its margins: half its `tail` least distances to others.

    A probe at cosine distance d belongs to the image with probability exp(-(d / scale) ^ shape).
    That underflows for most probes, so the score is its -log(-log), which keeps the order. The
    candidate is the subject of the nearest image, and their best image counts.

    The curves are fitted in each search, because a subject whom it leaves out must not shape them.
    """

    tail: int = Field(ge=2)

    def score(self, searches: BlindSearches) -> Matches:
        gallery, matches, probes = searches.gallery, searches.by_image(), searches.vectors
        search = np.repeat(np.arange(len(searches)), gallery.sizes[matches.subject])
        image = gallery.bounds[matches.subject][search] + occurrence(search)
        best = np.full(len(searches), -np.inf)
        for start in range(0, len(search), AT_ONCE):
            rows, images = search[start : start + AT_ONCE], image[start : start + AT_ONCE]
            cosines = searches.select(rows).cohort(
                gallery.vectors, gallery.subject_of, images, self.tail
            )
            held = np.isfinite(cosines)
            held[:, 0] |= ~held.any(axis=1)  # a lone subject's margin is that of an opposite vector
            log_scale, shape = fit_weibull(_log_distances(cosines) - np.log(2), held)
            own = _log_distances(np.vecdot(probes[rows], gallery.vectors[images]))
            np.maximum.at(best, rows, shape * (log_scale - own))
        return matches.scored(best)


def _log_distances(cosines: Vectors) -> Floats:
    return np.log(np.clip(1 - cosines.astype(np.float64), LEAST_DISTANCE, 2))


def fit_weibull(logs: Floats, held: Mask) -> tuple[Floats, Floats]:
    """The log of the scale, and the shape, by maximum likelihood from each row's `held` logs."""
    top = logs.max(axis=1, where=held, initial=-np.inf)
    below = np.where(held, logs - top[:, None], 0)  # so that no power overflows
    mean, spread = below.mean(axis=1, where=held), below.std(axis=1, where=held)
    shape = 1 / np.maximum(spread, 1 / STEEPEST)
    for _ in range(NEWTON_STEPS):
        powers = np.exp(shape[:, None] * below) * held
        total = powers.sum(axis=1)
        first, second = np.vecdot(powers, below) / total, np.vecdot(powers, below**2) / total
        step = (first - mean - 1 / shape) / (second - first**2 + shape**-2)
        shape = np.clip(shape - step, shape / 2, STEEPEST)
    return top + np.log(np.exp(shape[:, None] * below).mean(axis=1, where=held)) / shape, shape
