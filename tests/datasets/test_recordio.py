import io
import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.records import count_drops
from osrank.datasets import read_dataset
from osrank.datasets.casia import read_record
from tests.datasets.damage import damaged
from tests.datasets.layouts import MAGIC, PHOTOS, casia_indexed, photo, record, write_records

WRITTEN_BY_MXNET = bytes.fromhex(
    "0a23d7ce 1d000000 00000000 0000e040 01000000 00000000 00000000 00000000 4a504547 21000000"
)


def test_a_record_written_by_mxnet():
    assert read_record(io.BytesIO(WRITTEN_BY_MXNET), 0) == ((7.0,), b"JPEG!")
    assert record(7, b"JPEG!", key=1) == WRITTEN_BY_MXNET


@given(st.lists(st.just(MAGIC) | st.binary(max_size=8)), st.sampled_from([3, [3], [3, 1, 2]]))
def test_a_body_that_holds_the_magic_is_rejoined(pieces, label):
    labels, body = read_record(io.BytesIO(bytes(8) + record(label, b"".join(pieces))), 8)
    assert (labels[0], body) == (3, b"".join(pieces))


def test_key_0_is_an_image_if_it_has_a_body(tmp_path):
    dataset = read_dataset(write_records(tmp_path, {0: record([4, 9], b"a"), 1: record(4, b"b")}))
    assert [(s.key, s.image.read()) for s in dataset.samples] == [("4/0", b"a"), ("4/1", b"b")]
    assert dataset.aligned


def test_damaged_records_are_counted_and_a_huge_one_is_not_read(tmp_path):
    records = [record(1, b"whole"), MAGIC + struct.pack("<I", 2**29 - 1), b"no magic"]
    records += [record(float("nan"), b"x"), record(1, photo(1))[:-20]]
    dataset = read_dataset(write_records(tmp_path, dict(enumerate(records))))
    assert [sample.key for sample in dataset.samples] == ["1/0"]
    assert count_drops(dataset.drops) == {
        "image: damaged record": 1,
        "image: record over 64 MiB": 1,
        "image: record without a subject": 1,
        "image: truncated record": 1,
    }


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    casia = casia_indexed(tmp_path_factory.mktemp("casia"))
    return casia, {name: (casia.root / name).read_bytes() for name in ("train.rec", "train.idx")}


@settings(max_examples=300)
@given(st.data(), st.sampled_from(["train.rec", "train.idx"]))
def test_damage_gives_samples_or_a_refusal_and_never_a_crash(pristine, data, victim):
    casia, files = pristine
    for name, content in files.items():
        (casia.root / name).write_bytes(data.draw(damaged(content)) if name == victim else content)
    with suppress(OsrankError):
        samples = read_dataset(casia).samples
        assert len(samples) <= len(PHOTOS) + 4
        assert all(sample.image.read() for sample in samples)


@given(st.binary(max_size=64), st.integers(0, 7), st.integers(0, 80))
def test_any_frame_is_read_or_refused(payload, kind, length):
    with suppress(UnusableImageError):
        data = MAGIC + struct.pack("<I", kind << 29 | length) + payload
        assert payload[:length].endswith(read_record(io.BytesIO(data), 0)[1])
