"""What holds for every decider, and each baseline against a plain oracle."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from osrank.core.arrays import unit
from osrank.core.options import HOME
from osrank.deciders import Circumstances, Decider
from osrank.deciders.contract import FitData
from osrank.search.enrolled import Enrolled
from osrank.search.searches import Probes, Searches
from tests.deciders.worlds import labelled_searches

SUBJECTS, TRAINED_ON = 200, 160
SETTINGS = {"false_match_rate": 1e-3, "mlp": {"folds": 3}}
NAMES = sorted(path.stem for path in HOME.glob("conf/decider/*.yaml"))
NAMES.remove("rank_mlp_tuned")  # it trains for long; tests/parts checks it with fewer steps


def study(test_noise_seed=1):
    """Simulated searches as Bhatta et al. make them; the argument changes only the test probes."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(SUBJECTS, 64))
    vectors = unit(np.repeat(centres, 4, axis=0) + 0.8 * random.normal(size=(4 * SUBJECTS, 64)))
    noise = random.normal(size=centres.shape)
    noise[TRAINED_ON:] = np.random.default_rng(test_noise_seed).normal(size=(40, 64))
    gallery = Enrolled(vectors, np.full(SUBJECTS, 4), fused=vectors[::4])
    probes = Probes(gallery, unit(centres + 0.8 * noise), np.arange(SUBJECTS))
    searches = Searches(probes, np.arange(2 * SUBJECTS) // 2, np.arange(2 * SUBJECTS) % 2 == 0)
    rows, subjects = searches.probe < TRAINED_ON, np.arange(SUBJECTS) < TRAINED_ON
    training = FitData(
        gallery, subjects, subjects, 0.02, 0, labelled_searches(searches.select(rows))
    )
    return training, searches.select(~rows)


def fitted(name, training, settings=SETTINGS):
    return Decider.option(name, **settings).fit(training)


@pytest.mark.parametrize("name", NAMES)
def test_a_decider_tells_in_from_out_and_never_learns_from_test_probes(name):
    training, test = study()
    decider = fitted(name, training)
    decisions = decider.decide(test)
    hits, own = decisions.hits, test.probes.true_subject[test.probe]
    assert (decisions.accepted == test.mated).mean() > 0.7
    assert (hits.subject != own)[~test.mated].all()
    assert ((hits.subject == own) == (hits.mate_rank == 1)).all()

    alone = decider.decide(test.select(np.arange(len(own)) == 5))
    assert alone.hits.score[0] == pytest.approx(hits.score[5], rel=1e-6)  # BLAS rounds by batch
    assert alone.threshold[0] == decisions.threshold[5]

    other = fitted(name, study(test_noise_seed=2)[0]).decide(test)
    np.testing.assert_array_equal(other.hits.score, hits.score)
    np.testing.assert_array_equal(other.threshold, decisions.threshold)


@pytest.mark.parametrize(("name", "images"), [("max_score", 4), ("fusion", 1)])
def test_the_papers_threshold_gives_its_false_match_rate_on_training_pairs(name, images):
    training, test = study()
    gallery = training.gallery
    references = (gallery.vectors if images == 4 else gallery.prototypes)[: TRAINED_ON * images]
    scores = (test.probes.vectors[:TRAINED_ON] @ references.T).astype(float)
    impostors = scores[np.arange(TRAINED_ON)[:, None] != np.arange(len(references)) // images]
    threshold = fitted(name, training).threshold
    assert threshold == pytest.approx(np.sort(impostors)[::-1][len(impostors) // 1000], abs=1e-6)


def test_too_few_pairs_for_the_rate_give_no_threshold():
    training, test = study()
    strict = SETTINGS | {"false_match_rate": 1e-6}
    decisions = fitted("max_score", training, strict).decide(test)
    assert np.isnan(decisions.threshold).all()
    assert not decisions.accepted.any()


@pytest.mark.parametrize(("name", "centre"), [("mean", np.mean), ("median", np.median)])
def test_the_statistical_classifiers_pick_the_nearer_centre(name, centre):
    training, test = study()
    ranks, labels = training.training.searches.ranks, training.training.mated
    centres = [centre(ranks[labels == mated], axis=0) for mated in (False, True)]
    expected = cdist(test.ranks, centres).argmin(axis=1) == 1
    assert list(fitted(name, training).decide(test).accepted) == list(expected)


def test_adapted_ignores_the_held_out_subjects_images_when_it_finds_its_means():
    training, test = study()
    vectors = training.gallery.vectors.copy()
    vectors[4 * TRAINED_ON :] = vectors[4 * TRAINED_ON :][:, ::-1]
    gallery = Enrolled(vectors, training.gallery.sizes)
    rows = Searches(test.probes, np.arange(TRAINED_ON), np.ones(TRAINED_ON, bool))
    moved = replace(rows, probes=Probes(gallery, rows.probes.vectors, rows.probes.true_subject))
    before = fitted("adapted", training).decide(rows).hits
    after = fitted("adapted", replace(training, gallery=gallery)).decide(moved).hits
    np.testing.assert_array_equal(after.score, before.score)


def test_a_decider_that_needs_labels_is_refused_without_them():
    for name in NAMES:
        obstacle = Decider.option(name).obstacle(Circumstances(fuses=True)) or ""
        assert ("protocol=inout" in obstacle) == (
            name.endswith("_tuned") or name in ("mean", "median")
        )
