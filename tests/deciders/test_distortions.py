"""The subspace of distortions, on drawn pictures, simulated vectors and real bent photos."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from osrank import Gallery
from osrank.core.arrays import unit
from osrank.deciders.distortions import (
    FACES,
    KINDS,
    Distortions,
    distorted_pictures,
    distortion_directions,
)
from osrank.search import Enrolled
from tests.commands import in_process

PICTURES = FACES * (1 + KINDS)


def test_one_crop_is_bent_in_as_many_ways_as_many_crops_and_always_alike():
    crop = np.random.default_rng(0).integers(256, size=(112, 112, 3), dtype=np.uint8)
    pictures = distorted_pictures([crop])
    assert len(pictures) == PICTURES < 250
    assert len({each.tobytes() for each in pictures}) > 0.7 * PICTURES
    assert np.array_equal(pictures, distorted_pictures([crop] * FACES))


@pytest.mark.parametrize("width", [32, 128, 512])
def test_the_directions_span_what_distortions_add_and_little_of_a_face(width):
    random = np.random.default_rng(0)
    shapes = unit(random.normal(size=(4, width)))
    faces = unit(random.normal(size=(FACES, 1, width)))
    added = random.normal(0, 0.3, (FACES, KINDS, 4)) @ shapes
    noise = 0.3 * unit(random.normal(size=added.shape))
    vectors = np.hstack([faces, faces + added + noise]).reshape(PICTURES, width)
    directions = distortion_directions(vectors.astype(np.float32))
    others = unit(random.normal(size=(100, width)))
    assert np.square(shapes @ directions.T).sum(axis=1).min() > 0.85
    assert np.square(others @ directions.T).sum(axis=1).mean() < 8 / width + 0.05


def test_a_matcher_that_ignores_distortions_gives_no_directions():
    assert not distortion_directions(np.ones((PICTURES, 16), np.float32)).any()


@pytest.mark.parametrize("width", [128, 512])
def test_a_bend_that_all_subjects_have_does_not_pass_for_ordinary(width):
    random, directions = np.random.default_rng(0), np.eye(16, width, dtype=np.float32)

    def beyond(bend):
        faces = unit(unit(random.normal(size=(400, width))) + bend * directions[0])
        gallery, signs = Enrolled(faces[:200], np.ones(200, int)), np.zeros((200, 3), np.float32)
        found = Distortions.of(gallery, np.ones(200, bool), signs, directions)
        return found.beyond_ordinary(found.joint_share(faces[200:], np.arange(200))).mean()

    assert -0.05 < beyond(0) < 0
    assert beyond(0.7) > 0.2


def in_a_funhouse_mirror(photo):
    rows, columns = np.mgrid[:250, :250].astype(np.float32)
    x = columns + 6 * np.sin((columns - 125) / 13) * np.cos((rows - 50) / 18)
    return cv2.remap(np.array(Image.open(photo)), x, rows + 6 * np.sin((rows - 50) / 14), 1)


@pytest.mark.slow
@pytest.mark.parametrize(("others", "size"), [(30, 4), (1, 2), (4, 1)])
def test_a_newcomer_in_a_funhouse_mirror_attracts_no_strangers(
    shared, cases, tmp_path, others, size
):
    for folder in sorted((cases / "thirty").iterdir())[:others]:
        (copies := tmp_path / "others" / folder.name).mkdir(parents=True)
        for photo in sorted(folder.iterdir())[:size]:
            shutil.copy(photo, copies)
    done = in_process(
        *("enrol", tmp_path / "g", tmp_path / "others", "--face", "central", "matcher=onnx"),
        f"matcher.weights={shared}/models/mobilefacenet_ms1m.onnx",
        f"align.weights={shared}/models/face_detection_yunet_2023mar.onnx",
    )
    assert done.returncode == 0, done.stderr
    gallery, album = Gallery(tmp_path / "g"), sorted((shared / "lfw/images").iterdir())[120]
    photos = list(map(in_a_funhouse_mirror, sorted(album.iterdir())[:size]))
    assert gallery.enrol(*photos, subject="New", face="central").added == size
    own = [(each.subject, each.rule) for each in gallery.identify(*photos, face="central")]
    named = "New", "calibrated" if others == 30 else "extrapolated"
    assert own.count(named) >= size - 1
    assert set(own) <= {named, (None, "damage")}  # a closer match is asked of them
    strangers = list(map(in_a_funhouse_mirror, sorted((cases / "strangers").iterdir())[:100]))
    for probes in (strangers, [cv2.GaussianBlur(each, (0, 0), 2) for each in strangers]):
        answers = gallery.identify(*probes, face="central")
        assert sum(each.candidates[0].subject == "New" for each in answers if each.candidates) > 50
        assert sum(each.subject is not None for each in answers) <= 3
