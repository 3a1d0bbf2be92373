import pytest

from osrank.core.errors import OsrankError
from osrank.core.records import count_drops
from osrank.datasets import Ijbc, read_dataset
from tests.datasets.layouts import ijbc


def test_faces_get_their_template_media_role_and_landmarks(tmp_path):
    ijbc(tmp_path / "IJBC")
    dataset = read_dataset(Ijbc(root=tmp_path))
    assert [(s.key, s.template, s.media, s.role) for s in dataset.samples[:3]] == [
        ("1.jpg", "2", "501", "gallery"),
        ("2.jpg", "20002", "502", "gallery"),
        ("3.jpg", "20002", "503", "probe"),
    ]
    assert dataset.samples[4].landmarks == tuple(5.5 + index for index in range(10))
    assert dataset.template_lists == {
        "G1": {"2", "10"},
        "G2": {"31"},
        "probe": {"20002", "20010", "20031"},
    }
    assert not dataset.aligned


def test_lists_without_file_names_give_no_roles(tmp_path):
    settings = ijbc(tmp_path)
    for file in tmp_path.glob("meta/*.csv"):
        rows = file.read_text().lower().splitlines()
        file.write_text("\r\n".join(";".join(row.split(",")[:2]) for row in rows))
    dataset = read_dataset(settings)
    assert {sample.role for sample in dataset.samples} == {""}
    assert "neither a still nor a frame: 9" in dataset.notes[-1]


def test_faces_without_a_subject_or_a_file_are_counted(tmp_path):
    settings = ijbc(tmp_path)
    with (tmp_path / "meta" / "ijbc_face_tid_mid.txt").open("a") as file:
        file.write("10.jpg 777 1\n")
    (tmp_path / "loose_crop" / "3.jpg").unlink()
    dropped = count_drops(read_dataset(settings).drops)
    assert dropped == {"image: file not found": 1, "row: template is in no 1:N list": 1}


def test_faulty_lists_are_refused(tmp_path):
    settings = ijbc(tmp_path)
    gallery = tmp_path / "meta" / "ijbc_1N_gallery_G2.csv"
    gallery.write_text("TEMPLATE_ID,SUBJECT_ID\n2,99\n")
    with pytest.raises(OsrankError, match="line 2: template '2' must have exactly one subject"):
        read_dataset(settings)
    gallery.unlink()
    with pytest.raises(OsrankError, match="updated meta"):
        read_dataset(settings)


def test_templates_that_share_a_file_each_keep_it(tmp_path):
    settings = ijbc(tmp_path)
    with (tmp_path / "meta" / "ijbc_face_tid_mid.txt").open("a") as file:
        file.write("1.jpg 20002 501\n")
    dataset = read_dataset(settings)
    first, second = (sample for sample in dataset.samples if sample.key.startswith("1.jpg"))
    assert (first.template, second.template, second.key) == ("2", "20002", "1.jpg#2")
    assert (first.image, first.landmarks) == (second.image, second.landmarks)
    assert not dataset.drops
