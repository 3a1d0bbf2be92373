import os
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.records import count_drops
from osrank.files.discovery import FileLocator, find_images
from osrank.files.names import as_key, natural
from tests.datasets.layouts import write


@given(st.lists(st.text("ab/0129", max_size=6)))
def test_natural_order_is_the_order_of_padded_numbers(names):
    def padded(name):
        return re.sub(r"\d+", lambda number: "\0" + number[0].zfill(6), name), name

    assert sorted(names, key=natural) == sorted(names, key=padded)


def test_images_are_found_in_order_and_the_rest_is_counted(tmp_path):
    images = ["Ann/2.JPG", "Ann/10.jpeg", "Ann/old/1.heic", "Bo Li/1.png"]
    litter = [".DS_Store", "Ann/._2.JPG", "Ann/Thumbs.db", "__MACOSX/Ann/1.jpg"]
    for name in (*images[::-1], *litter, "Ann/notes.txt"):
        write(tmp_path / name, "")
    (tmp_path / "Cy").mkdir()
    (tmp_path / "Ann" / "up").symlink_to(tmp_path)
    (tmp_path / "Ann" / "gone.jpg").symlink_to(tmp_path / "gone")
    os.mkfifo(tmp_path / "Ann" / "pipe.jpg")
    paths, drops = find_images(tmp_path)
    assert paths == [tmp_path / name for name in images]
    assert count_drops(drops) == {
        "file: another kind of file": 2,
        "file: broken link": 1,
        "file: empty folder": 1,
        "file: hidden or system file": 4,
        "file: link to a folder above it": 1,
    }


@pytest.mark.parametrize(
    "name",
    [
        *("#recycle", "@Recycle", "$RECYCLE.BIN", "RECYCLER", "Recycle Bin", ".Trash-1000"),
        *("trashbox", "Network Trash Folder", "#snapshot", "@Recently-Snapshot", "~snapshot"),
        *(".snapshot", ".zfs", "@GMT-2024.01.02-03.00.00", "@eaDir", "@__thumb", "lost+found"),
        *("System Volume Information", "DfsrPrivate", "FOUND.000"),
    ],
)
def test_bins_and_snapshots_are_skipped_at_any_depth(tmp_path, name):
    kept = [write(tmp_path / who / "1.jpg", "") for who in ("#7", "@ann", "Bin Li", "snapshots")]
    for folder in (tmp_path, tmp_path / "Bin Li"):
        write(folder / name / "Left" / "1.jpg", "")
    paths, drops = find_images(tmp_path)
    assert (paths, count_drops(drops)) == (kept, {"file: hidden or system file": 2})


def test_a_key_is_valid_text_in_one_form():
    assert as_key("Jose\u0301\\a.jpg") == "José/a.jpg"
    assert as_key(os.fsdecode(b"Jos\xe9.jpg")) != as_key(os.fsdecode(b"Jos\xe8.jpg"))
    assert as_key(os.fsdecode(b"Jos\xe9.jpg")).isascii()
    as_listed_in_an_ascii_locale = "José".encode().decode("ascii", "surrogateescape")
    assert as_key(as_listed_in_an_ascii_locale) == "José"


def test_a_named_file_is_found_in_another_case_or_form_only_if_one_fits(tmp_path):
    folder = tmp_path / unicodedata.normalize("NFD", "José")
    for name in ("a.JPG", "bb.jpg", "Bb.jpg"):
        write(folder / name, "")
    locate = FileLocator().locate
    assert locate(f"{tmp_path}/josé/A.jpg") == f"{folder}/a.JPG"
    assert locate(f"{tmp_path}/José/../José/bb.jpg") == f"{folder}/../{folder.name}/bb.jpg"
    assert locate(f"{tmp_path}/José/BB.jpg") is None
    assert locate(f"{tmp_path}/{'x/' * 3000}a.jpg") is None
