"""Oddness on simulated crop maps, whose subjects differ a little and whose poses differ much."""

import numpy as np
import pytest

from osrank.deciders.oddness import Oddness
from osrank.embedding.crop_maps import COLOUR, SHADING, WIDTH, mirrored
from osrank.search import Enrolled, Probes, Searches

POSES = np.random.default_rng(0).normal(0, 0.08, (3, WIDTH))


def maps(subjects, seed=1, turning=1):
    random = np.random.default_rng(seed)
    own = random.normal(0, 0.08, (subjects, 1, WIDTH))
    poses = random.normal(0, turning, (subjects, 4, len(POSES))) @ POSES
    return own + poses + random.normal(0, 0.16, poses.shape)


def bend(seed=2):
    return np.random.default_rng(seed).normal(0, 0.25, WIDTH)


def judged(albums, fitted=None):
    held = np.vstack(list(albums)).astype(np.float32)
    gallery = Enrolled(held, np.array([len(album) for album in albums]), maps=held)
    return Oddness.of(gallery, np.ones(len(albums), bool) if fitted is None else fitted)


def odd(albums, fitted=None):
    return judged(albums, fitted).bent


def sticker(place=40, darkness=3):
    mark = np.zeros(WIDTH)
    mark[SHADING][place : place + 4] = -darkness
    return mark


def shared(oddness, make_maps, subjects):
    searches = Searches(Probes(None, None, None, maps=make_maps), np.arange(len(subjects)), None)
    return oddness.shared_marks(searches, np.array(subjects))


@pytest.mark.parametrize("subjects", [2, 5, 30, 700])
@pytest.mark.parametrize("seed", range(3))
def test_a_bent_subject_is_odd_in_a_gallery_of_any_size(subjects, seed):
    albums = maps(subjects, seed, turning=0)
    sound = odd(albums)
    albums[1] += bend(seed + 10)
    assert np.median(sound) < 0.25
    assert odd(albums)[1] > sound.max() + 0.3


def test_a_pose_is_not_odd_though_it_moves_the_edges_as_far():
    albums, turn = maps(60), POSES.sum(axis=0)
    albums[0] += turn * np.linalg.norm(bend()) / np.linalg.norm(turn)
    albums[1] += bend()
    turned, bent = odd(albums)[:2]
    assert turned < bent / 3


def test_people_from_one_camera_do_not_excuse_each_other():
    albums = maps(40)
    albums[::4] += bend()
    found = odd(albums)
    assert found[::4].min() > np.delete(found, np.s_[::4]).max() + 0.3


@pytest.mark.parametrize("copies", [1, 6])
def test_one_photo_or_a_burst_of_it_is_not_odd_among_fuller_albums(copies):
    albums = list(maps(80))
    albums[:20] = [album[:1].repeat(copies, axis=0) for album in albums[:20]]
    assert odd(albums)[:20].mean() < 0.1


def test_a_single_photo_in_a_small_gallery_is_given_leeway(monkeypatch):
    small, large, full = maps(5)[:, :1], maps(60)[:, :1], maps(5)
    for albums in (small, large, full):
        albums[1] += 2 * bend()
    given = [odd(albums)[1] for albums in (small, large, full)]
    monkeypatch.setattr("osrank.deciders.oddness.LEEWAY", (0, 0))
    without = [odd(albums)[1] for albums in (small, large, full)]
    assert np.subtract(without, given) == pytest.approx([np.log(1.9), 0, 0])


def test_a_gallery_that_is_all_varied_sets_its_own_level():
    assert np.median(odd(2 * maps(100))) == 0


def test_only_the_subjects_to_fit_on_say_what_is_usual():
    albums, fitted = maps(40), np.arange(40) < 20
    before = odd(albums, fitted)
    albums[21:] += bend()
    after = odd(albums, fitted)
    np.testing.assert_allclose(after[:21], before[:21], atol=1e-5)
    assert after[21:].min() > 0.6


def test_mirroring_every_photo_changes_nothing():
    albums = maps(30)
    albums[3] += bend()
    np.testing.assert_allclose(odd([mirrored(each) for each in albums]), odd(albums), atol=1e-4)


def test_photos_without_a_map_are_passed_over():
    albums = maps(30)
    albums[3] += bend()
    expected = odd([albums[1, :2], *albums[2:]])
    albums[0], albums[1, 2:] = np.nan, np.nan
    np.testing.assert_allclose(odd(albums), [0, *expected], atol=1e-5)


@pytest.mark.parametrize("albums", [np.zeros((5, 2, WIDTH)), maps(1), maps(3) * np.nan])
def test_nobody_is_odd_where_nothing_can_be_compared(albums):
    assert not odd(albums).any()


@pytest.mark.parametrize("subjects", [2, 30])
@pytest.mark.parametrize("photos", [1, 4])
@pytest.mark.parametrize("darkness", [4, 30])
def test_a_mark_counts_only_against_a_probe_that_has_it_too(subjects, photos, darkness):
    albums, probes = maps(subjects)[:, :photos], maps(4, seed=5)[:, 0]
    albums[1] += sticker(darkness=darkness)
    probes[:2] += sticker(darkness=darkness)
    probes[2] += sticker(place=100)
    found = shared(judged(albums), lambda rows: probes[rows], [1, 0, 1, 1])
    assert found == pytest.approx([0.9, 0, 0, 0], abs=0.15)


def test_a_patch_of_colour_counts_for_less_than_a_mark_in_the_shading():
    albums, probes = maps(30), maps(2, seed=5)[:, 0]
    for faces in (albums[7], probes[:1]):
        faces[:, COLOUR][:, :8] += 2
    assert shared(judged(albums), lambda rows: probes[rows], [7, 7]).tolist() == [0.7, 0]


def test_a_probe_without_a_map_may_have_any_mark():
    albums = maps(30)
    albums[7] += sticker()
    for make in (None, lambda rows: np.full((len(rows), WIDTH), np.nan)):
        assert shared(judged(albums), make, [7, 8]).tolist() == [0.9, 0]


def test_no_probe_is_mapped_for_an_unmarked_subject():
    albums = maps(30)
    albums[7] += sticker()
    assert not shared(judged(albums), pytest.fail, [6, 8]).any()
