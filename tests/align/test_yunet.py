import csv
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import onnx
import pytest

from osrank.align import Box, Yunet, central, largest, yunet
from osrank.align.geometry import View, roll
from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.files.images import decode_image

JITTER = 3  # pixels; merely moving a photo a little moves YuNet's landmarks by about 2


@pytest.fixture(scope="module")
def weights(shared):
    return shared / "models" / yunet.HUB_FILE


@pytest.fixture(scope="module")
def aligner(weights):
    return Yunet(weights=weights)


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


def turned(image, angle):
    """A square photo turned anticlockwise, and the matrix that takes its points along."""
    side = len(image)
    matrix = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), angle, 1)
    return cv2.warpAffine(image, matrix, (side, side), flags=cv2.INTER_CUBIC), matrix


def central_face(aligner, image):
    return aligner.find_one(image, partial(central, shape=image.shape))


def scene(*placed):
    """A 12-megapixel photo that holds the middle of each (photo, side, x, y)."""
    canvas = np.full((3000, 4000, 3), 128, np.uint8)
    for image, side, x, y in placed:
        canvas[y : y + side, x : x + side] = cv2.resize(image[45:205, 45:205], (side, side))
    return canvas


def test_the_central_faces_landmarks(aligner, photos):
    for image, expected in photos:
        np.testing.assert_allclose(landmarks(aligner, image), expected, atol=0.02)


def test_threads_and_changing_sizes_change_nothing(aligner, weights, photos):
    images = [
        image[: 250 - 7 * (i % 5), : 250 - 40 * (i % 3)] for i, (image, _) in enumerate(photos)
    ]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(aligner.find, images))
    assert together == [Yunet(weights=weights).find(image) for image in images]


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


@pytest.mark.parametrize("angle", [-40, 60, 90, 135, 180, 270])
def test_a_turned_face_is_found_once_with_its_true_landmarks(aligner, photos, angle):
    errors = []
    for image, upright in photos[:10]:
        image, matrix = turned(image, angle)
        faces = aligner.find(image)
        face = central(faces, image.shape)
        assert sum(map(face.overlaps, faces)) == 1
        expected = upright @ matrix[:, :2].T + matrix[:, 2]
        errors.append(np.abs(np.reshape(face.landmarks, (5, 2)) - expected).mean())
    assert np.mean(errors) < JITTER + 1
    assert max(errors) < 3 * JITTER


def test_a_sideways_face_is_found_beside_an_upright_one(aligner, photos):
    first, *others = (image[45:205, 45:205] for image, _ in photos[:9])
    for other in others:
        faces = sorted(aligner.find(np.hstack([first, np.rot90(other)])), key=lambda f: f.box)
        assert (faces[0].turn, round(roll(faces[-1]) / 90)) == (0, -1)


def test_profiles_and_poor_faces_are_not_turned_over(aligner, photos, shared):
    profiles = sorted(shared.glob("cfp/images/*/profile*"))[400::12]
    images = [decode_image(path.read_bytes()) for path in profiles]
    for image, _ in photos[:12]:
        images += [cv2.GaussianBlur(image, (0, 0), 6), cv2.resize(image, (60, 60))]
    turns = np.abs([central_face(aligner, image).turn for image in images])
    assert turns.max() < 60  # one of these profiles looks at the sky
    assert np.count_nonzero(turns) <= 2


@pytest.mark.parametrize(("angle", "times"), [(45, 1), (90, 1), (180, 1), (270, 5)])
def test_a_box_is_cut_upright(weights, photos, angle, times):
    def grey(image):
        crop = box.crop(image, central_face(box, image))
        return cv2.resize(crop, (14, 14), interpolation=cv2.INTER_AREA).mean(axis=2).ravel()

    box = Box(weights=weights)
    images = [enlarged(image, times) for image, _ in photos[:6]]
    likeness = [np.corrcoef(grey(each), grey(turned(each, angle)[0]))[0, 1] for each in images]
    assert np.mean(likeness) > 0.7


def test_a_far_face_is_chosen_only_among_its_like(aligner, photos):
    far, other = (photos[0][0], 66, 1967, 1467), photos[1][0]
    for side, chosen in ((900, 1), (200, 0)):
        image = scene(far, (other, side, 2900, 200))
        faces = sorted(aligner.find(image), key=lambda face: face.box)
        assert len(faces) == 2
        assert central_face(aligner, image) == central(faces, image.shape) == faces[chosen]
        assert aligner.find_one(image, largest) == faces[1]


def test_a_close_up_is_found_beside_a_far_face_at_a_large_max_side(weights, photos):
    image = scene((photos[0][0], 2900, 0, 0), (photos[1][0], 200, 3500, 200))
    faces = Yunet(weights=weights, max_side=1400).find(image)
    assert sorted(face.size > 1500 for face in faces) == [False, True]


def test_an_upright_photo_is_scanned_about_once(aligner, photos, monkeypatch):
    pixels, scan = [], yunet.Detector.scan
    monkeypatch.setattr(
        yunet.Detector,
        "scan",
        lambda self, view: pixels.append(view.pixels.size) or scan(self, view),
    )
    for image, _ in photos:
        central_face(aligner, image)
    assert sum(pixels) < 1.3 * sum(image.size for image, _ in photos)


@pytest.mark.parametrize("size", [(250, 250), (129, 128), (333, 640), (640, 31)])
def test_a_scan_gives_what_opencv_gives(weights, photos, size):
    ours = yunet.Detector(weights, 0.6)
    opencv = cv2.FaceDetectorYN.create(str(weights), "", size, 0.15)
    for image, _ in photos[:8]:
        image = cv2.resize(image, size)
        rows = opencv.detect(image[..., ::-1].copy())[1]
        got = [(*face.box, *face.landmarks, face.score) for face in ours.scan(View.of(image, 1))]
        np.testing.assert_allclose(got, [] if rows is None else rows, atol=1e-3)


def test_an_export_with_another_input_name_still_works(aligner, weights, photos, tmp_path):
    model = onnx.load(weights)
    model.graph.input[0].name = model.graph.node[0].input[0] = "data"
    onnx.save(model, tmp_path / "other.onnx")
    other, image = Yunet(weights=tmp_path / "other.onnx"), photos[0][0]
    assert landmarks(other, image) == pytest.approx(landmarks(aligner, image), abs=1e-3)


def test_saved_galleries_keep_their_fingerprint(aligner):
    in_galleries = "624c5793bd8d19d00e7a54818235639113f90c8645c141abd67005b5bee4261c"
    assert aligner.fingerprint == in_galleries


@pytest.mark.parametrize("shape", [(1, 1), (3, 5000), (31, 17), (900, 700)])
def test_a_blank_image_of_any_shape_has_no_face(aligner, shape):
    assert aligner.find(np.full((*shape, 3), 90, np.uint8)) == []


def test_box_and_template_share_detections_but_not_crops(aligner, weights, photos):
    box, wide = (Box(weights=weights, margin=margin) for margin in (0.1, 0.3))
    strict = Yunet(weights=weights, threshold=0.9)
    assert aligner.finding == box.finding == wide.finding != strict.finding
    assert len({each.fingerprint for each in (aligner, box, wide, strict)}) == 4
    image = photos[0][0]
    assert box.crop(image, box.find(image)[0]).shape == (224, 224, 3)


def test_the_hub_is_asked_late_and_for_the_known_hash(aligner, weights, photos, monkeypatch):
    asked = []
    monkeypatch.setattr(yunet, "hub_file", lambda *request: asked.append(request) or weights)
    from_hub = Yunet()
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
        Yunet(weights=path).check()
    assert capfd.readouterr().err == ""
