"""Turned and far faces, through a gallery."""

import numpy as np
import pytest
from PIL import Image

from osrank import Gallery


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
