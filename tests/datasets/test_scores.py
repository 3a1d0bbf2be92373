import numpy as np
import pytest

from osrank.core.errors import OsrankError
from osrank.core.records import NOBODY
from osrank.datasets import Scores, read_dataset
from osrank.files import long_tables
from osrank.testing import check_reader
from tests.commands import in_process
from tests.datasets import score_layouts as layouts
from tests.datasets.score_layouts import HEADER, LISTS, MATRICES, Study, study, write


def rows_of(dataset):
    """The dataset as `Study.rows` gives them."""
    lists = dataset.lists
    subjects = [lists.subjects[subject] for subject in lists.subject_of]
    return [
        (s.key, s.subject.lower(), lists.candidates[image], subjects[image], lists.score[row], rank)
        for s in dataset.samples
        for rank, row in enumerate(range(*lists.bounds[s.row : s.row + 2]), start=1)
        for image in [lists.candidate[row]]
    ]


def mated(dataset):
    return {sample.key: dataset.lists.mate[sample.row] != NOBODY for sample in dataset.samples}


def read(tmp_path, text, **settings):
    (tmp_path / "lists.csv").write_text(text)
    return read_dataset(Scores(path=tmp_path / "lists.csv", **settings))


@pytest.mark.parametrize("layout", LISTS + MATRICES)
def test_every_layout_gives_the_same_lists_with_ties_in_the_gallerys_order(layout, tmp_path):
    data = study()
    data.scores = (data.scores * 10).round() / 4  # many ties
    check_reader(reader := layout(tmp_path, data))
    dataset = read_dataset(reader)
    assert rows_of(dataset) == data.rows()
    assert list(mated(dataset).values()) == [True] * 12 + [False] * 3
    assert (dataset.lists.distances, dataset.lists.images) == (layout is layouts.distances, 3)


@pytest.mark.parametrize("layout", LISTS)
def test_a_mate_that_its_own_list_lacks_is_a_miss_except_in_bobs_files(layout, tmp_path):
    data = study()
    data.scores[0, :3] = -1
    dataset = read_dataset(layout(tmp_path, data, top=12))
    assert rows_of(dataset) == data.rows(12)
    assert mated(dataset)["s0/0.jpg"] == (layout is not layouts.bob)


def test_ranks_break_ties_and_show_that_scores_are_distances(tmp_path):
    dataset = read(tmp_path, f"{','.join(HEADER)}\np,x,a,a,7,2\np,x,b,b,7,1\np,x,c,c,3,0\n")
    assert [row[2::2] for row in rows_of(dataset)] == [("c", -3), ("b", -7), ("a", -7)]
    assert "the ranks, the scores are distances" in dataset.notes[0]


def test_frte_failures_stay_as_empty_lists_and_a_searchs_faces_become_one_list(tmp_path):
    lines = [
        "searchId candidateRank searchRetCode isAssigned templateId score",
        *("q1_0 0 0 1 t2 0.4", "q1_0 1 0 1 t1 0.1", "q1_1 0 0 1 t1 0.9", "q1_1 1 0 1 t3 0.2"),
        *("q2 0 6 0 NA -1", "q2 1 6 0 NA -1", "q3 0 0 1 t3 0.5", "q3 1 0 0 NA -1", "q4 0 0 1 t3 1"),
    ]
    probes = write(tmp_path / "p.csv", [("q1", 1), ("q2", 2), ("q3", 4)], ["searchId", "subject"])
    gallery = write(tmp_path / "g.txt", [(f"t{n}", f"00{n}") for n in (1, 2, 3, 4)], delimiter=" ")
    dataset = read(tmp_path, "\n".join(lines), probes=probes, candidates=gallery)
    listed = [(row[0], row[2], row[4]) for row in rows_of(dataset)]
    assert listed == [("q1", "t1", 0.9), ("q1", "t2", 0.4), ("q3", "t3", 0.5)]
    assert mated(dataset) == {"q1": True, "q2": True, "q3": True}  # t4 is in no list
    assert [(drop.name, drop.reason) for drop in dataset.drops] == [
        ("q4", "a probe with no subject")
    ]


def test_a_probe_has_a_list_for_each_condition_and_bobs_references_need_no_names(tmp_path):
    lines = [
        "probe_template_id,probe_subject_id,probe_condition,probe_group,bio_ref_subject_id,score"
    ]
    lines += [f"p,a,{c},F,{s},{n}" for c in ("", "Blur") for s, n in ("a9", "b1", "a8", "b2")]
    dataset = read(tmp_path, "\n".join(lines))
    assert [(s.key, s.condition, s.group) for s in dataset.samples] == [
        ("p", "original", "f"),
        ("p (blur)", "blur", "f"),
    ]
    assert [row[2] for row in rows_of(dataset)[:4]] == ["a", "a #2", "b #2", "b"]


def test_all_against_all_never_matches_a_photo_with_itself(tmp_path):
    names = [("a/1", "a"), ("a/2", "a"), ("b/1", "b")]
    scores = np.array([[1, 0.6, 0.1], [0.6, 1, 0.2], [0.1, 0.2, 1]])
    dataset = read_dataset(layouts.grid(tmp_path, Study(scores, names, names)))
    assert [row[2] for row in rows_of(dataset)] == ["a/2", "b/1", "a/1", "b/1", "a/2", "a/1"]
    assert mated(dataset) == {"a/1": True, "a/2": True, "b/1": False}
    assert dataset.lists.images == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("p,x,a,a,1\np,x,b,b,high", r"line 3, column 'score': 'high' is not a number"),
        ("p,x,a,a,1\n\np,y,b,b,2", "line 4: 'p' has two subjects, 'x' and 'y'"),
        ("p,x,a,a,1\nq,x,a,b,2", "line 3: 'a' has two subjects"),
        ("p,x,a,a,1\np,x,a,a,2", "line 3: this probe and candidate already have another score"),
        ("p,x,a,a,1\np,x,b,,2", "line 3: the candidate 'b' has no name or no subject"),
        ("p,x,a,a,1\n,x,b,b,2", "line 3 names no probe"),
        ('p,x,a,a,1\np,x,"b,b,2\np,x,c,c,3', "line 3: .* unclosed quote"),
        ("p,x,a,a,1\np,x,b,b,0,5", "line 3 has 6 cells"),
        ("p,x,a,a,\n", "holds no score"),
        ("", "has a header but no rows"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, rows, message):
    with pytest.raises(OsrankError, match=message):
        read(tmp_path, f"{','.join(HEADER[:5])}\n{rows}\n")


def test_each_refusal_names_the_setting_that_mends_it(tmp_path, monkeypatch):
    with pytest.raises(OsrankError, match=r"dataset\.columns\.score=NAME"):
        read(tmp_path, "probe,candidate,likeness\n1,1,0.5\n2,2,0.4\n")
    with pytest.raises(OsrankError, match=r"dataset\.subjects=FILE"):
        read(tmp_path, "probe,candidate,score\n1,1,0.5\n")
    reader = layouts.npy(tmp_path, study())
    with pytest.raises(OsrankError, match=r"its 36 candidates; .* dataset\.candidates=FILE"):
        reader.changed(candidates=None).read()
    monkeypatch.setattr(long_tables, "MAX_ROWS", 500)
    for each in (reader, layouts.table(tmp_path, study()), layouts.grid(tmp_path, study())):
        with pytest.raises(OsrankError, match="scores, and the limit is 500; keep the top"):
            each.read()


def test_a_table_that_is_read_in_blocks_gives_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(long_tables, "_BYTES_AT_ONCE", 200)
    monkeypatch.setattr(long_tables, "_ROWS_AT_ONCE", 50)
    assert rows_of(layouts.spreadsheet(tmp_path, study()).read()) == study().rows()
    monkeypatch.setattr(long_tables, "_careful_blocks", None)  # a clean file has no need of it
    for layout in (layouts.table, layouts.frte):
        assert rows_of(layout(tmp_path, study()).read()) == study().rows()


def test_inspect_counts_the_lists(tmp_path):
    path = layouts.table(tmp_path, study(), top=20).path
    printed = in_process("inspect", "dataset=scores", f"dataset.path={path}").stdout
    assert "300 scores in lists of up to 20" in printed
    assert printed.splitlines()[4].split() == ["original", "(none)", "12", "3", "0"]


def test_new_lists_need_none_of_the_columns_of_labels(tmp_path):
    path = write(tmp_path / "new.csv", [("b", "x", 1), ("a", "y", 2)], ["Q", HEADER[3], "score"])
    reader = Scores(path=path, columns={"probe": "Q", "probe_subject": "Truth"})
    names, lists = reader.read_unlabelled(usually_distances=True)
    assert (names, lists.score.tolist()) == (["b", "a"], [-1, -2])


@pytest.mark.parametrize(
    "text",
    [
        "Run 7;;;\n;a/1;b/1;\na/2;0,5;0,25;\nb/2;;0,75;\n",
        "a/1,b/1\na/2,0.5,0.25\nb/2,NA,0.75\n",  # as R writes it
    ],
)
def test_a_matrix_may_have_a_title_gaps_and_no_corner(tmp_path, text):
    dataset = read(tmp_path, text)
    assert [row[::2] for row in rows_of(dataset)] == [
        ("a/2", "a/1", 0.5),
        ("a/2", "b/1", 0.25),
        ("b/2", "b/1", 0.75),
    ]
    assert "no finite score: 1." in dataset.notes[0]
