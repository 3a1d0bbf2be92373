"""What every reader promises, checked on files in each real layout."""

import pickle
import shutil

import numpy as np
import pytest

from osrank.core.errors import OsrankError
from osrank.datasets import Embeddings, Folders, Manifest, read_dataset
from tests.datasets import layouts, vector_layouts
from tests.datasets.layouts import PHOTO_LAYOUTS, PHOTOS, photo, vector
from tests.datasets.vector_layouts import VECTOR_LAYOUTS

every_layout = pytest.mark.parametrize("layout", PHOTO_LAYOUTS + VECTOR_LAYOUTS)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "données 1").mkdir()
    return tmp_path / "données 1"


@every_layout
def test_each_sample_has_its_own_content_and_subject_in_order(layout, root):
    settings = layout(root)
    dataset = read_dataset(settings)

    assert dataset.name == settings.kind
    assert [sample.subject for sample in dataset.samples] == [subject for subject, _ in PHOTOS]
    assert len({sample.key for sample in dataset.samples}) == len(PHOTOS)
    for sample, name in zip(dataset.samples, PHOTOS, strict=True):
        if sample.image:
            assert sample.image.read() == photo(*name)
        else:
            assert dataset.vectors["original"].dtype == np.float32
            assert np.array_equal(dataset.vectors["original"][sample.row], vector(*name))
    assert "most recent" in dataset.notes[0]
    assert len(dataset.drops) == (layout is vector_layouts.deepface)


@every_layout
def test_keys_do_not_depend_on_where_the_files_lie(layout, root, tmp_path):
    (tmp_path / "other").mkdir()
    one, other = (read_dataset(layout(folder)).samples for folder in (root, tmp_path / "other"))
    assert [sample.key for sample in one] == [sample.key for sample in other]


@every_layout
def test_a_missing_or_empty_folder_is_refused_in_one_line(layout, root):
    settings = layout(root)
    shutil.rmtree(root)
    for _ in ("missing", "empty"):
        with pytest.raises(OsrankError, match=r"^.*données 1.*; .*$"):
            read_dataset(settings)
        root.mkdir(exist_ok=True)


@pytest.mark.parametrize("layout", PHOTO_LAYOUTS)
def test_images_can_be_read_from_another_folder_and_process(layout, root, monkeypatch):
    monkeypatch.chdir(root)
    samples = read_dataset(layout(root.relative_to(root))).samples
    monkeypatch.chdir(root.parent)
    copies = pickle.loads(pickle.dumps(samples))
    assert copies[0].image.read() == photo(*PHOTOS[0])
    stamps = [sample.image.stamp() for sample in copies]
    assert None not in stamps
    assert len(set(stamps)) == len(stamps)


@pytest.mark.parametrize(
    "layout",
    [
        *(layouts.folders, layouts.manifest, layouts.casia_folders, layouts.img2pose),
        *(vector_layouts.npz, vector_layouts.deepface, vector_layouts.parquet_wide),
    ],
)
def test_the_same_photos_have_the_same_keys_from_every_reader(layout, root):
    keys = [sample.key for sample in read_dataset(layout(root)).samples]
    assert keys == [f"{subject}/{number}.jpg" for subject, number in PHOTOS]


def test_real_photos_read_alike_as_folders_manifest_and_vectors(shared):
    lfw = shared / "lfw"
    folders, manifest, saved = (
        [(sample.key, sample.subject) for sample in read_dataset(settings).samples]
        for settings in (
            Folders(root=lfw / "images"),
            Manifest(path=lfw / "manifest.csv"),
            Embeddings(path=lfw / "embeddings"),
        )
    )
    known = set(folders)
    assert len(folders) == 3511
    assert manifest == folders == [sample for sample in saved if sample in known]
