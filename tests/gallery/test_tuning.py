import shutil

import pytest

from osrank import Gallery, OsrankError
from osrank.align import NoAlign
from osrank.deciders.calibration import Calibrated
from osrank.gallery import tuning
from osrank.gallery.session import GallerySession
from osrank.matchers.settings import Mobilefacenet
from osrank.training.settings import BatchNorm
from tests.gallery.people import files, holds, run

BRIEF = BatchNorm(epochs=1, learning_rate=0.01)


@pytest.fixture(scope="module")
def cast(drawn_photos):
    return {folder.name: sorted(folder.iterdir()) for folder in sorted(drawn_photos.iterdir())[:5]}


@pytest.fixture(scope="module")
def states(tmp_path_factory, drawn_weights, cast):
    """Four subjects with two photos each, before and after tuning on three of them."""
    root = tmp_path_factory.mktemp("tuning")
    matcher = Mobilefacenet(weights=drawn_weights)
    plain = Gallery(root / "plain", matcher=matcher, align=NoAlign())
    for name, album in list(cast.items())[:4]:
        plain.enrol(*album[:2], subject=name)
    Gallery(shutil.copytree(root / "plain", root / "tuned")).tune(BRIEF)
    return root


@pytest.fixture
def plain(states, tmp_path):
    return Gallery(shutil.copytree(states / "plain", tmp_path / "plain"))


@pytest.fixture
def tuned(states, tmp_path):
    return Gallery(shutil.copytree(states / "tuned", tmp_path / "tuned"))


def stored(gallery):
    return {k: v for k, v in files(gallery.folder).items() if not k.startswith("derived")}


def tuning_of(gallery):
    return gallery._store.manifest().tuning


def test_probes_and_gallery_both_use_the_tuned_matcher(plain, tuned, cast):
    album = next(iter(cast.values()))
    before, after = (each.identify(album[0], album[4]) for each in (plain, tuned))
    assert after[0].candidates[0].score == 1
    assert after[1].candidates[0].score != before[1].candidates[0].score
    assert (tuned.info().tuning, tuned.info().tuned_subjects) == ("bn", 3)


def test_only_people_that_the_tuning_never_saw_calibrate(tuned, cast, monkeypatch):
    trainings, fit = [], Calibrated.calibrate
    monkeypatch.setattr(
        Calibrated, "calibrate", lambda self, t: (trainings.append(t), fit(self, t))
    )
    name, album = list(cast.items())[4]
    tuned.enrol(album[0], subject=name)
    tuned.identify(album[0])
    seen = tuning_of(tuned).subjects
    assert trainings[0].unseen.tolist() == [subject not in seen for subject in cast]
    assert trainings[0].unseen.sum() == 2


def test_undo_gives_the_untuned_gallery_with_later_enrolments(plain, tuned, cast, capsys):
    name, album = list(cast.items())[4]
    for gallery in (plain, tuned):
        gallery.enrol(album[0], subject=name)
    assert tuned.identify(album[0])[0].candidates[0].score == 1
    assert run(capsys, "gallery", "tune", tuned.folder, "--undo")[0] == 0
    assert files(tuned.folder) == stored(plain)


def test_removing_someone_whom_the_tuning_saw_erases_the_tuned_weights(plain, tuned):
    state = tuning_of(tuned)
    assert tuned.remove(state.subjects[0]).tuning_undone
    plain.remove(state.subjects[0])
    assert files(tuned.folder) == files(plain.folder)


def test_removing_someone_held_out_erases_them_from_both_states(tuned, cast):
    [name] = set(list(cast)[:4]) - set(tuning_of(tuned).subjects)
    snapshot = tuned._open(tuned._store.manifest()).snapshot
    row = [record.subject for record in snapshot.records].index(name)
    traces = [name.encode(), snapshot.enrolled.vectors[row].tobytes()]
    assert all(holds(tuned.folder, trace) for trace in traces)
    assert not tuned.remove(name).tuning_undone
    assert not holds(tuned.folder, *traces)
    tuned.undo_tuning()
    assert tuned.info(verify=True).images == 6


def test_tuned_photos_that_move_to_another_name_are_erased_with_it(tuned, cast, monkeypatch):
    seen = tuning_of(tuned).subjects[0]
    everything = property(lambda session: {record.digest for record in session.snapshot.records})
    monkeypatch.setattr(GallerySession, "doubtful", everything)
    assert len(tuned.enrol(*cast[seen][:2], subject="right name").relabelled) == 2
    assert tuned.remove("right name").tuning_undone
    assert not holds(tuned.folder, f'"{seen}"'.encode())


def test_tuning_keeps_the_conditions_that_the_same_object_has_just_set(plain, cast):
    photo = next(iter(cast.values()))[0]
    plain.identify(photo)  # loads the networks
    plain.enrol(settings={"adapted.conditions": ["jpeg"]})
    plain.tune(BRIEF)
    assert Gallery(plain.folder).info().conditions == ("original", "jpeg")
    assert plain.identify(photo)[0].candidates[0].score == 1


def test_an_interrupted_tuning_keeps_the_old_state_and_resumes(plain, tuned, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = stored(plain)
    monkeypatch.setattr(tuning, "embedded_again", interrupt)
    with pytest.raises(KeyboardInterrupt):
        plain.tune(BRIEF)
    assert stored(plain) == before
    monkeypatch.undo()
    settings = ["finetune=bn", "finetune.epochs=1", "finetune.learning_rate=0.01"]
    status, output, messages = run(capsys, "gallery", "tune", plain.folder, *settings)
    assert (status, "Tuning" in messages) == (0, False)
    assert "bn, on 3 subjects" in output
    assert files(plain.folder) == files(tuned.folder)


def test_what_cannot_be_tuned_is_refused_before_any_work(gallery, plain, cast):
    with pytest.raises(OsrankError, match="matcher saved cannot be fine-tuned"):
        gallery.tune()
    with pytest.raises(OsrankError, match="nobody to calibrate on"):
        plain.tune(BRIEF, hold_out=0)
    plain.enrol(list(cast.values())[4][0], subject="new", keep_crops=False)
    with pytest.raises(OsrankError, match="without crops"):
        plain.tune()
