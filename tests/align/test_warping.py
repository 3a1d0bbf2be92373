import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.align import Face, Landmarks, NoAlign, central, largest
from osrank.align.geometry import TEMPLATE, cut_box, similarity, warp_to_template

POINTS = np.array([(105, 110), (147, 108), (127, 135), (110, 158), (145, 157)], float)


def face_at(points):
    return Face((0, 0, 1, 1), tuple(np.ravel(points)))


def posed(scale, angle, centre):
    """The 224 template, turned and scaled about its middle."""
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return (2 * TEMPLATE - 112) @ turn.T * scale + centre


def test_a_known_fit():
    expected = [[0.836595, -0.024110, -46.83304], [0.024110, 0.836595, -42.92547]]
    np.testing.assert_allclose(similarity(POINTS, TEMPLATE), expected, atol=2e-5)


@given(st.integers(0, 10**6))
def test_the_fit_equals_linear_least_squares_and_never_reflects(seed):
    points = np.random.default_rng(seed).uniform(0, 500, (5, 2))
    rows = [row for x, y in points for row in ((x, -y, 1, 0), (y, x, 0, 1))]
    a, b, right, down = np.linalg.lstsq(np.array(rows), TEMPLATE.ravel())[0]
    np.testing.assert_allclose(
        similarity(points, TEMPLATE), [[a, -b, right], [b, a, down]], atol=1e-8
    )


@pytest.mark.parametrize("scale", [0.6, 1.2, 1.3, 3.7, 7])
def test_landmarks_land_on_the_template_at_any_size(scale):
    side = round(300 * scale)
    points = posed(scale, 0.4, side / 2 + 0.3)
    y, x = np.indices((side, side), np.float32)
    spots = sum(np.exp(-((x - px) ** 2 + (y - py) ** 2) / (18 * scale**2)) for px, py in points)
    crop = warp_to_template(np.uint8(np.dstack([spots * 255] * 3)), face_at(points))[..., 0]
    y, x = np.indices(crop.shape)
    for target in 2 * TEMPLATE:
        weights = crop * (np.hypot(x - target[0], y - target[1]) < 15)
        assert [np.average(axis, weights=weights) for axis in (x, y)] == pytest.approx(
            target, abs=0.1
        )


def test_a_large_face_does_not_alias():
    noise = np.random.default_rng(0).integers(256, size=(2400, 2400, 3), dtype=np.uint8)
    assert warp_to_template(noise, face_at(posed(8, 0.2, 1200))).std() < 10  # 49 if only sampled


@pytest.mark.parametrize("scale", [1, 4])
def test_the_crop_is_black_where_the_photo_ends(scale):
    white = np.full((300 * scale, 300 * scale, 3), 255, np.uint8)
    crop = warp_to_template(white, face_at(posed(scale, 0, (60 * scale, 150 * scale))))
    assert (crop[:, :50] == 0).all()
    assert (crop[:, 54:] == 255).all()


def test_a_box_has_its_margin_and_stops_at_the_edge():
    image = np.full((300, 300, 3), 50, np.uint8)
    image[100:200, 100:180] = 200
    face = Face((100, 100, 80, 100))
    assert (cut_box(image, face, 0) == 200).all()
    assert np.mean(cut_box(image, face, 0.5) > 125) == pytest.approx(1 / 4, abs=0.01)
    assert cut_box(image, Face((-20, 280, 60, 60)), 1).min() == 50


@pytest.mark.parametrize(
    "points",
    [None, np.zeros(10), np.full(10, np.nan), POINTS / 250, POINTS * 10, POINTS - 1000],
    ids=["absent", "zeros", "nan", "shares", "of a larger image", "negative"],
)
def test_unusable_landmarks_give_no_face(points):
    landmarks = None if points is None else tuple(np.ravel(points))
    image, aligner = np.zeros((250, 250, 3), np.uint8), Landmarks()
    assert aligner.find(image, landmarks) == []
    assert len(aligner.find(image, tuple(POINTS.ravel()))) == 1


def test_ready_crops_are_only_squared_and_capped():
    def crop(image):
        aligner = NoAlign()
        return aligner.crop(image, *aligner.find(image))

    image = np.random.default_rng(0).integers(1, 256, size=(448, 448, 3), dtype=np.uint8)
    assert np.array_equal(crop(image[:112, :112]), image[:112, :112])
    assert np.array_equal(crop(image), cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA))
    narrow = crop(image[:112, :96])
    assert np.array_equal(narrow[:, 8:104], image[:112, :96])
    assert not narrow[:, :8].any()


def test_choosing_a_face():
    middle, big = Face((190, 40, 20, 20)), Face((0, 0, 100, 100))
    assert central([big, middle], (100, 400, 3)) is middle
    assert largest([middle, big]) is big
