"""Scores that allow for a probe's condition, without being told what it is."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.core.records import ORIGINAL
from osrank.deciders.contract import Circumstances, FitData, Scorer, State
from osrank.search import BlindSearches, Enrolled, Matches
from osrank.search.blocks import one_blas_thread

PRIOR_SUBJECTS = 5  # imagined at zero in each mean, or a tiny gallery would be centred away
MOST_IMAGES = 20_000  # that the discriminant and the maps are fitted on
COPY_WEIGHT = 1.5  # of a subject's restored copies in its second prototype; its photos weigh 1
RUNNERS_UP = 15
RUNNER_UP_WEIGHT = 0.4  # this much of their mean score is taken off the top subject's

SHRINKAGE = 0.1  # of the discriminant's covariance towards a sphere
PRIOR_IMAGES = 6  # for each dimension: the weight of "leave the vector alone" in a fitted map
_TINY = 1e-9  # keeps a gallery of one image, or of equal ones, solvable


class Adapted(Scorer):
    """Each subject has a prototype for clean probes and one for degraded probes.

    A probe is centred and restored under every condition, weighted by how likely that is.
    Without degraded copies the score is just the cosine with centred prototypes.
    """

    portable = False

    conditions: tuple[str, ...]

    @one_blas_thread()
    def fit(self, data: FitData) -> State:
        gallery, fitted = data.gallery, data.subjects
        if not fitted.any():
            raise OsrankError("adapted has no subject to fit on; enrol more subjects")
        conditions = [ORIGINAL, *(name for name in self.conditions if name in gallery.copies)]
        rows = np.flatnonzero(fitted[gallery.subject_of])
        if len(rows) > MOST_IMAGES:
            rows = np.sort(generator(data.seed, "adapted").choice(rows, MOST_IMAGES, False))
        subject_means, samples = [], []
        for view in map(gallery.view, conditions):
            subject_means.append(gallery.subject_means(view))
            samples.append(view[rows])

        mean_weight = np.count_nonzero(fitted) + PRIOR_SUBJECTS
        weights = fitted.astype(np.float32) / np.float32(mean_weight)
        means = np.stack([weights @ each for each in subject_means])
        clean, *degraded = (each - mean for each, mean in zip(samples, means, strict=True))
        state: State = {
            "conditions": np.array(conditions),
            "mean_weight": np.array(mean_weight),
            "means": means,  # (conditions, D)
            "maps": np.array([restoring_map(each, clean) for each in degraded], np.float32),
            **linear_discriminant(samples),
        }
        return state | {"prototypes": self.with_state(state)._prototypes(subject_means)}

    def score(self, searches: BlindSearches) -> Matches:
        prototypes, has_copies = self.state["prototypes"], len(self.state["maps"])
        # As many runners-up as a search with one subject left out can have.
        runners_up = max(0, min(RUNNERS_UP, len(prototypes) - 2)) if has_copies else 0
        without_probe = partial(self._prototypes_without, searches.gallery)
        matches = searches.by_reference(prototypes, 1 + runners_up, self._queries, without_probe)
        # A pseudo-impostor's own subject is in the mean, so centring lowers its other scores. A
        # true stranger has no such help: left uncorrected, a small gallery's threshold is too low.
        centring_bias = matches.withheld / (self.state["mean_weight"] - 1)
        top = matches.top + centring_bias[:, None]
        crowd = RUNNER_UP_WEIGHT * top[:, 1:].mean(axis=1) if runners_up else 0
        return matches.scored(top[:, 0] - crowd)

    def caveat(self, given: Circumstances) -> str | None:
        useful = any(name in given.copies for name in self.conditions)
        return None if useful else "has no degraded copies, so it is just centred prototypes"

    @property
    def copies(self) -> Sequence[str]:
        return self.conditions

    @property
    def known_conditions(self) -> list[str]:
        return list(map(str, self.state["conditions"]))

    @one_blas_thread()
    def likely(self, vectors: Vectors) -> Ints:
        likely: Ints = self._posterior(vectors).argmax(axis=1)
        return likely

    def _posterior(self, vectors: Vectors) -> Floats:
        """(N, conditions): how likely each condition is."""
        logits = vectors @ self.state["weights"] + self.state["bias"]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares: Floats = odds / odds.sum(axis=1, keepdims=True)
        return shares

    def _restored(self, vectors: Vectors, condition: int) -> Vectors:
        centred: Vectors = vectors - self.state["means"][condition]
        return centred @ self.state["maps"][condition - 1] if condition else centred

    def _prototypes(self, subject_means: Sequence[Vectors]) -> Vectors:
        """Side by side, so that one product scores a probe however many conditions there are."""
        clean, copies = self._restored(subject_means[0], 0), len(subject_means) - 1
        if not copies:
            return unit(clean)
        degraded = clean * np.float32(copies / COPY_WEIGHT)
        for condition in range(1, 1 + copies):
            degraded += self._restored(subject_means[condition], condition)
        return np.hstack([unit(clean), unit(degraded)])

    @one_blas_thread()
    def _prototypes_without(self, gallery: Enrolled, images: Ints) -> Vectors:
        """The prototype of each image's subject, from their other images."""
        subjects = gallery.subject_of[images]
        size = gallery.sizes[subjects, None].astype(np.float32)
        means = [
            (size * gallery.subject_means(view)[subjects] - view[images]) / (size - 1)
            for view in map(gallery.view, self.known_conditions)
        ]
        return self._prototypes([mean.astype(np.float32) for mean in means])

    @one_blas_thread()
    def _queries(self, vectors: Vectors) -> Vectors:
        shares = self._posterior(vectors).astype(np.float32)
        clean, *degraded = (
            shares[:, condition, None] * unit(self._restored(vectors, condition))
            for condition in range(shares.shape[1])
        )
        return np.hstack([clean, np.sum(degraded, axis=0)]) if degraded else clean


def linear_discriminant(views: Sequence[Vectors]) -> State:
    """The weights and bias that tell which of `views` a vector is from, all being as likely."""
    means = np.stack([view.mean(axis=0, dtype=np.float64) for view in views])
    centred = (view - mean.astype(np.float32) for view, mean in zip(views, means, strict=True))
    spread = np.mean([rows.T @ rows / len(rows) for rows in centred], axis=0, dtype=np.float64)
    sphere = np.eye(means.shape[1]) * (np.trace(spread) / means.shape[1] + _TINY)
    weights = np.linalg.solve((1 - SHRINKAGE) * spread + SHRINKAGE * sphere, means.T)
    return {"weights": weights, "bias": -(means * weights.T).sum(axis=1) / 2}


def restoring_map(degraded: Vectors, clean: Vectors) -> Vectors:
    """The matrix that best takes centred degraded vectors to the same images' clean ones.

    A ridge pulls it towards plain scaling, which is nearly all that a small gallery gets.
    """
    count, width = degraded.shape
    gram, cross = ((degraded.T @ each).astype(np.float64) for each in (degraded, clean))
    energy = np.trace(gram) + _TINY
    ridge = np.eye(width) * PRIOR_IMAGES * energy / count
    scale = np.trace(cross) / energy
    return np.linalg.solve(gram + ridge, cross + scale * ridge).astype(np.float32)
