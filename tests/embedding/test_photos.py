import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from osrank.align import Landmarks, NoAlign
from osrank.conditions import Blur, Captured, Noise, Original, Turbulence
from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.core.records import Dataset, count_drops
from osrank.embedding import Embedder, embedder, locating
from osrank.embedding.embedder import image_seed, warn_of_crop_mismatch
from osrank.embedding.photos import open_photos
from osrank.files.images import BytesImage, FileImage
from tests.embedding.fakes import Thumbnails, open_fake, samples_in, write_photos

pytestmark = pytest.mark.usefixtures("empty_cache")

CONDITIONS = [Original(), Blur(), Noise()]
POINTS = (5.0, 6.0, 11.0, 6.0, 8.0, 9.0, 6.0, 12.0, 10.0, 12.0)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def samples(folder):
    return write_photos(folder, 12)


def embedded_by(samples, conditions, seed=0, align=None, **info):
    matcher = Thumbnails(**info)
    open_fake(samples, matcher, align).vectors(samples, conditions, seed)
    return matcher.embedded


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_cached_vectors_equal_the_cache_free_step(samples, folder):
    conditions = [*CONDITIONS, Turbulence(), Captured(name="sunglasses"), Blur()]
    crops = [np.array(Image.open(folder / sample.key)) for sample in samples]
    seeds = [image_seed(7, file_digest(folder / sample.key)) for sample in samples]
    expected = Embedder(NoAlign(), Thumbnails()).embed(crops, conditions, seeds)
    open_fake(samples).vectors(samples[3:6], conditions[1:3], 7)
    for _ in ("partly cached", "cached"):
        assert np.array_equal(open_fake(samples).vectors(samples, conditions, 7), expected)


def test_threads_and_order_do_not_change_a_bit(samples, tmp_path, monkeypatch):
    results = []
    for threads, step in ((1, 1), (4, -1)):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        monkeypatch.setenv("OSRANK_CACHE", str(tmp_path / f"cache{threads}"))
        vectors = open_fake(samples).vectors(samples[::step], [*CONDITIONS, Turbulence()], 0)
        results.append(np.array(vectors)[:, ::step])
    assert np.array_equal(*results)


def test_a_rerun_reads_decodes_and_embeds_nothing(samples, folder, monkeypatch):
    (folder / "broken.png").write_bytes(b"not a picture")
    samples = samples_in(folder)
    decodes = count_calls(monkeypatch, embedder, "decode_image")
    monkeypatch.setattr(locating, "decode_image", embedder.decode_image)
    source = open_fake(samples)
    first = source.screen(samples)
    source.vectors(first.samples, CONDITIONS, 0)
    assert len(decodes) == 13 + 12  # to screen, and once more for all conditions

    decodes.clear()
    reads = count_calls(monkeypatch, FileImage, "read")
    again = open_fake(samples, matcher := Thumbnails())
    assert again.screen(samples) == first
    again.vectors(first.samples, CONDITIONS, 0)
    assert (reads, decodes, matcher.batches) == ([], [], [])


def test_only_what_changes_a_vector_is_in_its_key(samples, folder, tmp_path):
    assert embedded_by(samples, CONDITIONS) == 36
    assert embedded_by(samples, CONDITIONS, seed=1) == 12  # noise alone
    assert embedded_by(samples, [Blur(sigma=3), Captured(name="sunglasses")]) == 12
    assert embedded_by(samples, [Original()], fingerprint="another") == 12
    moved = samples_in(shutil.copytree(folder, tmp_path / "moved"))
    assert embedded_by(moved, CONDITIONS) == 0
    in_memory = [replace(sample, image=BytesImage(sample.image.read())) for sample in samples]
    assert embedded_by(in_memory, CONDITIONS) == 0


def test_landmarks_are_in_the_key_only_where_they_are_used(samples):
    marked = [replace(sample, landmarks=POINTS) for sample in samples]
    shifted = [replace(marked[0], landmarks=tuple(np.add(POINTS, 1))), *marked[1:]]
    assert [embedded_by(each, [Original()]) for each in (marked, shifted)] == [12, 0]
    counts = [embedded_by(each, [Original()], align=Landmarks()) for each in (marked, shifted)]
    assert counts == [12, 1]


def test_a_replaced_photo_is_embedded_again(samples, folder):
    source = open_fake(samples)
    digest, (before,) = source.screen(samples).digest, source.vectors(samples, [Original()], 0)
    write_photos(folder, 1, seed=1)
    source = open_fake(samples)
    (after,) = source.vectors(samples, [Original()], 0)
    assert (before != after).any(axis=1).tolist() == [True] + [False] * 11
    assert source.screen(samples).digest != digest


def test_a_photo_that_changes_mid_run_is_not_filed_under_its_old_digest(samples, folder):
    source = open_fake(samples)
    source.screen(samples)
    write_photos(folder, 1, seed=1)
    with pytest.raises(OsrankError, match=r"0000\.png changed"):
        source.vectors(samples, [Original()], 0)


def test_the_digest_follows_labels(samples):
    source = open_fake(samples)
    relabelled = [replace(samples[0], group="cf"), *samples[1:]]
    assert source.screen(samples).digest != source.screen(relabelled).digest


def test_screening_counts_and_names_what_it_leaves_out(samples, folder, caplog):
    shutil.copy(folder / "0000.png", folder / "0001.png")
    shutil.copy(folder / "0003.png", folder / "0006.png")
    (folder / "0009.png").write_bytes((folder / "0009.png").read_bytes()[:300])
    (folder / "0010.png").unlink()
    marked = [*(replace(sample, landmarks=POINTS) for sample in samples[:-1]), samples[-1]]
    source = open_fake(marked, align=Landmarks())
    screened = source.screen(marked)
    assert [int(sample.key[:4]) for sample in screened.samples] == [0, 2, 4, 5, 7, 8]
    assert count_drops(screened.drops) == {
        "image: damaged or truncated image": 1,
        "image: duplicate under several subjects": 2,
        "image: duplicate within a subject": 1,
        "image: file not found": 1,
        "image: no usable landmarks": 1,
    }
    assert "0009.png: damaged" in caplog.text
    with pytest.raises(OsrankError, match=r"0010\.png: file not found"):
        source.vectors(marked[10:], [Original()], 0)


def test_naming_is_capped(folder, caplog):
    samples = write_photos(folder, 30)
    assert len(open_fake(samples, align=Landmarks()).screen(samples).drops) == 30
    assert len(caplog.records) == 11
    assert "20 more" in caplog.text


def test_shards_fill_the_cache_between_them(samples):
    matchers = [Thumbnails() for _ in range(5)]
    counts = [
        open_fake(samples, m).prefill(samples, CONDITIONS, 0, i, 5) for i, m in enumerate(matchers)
    ]
    assert [count for count, _ in counts] == [3, 3, 2, 2, 2]
    assert sum(matcher.embedded for matcher in matchers) == 36
    assert embedded_by(samples, CONDITIONS) == 0
    with pytest.raises(OsrankError, match="no shard 5 of 5"):
        open_fake(samples).prefill(samples, CONDITIONS, 0, 5, 5)


def test_crops_of_mixed_sizes(samples, folder):
    assert open_fake(samples).crops(samples).shape == (12, 16, 16, 3)
    Image.new("RGB", (32, 32), (9, 9, 9)).save(folder / "0001.png")
    source = open_fake(samples)
    assert source.crops(samples).shape == (12, 224, 224, 3)
    (vectors,) = source.vectors(samples, [Original()], 0)
    assert (vectors == 9).all(axis=1).tolist() == [index == 1 for index in range(12)]


def test_no_samples_give_empty_arrays(samples):
    assert [v.shape for v in open_fake(samples).vectors([], CONDITIONS, 0)] == [(0, 192)] * 3
    assert Embedder(NoAlign(), Thumbnails()).embed([], [Blur()], [])[0].shape == (0, 192)


def test_style_columns_are_cached_hidden_and_fused(samples):
    class Fusing(Thumbnails):
        def fuse(self, features):
            return features[:, -2:].sum(axis=0)

    (whole,) = open_fake(samples, Thumbnails(fingerprint="plain")).vectors(samples, [Original()], 0)
    source = open_fake(samples, matcher := Fusing(style_width=2))
    assert np.array_equal(source.vectors(samples, [Original()], 0)[0], whole[:, :-2])
    fused = source.fuse([samples[:1], samples[4:9]])
    assert np.array_equal(fused, [whole[0, -2:], whole[4:9, -2:].sum(axis=0)])
    assert matcher.embedded == 12
    assert open_fake(samples).fuse([samples]) is None


def test_a_captured_condition_needs_such_photos(samples):
    sunglasses = Captured(name="sunglasses")
    assert open_fake(samples).supports(Blur(sigma=2))
    assert not open_fake(samples).supports(sunglasses)
    assert open_fake([replace(samples[0], condition="sunglasses")]).supports(sunglasses)


def test_the_wrong_kind_of_crop_is_warned_of_once(samples, caplog):
    warn_of_crop_mismatch.cache_clear()
    dataset = Dataset("fake", [replace(samples[0], landmarks=POINTS)])
    pairs = [("box", NoAlign()), *[("box", Landmarks())] * 2, ("template", Landmarks())]
    for crop, align in pairs:
        matcher = Mock(load=Mock(return_value=Thumbnails(crop=crop)))
        assert open_photos(dataset, matcher, align, "cpu").maps
    assert len(caplog.records) == 1
    assert "align=box" in caplog.text


def test_the_cache_is_a_few_private_files(folder, empty_cache):
    assert embedded_by(write_photos(folder, 200), [Original()]) == 200
    paths = [empty_cache, *empty_cache.rglob("*")]
    assert len(paths) <= 8
    assert not any(path.stat().st_mode & 0o077 for path in paths)
