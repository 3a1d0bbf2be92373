"""Departures from the average face, on simulated crop maps and on real photos."""

import cv2
import numpy as np
import pytest

from osrank.align import Box, Yunet, largest
from osrank.deciders.average_face import AVERAGE_EDGES, Departures, departures
from osrank.embedding.crop_maps import COLOUR, EDGES, WIDTH, crop_maps, mirrored, symmetric_halves
from osrank.files.images import decode_image
from osrank.search import NOBODY, Enrolled, Probes, Searches


def maps(*shape, seed=0, style=0):
    """Photos that each depart from the average face in a way of their own."""
    average = np.zeros((7, 8, 8))
    average[:2, :, :4] = AVERAGE_EDGES[style] / 100
    average = average.reshape(1, WIDTH) + mirrored(average.reshape(1, WIDTH))
    return average[0] + np.random.default_rng(seed).normal(0, 0.15, (*shape, WIDTH))


def change(part, side=1, size=0.25):
    """To one `part` of a map: symmetric, or opposite on the two sides if `side` is -1."""
    half = np.zeros((1, WIDTH))
    half[:, part] = np.random.default_rng(9).normal(0, size / np.sqrt(2), half[:, part].shape)
    return (half + side * mirrored(half))[0]


def added(albums, probes, subject=0, share=0.0, fitted=None, left_out=None, longer=0.0):
    held, count = np.vstack(list(albums)), 1 if probes is None else len(probes)
    gallery = Enrolled(held, np.array([len(album) for album in albums]), maps=held)
    found = Departures.of(gallery, np.ones(len(albums), bool) if fitted is None else fitted)
    own = np.full(count, NOBODY if left_out is None else subject)
    make = None if probes is None else lambda rows: probes[rows]
    searches = Searches(Probes(gallery, None, own, left_out, maps=make), np.arange(count), None)
    signs = np.full((count, 3), -longer)
    return found.shared(searches, np.full(count, subject), np.full(count, share), signs)


@pytest.mark.parametrize("subjects", [2, 5, 49])
@pytest.mark.parametrize("photos", [1, 4])
@pytest.mark.parametrize("damage", [change(EDGES), change(COLOUR)], ids=["bend", "paint"])
def test_damage_counts_only_where_both_the_probe_and_the_subject_have_it(subjects, photos, damage):
    albums, probes = maps(subjects, photos), maps(40, seed=1)
    albums[0] += damage
    assert added(albums, probes + damage).min() > 0.15
    assert added(albums, probes).mean() < 0.07
    assert added(albums, probes + damage, subject=1).mean() < 0.09


def test_a_turned_head_and_faint_edges_are_no_departure():
    plain = maps(5)
    turned = plain + change(np.s_[:], side=-1)
    np.testing.assert_allclose(departures(turned), departures(plain), atol=1e-9)
    faint = plain.copy()
    faint[:, EDGES] -= maps(4000).mean(axis=0)[EDGES] / 2
    np.testing.assert_allclose(departures(faint), departures(plain), atol=0.005)


def test_box_crops_are_as_ordinary_as_aligned_ones():
    np.testing.assert_allclose(departures(maps(5, style=1)), departures(maps(5)), atol=1e-9)


def test_fewer_subjects_a_larger_share_and_a_longer_vector_ask_for_more():
    def asked(subjects=10, share=0.1, longer=0.0):
        return added(maps(subjects, 4), maps(1, seed=1), share=share, longer=longer).item()

    assert asked(subjects=2) > asked(subjects=5) > asked() > asked(share=0) == 0
    assert asked(longer=5) == asked(longer=0.2) > asked(longer=np.nan) == asked()


def test_a_way_of_cropping_that_everyone_has_counts_for_little():
    cropping, probes = change(EDGES, size=0.13), maps(40, seed=1)
    albums = maps(3, 4) + cropping
    alone = added([albums[0], *maps(2, 4)], probes + cropping).mean()
    assert added(albums, probes + cropping).mean() < alone - 0.07


def test_a_bend_that_everyone_has_still_counts():
    assert added(maps(3, 4) + change(EDGES), maps(9, seed=1) + change(EDGES)).min() > 0.3


def test_two_people_from_one_camera_do_not_excuse_each_other():
    albums, probes = maps(3, 4), maps(9, seed=1) + change(EDGES)
    albums[0] += change(EDGES)
    alone = added(albums, probes)
    albums[1] += change(EDGES)
    np.testing.assert_allclose(added(albums, probes), alone, atol=0.01)


def test_only_the_subjects_to_fit_on_say_what_is_common():
    albums, probes, fitted = maps(60, 2), maps(5, seed=1) + change(EDGES), np.arange(60) < 5
    albums[[0, *range(5, 60)]] += change(EDGES)
    np.testing.assert_allclose(added(albums, probes, fitted=fitted), added(albums[:5], probes))


def test_a_photo_that_is_left_out_shares_nothing_with_itself():
    albums = maps(2, 3)
    albums[0] += change(EDGES, size=0.1)
    without = added([albums[0, 1:], albums[1]], albums[0, :1])
    assert added(albums, albums[0, :1], left_out=np.array([0])) == pytest.approx(without, abs=1e-5)
    assert added(albums, albums[0, :1]) > without + 0.02


def test_a_probe_without_a_map_may_share_everything():
    albums = maps(4, 2)
    albums[0] += change(EDGES)
    whole = added(albums, albums[0].mean(axis=0, keepdims=True))
    for probes in (None, np.full((1, WIDTH), np.nan)):
        assert added(albums, probes) == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize("unmapped", [[0], [0, 1], [0, 1, 2]])
def test_subjects_without_maps_are_judged_by_their_vectors_alone(unmapped):
    albums = maps(3, 2)
    albums[unmapped] = np.nan
    assert added(albums, maps(1), share=0.1) == pytest.approx(1.4 * 0.1 + 0.4 / 3 - 0.14)


def test_a_large_gallery_says_for_itself_what_is_usual():
    albums = maps(50, 1)
    albums[0] += change(EDGES)
    assert not added(albums, albums[0], share=0.3).any()


def test_no_probe_is_mapped_where_its_map_could_not_matter():
    class Unasked(list):
        __getitem__ = pytest.fail

    assert not added(maps(20, 4), Unasked(range(3))).any()


@pytest.mark.slow
@pytest.mark.parametrize(("style", "kind", "border"), [(0, Yunet, 0), (1, Box, 0.5)])
def test_the_table_is_the_mean_of_cfp_and_suits_other_people(shared, style, kind, border):
    """CFP's photos are so tight that a face's box needs a border to lie as it usually does."""
    aligner = kind(weights=shared / "models/face_detection_yunet_2023mar.onnx")

    def mean_edges(pattern, border=0):
        crops = []
        for photo in sorted(shared.glob(pattern)):
            image = decode_image(photo.read_bytes())
            image = cv2.copyMakeBorder(image, *[int(border * len(image))] * 4, cv2.BORDER_REPLICATE)
            if faces := aligner.find(image):
                crops.append(aligner.crop(image, largest(faces)))
        return 100 * symmetric_halves(crop_maps(crops))[:, :2].mean(axis=0)

    table = AVERAGE_EDGES[style]
    np.testing.assert_allclose(mean_edges("cfp/images/*/frontal*", border), table, atol=1)
    assert np.corrcoef(mean_edges("lfw/strangers/*/*").ravel(), table.ravel())[0, 1] > 0.95
