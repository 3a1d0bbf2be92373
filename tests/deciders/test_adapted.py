"""The adapted score, on simulated faces."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from threadpoolctl import threadpool_limits

from osrank.conditions import Blur, Downsample, Jpeg
from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.deciders import Decider, adapted
from osrank.deciders.adapted import PRIOR_IMAGES, linear_discriminant, restoring_map
from osrank.deciders.baselines import Prototype
from osrank.deciders.decider import copy_conditions
from osrank.metrics.rates import Outcomes, dir_at_far
from osrank.search.searches import Searches
from tests.deciders.worlds import CONDITIONS, WIDTH, World, scored, training_on


def fitted(gallery, **changes):
    scorer = Decider.option("adapted").scorer
    return scorer.with_state(scorer.fit(training_on(gallery, **changes)))


def posterior(state, probes):
    return softmax(probes @ state["weights"] + state["bias"], axis=1)


def test_the_discriminant_is_bayes_rule_for_gaussians_with_one_shrunk_covariance():
    world = World()
    views, probes = list(world.strangers(200).values()), world.strangers(20)["blur"]
    spread = np.mean([np.cov(view.T, bias=True) for view in views], axis=0)
    spread = 0.9 * spread + 0.1 * np.eye(WIDTH) * spread.diagonal().mean()
    densities = [multivariate_normal(view.mean(axis=0), spread).logpdf(probes) for view in views]
    found = posterior(linear_discriminant(views), probes)
    np.testing.assert_allclose(np.log(found), np.log(softmax(densities, axis=0).T), atol=1e-3)


def test_the_map_is_least_squares_with_imagined_images_that_are_only_scaled():
    views = World().strangers(300)
    degraded, clean = views["blur"], views["original"]
    energy = (degraded**2).sum()
    imagined = np.eye(WIDTH) * (PRIOR_IMAGES * energy / len(clean)) ** 0.5
    scaled = imagined * (degraded * clean).sum() / energy
    expected = np.linalg.lstsq(np.vstack([degraded, imagined]), np.vstack([clean, scaled]))[0]
    np.testing.assert_allclose(restoring_map(degraded, clean), expected, atol=1e-5)


def test_one_product_equals_the_weighted_sum_over_conditions():
    world, sizes = World(), [1, 2, 4, 9] * 10
    gallery = world.enrol(sizes)
    scorer, probes = fitted(gallery), np.vstack(list(world.strangers(4).values()))
    views = [gallery.vectors, *gallery.copies.values()]
    means = [np.array([x.mean(0) for x in np.split(v, np.cumsum(sizes)[:-1])]) for v in views]
    centres = [each.sum(axis=0) / (len(sizes) + 5) for each in means]
    maps = [np.eye(WIDTH), *scorer.state["maps"]]
    restored = [(m - centre) @ into for m, centre, into in zip(means, centres, maps, strict=True)]
    degraded = unit(restored[0] + 1.5 * (restored[1] + restored[2]) / 2)
    shares = posterior(scorer.state, probes)
    scores = sum(
        shares[:, [c]] * (unit((probes - centres[c]) @ maps[c]) @ prototypes.T)
        for c, prototypes in enumerate([unit(restored[0]), degraded, degraded])
    )
    best = -np.sort(-scores, axis=1)

    hits = scored(scorer, Searches.non_mated(gallery, probes))
    np.testing.assert_array_equal(hits.subject, scores.argmax(axis=1))
    np.testing.assert_allclose(hits.score, best[:, 0] - 0.4 * best[:, 1:16].mean(axis=1), atol=1e-5)


def test_without_copies_it_is_the_cosine_with_centred_prototypes():
    world = World()
    gallery = replace(world.enrol([4] * 45), copies={})
    scorer, probes = fitted(gallery), world.strangers(10)["original"]
    centre = gallery.vectors.mean(axis=0) * 45 / 50
    prototypes = unit(gallery.vectors.reshape(45, 4, -1).mean(axis=1) - centre)
    expected = (unit(probes - centre) @ prototypes.T).max(axis=1)
    assert scorer.known_conditions == ["original"]
    found = scored(scorer, Searches.non_mated(gallery, probes)).score
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("condition", CONDITIONS[1:])
def test_it_recognises_a_condition_and_misses_fewer_than_plain_prototypes(condition):
    world = World()
    gallery = world.enrol([4] * 400)
    scorer, searches = fitted(gallery), world.both_searches(gallery, condition)
    assert (scorer.likely(searches.probes.vectors) == CONDITIONS.index(condition)).mean() > 0.9
    ours, plain = (
        dir_at_far(Outcomes(searches.mated, hits.score, hits.mate_rank), 0.05)
        for hits in (scored(scorer, searches), scored(Prototype(), searches))
    )
    assert ours > plain + 0.1


def test_a_left_out_subject_scores_as_if_it_had_never_been_enrolled():
    world = World()
    gallery = replace(world.enrol([4] * 20), copies={})
    left_out = scored(
        fitted(gallery), Searches.non_mated(gallery, gallery.vectors, gallery.subject_of)
    )
    never = []
    for subject in range(20):
        mine = gallery.subject_of == subject
        others = replace(gallery, vectors=gallery.vectors[~mine], sizes=gallery.sizes[1:])
        never += [scored(fitted(others), Searches.non_mated(others, gallery.vectors[mine])).score]
    assert abs((left_out.score - np.concatenate(never)).mean()) < 0.01  # 0.04 if uncorrected


def test_held_out_subjects_do_not_change_what_is_fitted(monkeypatch):
    monkeypatch.setattr(adapted, "MOST_IMAGES", 100)
    gallery, other = World(0).enrol([4] * 50), World(1).enrol([4] * 50)
    subjects = np.arange(50) % 5 > 0
    keep = subjects[gallery.subject_of, None]
    changed = replace(
        gallery,
        vectors=np.where(keep, gallery.vectors, other.vectors),
        copies={name: np.where(keep, v, other.copies[name]) for name, v in gallery.copies.items()},
    )
    first, second = (fitted(each, subjects=subjects).state for each in (gallery, changed))
    assert [key for key in first if not np.array_equal(first[key], second[key])] == ["prototypes"]


def test_the_number_of_threads_changes_no_score():
    world = World()
    gallery, probes, scores = world.enrol([4] * 500), world.strangers(999)["blur"], []
    for threads in (1, 2):
        with threadpool_limits(threads):
            scores.append(scored(fitted(gallery), Searches.non_mated(gallery, probes)).score)
    np.testing.assert_array_equal(*scores)


def test_it_refuses_to_fit_on_nobody():
    with pytest.raises(OsrankError, match="no subject"):
        fitted(World().enrol([4] * 3), subjects=np.zeros(3, bool))


def test_conditions_are_named_with_or_without_a_strength():
    copies = copy_conditions(("jpeg", "blur_3.5", "downsample_20"))
    assert list(copies.values()) == [Jpeg(), Blur(sigma=3.5), Downsample(size=20)]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["blurr"], "no condition=blurr"),
        (["original"], "cannot be made"),
        (["sunglasses"], "cannot be made"),
        (["blur_x"], "sigma"),
        (["blur_nan"], "sigma"),
        (["downsample_999"], "size"),
        (["blur", "blur_5"], "twice"),
    ],
)
def test_a_bad_condition_is_refused_with_its_cause(names, cause):
    with pytest.raises(OsrankError, match=cause):
        copy_conditions(names)
