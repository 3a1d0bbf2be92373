"""Conditions that damage the whole photo, before its face is sought."""

import numpy as np
import pytest

from osrank.align import Aligner, Face, Landmarks, NoAlign, Yunet
from osrank.conditions import Downsample, Original, Turbulence, condition_named
from osrank.conditions.contract import Chain, Detect
from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Sample
from osrank.embedding.photos import open_photos
from osrank.embedding.redetection import redetected
from osrank.files.images import FileImage
from osrank.matchers import Onnx
from tests.embedding.fakes import Thumbnails, open_fake, write_photos


@pytest.fixture(scope="module")
def aligner(shared):
    return Yunet(weights=shared / "models/face_detection_yunet_2023mar.onnx")


@pytest.fixture(scope="module")
def samples(few_photos):
    paths = sorted(few_photos.glob("*/*"))[::6]
    return [Sample(path.name, path.parent.name, FileImage(path)) for path in paths]


def chain(name, **first):
    step = condition_named(name).changed(**first)
    return Chain.model_validate({name: step, "detect": Detect()})


@pytest.mark.parametrize("name", ["blur", "downsample", "jpeg"])
def test_a_strength_means_the_same_on_the_photo_as_on_the_crop(shared, aligner, samples, name):
    matcher = Onnx(weights=shared / "models/mobilefacenet_ms1m.onnx")
    source = open_photos(Dataset("few", samples), matcher, aligner, "cpu")
    conditions = [Original(), condition_named(name), condition_named(f"{name}+detect")]
    assert source.missed(samples, conditions[2], 0) == set()
    clean, on_crop, on_photo = map(unit, source.vectors(samples, conditions, 0))
    kept = [np.vecdot(clean, each).mean() for each in (on_crop, on_photo)]
    assert kept[1] == pytest.approx(kept[0], abs=0.07)
    assert kept[1] < 0.92


def test_a_missed_face_is_named_and_remembered(aligner, samples, empty_cache, monkeypatch):
    ruin, matcher = chain("downsample", size=2), Thumbnails()
    source = open_fake(samples[:4], matcher, aligner)
    assert source.missed(samples[:4], ruin, 0) == {sample.key for sample in samples[:4]}
    assert matcher.embedded == 0
    monkeypatch.delattr(Yunet, "find_one")
    assert len(source.missed(samples[:4], ruin, 0)) == 4
    with pytest.raises(OsrankError, match="no face is found"):
        source.vectors(samples[:4], [ruin], 0)


@pytest.mark.parametrize(("x", "found"), [(340, True), (40, False)])
def test_only_the_same_face_counts_and_later_steps_damage_the_crop(x, found):
    class Fixed(Aligner):
        def find(self, image, landmarks=None):
            assert image.shape == (600, 896, 3)  # at twice the size, and cut far from the face
            return [Face((x, 190, 224, 224))]

    photo = np.full((300, 2000, 3), 99, np.uint8)
    steps = condition_named("blur+detect+noise")
    crop = redetected(Fixed(), photo, Face((944, 94, 112, 112)), steps, 0)
    assert (crop is not None) == found
    assert not found or crop.std() == pytest.approx(40, abs=2)


@pytest.mark.parametrize("condition", [Downsample(), Turbulence()], ids=lambda each: each.kind)
def test_a_photo_of_any_shape_is_damaged_as_much_as_a_crop(condition):
    photo = np.random.default_rng(0).integers(256, size=(40, 64, 3), dtype=np.uint8)
    photo = photo.repeat(8, 0).repeat(8, 1)

    def error(pixels):
        damaged = [condition.apply_at_any_size(pixels, seed) for seed in range(3)]
        return np.abs(np.subtract(damaged, pixels, dtype=int)).mean()

    assert error(photo) == pytest.approx(error(photo[:224, :224]), rel=0.15)
    assert condition.apply_at_any_size(photo[:9, :301], 0).shape == (9, 301, 3)


def test_detect_is_refused_where_nothing_can_be_sought(tmp_path):
    samples = write_photos(tmp_path, 1)
    for aligner in (NoAlign(), Landmarks()):
        with pytest.raises(OsrankError, match="have no detector"):
            open_fake(samples, align=aligner).supports(condition_named("blur+detect"))
    for name in ("detect", "blur+detect"):
        with pytest.raises(OsrankError, match=r"as in condition=blur\+detect"):
            condition_named(name).apply(np.zeros((224, 224, 3), np.uint8), 0)
