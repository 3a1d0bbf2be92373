"""Several frames as one probe, on simulated vectors."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from osrank.core.arrays import lengths_of, unit
from osrank.deciders import Pooling, TargetFpir
from osrank.deciders.calibration import DIVIDED
from osrank.deciders.pooling import CAUTIOUS_SHIFT, StrangerRise, with_maps
from osrank.deciders.vetting import FEW_FRAMES
from osrank.embedding import crop_maps
from osrank.search import Enrolled, Searches
from tests.deciders.worlds import World, calibrated, through_a_file

WIDTH, TRAITS = 128, 56


class Crowd:
    """People differ in fewer directions than photos do, so pooling lifts strangers' scores."""

    def __init__(self, subjects=200, photos=4, seed=0):
        self.random = np.random.default_rng(seed)
        self.enrolled = self.people(subjects)
        vectors = self.frames(self.enrolled, photos).reshape(-1, WIDTH)
        lengths = {"original": lengths_of(vectors)}
        self.gallery = Enrolled(unit(vectors), np.full(subjects, photos), lengths=lengths)
        self.pooling = Pooling.of(self.gallery, np.ones(subjects, bool))

    def people(self, count):
        return np.pad(unit(self.random.normal(size=(count, TRAITS))), [(0, 0), (0, WIDTH - TRAITS)])

    def frames(self, people, count, noise=0.75):
        noises = unit(self.random.normal(size=(len(people), count, WIDTH)))
        return 20 * unit(people[:, None] + noise * noises)

    def searches(self, frames):
        count, size, _ = frames.shape
        probes = self.pooling.probes(self.gallery, frames.reshape(-1, WIDTH), [size] * count)
        return Searches(probes, np.arange(count), np.zeros(count, bool))


@pytest.fixture
def crowd():
    return Crowd()


@pytest.mark.parametrize(("name", "photos"), [("adapted", 4), ("nac", 4), ("cosine", 1)])
def test_the_rate_holds_for_sets_where_a_single_photos_threshold_breaks_it(name, photos):
    rates = []
    for seed in range(3):
        crowd = Crowd(photos=photos, seed=seed)
        decider = calibrated(name, crowd.gallery, fpir=0.02)
        searches = crowd.searches(crowd.frames(crowd.people(700), 8))
        made = decider.decide(searches)
        naive = decider.decide(Searches.non_mated(crowd.gallery, searches.probes.vectors))
        rates.append([made.accepted.mean(), naive.accepted.mean()])
        decided = ~np.isnan(made.threshold)
        assert (made.accepted == (made.stranger_share <= 0.02))[decided].all()
    allowed_for, ignored = np.mean(rates, axis=0)
    assert allowed_for < 0.03 < 0.04 < ignored


def test_pooling_finds_blurred_mates_whom_single_frames_miss():
    world = World()
    gallery = world.enrol([4] * 200)
    decider, pooling = calibrated("adapted", gallery), Pooling.of(gallery, np.ones(200, bool))
    missed = []
    for size in (1, 6):
        frames = world.photos(world.people.repeat(size, axis=0))["blur"]
        probes = pooling.probes(gallery, frames, [size] * 200, np.arange(200))
        made = decider.decide(Searches(probes, np.arange(200), np.ones(200, bool)))
        missed.append(np.mean(~made.accepted | (made.hits.mate_rank > 1)))
    assert missed[1] < missed[0] / 2, missed


def test_copies_of_a_frame_are_decided_as_that_frame(crowd):
    decider = calibrated("adapted", crowd.gallery)
    frames = crowd.frames(np.vstack([crowd.enrolled[:20], crowd.people(20)]), 1)
    alone = decider.decide(Searches.non_mated(crowd.gallery, unit(frames[:, 0])))
    copied = decider.decide(crowd.searches(frames.repeat(30, axis=1)))
    np.testing.assert_array_equal(copied.threshold, alone.threshold)
    np.testing.assert_allclose(copied.hits.score, alone.hits.score, atol=1e-5)


def test_the_threshold_rises_with_different_frames_and_survives_saving(crowd):
    decider, frames = calibrated("adapted", crowd.gallery), crowd.frames(crowd.people(1), 8)
    resumed = TargetFpir().resume(decider.scorer, crowd.gallery, through_a_file(decider.state()))
    sets = [crowd.searches(frames[:, :size]) for size in (1, 2, 4, 8)]
    limits = [decider.decide(each).threshold[0] for each in sets]
    assert (np.diff(limits) > 0).all()
    assert [resumed.decide(each).threshold[0] for each in sets] == limits


def test_weights_follow_quality_and_near_copies_share_one(crowd):
    first, second, third = crowd.frames(crowd.people(1), 3)[0]
    burst = [20 * unit(third + 0.1 * crowd.random.normal(size=WIDTH)) for _ in range(5)]
    frames = np.array([first, second * np.exp(-0.4), *burst], np.float32)
    probes = crowd.searches(frames[None]).probes
    weights = np.array([1, np.exp(-3 * 0.4), *[1 / 5] * 5])
    mean = np.average(frames / np.linalg.norm(frames, axis=1)[:, None], axis=0, weights=weights)
    np.testing.assert_allclose(probes.weight, weights / weights.sum(), atol=1e-5)
    np.testing.assert_allclose(probes.vectors[0], mean / np.linalg.norm(mean), atol=1e-5)
    np.testing.assert_allclose(probes.gain, 1 / np.linalg.norm(mean) - 1, atol=1e-5)


def test_unreadable_frames_have_no_vote_unless_there_are_no_others(crowd):
    crowd.pooling = replace(crowd.pooling, has_matcher=True)
    good, wrecks = crowd.frames(crowd.people(1), 1), crowd.frames(crowd.people(1), 3) / 10
    mixed = crowd.searches(np.hstack([wrecks, good])).probes
    assert (mixed.unreadable.tolist(), mixed.weight.tolist()) == ([1, 1, 1, 0], [0, 0, 0, 1])
    assert not crowd.searches(wrecks).probes.unreadable.any()


def test_a_frame_that_is_set_aside_does_not_dilute_a_sets_map(crowd):
    frames = np.hstack([crowd.frames(crowd.enrolled[:2], 3), crowd.frames(crowd.enrolled[2:4], 2)])
    marks = np.repeat([1, 0, 2, 0], [3, 2, 3, 2])[:, None] * np.ones(crop_maps.WIDTH)
    probes = with_maps(crowd.searches(frames).probes, [5, 5], marks.__getitem__)
    np.testing.assert_allclose(probes.maps(np.array([1, 0, 1])), marks[[5, 0, 5]], atol=1e-6)


def test_a_templates_map_is_the_mean_of_its_images(crowd):
    maps = crowd.random.normal(size=(4, crop_maps.WIDTH))
    plain = Searches.non_mated(crowd.gallery, crowd.people(3)).probes
    found = with_maps(plain, [1, 0, 3], maps.__getitem__).maps(np.arange(3))
    np.testing.assert_allclose(found, [maps[0], 0 * maps[0], maps[1:].mean(axis=0)], atol=1e-6)


def test_an_enrolled_intruder_gives_no_stranger_a_name(crowd):
    decider = calibrated("adapted", crowd.gallery)
    frames = np.hstack([crowd.frames(crowd.people(200), 2), crowd.frames(crowd.enrolled, 1)])
    searches = crowd.searches(frames)
    aside, made = searches.probes.someone_else.reshape(-1, 3), decider.decide(searches)
    assert (aside[:, 2].mean() > 0.9, aside[:, :2].any()) == (True, False)
    assert made.accepted.mean() <= 0.025


def test_two_people_in_as_many_frames_are_undecided(crowd):
    decider, stranger = calibrated("adapted", crowd.gallery), -crowd.enrolled[:1]
    other = unit(crowd.people(1) - (crowd.people(1) @ crowd.enrolled[0]) * crowd.enrolled[0])
    for second in (stranger, other):
        frames = np.hstack([crowd.frames(crowd.enrolled[:1], 2), crowd.frames(second, 2)])
        made = decider.decide(crowd.searches(frames))
        assert (made.accepted[0], made.doubt[0]) == (False, DIVIDED)


def test_one_frame_cannot_carry_a_set_that_seems_one_person(crowd):
    decider, shared = calibrated("cosine", crowd.gallery), np.eye(WIDTH)[-1]
    mate, stranger = crowd.enrolled[:1], np.eye(WIDTH)[None, -2]
    others = crowd.frames(unit(stranger + shared), 2) / 2  # the same damage makes all three alike
    made = decider.decide(crowd.searches(np.hstack([crowd.frames(mate + shared, 1, 0), others])))
    assert (made.accepted[0], made.doubt[0]) == (False, FEW_FRAMES)


def test_sets_are_pooled_apart_in_any_order_and_may_be_empty(crowd):
    frames = crowd.frames(crowd.people(2), 3)
    probes = crowd.pooling.probes(crowd.gallery, frames.reshape(-1, WIDTH), [3, 0, 3])
    apart = [crowd.searches(each[None, ::-1]).probes.vectors[0] for each in frames]
    np.testing.assert_allclose(probes.vectors, [apart[0], np.zeros(WIDTH), apart[1]], atol=1e-6)


def test_the_measured_shift_is_the_true_one_or_else_cautious():
    single = np.random.default_rng(0).normal(size=5000)
    rise = StrangerRise.measured(np.exp(single), np.exp(single + 0.3), np.full(5000, 0.25))
    assert rise.shift == pytest.approx(1.2, abs=0.03)
    assert StrangerRise.measured(single[:0], single[:0], single[:0]).shift == CAUTIOUS_SHIFT


@given(st.floats(1e-4, 0.3), st.floats(0.001, 0.5), st.floats(0, 3))
def test_rates_convert_as_a_shifted_and_widened_normal_curve(rate, gain, shift):
    rise = StrangerRise(shift)
    single = rise.rate_for_singles(rate, gain)
    sets = norm(loc=shift * gain, scale=1 + gain / 2)
    assert sets.sf(norm.isf(single)) == pytest.approx(rate, rel=1e-4)
    assert rise.rate_for_sets(single, gain) == pytest.approx(rate, rel=1e-4)
