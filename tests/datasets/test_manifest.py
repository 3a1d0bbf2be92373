import unicodedata
from dataclasses import astuple
from datetime import date

import pytest

from osrank.core.errors import OsrankError
from osrank.core.records import count_drops
from osrank.datasets import Folders, Manifest, read_dataset
from osrank.datasets.samples import select_group
from tests.datasets.layouts import POINT_NAMES, folders, lines, photo, points, write

CLEAN = lines(
    "path,subject,group,date,condition,role",
    "img/0045/a.jpg,0045,CF,2021-04-19,original,",
    "img/0045/b.jpg,0045,CF,2021-03-02,,",
    "img/0045/c.jpg,0045,CF,2021-05-01,sunglasses,probe",
    "img/José/a.jpg,José,CM,2020-12-25,original,gallery",
    "img/NA/a.jpg,NA,CM,2019-07-14,original,",
)
EXPECTED = [
    ("0045/b.jpg", "0045", "cf", date(2021, 3, 2), "original", ""),
    ("0045/a.jpg", "0045", "cf", date(2021, 4, 19), "original", ""),
    ("0045/c.jpg", "0045", "cf", date(2021, 5, 1), "sunglasses", "probe"),
    ("José/a.jpg", "José", "cm", date(2020, 12, 25), "original", "gallery"),
    ("NA/a.jpg", "NA", "cm", date(2019, 7, 14), "original", ""),
]
AS_SAVED = {
    "clean": lambda text: text,
    "semicolons, BOM, CRLF": lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
    "tabs under a title": lambda text: "Our faces\n\n" + text.replace(",", "\t"),
    "spaces and case": lambda text: (
        text.replace(",", " , ").replace("path", "PATH").replace("CF", "cf").replace("sun", "Sun")
    ),
    "backslashes": lambda text: text.replace("img/", "./img/").replace("/", "\\"),
    "zeros lost": lambda text: text.replace(",0045,", ",45,"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "case of the paths": lambda text: text.replace("img/", "IMG/"),
    "case of a subject": lambda text: text.replace(",José,", ",JOSÉ,"),
    "a row of totals": lambda text: text + "Total,5\n",
    "typed codes": lambda text: text.replace("CM,2020", "ＣＭ.,2020"),
    "no role for sunglasses": lambda text: text.replace(",probe", ","),
    "rows reversed": lambda text: lines(text.splitlines()[0], *text.splitlines()[:0:-1]),
}


@pytest.fixture
def read(tmp_path):
    for key, *_ in EXPECTED:
        write(tmp_path / "img" / unicodedata.normalize("NFD", key), photo(key))

    def read(text, **settings):
        return read_dataset(Manifest(path=write(tmp_path / "faces.csv", text), **settings))

    return read


def described(dataset):
    return [(s.key, s.subject, s.group, s.date, s.condition, s.role) for s in dataset.samples]


@pytest.mark.parametrize("change", AS_SAVED)
def test_a_manifest_reads_the_same_however_it_was_saved(read, change):
    dataset = read(AS_SAVED[change](CLEAN))
    assert described(dataset) == EXPECTED
    assert [sample.image.read() for sample in dataset.samples] == [photo(e[0]) for e in EXPECTED]
    assert len(dataset.drops) == (change == "a row of totals")


def test_one_subject_is_never_split_by_its_spellings(read, tmp_path):
    rows = {"0045_1.jpg": "45", "new/x.jpg": "45", "1.jpg": "Bo Li", "2.jpg": "Bo\xa0 Li"}
    for name in rows:
        write(tmp_path / name, photo(name))
    dataset = read(lines("path,subject", *map(",".join, rows.items())))
    assert [sample.subject for sample in dataset.samples] == ["0045", "0045", "Bo Li", "Bo Li"]


def test_columns_can_have_other_names(read):
    text = CLEAN.replace("path,subject,group", "File Name,Person ID,subject")
    columns = {"path": "file name", "subject": "Person ID", "group": "subject"}
    assert described(read(text, columns=columns)) == EXPECTED
    with pytest.raises(OsrankError, match=r"no column 'path'.*dataset\.columns\.path="):
        read(text)


def test_each_faulty_row_is_counted_and_the_rest_are_read(read):
    faults = ["img/0045/gone.jpg,0045", "img/0045/a.jpg,0045", "img/NA/a.jpg,Bo", ",Bo", "Total 9,"]
    dataset = read(CLEAN + lines(*faults))
    assert described(dataset) == EXPECTED[:-1]
    assert count_drops(dataset.drops) == {
        "image: file not found": 1,
        "row: listed twice": 1,
        "row: listed under several subjects": 2,
        "row: no path": 1,
        "row: no subject": 1,
    }


def test_paths_start_from_root_unless_absolute(read, tmp_path):
    assert described(read(CLEAN.replace("img/", ""), root=tmp_path / "img")) == EXPECTED
    assert described(read(CLEAN.replace("img/", f"{tmp_path}/img/"))) == EXPECTED
    with pytest.raises(OsrankError, match=r"file not found for any of the 5 images.*nowhere"):
        read(CLEAN.replace("img/", "nowhere/"))


def test_order_and_time_of_day_decide_within_a_day(read):
    rows = ["a.jpg,0045,2021-03-02 9:00,3", "b.jpg,0045,2021-03-02 1:00 PM,1"]
    rows.append("c.jpg,0045,2021-03-02 9:00,2")
    dataset = read(lines("path,subject,date,order", *(f"img/0045/{row}" for row in rows)))
    assert [sample.key for sample in dataset.samples] == ["0045/c.jpg", "0045/a.jpg", "0045/b.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,subject\n", "a header but no rows"),
        (CLEAN.replace("gallery", "train"), "line 5, column 'role': 'train'"),
        ("path,subject,x5,y5\nimg/NA/a.jpg,NA,1,2\n", "no column 'x1'"),
    ],
)
def test_a_fault_of_the_whole_table_is_named(read, text, message):
    with pytest.raises(OsrankError, match=message):
        read(text)


def test_groups_are_chosen_in_any_case(read):
    dataset = read(CLEAN)
    assert [sample.subject for sample in select_group(dataset, "Cm")] == ["José", "NA"]
    assert select_group(dataset, "ALL") == list(dataset.samples)
    with pytest.raises(OsrankError, match="no group 'aam'; choose from cf, cm, all"):
        select_group(dataset, "aam")


def test_landmarks_in_a_manifest_may_have_gaps(read):
    rows = [f"img/NA/a.jpg,NA,{points(1)}", "img/0045/a.jpg,0045"]
    dataset = read(lines(f"path,subject,{POINT_NAMES}", *rows))
    assert [s.landmarks for s in dataset.samples] == [None, tuple(1.5 + n for n in range(10))]


@pytest.mark.parametrize(
    "text",
    [
        lines(f"path,{POINT_NAMES}", f"2/1.jpg,{points(1)}", f"10/1.jpg,{points(2)}"),
        lines(f"/my photos/2/1.jpg {points(1, ' ')} 0.9", f"10\\1.png {points(2, '  ')} 0.8"),
        lines("Points", f"2/1.jpg;{points(1, ';')}", f"10/1.jpg;{points(2, ';')}").replace(
            ".5", ",5"
        ),
    ],
)
def test_a_landmark_table_is_joined_by_path(tmp_path, text):
    settings = Folders(root=folders(tmp_path / "all").root, landmarks=write(tmp_path / "p", text))
    dataset = read_dataset(settings)
    assert {s.key: s.landmarks for s in dataset.samples if s.landmarks} == {
        "2/1.jpg": tuple(1.5 + n for n in range(10)),
        "10/1.jpg": tuple(2.5 + n for n in range(10)),
    }
    assert "lacks: 7" in dataset.notes[-1]


def test_a_photo_never_gets_another_subjects_crop(tmp_path):
    write(tmp_path / "crops" / "2" / "1.jpg", photo("crop"))
    dataset = read_dataset(Folders(root=folders(tmp_path / "all").root, crops=tmp_path / "crops"))
    assert [(s.key, s.image.read()) for s in dataset.samples] == [("2/1.jpg", photo("crop"))]
    assert count_drops(dataset.drops) == {"image: no crop": 8}
    assert dataset.aligned


def test_folders_count_what_is_not_a_subjects_photo(tmp_path):
    for name in ("Ann/2020/a.JPG", "loose.jpg", "Ann/notes.txt", "__MACOSX/Ann/._a.JPG"):
        write(tmp_path / name, photo(name))
    dataset = read_dataset(Folders(root=tmp_path))
    assert [(sample.key, sample.subject) for sample in dataset.samples] == [
        ("Ann/2020/a.JPG", "Ann")
    ]
    assert sorted(astuple(drop)[1:] for drop in dataset.drops) == [
        ("Ann/notes.txt", "another kind of file"),
        ("__MACOSX", "hidden or system file"),
        ("loose.jpg", "not in a subject's folder"),
    ]


def test_a_flat_folder_needs_a_rule_for_its_names(tmp_path):
    write(tmp_path / "04385_a_1.jpg", photo(1))
    with pytest.raises(OsrankError, match=r"dataset\.subject_from"):
        read_dataset(Folders(root=tmp_path))
    dataset = read_dataset(Folders(root=tmp_path, subject_from="first_underscore"))
    assert dataset.samples[0].subject == "04385"
