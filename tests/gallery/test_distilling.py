"""`gallery tune` with its default, on drawn people and a tiny matcher."""

import shutil

import numpy as np
import pytest

from osrank import Gallery, OsrankError
from osrank.align import NoAlign
from osrank.conditions import Blur
from osrank.deciders import calibration
from osrank.deciders.oddness import SMALL
from osrank.gallery import tuning
from tests.gallery.people import files, holds, run
from tests.training.students import LESSON, OVERRIDES, textures, write_matcher, write_people

PEOPLE = range(48)


def stored(gallery):
    return {k: v for k, v in files(gallery.folder).items() if not k.startswith("derived")}


def tuning_of(gallery):
    return gallery._store.manifest().tuning


def blurred(people):
    return [Blur().apply(crop, 0) for crop in textures(people, photo=9)]


def named(gallery, people, **options):
    return [answer.subject for answer in gallery.identify(*blurred(people), **options)]


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    root = tmp_path_factory.mktemp("distilling")
    plain = Gallery(root / "plain", matcher=write_matcher(root), align=NoAlign())
    plain.enrol(write_people(root / "photos", PEOPLE, 4))
    return root, Gallery(shutil.copytree(root / "plain", root / "tuned")).tune(LESSON)


@pytest.fixture
def plain(states, tmp_path):
    return Gallery(shutil.copytree(states[0] / "plain", tmp_path / "plain"))


@pytest.fixture
def tuned(states, tmp_path):
    return Gallery(shutil.copytree(states[0] / "tuned", tmp_path / "tuned"))


def test_it_names_more_blurred_people_and_reports_that(states, plain, tuned):
    test = states[1]
    assert test.kept
    assert test.damaged_after > test.damaged_before + 0.1
    before, after = (
        sum(name == f"p{person}" for person, name in zip(PEOPLE, named(each, PEOPLE), strict=True))
        for each in (plain, tuned)
    )
    assert after > before + 4
    assert (tuned.info().tuning, tuned.info().tuned_subjects) == ("distil", 18)


def test_enrolled_vectors_and_sharp_probes_do_not_change(plain, tuned):
    probes = textures([0, 1, 500], photo=9)
    before, after = ([a.candidates[0] for a in each.identify(*probes)] for each in (plain, tuned))
    assert before == after


@pytest.mark.parametrize("decider", ["adapted", "cosine"])
def test_only_people_whom_it_never_saw_calibrate_degraded_probes(tuned, decider, monkeypatch):
    chosen, choose = [], calibration.choose_impostors
    monkeypatch.setattr(
        calibration, "choose_impostors", lambda *given: chosen.append(choose(*given)) or chosen[-1]
    )
    accepted = [name for name in named(tuned, range(1000, 1200), decider=decider) if name]
    assert len(accepted) <= 5
    (faces,), names = chosen, np.array([subject.name for subject in tuned.subjects()])
    clean, *degraded = (set(names[faces.true_subject[faces.condition == c]]) for c in range(3))
    assert clean == set(names)
    assert degraded == [clean - set(tuning_of(tuned).subjects)] * 2


def test_undo_and_removal_erase_the_student(plain, tuned, tmp_path):
    student = tuned._store.read(tuning_of(tuned).delta)
    undone = Gallery(shutil.copytree(tuned.folder, tmp_path / "undone"))
    undone.undo_tuning()
    assert stored(undone) == stored(plain)
    assert holds(tuned.folder, student)
    assert tuned.remove(tuning_of(tuned).subjects[0]).tuning_undone
    assert not holds(tuned.folder, student)


def test_a_student_that_gains_nothing_is_not_kept(tuned, capsys):
    before = stored(tuned)
    idle = ["finetune.learning_rate=1e-9", "finetune.epochs=1", "finetune.epoch_images=96"]
    status, output, messages = run(capsys, "gallery", "tune", tuned.folder, OVERRIDES[0], *idle)
    assert (status, "min to go" in messages) == (0, False)  # too short to be timed
    assert "no clear gain, so nothing is changed" in output
    assert stored(tuned) == before
    assert not list(tuned.folder.glob("derived/*tuning"))


def test_a_student_from_other_people_outlives_removals_and_serves_any_gallery(
    states, plain, tmp_path, capsys
):
    others = write_people(tmp_path / "others", range(2000, 2040), 1)
    write_people(others, [3], 5)  # four enrolled photos, and a fifth of the same person
    command = "gallery", "tune", plain.folder, f"finetune.photos={others}", *OVERRIDES
    status, output, messages = run(capsys, *command)
    assert (status, "The student is kept" in output, "min to go" in messages) == (0, True, True)
    assert "41 of the 45 photos" in messages
    assert "on 40 images" in messages
    assert not plain.remove("p0", "p1").tuning_undone

    file = shutil.copy(plain._store.path(tuning_of(plain).delta), tmp_path / "student")
    matcher = write_matcher(tmp_path).changed(tuned=file)
    small = Gallery(tmp_path / "small", matcher=matcher, align=NoAlign())
    people = range(60, 60 + SMALL)  # among fewer, each one's coloured pattern passes for paint
    small.enrol(write_people(tmp_path / "few", people, 4))
    assert sum(map(bool, named(small, people))) > 2 / 3 * SMALL
    small.enrol(settings={"adapted.conditions": ["jpeg"]})
    (answer,) = small.identify(*blurred([60]))
    assert (answer.decision, "keep blur or downsample" in answer.reason) == ("undecided", True)


def test_what_leaves_nothing_to_calibrate_on_is_refused_before_any_work(plain, monkeypatch):
    monkeypatch.setattr(tuning, "_crops", None)
    plain.remove(*(f"p{person}" for person in PEOPLE[25:]))
    with pytest.raises(OsrankError, match=r"120 faces that it never saw.*finetune\.photos=PATH"):
        plain.tune()
    plain.enrol(settings={"adapted.conditions": []})
    with pytest.raises(OsrankError, match="keep blur or downsample"):
        plain.tune()


def test_identify_suggests_it_once_where_many_probes_are_degraded(plain, tuned, caplog):
    def suggestions(gallery, probes):
        caplog.clear()
        with caplog.at_level("INFO", "osrank"):
            gallery.identify(*probes)
        return caplog.text.count("osrank gallery tune")

    assert suggestions(plain, textures(range(8), photo=9)) == 0
    assert [suggestions(each, blurred(range(8))) for each in (plain, plain, tuned)] == [1, 0, 0]
