"""Scores that allow for a probe's condition, without being told what it is."""

import numpy as np

from osrank.core.arrays import Floats, Ints, Vectors, unit
from osrank.core.records import ORIGINAL
from osrank.deciders.contract import State, Training
from osrank.deciders.settings import AdaptedSettings
from osrank.search.enrolled import Enrolled
from osrank.search.hits import Hits
from osrank.search.neighbours import nearest_subjects
from osrank.search.searches import Searches

SHRINKAGE = 0.1


class Adapted:
    def __init__(self, settings: AdaptedSettings) -> None:
        self.settings = settings

    def fit(self, training: Training) -> None:
        gallery = training.gallery
        held = [name for name in self.settings.conditions if name in gallery.copies]
        self.conditions = (ORIGINAL, *held)
        views = [gallery.vectors, *(gallery.copies[name] for name in held)]
        rows = np.flatnonzero(training.subjects[gallery.subject_of])
        self.means = np.stack([view[rows].mean(axis=0) for view in views])
        spread = np.mean([np.cov(view[rows].T, bias=True) for view in views], axis=0)
        sphere = np.eye(len(spread)) * np.trace(spread) / len(spread)
        self.weights = np.linalg.solve((1 - SHRINKAGE) * spread + SHRINKAGE * sphere, self.means.T)
        centred = [gallery.subject_means(v) - m for v, m in zip(views, self.means, strict=True)]
        self.prototypes = np.hstack([unit(centred[0] + each) for each in centred])

    def _posterior(self, vectors: Vectors) -> Floats:
        logits = vectors @ self.weights - (self.means * self.weights.T).sum(axis=1) / 2
        odds: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def likely(self, vectors: Vectors) -> Ints:
        return self._posterior(vectors).argmax(axis=1)

    def score(self, searches: Searches) -> Hits:
        probes = searches.probes
        shares = self._posterior(probes.vectors).astype(np.float32)
        queries = shares[:, :, None] * unit(probes.vectors[:, None] - self.means)
        queries = queries.reshape(len(shares), self.prototypes.shape[1])
        found = nearest_subjects(queries, self.prototypes, probes.own, 1, probes.gallery.device)
        return found.hits(searches.probe, searches.mated)

    def state(self) -> State:
        return {
            "conditions": np.array(self.conditions),
            "means": self.means,
            "weights": self.weights,
            "prototypes": self.prototypes,
        }

    def restore(self, gallery: Enrolled, state: State) -> None:
        self.conditions = tuple(state["conditions"].tolist())
        self.means, self.weights = state["means"], state["weights"]
        self.prototypes = state["prototypes"]
