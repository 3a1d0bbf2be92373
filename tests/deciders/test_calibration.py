"""Thresholds from the gallery alone, on simulated faces."""

import subprocess
import sys
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.arrays import unit
from osrank.deciders import Decider, TargetFpir
from osrank.deciders.calibration import TOO_FEW, TWO_ALIKE, UNRECOGNISABLE
from osrank.deciders.impostors import StrangerLogOdds, StrangerScores, choose_impostors
from osrank.search import Searches
from tests.deciders.worlds import (
    CONDITIONS,
    MLP,
    World,
    ask,
    calibrated,
    counted_threshold,
    through_a_file,
    training_on,
)

SCORERS = ("adapted", "max_score", "cosine", "nac")
GALLERIES = {
    "25 of four": [4] * 25,
    "ones": [1] * 100,
    "twos": [2] * 50,
    "thirties": [30] * 25,
    "mixed": [1, 2, 4, 30] * 15,
}


@pytest.mark.parametrize("sizes", GALLERIES.values(), ids=GALLERIES)
@pytest.mark.parametrize("name", SCORERS)
def test_the_smallest_galleries_hold_the_target_on_average(name, sizes):
    rates = []
    for seed in range(25):
        world = World(seed)
        gallery, strangers = world.enrol(sizes), world.strangers(500)
        decider = calibrated(name, gallery)
        conditions = CONDITIONS if name == "adapted" else CONDITIONS[:1]
        rates.append([ask(decider, gallery, strangers[c]).accepted.mean() for c in conditions])
    assert 0.001 < np.mean(rates) <= 0.011
    assert np.mean(rates, axis=0).max() <= 0.013


def test_a_large_gallery_meets_any_target_without_refitting():
    world = World()
    gallery, strangers = world.enrol([4] * 600), world.strangers(5000)
    decider = calibrated("adapted", gallery)
    for condition, vectors in strangers.items():
        for fpir in (0.01, 0.1):
            made = ask(decider, gallery, vectors, fpir)
            assert made.accepted.mean() == pytest.approx(fpir, rel=0.5)
            decided = ~np.isnan(made.threshold)
            np.testing.assert_array_equal(made.accepted, decided & (made.stranger_share <= fpir))
        assert np.nanmean(made.stranger_share) == pytest.approx(0.5, abs=0.03)
        assert made.condition.count(condition) > 4500


def test_a_group_of_look_alikes_keeps_the_target_only_if_groups_are_known():
    world = World()
    centre = world.noise(1)
    people = np.vstack([world.noise(100) + centre, world.noise(700)])
    gallery = world.enrol([4] * 800, people, groups=["alike"] * 100 + ["rest"] * 700)
    alike, rest = world.photos(world.noise(4000) + centre), world.strangers(4000)
    known, unknown = (calibrated("cosine", g) for g in (gallery, replace(gallery, groups=())))
    assert ask(unknown, gallery, alike["original"]).accepted.mean() > 0.03
    assert 0.001 < ask(known, gallery, alike["original"]).accepted.mean() < 0.018
    assert ask(known, gallery, rest["original"]).accepted.mean() < 0.01


def test_tiny_and_unnamed_groups_are_still_decided():
    world = World()
    gallery = world.enrol([4] * 30, groups=["a"] * 20 + ["b"] * 6 + ["c"] + [""] * 3)
    made = ask(calibrated("adapted", gallery), gallery, world.photos(world.people)["original"])
    assert np.isfinite(made.threshold).all()
    assert made.accepted.mean() > 0.7


@pytest.mark.parametrize("name", SCORERS)
@pytest.mark.parametrize(
    ("sizes", "faces"), [([4] * 24, 96), ([30] * 10, 40), ([1, 1], 2), ([5], 0), ([1], 0)]
)
def test_too_strict_a_target_is_undecided_and_the_gallery_gives_its_lowest_rate(name, sizes, faces):
    world = World()
    gallery = world.enrol(sizes)
    decider, probes = calibrated(name, gallery), world.photos(world.people)["original"]
    made = ask(decider, gallery, probes, 0.009)
    assert np.isnan(made.threshold).all()
    assert set(made.doubt) == {TOO_FEW}
    assert decider.lowest_fpir == 1 / (faces + 1)
    if faces:
        assert not any(ask(decider, gallery, probes, decider.lowest_fpir).doubt)


@pytest.mark.parametrize("name", SCORERS)
@pytest.mark.parametrize("sizes", [[4, 4], [4] * 5, [1] * 8, [4] * 24, [2] * 40])
def test_a_small_gallery_decides_clear_cases_and_gives_no_share(name, sizes):
    rates = []
    for seed in range(20):
        world = World(seed)
        gallery = world.enrol(sizes)
        decider = calibrated(name, gallery)
        made = ask(decider, gallery, world.strangers(500)["original"])
        assert made.extrapolated.all()
        assert np.isnan(made.stranger_share).all()
        twins = ask(decider, gallery, unit(world.people))
        rates.append([made.accepted.mean(), np.isnan(made.threshold).mean(), twins.accepted.mean()])
    accepted, undecided, named = np.mean(rates, axis=0)
    assert (accepted < 0.01, undecided < 0.1, named > 0.9) == (True, True, True)


@pytest.mark.parametrize("name", ["adapted", "cosine"])
def test_a_small_gallery_names_nobody_who_is_as_like_two_subjects(name):
    world = World()
    gallery = world.enrol([4] * 6)
    decider, (first, second) = calibrated(name, gallery), gallery.prototypes[:2]
    made = ask(decider, gallery, unit(np.array([first + 0.95 * second, first + 0.4 * second])))
    assert (made.doubt, made.accepted.tolist()) == ([TWO_ALIKE, ""], [False, True])
    without_second = Searches.non_mated(gallery, unit(first + 0.95 * second)[None], np.array([1]))
    assert decider.decide(without_second).accepted.all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [2, 3, 6, 30])
def test_searches_that_are_all_refused_still_give_a_finite_threshold(count):
    gallery = World().enrol([1] * count)
    decider = calibrated("cosine", gallery)
    decider.trials.refused[:] = True
    assert np.isfinite(ask(decider, gallery, gallery.vectors, 0.4).threshold).all()


def test_nothing_is_extrapolated_for_subjects_that_the_network_was_tuned_on():
    world = World()
    gallery = world.enrol([4] * 10)
    decider = calibrated("adapted", gallery, unseen=np.arange(10) < 3)
    assert set(ask(decider, gallery, unit(world.people)).doubt) == {TOO_FEW}


@pytest.mark.parametrize("sizes", [[1], [4], [4, 1], [4] * 5])
def test_true_strangers_calibrate_a_tiny_gallery(sizes):
    world = World()
    gallery = world.enrol(sizes)
    decider = calibrated("adapted", gallery, strangers=world.strangers(1000))
    for vectors in world.strangers(4000).values():
        assert ask(decider, gallery, vectors).accepted.mean() < 0.02
    mates = world.photos(np.repeat(world.people, 50, axis=0))["original"]
    assert ask(decider, gallery, mates).accepted.mean() > 0.9


def test_clean_strangers_calibrate_only_clean_probes():
    world = World()
    gallery, clean = world.enrol([4] * 10), {"original": world.strangers(500)["original"]}
    decider = calibrated("adapted", gallery, strangers=clean)
    made = ask(decider, gallery, np.vstack(list(world.strangers(30).values())))
    assert made.extrapolated.tolist() == [each != "original" for each in made.condition]
    assert decider.lowest_fpir == 1 / 41


def test_only_training_subjects_that_no_network_saw_stand_in():
    gallery = World().enrol([4] * 60)
    decider = calibrated("cosine", gallery, subjects=np.arange(60) < 40, unseen=np.arange(60) >= 30)
    scores = gallery.vectors[120:160] @ gallery.prototypes.T
    scores[np.arange(40), gallery.subject_of[120:160]] = -1
    np.testing.assert_allclose(decider.trials.score, scores.max(axis=1), atol=1e-6)


@pytest.mark.parametrize(("fpir", "faces"), [(0.1, 200), (0.01, 2000), (0.001, 4000)])
def test_the_sample_grows_with_the_target_and_spreads_over_subjects_and_groups(fpir, faces):
    gallery = World().enrol([6] * 1000, groups=["few"] * 25 + ["many"] * 975)
    training, usable = training_on(gallery, fpir=fpir), np.ones(6000, bool)
    own = choose_impostors(training, ["original"], usable).true_subject
    assert len(own) == faces
    assert np.bincount(own, minlength=1000)[:25].tolist() == [4] * 25
    assert np.ptp(np.bincount(own, minlength=1000)[25:]) <= 1
    np.testing.assert_array_equal(
        choose_impostors(training, ["original"], usable).true_subject, own
    )


@given(st.integers(0, 999), st.integers(1, 400), st.floats(0.003, 0.9), st.integers(1, 5))
def test_the_threshold_is_where_the_share_falls_to_the_target(seed, count, fpir, methods):
    random = np.random.default_rng(seed)
    scores, method = random.normal(size=count).round(2), random.integers(methods, size=count)
    by_method = [StrangerLogOdds(scores, method == each, methods) for each in range(methods)]
    for strangers in (StrangerScores(scores), *by_method):
        below, above = strangers.share(strangers.threshold(fpir) + np.array([-1e-6, 1e-6]))
        assert above <= fpir < below
    assert not StrangerScores(scores).threshold(fpir) < counted_threshold(scores, fpir)
    thresholds = np.array([each.threshold(fpir) for each in by_method])
    assert (scores >= thresholds[method]).mean() <= fpir


def test_a_face_like_a_wreck_or_past_every_enrolled_drift_is_undecided():
    world = World()
    gallery, wreck = world.enrol([4] * 100), unit(world.noise(1))
    person = world.people[:1]
    probes = unit(np.vstack([person, person + 8 * wreck, person + 20 * world.drifts["blur"]]))
    assert ask(calibrated("adapted", gallery), gallery, probes[:2]).accepted.all()
    made = ask(calibrated("adapted", gallery, unrecognisable=wreck), gallery, probes)
    assert made.doubt == ["", UNRECOGNISABLE, UNRECOGNISABLE]
    assert made.accepted.tolist() == [True, False, False]
    assert np.isnan(made.stranger_share[1])


@pytest.mark.parametrize("name", [*SCORERS, "rank_mlp"])
def test_a_restored_decider_answers_the_same_without_the_copies(name):
    world = World()
    gallery = world.enrol([1, 2, 4, 7] * 80, groups=["a", "b"] * 160)
    first = calibrated(name, gallery, unrecognisable=unit(world.noise(3)))
    scorer, bare = Decider.option(name, mlp=MLP).scorer, replace(gallery, copies={})
    second = TargetFpir().resume(scorer, bare, through_a_file(first.state()))
    probes = np.vstack(list(world.photos(world.people).values()))
    made = ask(second, bare, probes)
    np.testing.assert_equal(astuple(made), astuple(ask(first, gallery, probes)))
    assert 0 < made.accepted.mean() < 1
    assert ask(second, bare, probes[:0]).doubt == []


def test_deciding_imports_no_heavy_library():
    code = "import sys, osrank.deciders; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy", "sklearn", "lightning"} & set(loaded)
