"""Simulated faces for the tests of calibrated deciders."""

import io
from dataclasses import replace

import numpy as np

from osrank.core.arrays import unit
from osrank.core.schema import MlpSettings
from osrank.deciders import Decider, TrainingSearches
from osrank.deciders.contract import FitData
from osrank.search import BlindSearches
from osrank.search.enrolled import Enrolled
from osrank.search.searches import Probes, Searches

WIDTH = 48
CONDITIONS = ("original", "blur", "downsample")
MLP = MlpSettings(folds=2, epochs=8, learning_rate=0.01)


class World:
    """A degraded face drifts to a common point, is mixed up linearly, and gains noise."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.drifts = {name: self.noise(1)[0] for name in CONDITIONS[1:]}
        self.mixing = np.eye(WIDTH) + 0.5 * self.noise(WIDTH) / WIDTH**0.5

    def noise(self, count):
        return self.random.normal(size=(count, WIDTH))

    def photos(self, people):
        """One photo of each row of `people`, under every condition."""
        clean = people + 0.7 * self.noise(len(people))
        degraded = {
            name: unit(clean @ self.mixing + drift + 0.7 * self.noise(len(clean)))
            for name, drift in self.drifts.items()
        }
        return {"original": unit(clean), **degraded}

    def strangers(self, count):
        return self.photos(self.noise(count))

    def enrol(self, sizes, people=None, groups=()):
        self.people = self.noise(len(sizes)) if people is None else people
        views = self.photos(np.repeat(self.people, sizes, axis=0))
        return Enrolled(views.pop("original"), np.array(sizes), groups, views)

    def both_searches(self, gallery, condition="original"):
        """A new photo of each enrolled subject, searched with and without that subject."""
        count = len(self.people)
        probes = Probes(gallery, self.photos(self.people)[condition], np.arange(count))
        return Searches(probes, np.arange(2 * count) // 2, np.arange(2 * count) % 2 == 0)


def training_on(gallery, **changes):
    everyone = np.ones(len(gallery.sizes), bool)
    return replace(FitData(gallery, everyone, everyone, fpir=0.01, seed=0), **changes)


def calibrated(name, gallery, **changes):
    return Decider.option(name, mlp=MLP).fit(training_on(gallery, **changes))


def labelled_searches(searches, fitted=None):
    own = searches.probes.true_subject[searches.probe]
    return TrainingSearches(BlindSearches(searches, fitted), searches.mated, own, searches.probe)


def scored(scorer, searches):
    """A fitted scorer's hits, where it was fitted on every subject."""
    return BlindSearches.scored_by(
        scorer.score, searches, np.ones(len(searches.gallery.sizes), bool)
    )


def counted_threshold(strangers, fpir):
    """The threshold whose expected FPIR on new strangers is at most `fpir`; NaN if too few."""
    place = min(int(round(fpir * (len(strangers) + 1), 9)), len(strangers))
    return np.nextafter(np.sort(strangers)[-place], np.inf) if place else np.nan


def ask(decider, gallery, vectors, fpir=None):
    return decider.decide(Searches.non_mated(gallery, vectors), fpir)


def through_a_file(state):
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **state)
    file.seek(0)
    return dict(np.load(file, allow_pickle=False))
