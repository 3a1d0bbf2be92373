import csv
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from osrank.align import yunet
from osrank.align.aligners import load_aligner
from osrank.align.faces import central
from osrank.align.settings import Box, Yunet
from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.files.images import decode_image

JITTER = 3  # pixels; merely moving a photo a little moves YuNet's landmarks by about 2


@pytest.fixture(scope="module")
def weights(shared):
    return shared / "models" / yunet.HUB_FILE


@pytest.fixture(scope="module")
def aligner(weights):
    return load_aligner(Yunet(weights=weights))


@pytest.fixture(scope="module")
def photos(shared):
    """Photos with the landmarks of their central faces."""
    rows = list(csv.reader((shared / "lfw/manifest.csv").read_text().splitlines()))[1::150]
    return [
        (decode_image((shared / "lfw" / path).read_bytes()), np.array(points, float).reshape(5, 2))
        for path, _, *points in rows
    ]


def landmarks(aligner, image):
    return np.reshape(central(aligner.find(image), image.shape).landmarks, (5, 2))


def enlarged(image, times):
    return cv2.resize(image, None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC)


def test_the_central_faces_landmarks(aligner, photos):
    for image, expected in photos:
        np.testing.assert_allclose(landmarks(aligner, image), expected, atol=0.02)


def test_threads_and_changing_sizes_change_nothing(aligner, weights, photos):
    images = [
        image[: 250 - 7 * (i % 5), : 250 - 40 * (i % 3)] for i, (image, _) in enumerate(photos)
    ]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(aligner.find, images))
    assert together == [load_aligner(Yunet(weights=weights)).find(image) for image in images]


@pytest.mark.parametrize("margin", [0, 55], ids=["portrait", "close-up"])
def test_a_phone_sized_photo(aligner, photos, margin):
    errors = []
    for image, expected in photos[:8]:
        found = landmarks(
            aligner, enlarged(image[margin : 250 - margin, margin : 250 - margin], 12)
        )
        errors.append(np.abs(found / 12 + margin - expected).mean())
    assert np.mean(errors) < JITTER


def test_a_far_face_in_a_large_photo(aligner, photos):
    errors = []
    for image, expected in photos[:8]:
        scene = np.full((3000, 4000, 3), 128, np.uint8)
        scene[1400:1650, 1900:2150] = image
        errors.append(np.abs(landmarks(aligner, scene) - (1900, 1400) - expected).mean())
    assert np.mean(errors) < JITTER


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (31, 17), (900, 700)])
def test_a_blank_image_of_any_shape_has_no_face(aligner, shape):
    assert aligner.find(np.full((*shape, 3), 90, np.uint8)) == []


def test_box_and_template_share_detections_but_not_crops(aligner, weights, photos):
    box, wide = (load_aligner(Box(weights=weights, margin=margin)) for margin in (0.1, 0.3))
    strict = load_aligner(Yunet(weights=weights, threshold=0.9))
    assert aligner.finding == box.finding == wide.finding != strict.finding
    assert len({each.fingerprint for each in (aligner, box, wide, strict)}) == 4
    image = photos[0][0]
    assert box.crop(image, box.find(image)[0]).shape == (224, 224, 3)


def test_the_hub_is_asked_late_and_for_the_known_hash(aligner, weights, photos, monkeypatch):
    asked = []
    monkeypatch.setattr(yunet, "hub_file", lambda *request: asked.append(request) or weights)
    from_hub = load_aligner(Yunet())
    assert (from_hub.fingerprint, asked) == (aligner.fingerprint, [])
    assert from_hub.find(photos[0][0]) == aligner.find(photos[0][0])
    assert asked == [("opencv/face_detection_yunet", weights.name, file_digest(weights))]


@pytest.mark.parametrize("kind", ["absent", "empty", "truncated", "a matcher"])
def test_wrong_weights_give_one_line(kind, weights, tmp_path, capfd):
    path = tmp_path / "détecteur.onnx"
    if kind == "a matcher":
        path = weights.with_name("mobilefacenet_ms1m.onnx")
    elif kind != "absent":
        path.write_bytes(weights.read_bytes()[: 100_000 * (kind == "truncated")])
    with pytest.raises(OsrankError, match=r"set align\.weights"):
        load_aligner(Yunet(weights=path)).check()
    assert capfd.readouterr().err == ""
