"""LocalScore, adaptive S-norm and the Extreme Value Machine, each against a plain oracle.

An oracle is given the gallery that a search really has: without the subject whom it leaves out.
"""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import weibull_min

from osrank import Gallery
from osrank.core.arrays import unit
from osrank.deciders import ExtremeValue, LocalScore, SNorm
from osrank.deciders.extreme_value import fit_weibull
from osrank.search import Enrolled, Probes, Searches
from tests.deciders.worlds import World, scored
from tests.gallery.people import face, names, people


def prototypes(albums):
    return {name: unit(images.mean(axis=0)).astype(float) for name, images in albums.items()}


def local_score(probe, albums, _):
    cosines = {name: probe @ mean for name, mean in prototypes(albums).items()}
    best = max(cosines, key=cosines.get)
    return best, cosines[best] + max(probe @ image for own in albums.values() for image in own)


def s_norm(probe, albums, scorer):
    means = prototypes(albums)
    best = max(means, key=lambda name: probe @ means[name])
    prototype, total = means.pop(best), 0
    for vector in (probe, prototype):
        cohort = sorted(vector @ mean for mean in means.values())[-scorer.k :]
        total += (probe @ prototype - np.mean(cohort)) / np.std(cohort) / 2
    return best, total


def likelihood_slope(shape, x):
    return 1 / shape + np.log(x).mean() - np.average(np.log(x), weights=x**shape)


def extreme_value(probe, albums, scorer):
    best = max(albums, key=lambda name: (albums[name] @ probe).max())
    others = np.vstack([images for name, images in albums.items() if name != best])
    scores = []
    for image in albums[best]:
        x = np.sort(1 - others @ image)[: scorer.tail] / 2
        shape = brentq(likelihood_slope, 0.1, 900, args=(x / x[-1],))
        scale = x[-1] * np.mean((x / x[-1]) ** shape) ** (1 / shape)
        scores.append(-np.log(-weibull_min(shape, scale=scale).logsf(1 - probe @ image)))
    return best, max(scores)


@pytest.mark.parametrize(
    ("scorer", "oracle"),
    [
        (LocalScore(), local_score),
        (SNorm(k=5), s_norm),
        (SNorm(k=300), s_norm),
        (ExtremeValue(tail=12), extreme_value),
        (ExtremeValue(tail=500), extreme_value),
    ],
)
def test_a_rival_scores_as_its_oracle_with_and_without_the_mate(scorer, oracle):
    world = World()
    centres = world.noise(18)
    centres[1::2] = centres[::2] + world.noise(9)  # look-alikes, who shape each other's cohorts
    gallery = world.enrol([1, 4, 2, 3, 1, 5] * 3, centres)
    searches = world.both_searches(gallery, "blur")
    hits, expected = scored(scorer, searches), []
    for probe, mated in zip(searches.probe, searches.mated, strict=True):
        held = [subject for subject in range(18) if mated or subject != probe]
        albums = {s: gallery.vectors[gallery.images_of(s)].astype(float) for s in held}
        expected.append(oracle(searches.probes.vectors[probe].astype(float), albums, scorer))
    subjects, scores = zip(*expected, strict=True)
    assert hits.subject.tolist() == list(subjects)
    np.testing.assert_allclose(hits.score, scores, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [0.7, 3, 40])
def test_weibull_fits_are_scipys(shape):
    sample = weibull_min(shape, scale=0.4).rvs(60, random_state=0)
    expected, _, scale = weibull_min.fit(sample[:50], floc=0)
    log_scale, fitted = fit_weibull(np.log(sample)[None], np.arange(60)[None] < 50)
    np.testing.assert_allclose([np.exp(log_scale[0]), fitted[0]], [scale, expected], rtol=1e-3)


@pytest.mark.parametrize("scorer", [LocalScore(), SNorm(k=300), ExtremeValue(tail=500)])
@pytest.mark.parametrize("sizes", [[1], [3], [1, 1], [2, 1, 1]])
def test_a_tiny_gallery_of_equal_vectors_gets_finite_scores(scorer, sizes):
    gallery = Enrolled(unit(np.ones((sum(sizes), 8))), np.array(sizes))
    probes = Probes(gallery, unit([np.ones(8), -np.ones(8), np.zeros(8)]), np.full(3, -1))
    hits = scored(scorer, Searches(probes, np.arange(3), np.zeros(3, bool)))
    assert np.isfinite(hits.score).all()


@pytest.mark.parametrize("name", ["local_score", "s_norm", "evm"])
def test_a_gallery_names_mates_and_holds_its_rate_with_a_rival(name, tmp_path):
    gallery = Gallery(tmp_path)
    gallery.enrol(people(names(300)))
    mates, strangers = (
        gallery.identify(np.stack([face(each, 9) for each in who]), decider=name)
        for who in (names(60), names(1000, "stranger"))
    )
    assert [answer.subject for answer in mates] == names(60)
    assert {answer.method for answer in mates} == {name}
    assert sum(answer.decision == "in_gallery" for answer in strangers) <= 20
