"""Galleries and a tuned matcher that earlier code saved must open whole and answer as then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from osrank import Gallery, OsrankError
from osrank.align import Landmarks, NoAlign, Yunet
from osrank.core.arrays import unit
from osrank.core.hashing import digest
from osrank.files.images import decode_image
from osrank.matchers.settings import Mobilefacenet, Onnx
from osrank.training.settings import BatchNorm
from tests.commands import in_process
from tests.fixtures.drawn import (
    GROUPS,
    NAMES,
    PROBES,
    picture,
    smoothed,
    write_manifest,
    write_mobilefacenet,
    write_onnx,
)
from tests.gallery.people import holds, objects

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDED = json.loads((FIXTURES / "answers-v1.json").read_text())


@pytest.fixture(scope="module")
def mobile(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "m.safetensors"
    return Mobilefacenet(weights=write_mobilefacenet(path), precision="float32")  # for exact ranks


@pytest.fixture
def onnx(tmp_path):
    return Onnx(weights=write_onnx(tmp_path / "m.onnx"))


@pytest.fixture
def probes(tmp_path):
    return write_manifest(tmp_path / "probes", PROBES, [9])


@pytest.fixture
def tuned(mobile, tmp_path):
    """Ready crops, with groups, stored strangers and a tuning."""
    return Gallery(shutil.copytree(FIXTURES / "gallery-v1-crops", tmp_path / "g"), matcher=mobile)


@pytest.fixture
def yunet_folder(tmp_path):
    """Enrolled with `align=yunet` and an ONNX matcher, and then searched."""
    return shutil.copytree(FIXTURES / "gallery-v1-yunet", tmp_path / "g")


@pytest.fixture
def by_landmarks(yunet_folder, onnx):
    return Gallery(yunet_folder, matcher=onnx, align=Landmarks())


def assert_answers_as_recorded(gallery, probes, recorded):
    answers = gallery.identify(probes, fpir=0.1, top=2)
    assert [answer.probe for answer in answers] == list(recorded)
    for answer in answers:
        for found, then in zip(answer.candidates, recorded[answer.probe], strict=True):
            assert found.score == pytest.approx(then["score"], abs=3e-3)  # bfloat16
            assert list(found.other_ranks) == then["other_ranks"]
            for field in ("subject", "image", "image_id", "rank"):
                assert getattr(found, field) == then[field]
    assert {answer.probe: (answer.decision, answer.subject) for answer in answers} == {
        "Ada_9.png": ("in_gallery", "Ada"),
        "Zoë_9.png": ("in_gallery", "Zoë"),
        "visitor_9.png": ("not_in_gallery", None),
    }


def first_choices(gallery, probes):
    return {answer.probe: answer.candidates[0].subject for answer in gallery.identify(probes)}


def test_a_gallery_with_crops_opens_whole(tuned):
    info = tuned.info(verify=True)
    assert (info.subjects, info.images, info.crops, info.strangers) == (8, 24, 24, 8)
    assert (info.matcher, info.align, info.dimensions) == ("mobilefacenet", "none", 128)
    assert info.conditions == ("original", "blur", "downsample")
    assert (info.tuning, info.tuned_subjects, info.groups) == ("bn", 6, {"day": 4, "night": 4})
    listed = [(subject.name, subject.images, subject.group) for subject in tuned.subjects()]
    assert listed == [(name, 3, GROUPS[name]) for name in NAMES]


def test_its_crops_are_the_enrolled_pictures(tuned):
    pictures = [picture(name, number) for name in NAMES for number in range(3)]
    firsts = [answer.candidates[0] for answer in tuned.identify(*pictures)]
    assert [first.score for first in firsts] == pytest.approx([1] * 24, abs=3e-4)
    crops = tuned.crops(first.image_id for first in firsts)
    np.testing.assert_array_equal([decode_image(crops[f.image_id]) for f in firsts], pictures)


def test_it_answers_as_recorded_with_its_tuning_and_after_an_undo(tuned, probes):
    assert_answers_as_recorded(tuned, probes, RECORDED["crops"]["tuned"])
    tuned.undo_tuning()
    assert tuned.info(verify=True).tuning is None
    assert_answers_as_recorded(tuned, probes, RECORDED["crops"]["untuned"])


def test_it_takes_an_enrolment_that_outlasts_an_undo(tuned, probes):
    assert tuned.enrol(*(picture("visitor", n) for n in range(3)), subject="visitor").added == 3
    expected = {f"{name}_9.png": name for name in PROBES}
    assert first_choices(tuned, probes) == expected
    tuned.undo_tuning()
    assert first_choices(tuned, probes) == expected
    assert tuned.info(verify=True).crops == 27


def test_a_removal_undoes_its_tuning_only_for_someone_whom_that_saw(tuned, probes):
    seen = RECORDED["crops"]["tuned_on"]
    assert ("Ada" in seen, "Bo Li" in seen) == (False, True)
    assert holds(tuned.folder, b"Ada_0.png")
    assert not tuned.remove("Ada").tuning_undone
    assert tuned.remove("Bo Li", strangers=True).tuning_undone
    info = tuned.info(verify=True)
    assert (info.subjects, info.images, info.strangers, info.tuning) == (6, 18, 0, None)
    assert not holds(tuned.folder, b"Ada_0.png", b"Bo Li")
    assert first_choices(tuned, probes)["Zoë_9.png"] == "Zoë"


@pytest.mark.slow
def test_it_can_be_tuned_again_from_its_crops(tuned, probes):
    tuned.tune(BatchNorm(epochs=1, learning_rate=2e-4), hold_out=0.5)
    assert tuned.info(verify=True).tuned_subjects == 4
    assert first_choices(tuned, probes)["Ada_9.png"] == "Ada"


def test_a_yunet_gallery_opens_whole_and_answers_as_recorded(by_landmarks, probes):
    info = by_landmarks.info(verify=True)
    assert (info.images, info.crops, info.matcher, info.align) == (24, 0, "onnx", "yunet")
    assert [subject.name for subject in by_landmarks.subjects()] == NAMES
    assert_answers_as_recorded(by_landmarks, probes, RECORDED["yunet"])


def test_a_yunet_gallery_takes_an_enrolment_and_a_removal(by_landmarks, probes, tmp_path):
    assert by_landmarks.enrol(write_manifest(tmp_path / "new", ["visitor"], range(3))).added == 3
    assert by_landmarks.remove("Ada").images == 3
    found = first_choices(by_landmarks, probes)
    assert (found["visitor_9.png"], found["Zoë_9.png"]) == ("visitor", "Zoë")
    assert not holds(by_landmarks.folder, b"Ada_0.png")
    assert by_landmarks.info(verify=True).images == 24


def test_a_yunet_gallery_still_knows_its_detector_and_matcher(yunet_folder, onnx, networks, albums):
    """A moved file is remembered only if it gives the fingerprint that the gallery stored."""
    photo, detector = next(iter(albums.values()))[0], networks["align"].weights
    moved = f"matcher.weights={onnx.weights}", f"align.weights={detector}"
    for settings in (moved, ()):
        done = in_process("identify", yunet_folder, photo, "--face", "central", "--json", *settings)
        assert done.returncode == 0, done.stderr
        [answer] = objects(done.stdout)
        assert (answer["subject"], len(answer["box"]), len(answer["candidates"])) == (None, 4, 5)
    assert Gallery(yunet_folder).recipe.align == Yunet(weights=detector).settings()


def test_a_yunet_gallery_still_refuses_another_matcher(yunet_folder, onnx, probes):
    other = onnx.model_copy(update={"channel_order": "BGR"})
    with pytest.raises(OsrankError, match="not the matcher that the gallery was enrolled with"):
        Gallery(yunet_folder, matcher=other, align=Landmarks()).identify(probes)


@pytest.fixture
def tuned_matcher(mobile):
    return mobile.model_copy(update={"tuned": FIXTURES / "tuned-v1.safetensors"})


def test_a_tuned_matcher_gives_the_recorded_vectors(tuned_matcher, mobile):
    crops = np.stack([picture(name, 9) for name in PROBES])
    recorded = [RECORDED["vectors"][name] for name in PROBES]
    matcher = tuned_matcher.load("cpu")
    np.testing.assert_allclose(matcher.embed(crops), recorded, atol=1e-4)
    assert np.abs(mobile.load("cpu").embed(crops) - recorded).max() > 0.01
    assert matcher.info.tuned_subjects == set(map(digest, NAMES[:3]))


def test_a_tuned_matcher_serves_a_new_gallery(tuned_matcher, tmp_path):
    gallery = Gallery(tmp_path / "g", matcher=tuned_matcher, align=NoAlign())
    gallery.enrol(write_manifest(tmp_path / "photos", ["Ada", "Zoë"], [8, 9, 10]))
    ada, visitor = unit(np.array([RECORDED["vectors"][name] for name in ("Ada", "visitor")]))
    gallery.enrol(picture("visitor", 9), subject="visitor")
    [answer] = gallery.identify(picture("Ada", 9))
    scores = {candidate.subject: candidate.score for candidate in answer.candidates}
    assert (scores["Ada"], scores["visitor"]) == pytest.approx((1, ada @ visitor), abs=3e-4)


def test_a_gallery_in_format_2_checks_itself_without_its_matcher_and_answers(
    onnx, probes, tmp_path
):
    folder = shutil.copytree(FIXTURES / "gallery-v2", tmp_path / "g")
    info, check = Gallery(folder).info(verify=True), Gallery(folder).check()
    assert (info.format, info.subjects, info.images) == (2, 9, 27)
    assert [(each.kind, each.subject) for each in check.subjects] == [("poor_photos", "faint")]
    answers = Gallery(folder, matcher=onnx).identify(probes)
    assert [answer.subject for answer in answers] == ["Ada", "Zoë", None]


def test_a_distilled_matcher_blends_as_recorded_and_only_where_its_gate_opens(mobile):
    recorded = json.loads((FIXTURES / "answers-v2.json").read_text())
    crops = np.stack([picture("Bo Li", 9), *(smoothed("Ada", int(width)) for width in recorded)])
    student = mobile.changed(tuned=FIXTURES / "tuned-v2.safetensors").load("cpu")
    before, after = mobile.load("cpu").embed(crops), student.embed(crops)
    np.testing.assert_array_equal(after[0], before[0])
    np.testing.assert_allclose(after[1:], list(recorded.values()), atol=1e-4)
    assert (np.abs(after - before).max(axis=1)[1:] > 0.002).all()
    assert student.info.tuned_subjects == set(map(digest, NAMES[:3]))
