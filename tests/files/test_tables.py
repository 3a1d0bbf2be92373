import csv
import io
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.errors import OsrankError
from osrank.files.cells import read_dates, read_numbers
from osrank.files.rows import MAX_ROW_LENGTH
from osrank.files.tables import Table, read_table, read_table_or_list
from tests.datasets.layouts import write

COLUMNS = {"path": ["a b.jpg", "c.jpg"], "id_num": ["0045", "NA"]}


def column(*cells):
    return Table(Path("t.csv"), {"x": cells}, range(2, len(cells) + 2))


@pytest.mark.parametrize(
    "text",
    [
        "path,id_num\na b.jpg,0045\nc.jpg,NA",
        "\ufeffpath;id_num\r\na b.jpg;0045\r\nc.jpg;NA\r\n",
        "path\tid_num\ra b.jpg\t0045\rc.jpg\tNA\r",
        "sep=;\nPATH ; ID Num\n a b.jpg ;\xa00045\nc.jpg;NA\n\x1a",
        "Path and id_num, 2024\n,\n\npath,id-num\n,\na b.jpg,0045\n\nc.jpg,NA\n,\n",
        '"path", "id_num"\n"a b.jpg", ="0045"\n"c.jpg", "NA"\n',
        ",path,id_num,,\n,a b.jpg,0045\n,c.jpg,NA,,,,\n",
        "path,id_num\na b.jpg,0045\n\ufeffpath,id_num\nc.jpg,NA\n",
        'path id_num\n"a b.jpg"   0045\nc.jpg NA\n',
        "id_num|path\n0045|a b.jpg\nNA|c.jpg\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read_table(write(tmp_path / "t.csv", text), ["path", "id_num"]).columns == COLUMNS


cells = st.text('ab1,;\t|" \né', min_size=1).filter(lambda cell: cell == cell.strip())


@given(st.lists(st.tuples(cells, cells)), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "y"), *rows])
    table = read_table(write(tmp_path_factory.getbasetemp() / "t.csv", text.getvalue()), ["x", "y"])
    assert list(zip(table["x"], table["y"], strict=True)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("file;id_num\na;1", "no column 'path', only 'file, id_num'"),
        ("path,id_num,Path\na,1,b", "two columns named 'path'"),
        ("path,id_num\n\na,Lee, Ann", "line 3 has 3 cells under 2 headings"),
        ('path,id_num\na,"1\nb,2\n', "line 2: .* unclosed quote"),
        ("path,id_num\né,1".encode("cp1252"), "not UTF-8"),
        ("path,id_num\na,1".encode("utf-16"), "not UTF-8"),
        ("path,id_num\na,1".encode("utf-16-le"), "not UTF-8"),
        ("path,id_num\n" + "x" * (MAX_ROW_LENGTH + 1), "line 2 is over 1,048,576 characters"),
    ],
    ids=range(9),
)
def test_a_faulty_table_is_refused(tmp_path, content, message):
    with pytest.raises(OsrankError, match=message):
        read_table(write(tmp_path / "t.csv", content), ["path", "id_num"])


def test_a_list_needs_no_header_but_every_value(tmp_path):
    path = write(tmp_path / "t.txt", "Faces\n\na b.jpg  1\t2\n# none\nc.jpg 3 4\n")
    table = read_table_or_list(path, ["name", "x", "y"])
    assert table.columns == {"name": ["a b.jpg", "c.jpg"], "x": ["1", "3"], "y": ["2", "4"]}
    with pytest.raises(OsrankError, match="line 2 has 2 values, not 3"):
        read_table_or_list(write(path, "a.jpg 1 2\nb.jpg 3\n"), ["name", "x", "y"])


@pytest.mark.parametrize(
    "cells",
    [
        ("1040.25", "-0.5", ""),
        ("1040,25", "-0,5", "NULL"),
        ("1,040.25", "\u22120.5", "N/A"),
        ("1.040,25", "-,5", "-"),
        ("1\u202f040,25", "-5,0E-01", "nan"),
    ],
)
def test_numbers_in_every_spelling(cells):
    np.testing.assert_array_equal(read_numbers(column(*cells), "x"), [1040.25, -0.5, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [(("1,234", "5"), "decimals or thousands"), (("1,5", "2.5"), "line 3, column 'x': '2.5'")],
)
def test_unclear_numbers_are_refused(cells, message):
    with pytest.raises(OsrankError, match=message):
        read_numbers(column(*cells), "x")


@pytest.mark.parametrize(
    "cells",
    [
        ("2004-05-06", "1965-11-20"),
        ("2004/5/6", "1965/11/20"),
        ("20040506", "19651120"),
        ("05/06/2004", "11/20/1965"),
        ("5/6/04", "11/20/65"),
        ("06.05.2004", "20.11.1965"),
        ("6-May-04", "20-NOV-65"),
        ("Thursday, May 6th, 2004", "November 20, 1965"),
        ("2004-05-06T00:00:00Z", "1965:11:20 00:00:00"),
        ("5/6/2004 12:00 AM", "11/20/1965 0:00"),
        ("38113", "24066"),
    ],
)
def test_dates_in_every_spelling(cells):
    expected = [datetime(2004, 5, 6), datetime(1965, 11, 20), None]
    assert read_dates(column(*cells, "NULL"), "x") == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("05/05/2004", "05/06/2004"), r"line 3, column 'x'.*dataset\.date_order=dmy"),
        (("11/20/2006", "20/11/2006"), "line 3.* not in the format of the dates above"),
        (("2004-05-06", "11/20/2006"), "line 3.* not in the format of the dates above"),
        (("2004-02-30",), "is not a date"),
        (("2004",), "is not a date"),
    ],
)
def test_unclear_dates_are_refused(cells, message):
    with pytest.raises(OsrankError, match=message):
        read_dates(column(*cells), "x")


@pytest.mark.parametrize(
    ("order", "day"), [("dmy", (2006, 5, 4)), ("mdy", (2006, 4, 5)), ("ymd", (2004, 5, 6))]
)
def test_the_setting_settles_the_order(order, day):
    assert read_dates(column("04/05/06"), "x", order) == [datetime(*day)]
