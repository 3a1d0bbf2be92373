"""Turned and far faces, through a gallery and a sweep's cache."""

import shutil

import numpy as np
import pytest
from PIL import Image

from osrank import Gallery
from osrank.align import Box
from osrank.core.records import Sample
from osrank.embedding.embedder import find_faces
from osrank.embedding.locating import Locator
from osrank.files.images import BytesImage


@pytest.fixture(scope="module")
def thirty(cases, networks, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("thirty") / "gallery", **networks)
    gallery.enrol(cases / "thirty", face="central")
    return gallery


def owner(answer):
    """LFW's files are named after their subjects."""
    return answer.probe.rpartition("/")[2].rpartition("_")[0]


@pytest.mark.parametrize("angle", [30, 45, 90, 180])
def test_tilted_mates_are_named(thirty, cases, angle):
    answers = thirty.identify(cases / f"tilted_{angle}", face="central")
    assert len(answers) == 30
    assert sum(each.subject == owner(each) for each in answers) >= 28
    assert all(each.subject in (None, owner(each)) for each in answers)


@pytest.mark.parametrize("quarters", [0, 1, 2])
def test_far_faces_are_answered_beside_a_near_one(thirty, cases, albums, quarters):
    scene = np.rot90(np.array(Image.open(cases / "near_and_far.jpg")), quarters)
    answers = thirty.identify(scene if quarters else cases / "near_and_far.jpg")
    names = list(albums)
    assert sorted(each.candidates[0].subject for each in answers) == [*names[:12], names[20]]


def test_a_newcomer_enrolled_upside_down_is_named_and_draws_no_strangers(
    thirty, cases, albums, tmp_path
):
    gallery = Gallery(shutil.copytree(thirty.folder, tmp_path / "gallery"))
    assert gallery.enrol(cases / "newcomer_upside_down", face="central").added == 4
    upright = list(albums.values())[102][4]
    assert gallery.identify(upright, face="central")[0].subject == "New"
    strangers = sorted((cases / "strangers_upside_down").iterdir())[:60]
    assert sum(bool(each.subject) for each in gallery.identify(*strangers, face="central")) <= 2


def test_a_far_face_in_the_middle_does_not_keep_a_photo_from_enrolment(albums, networks, tmp_path):
    near, far = (Image.open(album[4]) for album in list(albums.values())[:2])
    photo = Image.new("RGB", (3000, 2000), "grey")
    photo.paste(near.resize((1000, 1000)), (100, 500))
    photo.paste(far.resize((90, 90)), (1455, 955))
    gallery = Gallery(tmp_path / "gallery", **networks)
    assert gallery.enrol(np.array(photo), subject="near").added == 1
    scores = [each.candidates[0].score for each in gallery.identify(np.array(photo))]
    assert [score > 0.9 for score in scores] == [True, False]


def test_a_sweep_cuts_a_turned_face_as_a_gallery_does(cases, networks, empty_cache):
    aligner = Box(weights=networks["align"].weights)
    sample = Sample("photo", "", BytesImage(min((cases / "tilted_90").iterdir()).read_bytes()))
    image, [face], _ = find_faces(aligner, sample.image.read(), sample, "central")
    assert face.turn == pytest.approx(-90, abs=20)
    for locator in (Locator(aligner), Locator(aligner)):  # the second reads the cache
        [located] = locator.locate([sample])
        assert np.array_equal(locator.crop(sample, located), aligner.crop(image, face))
