from datetime import date, datetime

import openpyxl
import pytest

from osrank.core.errors import OsrankError
from osrank.core.records import Sample
from osrank.files.cells import read_dates
from osrank.files.tables import read_table, read_table_or_list
from osrank.protocols.openset import read_roles
from osrank.protocols.trial import Population
from tests.datasets.layouts import workbook, write

HEADER = ["path", "subject"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "faces.xlsx"


def test_cells_become_the_text_of_a_csv(path):
    rows = [
        ["Staff photos"],
        [],
        [None, "Path", " Subject", "Date"],
        [None, "a, b.jpg", 45, date(2004, 5, 6)],
        [],
        [None, "c.jpg", "0045", datetime(2004, 5, 7, 13, 30)],
        [None, "d.jpg", "NA", None],
    ]
    table = read_table(workbook(path, Notes=[["path and subject"]], Staff=rows, Empty=[]), HEADER)
    assert table["path"] == ["a, b.jpg", "c.jpg", "d.jpg"]
    assert table["subject"] == ["45", "0045", "NA"]
    assert read_dates(table, "date") == [datetime(2004, 5, 6), datetime(2004, 5, 7, 13, 30), None]
    assert table.where(1) == f"{path}, row 6"


def test_a_merged_cell_stands_in_each_of_its_rows(path):
    book = openpyxl.load_workbook(workbook(path, S=[HEADER, ["a", "Ann"], ["b"], ["c"], ["d"]]))
    book.active.merge_cells("B2:B4")
    book.save(path)
    assert read_table(path, HEADER)["subject"] == ["Ann", "Ann", "Ann", ""]


def test_no_sheet_with_a_table_is_passed_over_unless_it_is_hidden(path):
    workbook(path, Old=[HEADER, ["a", "Ann"]], New=[[*HEADER, "date"], ["b", "Bo"]])
    with pytest.raises(OsrankError, match=r"sheets 'Old' and 'New'.*hide all but one"):
        read_table(path, HEADER)
    book = openpyxl.load_workbook(path)
    book["New"].sheet_state = "hidden"
    book.save(path)
    assert read_table(path, HEADER)["subject"] == ["Ann"]


def test_roles_can_be_a_workbook(path):
    samples = [Sample(f"{who}/{n}", who) for who in "abc" for n in (1, 2)]
    rows = [[s.key, "gallery" if s.key.endswith("1") else "Mated"] for s in samples]
    (trial,) = read_roles(workbook(path, S=[["Key", "Role"], *rows]), Population(samples)).trials
    assert (trial.subjects, list(trial.mated)) == (["a", "b", "c"], [True] * 3)


def test_a_list_without_a_header_can_be_a_workbook(path):
    table = read_table_or_list(workbook(path, S=[["a b.jpg", 1.5, 2]]), ["path", "x", "y"])
    assert table.columns == {"path": ["a b.jpg"], "x": ["1.5"], "y": ["2"]}


def test_a_workbook_that_cannot_be_used_says_why(path):
    with pytest.raises(OsrankError, match="is empty"):
        read_table(workbook(path, S=[]), HEADER)
    with pytest.raises(OsrankError, match="no column 'subject', only 'path, who'"):
        read_table(workbook(path, S=[["path", "who"]]), HEADER)
    for content in (path.read_bytes()[:-200], "path,subject", ""):
        with pytest.raises(OsrankError, match="damaged, has a password or is no workbook"):
            read_table(write(path, content), HEADER)
