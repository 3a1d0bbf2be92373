import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageFilter

from osrank import Gallery, OsrankError
from osrank.align import Aligner, Box, Face, Landmarks, NoAlign
from osrank.core.records import Dataset, Sample
from osrank.deciders.calibration import UNRECOGNISABLE
from osrank.deciders.distortions import FACES, KINDS
from osrank.embedding.embedder import NoFaceError, find_faces
from osrank.files.images import BytesImage, decode_image, encode_png
from osrank.gallery.intake import TINY
from osrank.matchers import Network
from osrank.matchers.settings import Adaface, Onnx
from tests.fixtures import drawn
from tests.gallery.people import face, files, holds, objects, run

LENIENT = 0.1  # a rate that twelve subjects support


@pytest.fixture(scope="module")
def cast(albums):
    """Enrolled subjects and an outsider, with photos that show one face."""
    first, second, *_, outsider = albums
    return [(name, albums[name][4]) for name in (first, second, outsider)]


def pixels(path, side=250):
    """The middle of a photo, which leaves out bystanders."""
    return np.array(Image.open(path).crop((50, 50, 200, 200)).resize((side, side)))


def test_a_moved_gallery_without_its_photos_names_its_subjects(real, cast):
    answers = real.identify(*(photo for _, photo in cast), fpir=0.05, face="central")
    assert [each.subject for each in answers] == [cast[0][0], cast[1][0], None]
    x, y, width, height = answers[0].box
    assert x < 125 < x + width
    assert y < 125 < y + height
    assert answers[0].condition == "original"
    [crop] = real.crops([answers[0].candidates[0].image_id]).values()
    assert decode_image(crop).shape == (224, 224, 3)


def test_each_face_is_answered_and_a_double_claim_is_flagged(real, cast):
    one, other = pixels(cast[0][1]), pixels(cast[1][1])
    answers = real.identify(np.hstack([one, other, one[:, ::-1]]), fpir=LENIENT)
    assert [each.subject for each in answers] == [cast[0][0], cast[1][0], cast[0][0]]
    assert [(each.face, each.conflict) for each in answers] == [(1, True), (2, False), (3, True)]


def test_one_face_can_be_chosen(real, cast):
    small = np.pad(pixels(cast[1][1], 150), ((50, 50), (0, 0), (0, 0)))
    photo = np.hstack([pixels(cast[0][1]), small, np.zeros((250, 250, 3), np.uint8)])
    for choice, (name, _) in zip(["largest", "central"], cast, strict=False):
        assert [each.subject for each in real.identify(photo, fpir=LENIENT, face=choice)] == [name]


def test_enrolment_takes_a_dominant_face_and_leaves_out_a_doubtful_photo(real, cast):
    wanted = pixels(cast[2][1])
    bystander = np.pad(pixels(cast[1][1], 100), ((75, 75), (0, 0), (0, 0)))
    clear, doubtful = np.hstack([wanted, bystander]), np.hstack([wanted, pixels(cast[1][1])])
    done = real.enrol(clear, doubtful, np.zeros_like(wanted), b"text", subject="new")
    assert (done.added, done.dominant) == (1, ("photo 0",))
    assert [drop.reason for drop in done.left_out] == [
        "several faces, and none is clearly dominant",
        "no face found",
        "not an image",
    ]
    assert real.identify(wanted)[0].candidates[0].subject == "new"
    assert real.enrol(doubtful, subject="new", face="largest").added == 1


def test_a_large_face_at_the_edge_is_not_dominant():
    class TwoFaces(Aligner):
        def find(self, image, landmarks=None):
            return [Face((90, 90, 20, 20)), Face((0, 0, 60, 60))]

    with pytest.raises(NoFaceError, match="none is clearly dominant"):
        find_faces(
            TwoFaces(), encode_png(np.zeros((200, 200, 3), np.uint8)), Sample("", ""), "dominant"
        )


def test_a_tiny_face_is_neither_matched_nor_enrolled(tmp_path, drawn_onnx):
    gallery = Gallery(tmp_path / "g", matcher=Onnx(weights=drawn_onnx), align=NoAlign())
    for name in drawn.NAMES[:6]:
        photo = drawn.picture(name, 0)
        photos = photo, np.array(Image.fromarray(photo).resize((15, 15)))
        done = gallery.enrol(*photos, subject=name)
        assert [drop.reason for drop in done.left_out] == [TINY]
    whole, tiny = gallery.identify(*photos, fpir=0.5, decider="cosine")
    assert (whole.subject, tiny.decision, tiny.reason) == (name, "undecided", TINY)
    assert tiny.candidates


def test_a_destroyed_face_is_undecided(real, cast):
    points = (103, 113, 146, 113, 125, 138, 107, 160, 143, 160)  # where these photos have a face
    smear = np.array(Image.open(cast[0][1]).filter(ImageFilter.GaussianBlur(12)))
    probe = Dataset("", [Sample("smear", "", BytesImage(encode_png(smear)), landmarks=points)])
    [answer] = Gallery(real.folder, align=Landmarks()).identify(probe, fpir=LENIENT)
    assert (answer.decision, answer.reason, answer.stranger_share) == (
        "undecided",
        UNRECOGNISABLE,
        None,
    )


def test_one_more_photo_embeds_no_other_again_and_no_cache_is_written(
    real, albums, monkeypatch, empty_cache
):
    """Distortions are learnt again only once a quarter of their crops have been displaced."""
    embedded, embed, counts = [], Network.embed, []
    monkeypatch.setattr(
        Network, "embed", lambda self, crops: embedded.extend(crops) or embed(self, crops)
    )
    for name in list(albums)[12:28]:
        real.enrol(albums[name][0], subject=name, face="central")
        counts.append(len(embedded) - len(real.info().conditions))
        embedded.clear()
    assert counts[:4] == [0] * 4
    assert set(counts) == {0, FACES * (1 + KINDS)}
    assert {path.name for path in empty_cache.glob("*")} <= {"models"}  # and so no vectors


def test_crops_are_optional_and_erased_with_their_subject(drawn_gallery):
    gallery = drawn_gallery
    gallery.enrol(drawn.picture("new", 0), subject="new", keep_crops=False)
    assert (gallery.info().images, gallery.info().crops) == (73, 72)
    best = gallery.identify(drawn.picture("Subject_A", 7))[0].candidates[0]
    [crop] = gallery.crops([best.image_id]).values()
    assert holds(gallery.folder, crop)
    gallery.remove(best.subject)
    assert not holds(gallery.folder, crop[1000:1032], best.subject.encode())
    assert gallery.info(verify=True).crops == 66


def test_another_matcher_or_cut_is_refused_with_the_reason(real, cast, networks):
    matcher, before = networks["matcher"], files(real.folder)
    others = {
        "channel_order is BGR, not RGB": {"channel_order": "BGR"},
        "its weights have SHA-256": {"weights": networks["align"].weights},
    }
    for reason, change in others.items():
        other = Gallery(real.folder, matcher=matcher.model_copy(update=change))
        with pytest.raises(OsrankError, match=reason):
            other.enrol(cast[2][1], subject="new")
        with pytest.raises(OsrankError, match=reason):
            other.identify(cast[2][1])
    with pytest.raises(OsrankError, match="it is adaface, not onnx"):
        Gallery(real.folder, matcher=Adaface()).identify(cast[2][1])
    with pytest.raises(OsrankError, match="gives boxes"):
        Gallery(real.folder, align=Box(weights=networks["align"].weights)).identify(cast[2][1])
    with pytest.raises(OsrankError, match="saved vectors may come from another matcher"):
        real.enrol(face("a", 0, width=128), subject="a")
    assert files(real.folder) == before


def test_moved_weights_are_named_once(tmp_path, drawn_onnx, drawn_photos, capsys):
    folder, name, photo = tmp_path / "g", "Ada", min(drawn_photos.glob("*/*"))
    weights = shutil.copy(drawn_onnx, tmp_path / "model (1).onnx")
    settings = ["matcher=onnx", f"matcher.weights={weights}", "matcher.channel_order=BGR"]
    assert run(capsys, "enrol", folder, photo, "--subject", name, *settings, "align=none")[0] == 0
    moved = weights.rename(tmp_path / "moved.onnx")
    status, _, error = run(capsys, "identify", folder, photo)
    assert status == 1
    assert "matcher.weights=FILE" in error
    for overrides in ([f"matcher.weights={moved}"], []):
        _, output, _ = run(capsys, "identify", folder, photo, *overrides, "--json")
        assert objects(output)[0]["candidates"][0]["score"] == 1


def test_every_file_gets_an_answer_and_an_unreadable_one_sets_the_status(
    real, cast, tmp_path, capsys
):
    (folder := tmp_path / "probes").mkdir()
    shutil.copy(cast[2][1], folder / "1.jpg")
    Image.new("RGB", (200, 200)).save(folder / "2.png")
    ask = ["identify", real.folder, folder, "--json", "--fpir", 0.05, "--face", "central"]
    assert run(capsys, *ask)[0] == 0
    (folder / "3.jpg").write_bytes(cast[0][1].read_bytes()[:2000])
    (folder / "4.jpg").symlink_to("nowhere.jpg")
    status, output, error = run(capsys, *ask)
    assert [(each["probe"], each["decision"], each["subject"]) for each in objects(output)] == [
        (str(folder / "1.jpg"), "not_in_gallery", None),
        (str(folder / "2.png"), "no_face", None),
        (str(folder / "3.jpg"), "unreadable", None),
        ("4.jpg", "unreadable", None),
    ]
    assert status == 1
    assert "3.jpg" in error


def test_a_manifest_with_landmarks_makes_a_gallery_for_plain_photos(
    shared, tmp_path, networks, cast, capsys
):
    header, *rows = (shared / "lfw/manifest.csv").read_text().splitlines()
    (tmp_path / "images").symlink_to(shared / "lfw/images")
    (tmp_path / "list.csv").write_text("\n".join([header, *rows[:2]]))
    matcher = ["matcher=onnx", f"matcher.weights={networks['matcher'].weights}"]
    folder = tmp_path / "g"
    assert run(capsys, "enrol", folder, tmp_path / "list.csv", *matcher, "align=landmarks")[0] == 0
    assert "add align=yunet" in run(capsys, "identify", folder, cast[0][1])[2]
    [answer] = Gallery(folder, align=networks["align"]).identify(cast[0][1], face="central")
    assert answer.candidates[0].score > 0.5


def test_a_cold_search_imports_no_heavy_library(real, cast):
    script = "import sys, osrank.cli.main as m; m.main(); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", script, "identify", real.folder, cast[0][1]]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    heavy = {"torch", "lightning", "torchmetrics", "mlflow", "albumentations", "hydra", "pandas"}
    assert cast[0][0] in done.stdout
    assert "openvino" in done.stderr.split()
    assert not heavy & set(done.stderr.split())
