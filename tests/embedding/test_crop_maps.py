"""Maps of drawn pictures, and their place in the cache."""

import cv2
import numpy as np
import pytest

from osrank.conditions import Blur, Original
from osrank.embedding import crop_maps as module
from osrank.embedding.crop_maps import COLOUR, EDGES, SHADING, crop_map, crop_maps, mirrored
from osrank.files.images import decode_image
from tests.embedding.fakes import Thumbnails, open_fake, write_photos
from tests.fixtures.drawn import picture, smoothed


def stripes(degrees, side=224):
    """The light changes along a direction that is `degrees` clockwise from the right."""
    rows, columns = np.mgrid[:side, :side] * 224 / side
    along = columns * np.cos(np.radians(degrees)) + rows * np.sin(np.radians(degrees))
    return np.dstack([128 + 80 * np.sin(along / 3)] * 3).astype(np.uint8)


@pytest.mark.parametrize("side", [112, 224, 300])
@pytest.mark.parametrize("degrees", [0, 30, 45, 90, 120])
def test_every_cell_points_at_twice_the_angle_of_the_gradient(degrees, side):
    cells = crop_map(stripes(degrees, side))[EDGES].reshape(2, 64).T
    twice = np.radians(2 * degrees)
    np.testing.assert_allclose(cells, [[np.cos(twice), np.sin(twice)]] * 64, atol=0.1)


def test_a_spot_shows_in_the_shading_of_its_own_cell():
    crop = stripes(0) // 8 + 110
    crop[96:112, 64:80], crop[160:176, 144:160] = 255, 0  # the face starts at row 80 and column 48
    light, contrast = crop_map(crop)[SHADING].reshape(2, 64)
    assert (divmod(light.argmax(), 8), divmod(light.argmin(), 8)) == ((1, 1), (5, 6))
    assert divmod(contrast.argmax(), 8) == (5, 6)


def test_a_tint_as_light_as_the_skin_shows_in_the_colour_alone():
    plain = stripes(0) // 8 + 110
    crop = plain.copy()
    crop[96:112, 64:80] = plain[96:112, 64:80] + np.array([40, -20, 0])
    change = crop_map(crop) - crop_map(plain)
    _, redder, _ = change[COLOUR].reshape(3, 64)
    assert divmod(redder.argmax(), 8) == (1, 1)
    assert redder.max() > 5 * np.abs(change[SHADING]).max()


def test_a_blank_has_no_edges_or_shading():
    assert np.abs(crop_map(np.full((224, 224, 3), 90, np.uint8))).max() < 0.002


def test_dim_light_changes_a_map_far_less_than_another_picture_does():
    grain = np.random.default_rng(0).integers(24, size=(112, 112, 1), dtype=np.uint8)
    one, other = (smoothed(name, 3) // 2 + 60 + grain for name in ("Ada", "Cyd"))
    clean, dim, unlike = crop_maps([one, one // 3, other])
    assert np.linalg.norm(dim - clean) < 0.2 * np.linalg.norm(unlike - clean)


def test_a_mirrored_map_is_that_of_the_mirror_image():
    crop = cv2.warpAffine(picture("Ada", 0), cv2.getRotationMatrix2D((50, 60), 20, 1.3), (112, 112))
    maps = crop_maps([crop, crop[:, ::-1].copy()])
    assert np.abs(maps[0] - maps[1]).max() > 0.5
    np.testing.assert_allclose(mirrored(maps[:1]), maps[1:], atol=1e-4)


def test_maps_are_made_as_when_galleries_stored_them():
    recorded = [-0.191, -0.387, 0.168, 0.123, 0.406, 0.172, 0.734, -0.168, 0.339]
    np.testing.assert_allclose(crop_map(smoothed("Ada", 9))[::53], recorded, atol=1e-3)


def test_a_sweep_maps_each_photo_once_for_all_matchers(tmp_path, empty_cache, monkeypatch):
    samples = write_photos(tmp_path / "photos", 5)
    crops = [decode_image(sample.image.read()) for sample in samples]
    first = open_fake(samples).maps.vectors(samples, [Original(), Blur()], 0)
    np.testing.assert_array_equal(first[0], crop_maps(crops))
    assert np.abs(first[0] - first[1]).max() > 0.05
    monkeypatch.setattr(module, "crop_map", None)
    again = open_fake(samples, Thumbnails(fingerprint="other")).maps
    np.testing.assert_array_equal(again.vectors(samples, [Original()], 0)[0], first[0])
