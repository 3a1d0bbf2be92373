import pytest

from osrank.core.errors import OsrankError
from osrank.core.records import Drop
from osrank.datasets import Morph, read_dataset
from tests.datasets.layouts import PHOTOS, lines, morph, photo, write

HEADER = "id_num,picture_num,dob,doa,race,gender,photo"


def read(root, *rows, table="morph.csv", **settings):
    """Each row gets a photo that is named after its place in the table."""
    for index in range(len(rows)):
        write((root / table).parent / "Album2" / f"{index}.JPG", photo(index))
    write(root / table, lines(HEADER, *(f"{r},Album2/{i}.JPG" for i, r in enumerate(rows))))
    return read_dataset(Morph(root=root, **settings))


def test_most_recent_is_by_date_and_then_by_picture_number(tmp_path):
    rows = ["7,0,,11/20/2006,B,M", "007,10,,5/6/04,B,M", "7.0,9,,05/06/2004,B,M"]
    samples = read(tmp_path, *rows).samples
    assert [(s.subject, s.key, str(s.date)) for s in samples] == [
        ("7", "2.JPG", "2004-05-06"),
        ("7", "1.JPG", "2004-05-06"),
        ("7", "0.JPG", "2006-11-20"),
    ]


def test_a_subject_has_one_group_by_majority_and_ties_are_dropped(tmp_path):
    people = {1: ["B,M", "W,M", " b , m "], 2: ["B,F"], 3: ["W,M"], 4: ["w,Female", "NULL,F"]}
    people |= {5: ["H,M"], 6: ["W,M", "W,F"]}
    rows = [f"{id_},0,,2004-05-06,{codes}" for id_, own in people.items() for codes in own]
    dataset = read(tmp_path, *rows)
    groups = {(sample.subject, sample.group) for sample in dataset.samples}
    assert groups == {("1", "aam"), ("2", "aaf"), ("3", "cm"), ("4", "cf"), ("5", "other")}
    assert dataset.drops == [Drop("subject", "6", "rows are split evenly between groups")]
    assert "majority won: 1" in dataset.notes[1]


def test_day_and_month_are_settled_by_birth_dates_or_by_the_setting(tmp_path):
    def month(dob, **settings):
        return read(tmp_path, f"1,0,{dob},05/06/2004,B,M", **settings).samples[0].date.month

    assert month("02/23/1970") == 5
    assert month("23/02/1970") == 6
    assert month("02/03/1970", date_order="dmy") == 6
    with pytest.raises(OsrankError, match=r"column 'doa'.*dataset\.date_order=mdy"):
        month("02/03/1970")


def test_the_table_is_found_on_the_second_disc_beside_its_twin(tmp_path):
    write(tmp_path / "CD2" / "MORPH_Album2_comp with height and weight.csv", HEADER)
    dataset = read(tmp_path, "1,0,,2004-05-06,B,M", table="CD2/MORPH_Album2_comp.csv")
    assert dataset.samples[0].image.read() == photo(0)
    write(tmp_path / "morph_2008_nonCommercial.csv", HEADER)
    with pytest.raises(OsrankError, match=r"dataset\.table=FILE"):
        read_dataset(Morph(root=tmp_path))


def test_an_aligned_copy_is_found_by_stem(tmp_path):
    settings = morph(tmp_path)
    keys = [sample.key for sample in read_dataset(settings).samples]
    for file in (tmp_path / "Album2").rename(tmp_path / "Album2_aligned").iterdir():
        file.rename(file.with_suffix(".png"))
    (tmp_path / "Album2_aligned" / "000002_01M34.png").unlink()
    dataset = read_dataset(settings)
    assert [sample.key for sample in dataset.samples] == keys[1:]
    assert [sample.image.read() for sample in dataset.samples] == [photo(*p) for p in PHOTOS[1:]]
    assert [drop.name for drop in dataset.drops] == keys[:1]
