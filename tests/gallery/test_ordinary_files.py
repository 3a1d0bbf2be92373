"""Files and folders as people have them, and advice that works when it is followed."""

import json
import pickle
import re

import numpy as np
import pytest

from osrank import Gallery
from osrank.datasets.settings import Source
from osrank.matchers.settings import Onnx
from tests.commands import assert_refused, in_process
from tests.datasets.layouts import lines, workbook, write

NAMES = [f"p{row // 4}" for row in range(24)]
_rng = np.random.default_rng(0)
VECTORS = _rng.normal(size=(6, 64)).repeat(4, axis=0) + _rng.normal(size=(24, 64)) / 2


@pytest.fixture
def run(tmp_path):
    return lambda *arguments: in_process(*arguments, cwd=tmp_path)


@pytest.fixture
def enrol_photos(run, photo_settings):
    return lambda *words: run("enrol", "g", *words, "--face", "central", *photo_settings[1:])


@pytest.fixture
def enrol_drawn(run, drawn_settings):
    return lambda *words: run("enrol", "g", *words, *drawn_settings[1:])


@pytest.fixture
def portraits(drawn_photos):
    """One drawn picture of each of two subjects."""
    return {folder.name: min(folder.iterdir()) for folder in sorted(drawn_photos.iterdir())[:2]}


def enrolled(folder, done):
    assert done.returncode == 0, done.stderr
    return {subject.name: subject.images for subject in Gallery(folder / "g").subjects()}


def advice(done):
    """The first setting that a refusal advises."""
    assert_refused(done)
    return re.search(r"dataset\.[\w.]+=\w+", done.stderr.splitlines()[-1])[0]


def test_odd_photos_are_named(real, cases, albums):
    answers = real.identify(cases / "odd", fpir=0.05, face="central")
    assert [answer.subject for answer in answers] == [next(iter(albums))] * 4


def test_a_photo_that_lacks_pixels_stays_refused(real, cases):
    cut = (cases / "odd/no_end_marker.jpg").read_bytes()[:-500]
    assert [answer.decision for answer in real.identify(cut)] == ["unreadable"]


@pytest.mark.slow
def test_sface_names_people_as_any_onnx_model(tmp_path, shared, cases, networks, albums):
    matcher = Onnx(weights=shared / "models/face_recognition_sface_2021dec.onnx")
    Gallery(tmp_path / "g", matcher=matcher, align=networks["align"]).enrol(
        cases / "thirty", face="central"
    )
    answers = Gallery(tmp_path / "g").identify(cases / "mates", face="central")
    assert sum(a.subject == a.probe.rpartition("/")[2][:-9] for a in answers) >= 29


def test_an_unpacked_archive_is_refused_with_the_folder_to_give(tmp_path, enrol_photos, cases):
    assert_refused(enrol_photos(cases / "unzipped"), f"give {cases}/unzipped/photos instead")
    assert not (tmp_path / "g").exists()
    assert len(enrolled(tmp_path, enrol_photos(cases / "unzipped/photos"))) == 6


def test_one_file_for_each_person_gives_as_many_subjects(tmp_path, run, cases):
    names = {file.stem: 1 for file in (cases / "one_file_each").iterdir()}
    assert {"Al_Gore", "Al_Sharpton"} < set(names)
    assert enrolled(tmp_path, run("enrol", "g", cases / "one_file_each")) == names


def test_the_bins_of_a_share_are_no_subjects(tmp_path, enrol_photos, cases):
    assert list(enrolled(tmp_path, enrol_photos(cases / "share"))) == ["Ann"]


def test_a_workbook_with_its_own_headings_and_dates(tmp_path, run, enrol_drawn, portraits):
    rows = [[str(portraits[name]), name, "01/02/2020"] for name in portraits]
    workbook(tmp_path / "hr.xlsx", Staff=[["Photo", "Full name", "date"], *rows])
    assert_refused(enrol_drawn("hr.xlsx"), "dataset.columns.path=NAME dataset.columns.subject=NAME")
    words = ["hr.xlsx", "dataset.columns.path=Photo", "dataset.columns.subject=Full name"]
    done = enrol_drawn(*words, advice(enrol_drawn(*words)))
    assert list(enrolled(tmp_path, done)) == list(portraits)

    assert advice(run("identify", "g", "hr.xlsx")) == "dataset.columns.path=NAME"
    done = run("identify", "g", *words[:2], "--json")
    nearest = [json.loads(line)["candidates"][0]["subject"] for line in done.stdout.splitlines()]
    assert nearest == list(portraits)


def test_loose_photos_can_be_named_after_their_subjects(tmp_path, enrol_drawn, portraits):
    for name in portraits:
        write(tmp_path / "loose" / portraits[name].name, portraits[name].read_bytes())
    done = enrol_drawn("loose", advice(enrol_drawn("loose")))
    assert list(enrolled(tmp_path, done)) == list(portraits)


def test_unnamed_arrays_of_vectors_and_names(tmp_path, run):
    np.savez(tmp_path / "x.npz", VECTORS, NAMES)
    assert enrolled(tmp_path, run("enrol", "g", "x.npz")) == dict.fromkeys(NAMES, 4)


def test_advice_on_arrays_and_labels_can_be_followed(tmp_path, run):
    np.savez(tmp_path / "x.npz", VECTORS[:, :4], VECTORS)
    write(tmp_path / "who.txt", lines(*NAMES))
    words = ["g", "x.npz", "dataset.array=arr_1"]
    assert advice(run("enrol", *words[:2])) == "dataset.array=NAME"
    assert advice(run("enrol", *words)) == "dataset.labels=FILE"
    done = run("enrol", *words, "dataset.labels=who.txt")
    assert enrolled(tmp_path, done) == dict.fromkeys(NAMES, 4)

    assert advice(run("identify", *words[:2])) == "dataset.array=NAME"
    assert len(run("identify", *words, "--json").stdout.splitlines()) == 24
    assert (
        len(Gallery(tmp_path / "g").identify(Source(path=tmp_path / "x.npz", array="arr_1"))) == 24
    )


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("dataset.lables=x", ["dataset.labels"]),
        ("dataset=folders", ["kind by itself"]),
        ("dataset.date_order=sideways", ["dataset.date_order", "dmy"]),
        ("dataset.columns.who=x", ["dataset.columns.who", "subject"]),
    ],
)
def test_a_wrong_dataset_setting_is_answered_with_the_right_ones(run, setting, words):
    assert_refused(run("enrol", "g", "x.npz", setting), *words)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("faces.pkl", pickle.dumps([1.0]), ["is a pickle", "numpy.savez"]),
        ("wide.csv", "path,subject,f0,f1,f2\n", ["a header but no rows"]),
        ("bare.csv", "f0,f1,f2\n", ["a header but no rows"]),
        ("cell.csv", "path,embedding\n", ["a header but no rows"]),
        ("photos.csv", "path,subject\n", ["a header but no rows"]),
    ],
)
def test_every_command_names_the_true_cause(tmp_path, run, gallery, name, content, words):
    write(tmp_path / name, content)
    kind = "manifest" if name == "photos.csv" else "embeddings"
    assert_refused(run("enrol", "g", name), *words)
    assert_refused(run("identify", gallery.folder, name), *words)
    assert_refused(run("inspect", f"dataset={kind}", f"dataset.path={name}"), *words)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("faces.zip", "unpack it"),
        ("faces.json", "(not an image); give photos"),
        ("db/faces.pkl", "is a pickle"),
        ("db/faces.csv", "db/faces.csv, give that file instead"),
    ],
)
def test_enrol_asks_for_a_subject_only_where_that_would_help(tmp_path, run, name, words):
    write(tmp_path / name, "{}")
    assert_refused(run("enrol", "g", name.partition("/")[0]), words)
