from datetime import date

import numpy as np
import pytest

from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.datasets import Embeddings, read_dataset
from tests.datasets import vector_layouts as layouts
from tests.datasets.layouts import lines, write
from tests.datasets.vector_layouts import KEYS, MATRIX, OWNERS, npz


def read(settings, **changes):
    return read_dataset(settings.model_copy(update=changes))


def with_row_4(value):
    return np.where(np.arange(9)[:, None] == 3, value, MATRIX.astype(np.float64))


def test_conditions_are_joined_by_key(tmp_path):
    settings = layouts.conditions(tmp_path)
    vectors = read(settings).vectors
    assert np.array_equal(vectors["blur"], 2 * vectors["original"])
    npz(tmp_path, "noise.npz", key=[*KEYS[1:], "else.jpg"])
    with pytest.raises(OsrankError, match=r"noise\.npz and .* differ"):
        read(settings)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embedding": with_row_4(np.nan)}, r"row 4 \(10/1.jpg\): the vector is NaN"),
        ({"embedding": with_row_4(1e300)}, "row 4 .* is infinite"),
        ({"embedding": with_row_4(0)}, "row 4 .* is zero"),
        ({"embedding": MATRIX[:8]}, "8 vectors but 9 values of key"),
        ({"embedding": np.array(KEYS)}, "save a matrix of numbers"),
        ({"key": [*KEYS[:8], KEYS[1]]}, "row 9: 2/1.jpg is there already at row 2"),
        ({"subject": np.array(OWNERS, dtype=object)}, "Python objects"),
        ({"features": MATRIX}, r"dataset\.array=NAME"),
    ],
)
def test_faulty_arrays_are_refused(tmp_path, arrays, message):
    with pytest.raises(OsrankError, match=message):
        read(npz(tmp_path, **arrays))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('path,embedding\na/1.jpg,"[0.1 0.2 ... 0.9]"', "line 2: the vector was cut short"),
        ('path,embedding\na/1,"[1, 2]"\na/2,"[1, 2, 3]"\na/3,"[1, 3]"', "line 3 has 3 values"),
        ("path,f0,f1\na/1.jpg,0.1,0.2\na/2.jpg,0.3,", "is NaN"),
        ("path,f0,f1\na/1.jpg,0.1,oops", "line 2: 'oops' is not a number"),
        ("a/1.jpg,nan,0.1,0.2\na/2.jpg,0.3,0.4,0.5", r"\(a/1.jpg\): the vector is NaN"),
        ("a/1.jpg,#N/V,0.1,0.2\na/2.jpg,0.3,0.4,0.5", "line 1: '#N/V' is not a number"),
        ("path,subject\na/1.jpg,a", "no vector found"),
        ("0.1,0.2\n0.3,0.4", "does not say whose vectors"),
    ],
)
def test_faulty_tables_are_refused(tmp_path, text, message):
    with pytest.raises(OsrankError, match=message):
        read(Embeddings(path=write(tmp_path / "faces.csv", text)))


@pytest.mark.parametrize("odd", [None, [1.0]])
def test_null_and_ragged_rows_of_parquet_are_named(tmp_path, odd):
    with pytest.raises(OsrankError, match=r"row 9 has . values where the others have 12"):
        read(layouts.parquet(tmp_path, embedding=[*MATRIX[:8].tolist(), odd]))


@pytest.mark.parametrize("name", ["faces.npz", "faces.npy", "faces.pt", "faces.parquet"])
def test_a_damaged_file_is_refused_in_one_line(tmp_path, name):
    with pytest.raises(OsrankError, match=r"^cannot read .*; save it again.*$"):
        read(Embeddings(path=write(tmp_path / name, b"PK\x03\x04 and no more")))


def test_a_torch_file_with_other_objects_is_refused(tmp_path):
    with pytest.raises(OsrankError, match="Python objects"):
        read(layouts.saved_by_torch(tmp_path, lambda _: {"embedding": MATRIX}))


def test_vectors_in_files_of_their_own_must_have_one_width(tmp_path):
    settings = layouts.npy_per_image(tmp_path)
    np.save(tmp_path / "31" / "3.npy", np.ones(5))
    with pytest.raises(OsrankError, match=r"31/3\.npy has the shape \(5,\)"):
        read(settings)


def score_matrices(size):
    rng = np.random.default_rng(0)
    gallery = unit(rng.normal(size=(size, 32)))
    probes = unit(gallery + rng.normal(size=gallery.shape) / 6)
    cosines = probes @ gallery.T
    return [gallery @ gallery.T, cosines, 2 - 2 * cosines, np.rint(5000 * (1 + cosines))]


def saved_matrix(root, matrix):
    np.save(root / "m.npy", matrix)
    write(root / "m.txt", lines(*(f"s{row // 5}/{row}.jpg" for row in range(len(matrix)))))
    return Embeddings(path=root / "m.npy")


@pytest.mark.parametrize(
    "scores", [*score_matrices(128), *score_matrices(150), score_matrices(150)[1][::-1]]
)
def test_a_square_of_scores_is_not_taken_for_vectors(tmp_path, scores):
    with pytest.raises(OsrankError, match="scores, not vectors"):
        read(saved_matrix(tmp_path, scores))


def test_a_matrix_that_is_called_scores_is_not_taken_for_vectors(tmp_path):
    np.savez(tmp_path / "m.npz", similarity=MATRIX, subject=OWNERS)
    with pytest.raises(OsrankError, match="scores, not vectors: its matrix is named"):
        read(Embeddings(path=tmp_path / "m.npz"))


def test_as_many_vectors_as_they_are_wide_are_still_vectors(tmp_path, shared):
    real = np.load(shared / "lfw/embeddings/original.npz")["embedding"]
    for start in range(0, 8000, 250):
        assert len(read(saved_matrix(tmp_path, real[start : start + 128])).samples) == 128
    unusual = saved_matrix(tmp_path, real[:100, :100])
    with pytest.raises(OsrankError, match=r"add dataset\.array=embedding$"):
        read(unusual)
    assert len(read(unusual, array="embedding").samples) == 100


def test_the_array_can_be_named(tmp_path):
    dataset = read(npz(tmp_path, features=2 * MATRIX), array="features")
    assert np.array_equal(dataset.vectors["original"], 2 * MATRIX)


@pytest.mark.parametrize(
    "arrays", [{"embs_f": 2 * MATRIX}, {"embedding": np.hstack([MATRIX, 2 * MATRIX])}]
)
def test_mirror_vectors_are_added_when_asked(tmp_path, arrays):
    dataset = read(npz(tmp_path, **arrays), add_flipped=True)
    assert np.allclose(dataset.vectors["original"], 3 * MATRIX)


def test_a_list_must_have_a_line_for_each_row(tmp_path):
    settings = layouts.matrix_and_list(tmp_path)
    with pytest.raises(OsrankError, match=r"9 vectors but .* 8 rows"):
        read(settings, labels=write(tmp_path / "short.txt", lines(*KEYS[:8])))


def test_a_list_of_subjects_alone_keeps_the_order_of_rows(tmp_path):
    settings = layouts.matrix_and_list(tmp_path)
    samples = read(settings, labels=write(tmp_path / "who.txt", lines(*OWNERS))).samples
    assert [(s.subject, s.row) for s in samples[:3]] == [("2", 1), ("2", 4), ("2", 6)]


def test_groups_and_dates_can_be_arrays(tmp_path):
    days = np.datetime64("2020-01-09") - np.arange(9)
    samples = read(npz(tmp_path, group=[b"CF"] * 9, date=days)).samples
    assert (samples[0].key, samples[0].group, samples[0].date) == (
        "2/2.jpg",
        "cf",
        date(2020, 1, 3),
    )


def test_a_table_adds_labels_by_path_or_by_subject(tmp_path):
    settings = layouts.npy_per_image(tmp_path)
    by_path = write(tmp_path / "a.csv", lines("path;date", "x/2/1.jpg;2020-01-02", "x/2/2.jpg;"))
    assert [s.key for s in read(settings, labels=by_path).samples[:3]] == ["2/2", "2/10", "2/1"]
    by_subject = write(tmp_path / "b.csv", lines("Subject,Group", "31,CM", "002,CF"))
    for each in (settings, npz(tmp_path / "2")):
        groups = {s.subject: s.group for s in read(each, labels=by_subject).samples}
        assert groups == {"2": "cf", "10": "", "31": "cm"}


def test_one_subjects_folder_alone_names_them(tmp_path):
    (tmp_path / "Ann").mkdir()
    np.save(tmp_path / "Ann" / "1.npy", MATRIX[0])
    assert read(Embeddings(path=tmp_path)).samples[0].subject == "Ann"


def test_names_with_several_underscores_need_a_rule(tmp_path):
    np.save(tmp_path / "ann_lee_0001.npy", MATRIX[0])
    with pytest.raises(OsrankError, match=r"dataset\.subject_from"):
        read(Embeddings(path=tmp_path))
    dataset = read(Embeddings(path=tmp_path, subject_from="last_underscore"))
    assert dataset.samples[0].subject == "ann_lee"
