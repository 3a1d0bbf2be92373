import math
import stat
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from osrank import Gallery, OsrankError
from osrank.deciders import vetting
from osrank.gallery import checking, segments
from osrank.matchers.settings import Saved
from tests.gallery.people import face, files, holds, names, people, stored


def test_enrolling_the_same_again_changes_nothing(gallery):
    before = files(gallery.folder)
    done = gallery.enrol(people(names(40)))
    assert (done.added, done.already, done.left_out) == (0, 160, ())
    assert files(gallery.folder) == before


def test_a_vector_stays_with_the_subject_who_had_it(gallery):
    done = gallery.enrol(face("p003", 1), subject="newcomer")
    [drop] = done.left_out
    assert done.added == 0
    assert "p003" in drop.name
    assert "another subject" in drop.reason


def test_a_vector_under_two_new_names_goes_to_neither(gallery):
    twice = people(["a", "b"], images=[0, 1])
    twice.vectors["original"][2] = twice.vectors["original"][0]
    done = gallery.enrol(twice)
    assert [drop.name for drop in done.left_out] == ["a/0.jpg (and b)", "b/0.jpg (and a)"]
    assert done.added == 2


def test_one_person_under_two_names_is_reported(gallery):
    assert gallery.enrol(people(names(5, "q"))).lookalikes == ()
    done = gallery.enrol(face("p007", 10), face("p007", 11), subject="alias")
    assert [(pair.subject, pair.other) for pair in done.lookalikes] == [("alias", "p007")]


def test_two_names_are_reported_even_in_a_gallery_of_two(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enrol(face("x", 0), subject="Ann")
    assert gallery.enrol(face("x", 1), subject="Anne").lookalikes
    assert not gallery.enrol(face("y", 0), subject="Bo").lookalikes


def test_the_check_for_two_names_is_capped_and_says_so(gallery, monkeypatch):
    monkeypatch.setattr(vetting, "MAX_PAIRS", 50 * 5)
    monkeypatch.setattr(checking, "SMALL_GALLERY", 0)
    done = gallery.enrol(people(names(10, "q"), images=[0]))
    assert (done.unchecked, done.check.unchecked, done.check.recognised) == (5, 45, None)
    assert gallery.enrol(face("p007", 10), subject="alias").lookalikes[0].other == "p007"


def test_samples_marked_as_probes_are_not_enrolled(gallery):
    dataset = people(["a"], images=range(3))
    first, second, third = dataset.samples
    marked = [replace(first, role="probe"), replace(second, condition="sunglasses"), third]
    done = gallery.enrol(replace(dataset, samples=marked))
    assert (done.added, len(done.left_out)) == (1, 2)


def test_either_unicode_form_names_one_subject(gallery):
    for number, form in enumerate(["NFC", "NFD"]):
        gallery.enrol(face("z", number), subject=unicodedata.normalize(form, "Zoë"))
    assert gallery.remove(unicodedata.normalize("NFD", "Zoë")).images == 2


def test_one_more_vector_leaves_the_old_files_alone(gallery):
    def written():
        return {path: path.stat().st_mtime_ns for path in (gallery.folder / "data").iterdir()}

    before = {path: time for path, time in written().items() if path.stat().st_size}
    gallery.enrol(face("new", 0), subject="new")
    assert before.items() <= written().items()


def test_vectors_that_come_one_by_one_make_few_files_and_the_same_answers(gallery, tmp_path):
    piecemeal = Gallery(tmp_path / "piecemeal")
    for name in reversed(names(40)):
        piecemeal.enrol(people([name]))
    assert len(files(piecemeal.folder)) <= 4 * math.log2(160)
    probes = people(["p001", "nobody"], images=[9])
    assert piecemeal.identify(probes, fpir=0.05) == gallery.identify(probes, fpir=0.05)


def test_segments_are_not_merged_past_their_limit(gallery, monkeypatch):
    monkeypatch.setattr(segments, "MAX_BYTES", 50_000)
    for letter in "abc":
        gallery.enrol(people(names(40, letter)))
    assert max(path.stat().st_size for path in (gallery.folder / "data").iterdir()) < 50_000


def test_other_vectors_and_photos_are_refused(gallery):
    with pytest.raises(OsrankError, match="32 dimensions and the gallery's have 64"):
        gallery.enrol(people(["a"], width=32))
    with pytest.raises(OsrankError, match="32 dimensions"):
        gallery.identify(face("a", 0, width=32))
    with pytest.raises(OsrankError, match="holds saved vectors"):
        gallery.identify(np.zeros((112, 112, 3), np.uint8))
    with pytest.raises(OsrankError, match="'saved', not 'facenet'"):
        Gallery(gallery.folder, matcher=Saved(name="facenet")).enrol(people(["a"]))
    with pytest.raises(OsrankError, match="NaN"):
        gallery.enrol(np.full(64, np.nan), subject="a")
    assert gallery.info().images == 160


def test_vectors_must_come_under_all_the_gallerys_conditions(tmp_path):
    gallery, dataset = Gallery(tmp_path / "g"), people(names(3))
    clean = dataset.vectors["original"]
    gallery.enrol(replace(dataset, vectors={"original": clean, "blur": clean + 1}))
    assert gallery.info().conditions == ("original", "blur")
    with pytest.raises(OsrankError, match="under blur too"):
        gallery.enrol(people(["a"]))


def test_a_folder_with_other_things_in_it_is_not_taken_over(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mine.txt").write_text("mine")
    with pytest.raises(OsrankError, match="is not empty"):
        Gallery(tmp_path).enrol(people(["a"]))
    assert list(files(tmp_path)) == ["data/mine.txt"]


def test_every_file_is_private(gallery):
    gallery.identify(face("p001", 9))
    paths = [gallery.folder, *gallery.folder.rglob("*")]
    assert any(path.parent.name == "derived" for path in paths)
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}


def test_removal_erases_the_subject_and_all_that_was_derived(gallery):
    gallery.enrol(people(["Secret Name"]))
    gallery.identify(face("p001", 9))
    traces = [b"Secret Name", *(stored(face("Secret Name", number)) for number in range(4))]
    assert all(holds(gallery.folder, trace) for trace in traces)
    assert gallery.remove("Secret Name").images == 4
    assert not holds(gallery.folder, *traces)
    assert not any((gallery.folder / "derived").iterdir())
    assert holds(gallery.folder, stored(face("p001", 0)))


def test_an_unknown_name_removes_nobody(gallery):
    with pytest.raises(OsrankError, match="no subject 'typo'"):
        gallery.remove("p001", "typo")
    assert len(gallery.subjects()) == 40


def test_a_stored_stranger_can_be_named_or_erased(gallery):
    assert gallery.enrol(strangers=[people(names(3, "s"), images=[0])]).strangers == 3
    assert gallery.enrol(face("s000", 0), subject="known now").added == 1
    assert gallery.info().strangers == 2
    assert gallery.remove(strangers=True).images == 2
    assert not holds(gallery.folder, stored(face("s001", 0)))
