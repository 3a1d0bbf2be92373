import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from osrank import datasets as data
from osrank.align import Landmarks, NoAlign, Yunet
from osrank.conditions import Blur, Captured, Downsample, Jpeg, Original
from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Sample, count_drops
from osrank.datasets import read_dataset
from osrank.embedding import open_source
from osrank.files.images import FileImage
from osrank.matchers.settings import Adaface, Onnx, Saved, Simulated
from tests.embedding.fakes import write_photos

SUNGLASSES = Captured(name="sunglasses")
ARRAYS = dict(
    zip(("original", "blur", "sunglasses"), np.arange(36, dtype="f4").reshape(3, 4, 3), strict=True)
)
ROWS = [Sample(f"k{row}", f"s{row // 2}", row=row) for row in range(4)]
SIMULATION = data.Simulated(subjects={"cm": 6})


def open_saved(samples=ROWS, matcher=None, **arrays):
    dataset = Dataset("saved", samples, vectors=arrays)
    return open_source(dataset, matcher or Saved(name="mine"), Yunet(), "cpu")


def open_simulated(matcher=None, settings=SIMULATION):
    dataset = read_dataset(settings)
    return open_source(dataset, matcher or Simulated(), Yunet(), "cpu"), dataset.samples


def open_photos(dataset, matcher, align):
    return open_source(dataset, matcher, align, "cpu")


def test_saved_vectors_come_by_row():
    source = open_saved(**ARRAYS)
    blurred, clean = source.vectors([ROWS[3], ROWS[1]], [Blur(), Original()], 0)
    assert np.array_equal([blurred, clean], [ARRAYS["blur"][[3, 1]], ARRAYS["original"][[3, 1]]])
    assert (source.matcher.name, source.fuse([ROWS])) == ("mine", None)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [(Blur(sigma=3), "blur at sigma=3"), (Captured(name="mask"), "no condition mask")],
)
def test_what_is_not_held_is_refused(condition, cause):
    for source, samples in ((open_saved(**ARRAYS), ROWS), open_simulated()):
        assert source.supports(Blur())
        assert not source.supports(condition)
        with pytest.raises(OsrankError, match=cause):
            source.vectors(samples, [Original(), condition], 0)


def test_a_photographed_condition_uses_a_samples_own_vector_first():
    samples = [replace(ROWS[0], condition="sunglasses"), ROWS[1]]
    (both,) = open_saved(samples, **ARRAYS).vectors(samples, [SUNGLASSES], 0)
    assert np.array_equal(both, [ARRAYS["original"][0], ARRAYS["sunglasses"][1]])
    alone = open_saved(samples, original=ARRAYS["original"])
    assert (alone.supports(SUNGLASSES), alone.supports(Jpeg())) == (True, False)
    with pytest.raises(OsrankError, match="k1 has no sunglasses vector"):
        alone.vectors(samples, [SUNGLASSES], 0)


def test_exact_duplicate_vectors_are_dropped():
    screened = open_saved(original=ARRAYS["original"][[0, 0, 2, 3]]).screen(ROWS)
    assert screened.samples == [ROWS[0], *ROWS[2:]]
    assert count_drops(screened.drops) == {"image: duplicate within a subject": 1}


def test_the_digest_covers_every_saved_condition():
    changed = {**ARRAYS, "blur": ARRAYS["blur"] + 1}
    first, same, other = (
        open_saved(**each).screen(ROWS).digest for each in (ARRAYS, ARRAYS, changed)
    )
    assert first == same != other


def test_the_simulator_follows_its_settings():
    source, samples = open_simulated()
    weak, _ = open_simulated(Simulated(name="sim_weak", quality=0.25))
    reseeded, _ = open_simulated(settings=SIMULATION.model_copy(update={"seed": 1}))
    clean, blurred = source.vectors(samples, [Original(), Blur()], 0)
    assert not np.array_equal(clean, blurred)
    assert not np.array_equal(clean, weak.vectors(samples, [Original()], 0)[0])
    assert (weak.matcher.name, source.screen(samples).samples) == ("sim_weak", list(samples))
    assert weak.matcher.fingerprint != source.matcher.fingerprint
    assert weak.screen(samples).digest == source.screen(samples).digest
    assert not np.array_equal(clean, reseeded.vectors(samples, [Original()], 0)[0])


def test_a_matcher_of_the_wrong_sort_is_refused_with_the_fix(tmp_path):
    with pytest.raises(OsrankError, match="matcher=sim_good"):
        open_simulated(Adaface())
    for matcher in (Adaface(), Simulated()):
        with pytest.raises(OsrankError, match="matcher=saved"):
            open_saved(matcher=matcher, **ARRAYS)
    for matcher in (Saved(), Simulated()):
        with pytest.raises(OsrankError, match="matcher=adaface"):
            open_photos(Dataset("photos", write_photos(tmp_path, 1)), matcher, NoAlign())


def test_landmarks_are_asked_of_a_dataset_without_them(tmp_path):
    with pytest.raises(OsrankError, match="has no landmarks"):
        open_photos(Dataset("photos", write_photos(tmp_path, 1)), Adaface(), Landmarks())


@pytest.fixture
def models(shared):
    matcher = Onnx(weights=shared / "models/mobilefacenet_ms1m.onnx", precision="float32")
    return matcher, Yunet(weights=shared / "models/face_detection_yunet_2023mar.onnx")


def test_ready_crops_are_never_aligned_again(drawn_onnx, tmp_path, caplog):
    models = Onnx(weights=drawn_onnx), Yunet(weights=tmp_path / "never opened.onnx")
    caplog.set_level(logging.INFO, "osrank")
    dataset = Dataset("crops", write_photos(tmp_path, 2), aligned=True)
    assert open_photos(dataset, *models).crops(dataset.samples).shape == (2, 16, 16, 3)
    assert "align=yunet is not used" in caplog.text


def test_real_photos_give_the_reference_vectors(models, shared, empty_cache, tmp_path, monkeypatch):
    paths = sorted((shared / "lfw/images").glob("*/*.jpg"))[::300]
    Image.new("RGB", (250, 250), "grey").save(wall := tmp_path / "wall.jpg")
    samples = [Sample(path.stem, path.stem, FileImage(path)) for path in [*paths, wall]]
    conditions = [Original(), Blur(), Downsample()]

    def run():
        source = open_photos(Dataset("lfw", samples), *models)
        screened = source.screen(samples)
        assert count_drops(screened.drops) == {"image: no face found": 1}
        return source.vectors(screened.samples, conditions, 0)

    cold = run()
    # The reference was blurred with OpenCV's 8-bit kernel, which is a little less exact.
    for vectors, condition, least in zip(cold, conditions, (0.99999, 0.999, 0.99999), strict=True):
        saved = np.load(shared / f"lfw/embeddings/{condition.kind}.npz")
        keys = [key.rpartition("/")[2].removesuffix(".jpg") for key in saved["key"]]
        expected = saved["embedding"][[keys.index(path.stem) for path in paths]]
        assert (unit(vectors) * unit(expected)).sum(axis=1).min() > least

    monkeypatch.setattr(Onnx, "engine", lambda *_: pytest.fail("built the network"))
    monkeypatch.setattr("osrank.align.yunet._open", lambda *_: pytest.fail("opened the detector"))
    assert np.array_equal(run(), cold)

    monkeypatch.undo()
    monkeypatch.setenv("OSRANK_CACHE", str(tmp_path / "other"))
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert np.array_equal(run(), cold)


def test_extraction_imports_nothing_heavy():
    code = "import sys, osrank.embedding; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "albumentations", "pandas", "scipy"} & set(loaded)
