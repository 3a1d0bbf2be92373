import numpy as np
import pytest

from osrank.core.errors import OsrankError
from osrank.datasets.sources import read_probes, read_source
from tests.datasets import layouts, vector_layouts
from tests.datasets.layouts import PHOTOS, lines, photo, write
from tests.datasets.vector_layouts import MATRIX


@pytest.mark.parametrize(
    "layout",
    [
        *(layouts.folders, layouts.manifest, vector_layouts.npz, vector_layouts.conditions),
        *(vector_layouts.npy_per_image, vector_layouts.csv_wide, vector_layouts.csv_cell),
        vector_layouts.csv_bare,
    ],
)
def test_the_kind_of_source_is_recognised(layout, tmp_path):
    settings = layout(tmp_path)
    path = getattr(settings, "path", tmp_path)
    assert [s.subject for s in read_source(path).samples] == [subject for subject, _ in PHOTOS]
    assert [sample.subject for sample in read_source(path, "Bo").samples] == ["Bo"] * 9
    assert [sample.subject for sample in read_probes(path).samples] == [""] * 9


def test_vectors_without_a_header_may_follow_a_title_and_start_with_a_whole_number(tmp_path):
    text = lines("Faces,,,", "a/1.jpg,0,0.5,0.25", "b/1.jpg,0.5,1,2")
    dataset = read_source(write(tmp_path / "faces.csv", text))
    assert [sample.subject for sample in dataset.samples] == ["a", "b"]
    assert dataset.vectors["original"].tolist() == [[0, 0.5, 0.25], [0.5, 1, 2]]


def test_a_few_numbered_columns_do_not_make_a_manifest_vectors(tmp_path):
    write(tmp_path / "a.jpg", photo(1))
    path = write(tmp_path / "faces.csv", lines("path,subject,tag1,tag2", "a.jpg,Ann,1.5,2"))
    assert read_source(path).samples[0].image.read() == photo(1)
    write(path, lines("path,x1,y1,x2,y2,x3,y3,x4,y4,x5", "a.jpg" + ",1.5" * 9))
    with pytest.raises(OsrankError, match="no column 'y5'"):
        read_probes(path)


def test_loose_photos_need_a_subject(tmp_path):
    file = write(tmp_path / "a.jpg", photo(1))
    for path in (file, tmp_path):
        (sample,) = read_source(path, " Ann ").samples
        assert (sample.key, sample.subject, sample.image.read()) == ("Ann/a.jpg", "Ann", photo(1))
        with pytest.raises(OsrankError, match="--subject NAME"):
            read_source(path)


def test_probes_are_known_by_their_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("10.jpg", "2.jpg", "x/1.jpg"):
        write(tmp_path / "new" / name, photo(name))
    keys = [sample.key for sample in read_probes((tmp_path / "new").relative_to(tmp_path)).samples]
    assert keys == ["new/2.jpg", "new/10.jpg", "new/x/1.jpg"]
    listed = read_probes(write(tmp_path / "list.csv", lines("path", "new/2.jpg", "gone.jpg")))
    assert [sample.key for sample in listed.samples] == ["new/2.jpg", "gone.jpg"]


@pytest.mark.parametrize("vectors", [MATRIX, MATRIX[0]])
def test_saved_probes_need_no_labels(tmp_path, vectors):
    np.save(tmp_path / "probes.npy", vectors)
    dataset = read_probes(tmp_path / "probes.npy")
    rows = [sample.row for sample in dataset.samples]
    assert np.array_equal(dataset.vectors["original"][rows], np.atleast_2d(vectors))


@pytest.mark.parametrize("read", [read_source, read_probes])
def test_nothing_to_read_is_refused(tmp_path, read):
    with pytest.raises(OsrankError, match="holds no images"):
        read(tmp_path)
    with pytest.raises(OsrankError, match="does not exist"):
        read(tmp_path / "gone")
