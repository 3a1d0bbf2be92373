"""Galleries of real photos as people really have them, through the commands."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

from benchmarks.damage import damaged
from osrank import Gallery
from osrank.align import Yunet
from osrank.core.hashing import digest
from osrank.core.records import Sample
from osrank.datasets.sources import read_source
from osrank.embedding.embedder import find_faces
from osrank.gallery import changes
from tests.commands import assert_refused, in_process
from tests.gallery.people import objects

CENTRAL = ("--face", "central")


@pytest.fixture(scope="module")
def models(shared):
    detector = f"align.weights={shared}/models/face_detection_yunet_2023mar.onnx"
    files = {
        "ms1m": ("onnx", "mobilefacenet_ms1m.onnx"),
        "casia": ("mobilefacenet", "mobilefacenet_casia.safetensors"),
        "sface": ("sface", "face_recognition_sface_2021dec.onnx"),
    }
    return {
        name: (f"matcher={kind}", f"matcher.weights={shared}/models/{file}", detector)
        for name, (kind, file) in files.items()
    }


def enrol(*arguments):
    done = in_process("enrol", *arguments, *CENTRAL)
    assert done.returncode == 0, done.stderr
    return done.stdout


def identify(*arguments):
    done = in_process("identify", *arguments, *CENTRAL, "--json")
    assert done.returncode == 0, done.stderr
    return objects(done.stdout)


def named_rightly(*arguments):
    answers = identify(*arguments)
    return sum(each["subject"] == Path(each["probe"]).stem[:-5] for each in answers)


def named(*arguments):
    return sum(each["subject"] is not None for each in identify(*arguments))


@pytest.fixture(scope="module")
def enrolled(cases, models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("thirty") / "g"
    assert "recognises 9" in enrol(folder, cases / "thirty", *models["ms1m"]).splitlines()[-1]
    return folder


@pytest.fixture
def thirty(enrolled, tmp_path):
    return shutil.copytree(enrolled, tmp_path / "g")


def test_a_misfiled_photo_is_named_at_enrolment_and_can_be_put_right(thirty, cases):
    [photo] = (cases / "misfiled").glob("*/*")
    owner = photo.stem[:-5]
    output = enrol(thirty, cases / "misfiled")
    assert f"{photo.name} (under {photo.parent.name}, but looks like {owner}" in output
    assert photo.name in in_process("gallery", "check", thirty).stdout
    assert named_rightly(thirty, cases / "mates") >= 29
    assert "Corrected the label of 1 suspect photo" in enrol(thirty, photo, "--subject", owner)
    assert Gallery(thirty).check().photos == ()
    assert in_process("gallery", "remove", thirty, "--image", photo.name).returncode == 0
    assert Gallery(thirty).info().images == 120


def test_staff_among_the_strangers_are_reported_and_do_not_calibrate(thirty, cases):
    output = enrol(thirty, "--strangers", cases / "strangers_with_staff")
    assert output.count("among the strangers, but looks like") == 5
    assert named_rightly(thirty, cases / "mates") >= 29


def test_a_household_names_its_five_people_and_nobody_else(cases, models, tmp_path):
    enrol(tmp_path / "g", cases / "household", *models["ms1m"])
    answers, five = (
        identify(tmp_path / "g", cases / "mates"),
        sorted((cases / "household").iterdir()),
    )
    assert [each["subject"] for each in answers] == [each.name for each in five] + [None] * 25
    assert sum(each["decision"] == "not_in_gallery" for each in answers) >= 23
    assert {(each["extrapolated"], each["stranger_share"]) for each in answers} == {(True, None)}
    text = in_process("identify", tmp_path / "g", answers[0]["probe"], *CENTRAL).stdout
    assert "extrapolated" in text
    assert "of strangers would" not in text


@pytest.mark.parametrize("photos", [4, 1])
def test_a_matcher_that_is_fed_the_wrong_pixels_is_refused(cases, models, tmp_path, photos):
    for album in sorted((cases / "thirty").iterdir())[:8]:
        (tmp_path / "photos" / album.name).mkdir(parents=True)
        for photo in sorted(album.iterdir())[:photos]:
            shutil.copy(photo, tmp_path / "photos" / album.name)
    command = ["enrol", tmp_path / "g", tmp_path / "photos", *models["ms1m"], *CENTRAL]
    done = in_process(*command, "matcher.mean=0", "matcher.std=1")
    assert_refused(done, "cannot tell these people apart", "matcher.mean")
    assert in_process(*command).returncode == 0


def some(folder, count):
    return sorted(folder.iterdir())[:count]


def test_photos_that_cannot_be_read_are_left_out_with_the_reason(thirty, cases):
    done = in_process("enrol", thirty, cases / "newcomer_blurred", *CENTRAL)
    assert f"Left out 4 images ({changes.UNREADABLE})" in done.stdout
    assert_refused(done, "nothing could be enrolled")
    assert Gallery(thirty).info().subjects == 30


def test_a_masked_newcomer_is_enrolled_but_attracts_no_masked_strangers(thirty, cases):
    assert "poor photos" in enrol(thirty, cases / "newcomer_masked")
    assert named(thirty, cases / "newcomer_masked") == 4
    assert named(thirty, *some(cases / "strangers_masked", 100)) <= 2


def through_a_door_viewer(photo):
    """A wide-angle lens close to the face."""
    rows, columns = np.mgrid[-125:125, -125:125].astype(np.float32)
    zoom = np.maximum(1, 1.8 - np.hypot(rows, columns) / 80)
    return cv2.remap(np.array(Image.open(photo)), 125 + columns / zoom, 125 + rows / zoom, 1)


def test_a_newcomer_whose_face_is_bent_attracts_no_strangers(thirty, cases, albums):
    gallery, photos = Gallery(thirty), list(albums.values())[120][:4]
    done = gallery.enrol(*map(through_a_door_viewer, photos), subject="New", face="central")
    assert (done.added, "New" in [each.subject for each in done.check.subjects]) == (4, True)
    strangers = map(through_a_door_viewer, some(cases / "strangers", 100))
    answers = gallery.identify(*strangers, face="central")
    assert sum(each.candidates[0].subject == "New" for each in answers if each.candidates) > 50
    assert sum(each.subject is not None for each in answers) <= 3


@pytest.fixture
def filtered(shared):
    """Damage that follows the face, as a phone's filter does."""
    aligner = Yunet(weights=shared / "models/face_detection_yunet_2023mar.onnx")

    def change(photo, kind):
        image, [face], _ = find_faces(aligner, photo.read_bytes(), Sample("", ""), "central")
        changed = damaged(aligner.crop(image, face), kind, None)
        return cv2.copyMakeBorder(changed, *[40] * 4, cv2.BORDER_REPLICATE)

    return lambda photos, kind: [change(photo, kind) for photo in photos]


@pytest.mark.parametrize(
    ("kind", "old"),
    [
        ("camera 23", False),
        ("camera 39", True),
        ("cartoon eyes", True),
        ("make-up 4", False),
        ("thick brows", False),
    ],
)
def test_a_filter_attracts_no_strangers_and_its_subject_is_still_named(
    thirty, shared, albums, filtered, kind, old
):
    """Judged by their vectors alone, each of these newcomers is a magnet."""
    photos = filtered(list(albums.values())[120], kind)
    assert Gallery(thirty).enrol(*photos[:4], subject="New", face="central").added == 4
    if old:
        as_format_1(thirty)
    gallery, strangers = Gallery(thirty), sorted(shared.glob("lfw/strangers/*/*"))[:100]
    answers = gallery.identify(*filtered(strangers, kind), face="central")
    assert sum(each.subject is not None for each in answers) <= 3
    assert [each.subject for each in gallery.identify(*photos, face="central")].count("New") >= 6


def test_a_mark_does_not_count_against_photos_without_it(thirty, albums, filtered):
    gallery, album = Gallery(thirty), list(albums.values())[120]
    gallery.enrol(*filtered(album[:4], "whiskers"), subject="New", face="central")
    answers = gallery.identify(*album[4:], face="central")
    assert [each.subject for each in answers].count("New") >= 6
    [pooled] = gallery.identify(album[4:6], together=True, face="central")
    assert pooled.subject == "New"


@pytest.mark.parametrize("crops", [True, False])
def test_a_map_is_kept_only_with_its_crop(albums, networks, tmp_path, crops):
    gallery, album = Gallery(tmp_path / "g", **networks), next(iter(albums.values()))
    gallery.enrol(*album[:2], subject="Ada", face="central", keep_crops=crops)
    assert ("crop/maps" in (tmp_path / "g/gallery.json").read_text()) == crops


def test_a_removal_erases_the_directions_that_were_learnt_from_crops(thirty):
    references = json.loads((thirty / "gallery.json").read_text())["content"]["references"]
    [learnt] = (blob["sha256"] for name, blob in references.items() if "distortions" in name)
    Gallery(thirty).remove(Gallery(thirty).subjects()[0].name)
    assert not (thirty / "data" / learnt).exists()


def as_format_1(folder):
    """Takes out what that format did not store."""
    content = json.loads((folder / "gallery.json").read_text())["content"]
    del content["references"]
    for segment in content["segments"]:
        del segment["vectors"]["lengths"]
        segment["vectors"].pop("crop/maps", None)
    document = {"format": 1, "checksum": digest(content), "content": content}
    (folder / "gallery.json").write_text(json.dumps(document))


@pytest.mark.parametrize("crops", [[], ["--no-crops"]], ids=["crops", "no crops"])
def test_a_gallery_that_already_holds_unreadable_photos_is_protected(
    thirty, cases, monkeypatch, crops
):
    monkeypatch.setattr(changes, "find_unreadable", lambda training: (None, None, []))
    enrol(thirty, cases / "newcomer_blurred", *crops)
    monkeypatch.undo()
    as_format_1(thirty)
    assert named(thirty, *some(cases / "strangers_blurred", 60)) <= 1
    assert "New" in [each.subject for each in Gallery(thirty).check().subjects]
    assert Gallery(thirty).info().format == 1


def test_an_old_gallerys_crops_are_measured_once_and_tell_as_much(thirty, cases, albums):
    enrol(thirty, cases / "newcomer_masked")
    right = Gallery(thirty).check()
    as_format_1(thirty)
    first, second = (
        in_process("identify", thirty, cases / "odd/phone.heic", "--decider", name).stderr
        for name in ("adapted", "cosine")
    )
    assert ("Measuring" in first, "Measuring" in second) == (True, False)
    assert Gallery(thirty).check().subjects == right.subjects
    name, album = next(iter(albums.items()))
    done = in_process("enrol", thirty, album[5], "--subject", name, *CENTRAL)
    assert "Measuring" not in done.stderr
    assert (Gallery(thirty).info().format, Gallery(thirty).check().subjects) == (2, right.subjects)


@pytest.mark.parametrize("form", ["as saved", "normalised, with degraded copies"])
def test_a_gallery_of_saved_vectors_is_protected(shared, tmp_path, form):
    """Each newcomer is enrolled from blurred vectors, and so are their degraded copies."""
    whole = read_source(shared / "lfw/embeddings")
    views = {"original": whole.vectors["original"], "blur": whole.vectors["blur"]}
    if form != "as saved":
        views = {name: v / np.linalg.norm(v, axis=1, keepdims=True) for name, v in views.items()}
    held = list(views)[: 1 if form == "as saved" else 2]
    albums = {}
    for sample in whole.samples:
        albums.setdefault(sample.subject, []).append(sample)
    several = [album[:4] for album in albums.values() if len(album) > 4]
    sharp, blurred = (
        [s for album in part for s in album] for part in (several[:60], several[60:70])
    )
    gallery = Gallery(tmp_path / "g")
    gallery.enrol(
        replace(whole, samples=sharp, vectors={name: views[name] for name in held}),
        replace(whole, samples=blurred, vectors=dict.fromkeys(held, views["blur"])),
    )
    strangers = views["blur"][[album[0].row for album in albums.values() if len(album) == 1]]
    answers = gallery.identify(strangers[:2000], top=1)
    assert np.mean([each.subject is not None for each in answers]) <= 0.03


DAMAGE = {
    "oil painting": lambda photo: photo.filter(ImageFilter.ModeFilter(9)),
    "eight colours": lambda photo: ImageOps.posterize(photo, 1),
    "dilated": lambda photo: photo.filter(ImageFilter.MaxFilter(7)),
}


@pytest.mark.slow
@pytest.mark.parametrize("matcher", ["ms1m", "casia", "sface"])
def test_no_newcomer_is_a_magnet_whatever_the_damage(cases, models, albums, tmp_path, matcher):
    """`DAMAGE` is to whole photos, before detection, and is in no benchmark."""
    for kind, change in DAMAGE.items():
        for folder, photos in (
            (f"newcomer_{kind}/New", list(albums.values())[102][:4]),
            (f"strangers_{kind}", (cases / "strangers").iterdir()),
        ):
            (tmp_path / folder).mkdir(parents=True)
            for photo in photos:
                change(Image.open(photo)).save(tmp_path / folder / f"{photo.stem}.png")
    enrol(tmp_path / "g", cases / "hundred", *models[matcher])
    for kind in ("upside_down", "blurred", "masked", *DAMAGE):
        root, gallery = tmp_path if kind in DAMAGE else cases, tmp_path / kind
        shutil.copytree(tmp_path / "g", gallery)
        in_process("enrol", gallery, root / f"newcomer_{kind}", *CENTRAL)
        count = named(gallery, root / f"strangers_{kind}")
        print(f"{matcher}, {kind}: {count} of 200 named")
        assert count <= 6
