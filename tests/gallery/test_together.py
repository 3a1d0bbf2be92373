"""Several frames, one answer: through the commands and the Python API."""

import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

from osrank import Gallery, OsrankError
from osrank.align import NoAlign
from osrank.deciders.calibration import DIVIDED
from osrank.gallery import frame_sets
from osrank.matchers.settings import Onnx
from tests.browser import chromium_page
from tests.fixtures.drawn import picture, write_manifest, write_onnx
from tests.gallery.people import face, names, objects, people, run, save


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Thirty drawn people."""
    root = tmp_path_factory.mktemp("drawn")
    made = Gallery(root / "g", matcher=Onnx(weights=write_onnx(root / "m.onnx")), align=NoAlign())
    made.enrol(write_manifest(root / "photos", names(30), range(4)))
    return made


def folder(path, *shown):
    path.mkdir()
    for number, name in enumerate(shown):
        Image.fromarray(picture(name, 10 + number)).save(path / f"{number}.png")
    return path


def animation(path, *shown):
    first, *others = (Image.fromarray(picture(name, 10 + n)) for n, name in enumerate(shown))
    first.save(path, save_all=True, append_images=others)
    return path


def test_each_path_gets_one_answer_in_order(drawn, tmp_path, capsys):
    paths = [
        folder(tmp_path / "z", "p001", "p008", "p001"),
        animation(tmp_path / "a.gif", "p003", "p004", "p004", "p004"),
        folder(tmp_path / "visitor", "p005", "visitor", "visitor"),
        animation(tmp_path / "pair.tif", "p006", "p007"),
        tmp_path / "z" / "1.png",
    ]
    status, output, _ = run(capsys, "identify", drawn.folder, *paths, "--together", "--json")
    answers = objects(output)
    assert (status, [each["probe"] for each in answers]) == (0, list(map(str, paths)))
    assert [(each["decision"], each["subject"], each["reason"]) for each in answers] == [
        ("in_gallery", "p001", None),
        ("in_gallery", "p004", None),
        ("not_in_gallery", None, None),
        ("undecided", None, DIVIDED),
        ("in_gallery", "p008", None),
    ]
    aside = [f["name"] for a in answers for f in a["frames"] if f["set_aside"] == "someone_else"]
    assert aside == [f"{paths[0]}/1.png", f"{paths[1]} (frame 1)", f"{paths[2]}/0.png"]
    for each in answers:
        assert sum(frame["weight"] for frame in each["frames"]) == pytest.approx(1, abs=0.01)


def test_every_output_names_what_was_set_aside_as_text(drawn, tmp_path, capsys):
    frames = folder(tmp_path / "frames", "p001", "p001", "p002")
    odd = (frames / "2.png").rename(frames / "<b>odd.png")
    command = "identify", drawn.folder, frames, "--together"
    named = f"{odd} (it seems to show someone else)"
    text = run(capsys, *command)[1]
    assert f"{frames} (2 of 3 frames used)\n  IN THE GALLERY: p001" in text
    assert f"  Set aside:\n    {named}\n" in text
    (row,) = csv.DictReader(io.StringIO(run(capsys, *command, "--csv")[1]))
    assert (row["frames"], row["frames_used"], row["set_aside"]) == ("3", "2", named)
    run(capsys, *command, "--html", tmp_path / "page.html")
    with chromium_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        used, aside = page.locator(".frames").all()
        assert [each.locator("[role=img]").count() for each in (used, aside)] == [2, 1]
        aside.scroll_into_view_if_needed()
        assert aside.inner_text().split("\n") == ["it seems to show someone else", str(odd)]


def test_a_file_with_several_frames_says_that_only_its_first_was_read(drawn, tmp_path, capsys):
    clip = animation(tmp_path / "clip.webp", "p003", "p004", "p004")
    command = "identify", drawn.folder, clip, folder(tmp_path / "still", "p001")
    answers = objects(run(capsys, *command, "--json")[1])
    said = [(each["subject"], each["first_frame_only"], each["frames"]) for each in answers]
    assert said == [("p003", True, []), ("p001", False, [])]
    rows = csv.DictReader(io.StringIO(run(capsys, *command, "--csv")[1]))
    assert [row["first_frame_only"] for row in rows] == ["True", "False"]
    run(capsys, *command, "--html", tmp_path / "page.html")
    copy = shutil.copytree(drawn.folder, tmp_path / "copy")
    enrolment = run(capsys, "enrol", copy, clip, "--subject", "p003")[2]
    for output in (run(capsys, *command)[1], (tmp_path / "page.html").read_text(), enrolment):
        assert output.count("only its first frame was read") == 1


def test_unreadable_frames_are_named_and_the_rest_answer(drawn, tmp_path, capsys):
    frames, broken = folder(tmp_path / "frames", "p001", "p001"), folder(tmp_path / "broken")
    for each in (frames, broken):
        (each / "cut.png").write_bytes((frames / "0.png").read_bytes()[:60])
    (frames / "gone.png").symlink_to(tmp_path / "nowhere")
    (frames / "notes.txt").write_text("not a frame")
    command = "identify", drawn.folder, frames, broken, "--together", "--json"
    status, output, message = run(capsys, *command)
    some, none = objects(output)
    assert (some["subject"], none["decision"]) == ("p001", "unreadable")
    assert [frame["set_aside"] for frame in some["frames"]] == [None, None, *["unreadable"] * 2]
    assert status == 1
    assert f"3 frames could not be read, such as {frames}/cut.png (damaged" in message


def test_separate_photos_are_not_pooled_and_a_hint_says_so(drawn, tmp_path, capsys):
    photos = folder(tmp_path / "frames", "p001", "p001").iterdir()
    text = run(capsys, "identify", drawn.folder, *photos, "--together")[1]
    assert (text.count("1 of 1 frame used"), text.count("photos in a folder")) == (2, 1)


def test_frames_in_memory_answer_as_their_files_do(drawn, tmp_path):
    shown = "p001", "p002", "p001"
    files = sorted(folder(tmp_path / "frames", *shown).iterdir())
    pixels = [picture(name, 10 + number) for number, name in enumerate(shown)]
    clip = animation(tmp_path / "clip.png", *shown).read_bytes()
    forms = tmp_path / "frames", files, pixels, np.stack(pixels), clip
    first, *others = drawn.identify(*forms, together=True)
    for each in others:
        assert (each.candidates, each.stranger_share) == (first.candidates, first.stranger_share)
        assert [f.weight for f in each.frames] == [f.weight for f in first.frames]


def test_an_empty_or_oversized_set_is_refused(drawn, tmp_path, monkeypatch):
    with pytest.raises(OsrankError, match="set 0 has no frames"):
        drawn.identify([], together=True)
    monkeypatch.setattr(frame_sets, "MOST_FRAMES", 2)
    three = ["p001"] * 3
    for path in (folder(tmp_path / "frames", *three), animation(tmp_path / "a.tif", *three)):
        with pytest.raises(OsrankError, match="has over 2 frames"):
            drawn.identify(path, together=True)


@pytest.mark.parametrize("decider", ["adapted", "nac", "evm"])
def test_saved_vectors_pool_by_file_or_array(gallery, tmp_path, decider):
    file = save(tmp_path / "track.npz", people(["p001"], range(10, 15)))
    array = np.stack([face("visitor", 0), face("p002", 10), face("visitor", 1)])
    mate, visitor = gallery.identify(file, array, together=True, decider=decider)
    assert (mate.subject, len(mate.frames), visitor.decision) == ("p001", 5, "not_in_gallery")
    assert [frame.set_aside for frame in visitor.frames] == [None, "someone_else", None]


def test_a_set_of_one_is_decided_as_the_photo_alone(gallery):
    probes = [face(name, 10) for name in (*names(5), *names(20, "visitor"))]
    alone, sets = gallery.identify(*probes), gallery.identify(*probes, together=True)
    assert [(a.decision, a.stranger_share) for a in alone] == [
        (a.decision, a.stranger_share) for a in sets
    ]


@pytest.mark.parametrize("left", [0, 1])
def test_a_gallery_that_cannot_decide_says_so_for_a_set(gallery, left):
    gallery.remove(*names(40)[left:])
    frames = np.stack([face("p000", 10), face("p000", 11)])
    for decider in ("adapted", "rank_mlp"):
        (answer,) = gallery.identify(frames, together=True, decider=decider)
        assert (answer.decision, len(answer.candidates)) == ("undecided", left)


def test_real_photos_with_an_intruder_a_blank_and_a_blurred_frame(real, albums):
    enrolled = list(albums)[:12]
    name = next(name for name in enrolled[1:] if len(albums[name]) >= 7)
    own = [np.array(Image.open(photo)) for photo in albums[name][4:7]]
    own[2] = np.array(Image.fromarray(own[2]).filter(ImageFilter.GaussianBlur(3)))
    intruder, blank = albums[enrolled[0]][4], np.zeros((250, 250, 3), np.uint8)
    visitor = [*list(albums.values())[40][:3], intruder]
    sets = [intruder, *own, blank], visitor, [blank, blank]
    mate, stranger, nobody = real.identify(*sets, together=True, face="central")
    assert [frame.set_aside for frame in mate.frames] == ["someone_else", *[None] * 3, "no_face"]
    assert mate.frames[3].weight < min(frame.weight for frame in mate.frames[1:3])
    assert (mate.subject, stranger.subject, nobody.decision) == (name, None, "no_face")
    assert stranger.frames[-1].set_aside == "someone_else"
