import re

import numpy as np
import pytest

from osrank.core.errors import OsrankError
from osrank.datasets.sources import read_source
from osrank.datasets.subjects import subjects_from_paths
from tests.datasets.layouts import write
from tests.datasets.vector_layouts import MATRIX


def subjects_under(root, folders):
    for folder in folders.split(","):
        for number in (1, 2):
            write(root / (folder.format(number) if "{" in folder else f"{folder}/{number}.jpg"), "")
    return sorted({sample.subject for sample in read_source(root).samples})


@pytest.mark.parametrize(
    ("folders", "right"),
    [
        ("photos/ann,photos/bo", "photos"),
        ("My Pictures/Ann", "My Pictures"),
        ("acme/Ann Lee,acme/Bo Li", "acme"),
        ("acme/001,acme/002,acme/003,acme/004", "acme"),
        ("acme/staff/ann,acme/staff/bo", "acme/staff"),
        ("data/data/ann,data/data/bo", "data/data"),
        ("train/ann,train/bo,train/cy,val/ann,__MACOSX/train", "train"),
        ("hr/Ann_Lee/Ann_Lee_{}.jpg,hr/Bo_Li/Bo_Li_{}.jpg,logos", "hr"),
    ],
)
def test_a_folder_too_high_is_refused_with_the_one_to_give(tmp_path, folders, right):
    with pytest.raises(OsrankError, match=re.escape(f"give {tmp_path / right} instead")):
        subjects_under(tmp_path, folders)
    below = {
        name.split("/")[len(right.split("/"))]
        for name in folders.split(",")
        if name.startswith(right)
    }
    assert {sample.subject for sample in read_source(tmp_path / right).samples} == below


def test_loose_photos_in_an_unpacked_folder_are_not_one_subject(tmp_path):
    with pytest.raises(OsrankError, match="photos holds photos but no folder for each subject"):
        subjects_under(tmp_path, "photos")


@pytest.mark.parametrize(
    "folders",
    [
        "Ann/2019,Ann/2020,Ann/2021-05-03,Ann/2022",
        "Ann/holiday,Ann/work,Ann/Paris,Ann/Rome",
        "Ann/a,Ann/b",
        "Ann/photos",
        "Ann/photos/old,Ann/photos/new",
        "001/frontal,001/profile",
        "staff 7/a,staff 7/b",
        "Ann Lee/New York,Ann Lee/Las Vegas,Ann Lee/Paris,Ann Lee/Rome",
        "Ann/a/Ann_{}.jpg,Ann/b/Ann_{}.jpg,Ann/c/Ann_{}.jpg,Ann/d/Ann_{}.jpg",
        "Ann/0,Ann/1,Ann/2,Ann/3,Ann/4,Bo/0",
    ],
)
def test_a_subject_may_have_folders_of_their_own(tmp_path, folders):
    tops = sorted({folder.split("/")[0] for folder in folders.split(",")})
    assert subjects_under(tmp_path, folders) == tops


@pytest.mark.parametrize(
    ("names", "subjects"),
    [
        ("Al_Gore Al_Sharpton Cher George_W_Bush", "Al_Gore Al_Sharpton Cher George_W_Bush"),
        ("Al_Gore Al_Gore_2 Al_Sharpton", "Al_Gore Al_Gore Al_Sharpton"),
        ("Al_Gore_0001 Al_Sharpton_0001", "Al_Gore Al_Sharpton"),
        ("ann_lee bo_li", "ann_lee bo_li"),
        ("Ann Ann_2 Bo_1", "Ann Ann Bo"),
        ("0045_01M34 0045_02M35 0046_01F20", "0045 0045 0046"),
        ("Ann_left Ann_Right ann_a", "Ann Ann ann"),
        ("ann_rome ann_oslo bo_rome bo_oslo", "ann ann bo bo"),
    ],
)
def test_a_name_loses_only_what_tells_photos_apart(names, subjects):
    assert (
        subjects_from_paths([f"{name}.npy" for name in names.split()], "auto") == subjects.split()
    )


def test_thousands_of_real_names_stay_apart(shared):
    names = sorted(set(np.load(shared / "lfw/embeddings/original.npz")["subject"].tolist()))
    assert subjects_from_paths(names, "auto") == names
    assert subjects_from_paths([f"{name}_0001" for name in names], "auto") == names


@pytest.mark.parametrize(
    "names", ["al_gore al_sharpton", "person_1 person_2", "IMG_01 IMG_02", "s_1_1 s_2_1"]
)
def test_names_that_could_mean_either_are_refused(names):
    with pytest.raises(OsrankError, match="subject_from=whole_name"):
        subjects_from_paths(names.split(), "auto")
    assert subjects_from_paths(names.split(), "whole_name") == names.split()


@pytest.mark.parametrize(
    ("paths", "subjects"),
    [
        (["photos/Ann.jpg", "photos/Bo.jpg"], ["Ann", "Bo"]),
        (["Ann/IMG_01.jpg", "Ann/IMG_02.jpg"], ["Ann", "Ann"]),
    ],
)
def test_the_one_folder_of_saved_paths_is_a_subjects_only_if_it_may_be(tmp_path, paths, subjects):
    np.savez(tmp_path / "x.npz", embedding=MATRIX[:2], path=paths)
    assert [sample.subject for sample in read_source(tmp_path / "x.npz").samples] == subjects
