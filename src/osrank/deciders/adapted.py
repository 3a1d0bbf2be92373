"""Scores that allow for a probe's condition, without being told what it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.core.records import ORIGINAL
from osrank.deciders.conditions import Discriminant, restoring_map
from osrank.deciders.contract import State, Training
from osrank.deciders.settings import AdaptedSettings
from osrank.search.blocks import one_blas_thread
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.hits import Hits
from osrank.search.neighbours import Neighbours, nearest_subjects
from osrank.search.searches import Probes, Searches

PRIOR_SUBJECTS = 5  # imagined at zero in each mean, or a tiny gallery would be centred away
MOST_IMAGES = 20_000  # that the discriminant and the maps are fitted on
COPY_WEIGHT = 1.5  # of a subject's restored copies in its second prototype; its photos weigh 1
RUNNERS_UP = 15
RUNNER_UP_WEIGHT = 0.4  # this much of their mean score is taken off the top subject's


class Adapted:
    """Each subject has a prototype for clean probes and one for degraded probes.

    A probe is centred and restored under every condition, weighted by how likely that is.
    Without degraded copies the score is just the cosine with centred prototypes.
    """

    def __init__(self, settings: AdaptedSettings) -> None:
        self.settings = settings

    @one_blas_thread()
    def fit(self, training: Training) -> None:
        gallery, self.fitted = training.gallery, training.subjects
        if not self.fitted.any():
            raise OsrankError("adapted has no subject to fit on; enrol more subjects")
        held = [name for name in self.settings.conditions if name in gallery.copies]
        self.conditions = (ORIGINAL, *held)
        rows = np.flatnonzero(self.fitted[gallery.subject_of])
        if len(rows) > MOST_IMAGES:
            rows = np.sort(generator(training.seed, "adapted").choice(rows, MOST_IMAGES, False))
        subject_means, samples = [], []
        for view in map(gallery.view, self.conditions):
            subject_means.append(gallery.subject_means(view))
            samples.append(view[rows])

        weights = self.fitted.astype(np.float32) / np.float32(self._mean_weight)
        self.means = np.stack([weights @ each for each in subject_means])
        self.discriminant = Discriminant.fitted(samples)
        clean, *degraded = (each - mean for each, mean in zip(samples, self.means, strict=True))
        self.maps = np.array([restoring_map(each, clean) for each in degraded], np.float32)
        self.prototypes = self._prototypes(subject_means)

    @one_blas_thread()
    def likely(self, vectors: Vectors) -> Ints:
        """Each vector's most likely condition, as an index into `conditions`."""
        likely: Ints = self.discriminant.posterior(vectors).argmax(axis=1)
        return likely

    def score(self, searches: Searches) -> Hits:
        probes, probe, mated = searches.probes, searches.probe, searches.mated
        # As many runners-up as a search with one subject left out can have.
        runners_up = max(0, min(RUNNERS_UP, len(self.prototypes) - 2)) if len(self.maps) else 0
        queries, device = self._queries(probes.vectors), probes.gallery.device
        found = nearest_subjects(queries, self.prototypes, probes.own, 1 + runners_up, device)
        if probes.left_out is not None:
            found.own_score[:] = np.vecdot(queries, self._prototypes_without(probes))
        top = found.top_scores(probe, mated)
        top += np.where(mated, 0, self._own_pull(found)[probe])[:, None]
        crowd = RUNNER_UP_WEIGHT * top[:, 1:].mean(axis=1) if runners_up else 0
        return replace(found.hits(probe, mated), score=top[:, 0] - crowd)

    def state(self) -> State:
        return {
            "conditions": np.array(self.conditions),
            "fitted": self.fitted,
            "means": self.means,
            "weights": self.discriminant.weights,
            "bias": self.discriminant.bias,
            "maps": self.maps,
            "prototypes": self.prototypes,
        }

    def restore(self, gallery: Enrolled, state: State) -> None:
        self.conditions = tuple(state["conditions"].tolist())
        self.fitted, self.means = state["fitted"], state["means"]
        self.discriminant = Discriminant(state["weights"], state["bias"])
        self.maps, self.prototypes = state["maps"], state["prototypes"]

    @property
    def _mean_weight(self) -> int:
        return int(np.count_nonzero(self.fitted)) + PRIOR_SUBJECTS

    def _restored(self, vectors: Vectors, condition: int) -> Vectors:
        centred: Vectors = vectors - self.means[condition]
        return centred @ self.maps[condition - 1] if condition else centred

    def _prototypes(self, subject_means: Sequence[Vectors]) -> Vectors:
        """Side by side, so that one product scores a probe however many conditions there are."""
        clean = self._restored(subject_means[0], 0)
        if not len(self.maps):
            return unit(clean)
        degraded = clean * np.float32(len(self.maps) / COPY_WEIGHT)
        for condition in range(1, len(self.conditions)):
            degraded += self._restored(subject_means[condition], condition)
        return np.hstack([unit(clean), unit(degraded)])

    @one_blas_thread()
    def _prototypes_without(self, probes: Probes) -> Vectors:
        """For probes that are enrolled images: their subjects' prototypes from the other images."""
        gallery, size = probes.gallery, probes.gallery.sizes[probes.own, None].astype(np.float32)
        means = [
            (size * gallery.subject_means(view)[probes.own] - view[probes.left_out]) / (size - 1)
            for view in map(gallery.view, self.conditions)
        ]
        return self._prototypes([mean.astype(np.float32) for mean in means])

    @one_blas_thread()
    def _queries(self, vectors: Vectors) -> Vectors:
        shares = self.discriminant.posterior(vectors).astype(np.float32)
        clean, *degraded = (
            shares[:, condition, None] * unit(self._restored(vectors, condition))
            for condition in range(len(self.conditions))
        )
        return np.hstack([clean, np.sum(degraded, axis=0)]) if degraded else clean

    def _own_pull(self, found: Neighbours) -> Floats:
        """How far centring lowered the other subjects' scores, as the probe's own is in the mean.

        A true stranger has no such help: left uncorrected, a small gallery's threshold is too low.
        """
        in_mean = (found.own != NOBODY) & self.fitted[found.own]
        return np.where(in_mean, found.own_score / (self._mean_weight - 1), 0)
