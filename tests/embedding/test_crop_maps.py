"""Edge maps of drawn pictures, and their place in the cache."""

import cv2
import numpy as np
import pytest

from osrank.conditions import Blur, Original
from osrank.embedding import edges
from osrank.embedding.crop_maps import CELLS, crop_maps, edge_map, mirrored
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
    cells = edge_map(stripes(degrees, side)).reshape(CELLS**2, 2)
    twice = np.radians(2 * degrees)
    np.testing.assert_allclose(cells, [[np.cos(twice), np.sin(twice)]] * CELLS**2, atol=0.1)


def test_a_blank_has_no_edges():
    assert not edge_map(np.full((224, 224, 3), 90, np.uint8)).any()


def test_dim_light_changes_a_map_far_less_than_another_picture_does():
    one, other = (smoothed(name, 3) for name in ("Ada", "Cyd"))
    clean, dim, unlike = crop_maps([one, one // 3, other])
    assert np.linalg.norm(dim - clean) < 0.2 * np.linalg.norm(unlike - clean)


def test_a_mirrored_map_is_that_of_the_mirror_image():
    crop = cv2.warpAffine(picture("Ada", 0), cv2.getRotationMatrix2D((50, 60), 20, 1.3), (112, 112))
    maps = crop_maps([crop, crop[:, ::-1].copy()])
    assert np.abs(maps[0] - maps[1]).max() > 0.5
    np.testing.assert_allclose(mirrored(maps[:1]), maps[1:], atol=1e-4)


def test_maps_are_made_as_when_galleries_stored_them():
    recorded = [0.14, 0.333, 0.056, -0.011, -0.143, -0.146, -0.282, -0.082]
    np.testing.assert_allclose(edge_map(picture("Ada", 0))[::18], recorded, atol=1e-3)


def test_a_sweep_maps_each_photo_once_for_all_matchers(tmp_path, empty_cache, monkeypatch):
    samples = write_photos(tmp_path / "photos", 5)
    crops = [decode_image(sample.image.read()) for sample in samples]
    first = open_fake(samples).edges.vectors(samples, [Original(), Blur()], 0)
    np.testing.assert_array_equal(first[0], crop_maps(crops))
    assert np.abs(first[0] - first[1]).max() > 0.05
    monkeypatch.setattr(edges, "edge_map", None)
    again = open_fake(samples, Thumbnails(fingerprint="other")).edges
    np.testing.assert_array_equal(again.vectors(samples, [Original()], 0)[0], first[0])
