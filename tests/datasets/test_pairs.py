import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from osrank.core.errors import OsrankError
from osrank.datasets.pairs import read_pairs
from osrank.files.images import decode_image
from tests.datasets.damage import damaged
from tests.datasets.layouts import lines, photo, write

PAIRS = lines("2\t1", "Ann_Lee\t1\t2", "Ann_Lee\t2\tBo\t1", "Bo\t1\t2", "Bo\t2\tAnn_Lee\t1")
IMAGES = [photo(name) for name in "abac"]


@pytest.fixture
def lfw(tmp_path):
    for name in ("Ann_Lee", "Bo"):
        for number in (1, 2):
            write(tmp_path / "lfw" / name / f"{name}_{number:04}.jpg", photo(name, number))
    return tmp_path


def images(pairs, side):
    return [pairs.samples[index].image.read() for index in side]


@pytest.mark.parametrize(
    "text",
    [
        PAIRS,
        "\ufeff" + PAIRS.replace("\n", "\r\n\r\n"),
        PAIRS.replace("\t", "  "),
        "View 2\n" + PAIRS.replace("\t", ",").replace("\n", ",,\n"),
    ],
)
def test_a_list_of_pairs(lfw, text):
    pairs = read_pairs(write(lfw / "pairs.txt", text))
    ann, bo = ([photo(name, number) for number in (1, 2)] for name in ("Ann_Lee", "Bo"))
    assert images(pairs, pairs.left) == [*ann, *bo]
    assert images(pairs, pairs.right) == [ann[1], bo[0], bo[1], ann[0]]
    assert pairs.same.tolist() == [True, False, True, False]
    assert pairs.folds.tolist() == [0, 0, 1, 1]
    assert (len(pairs.samples), pairs.aligned) == (4, False)


def test_a_development_list_gets_folds_with_both_kinds_of_pair(lfw):
    path = write(lfw / "dev" / "pairs.txt", lines(20, *["Bo 1 2"] * 20, *["Bo 1 Ann_Lee 2"] * 20))
    pairs = read_pairs(path, lfw / "lfw")
    assert [pairs.same[pairs.folds == fold].tolist() for fold in range(10)] == [[1, 1, 0, 0]] * 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PAIRS.replace("Bo\t1\t2", "Bo\t1\t3"), "line 4: .* no photo 3 of Bo"),
        (PAIRS.replace("Bo\t1\t2\n", ""), "3 pairs where its header promises 4"),
        (PAIRS + "Bo\n", "line 6 is neither"),
        ("", "lists no pairs"),
    ],
)
def test_a_faulty_list_is_refused(lfw, text, message):
    with pytest.raises(OsrankError, match=message):
        read_pairs(write(lfw / "pairs.txt", text))


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize(
    "content",
    [
        (IMAGES, [True, False]),
        ([np.frombuffer(image, np.uint8)[:, None] for image in IMAGES], np.array([True, False])),
        [IMAGES, [np.True_, 0]],
    ],
    ids=["bytes", "arrays", "scalars"],
)
def test_a_bin(tmp_path, content, protocol):
    pairs = read_pairs(write(tmp_path / "lfw.bin", pickle.dumps(content, protocol)))
    assert images(pairs, pairs.left) == IMAGES[0::2]
    assert images(pairs, pairs.right) == IMAGES[1::2]
    assert (pairs.same.tolist(), len(pairs.samples), pairs.aligned) == ([True, False], 3, True)


def test_a_bin_from_python_2(tmp_path):
    strings = b"".join(b"T" + len(image).to_bytes(4, "little") + image for image in IMAGES[:2])
    pairs = read_pairs(write(tmp_path / "lfw.bin", b"\x80\x02](" + strings + b"e]\x88a\x86."))
    assert [sample.image.read() for sample in pairs.samples] == IMAGES[:2]


def test_red_and_blue_can_be_swapped(tmp_path):
    path = write(tmp_path / "lfw.bin", pickle.dumps((IMAGES, [True, False])))
    swapped = read_pairs(path, swap_channels=True).samples[0].image.read()
    assert np.array_equal(decode_image(swapped), decode_image(IMAGES[0])[..., ::-1])


def test_a_bin_never_runs_code(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(OsrankError, match="it would run pathlib"):
        read_pairs(write(tmp_path / "lfw.bin", pickle.dumps(([Touching()] * 2, [True]))))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps((IMAGES, [True])),
        pickle.dumps((IMAGES, ["no", "no"])),
        pickle.dumps(([5, 6], [True])),
        b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"),  # a terabyte of bytes
        b"\x80\x02]r\xff\xff\xff\x7f.",  # an index that would reserve 32 GiB
    ],
    ids=range(5),
)
def test_a_faulty_bin_is_refused(tmp_path, data):
    with pytest.raises(OsrankError, match="not a verification set"):
        read_pairs(write(tmp_path / "lfw.bin", data))


def test_a_bin_past_the_limit_is_not_opened(tmp_path, monkeypatch):
    monkeypatch.setattr("osrank.datasets.pairs.MAX_ARCHIVE_BYTES", 10)
    with pytest.raises(OsrankError, match="is over"):
        read_pairs(write(tmp_path / "lfw.bin", pickle.dumps((IMAGES, [True, False]))))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@settings(max_examples=400)
@given(st.data(), st.sampled_from([0, 2, 5]))
def test_a_damaged_bin_gives_pairs_or_a_refusal(tmp_path_factory, data, protocol):
    whole = pickle.dumps(([b"a", np.ones(3, np.uint8), b"c", b"d"], [True, False]), protocol)
    path = write(tmp_path_factory.getbasetemp() / "fuzz.bin", data.draw(damaged(whole)))
    with suppress(OsrankError):
        pairs = read_pairs(path)
        assert len(images(pairs, pairs.left)) == len(images(pairs, pairs.right)) == len(pairs.same)
