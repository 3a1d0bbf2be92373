import numpy as np
import pytest

from osrank import Gallery, OsrankError
from osrank.core.arrays import unit
from osrank.deciders import Decider
from osrank.deciders.calibration import Calibrated
from osrank.deciders.contract import FitData
from osrank.gallery import session
from osrank.gallery.session import GallerySession
from osrank.search.enrolled import Enrolled
from osrank.search.searches import Searches
from tests.gallery.people import face, files, holds, names, people


@pytest.mark.parametrize("decider", ["adapted", "rank_mlp", "max_score", "cosine", "nac"])
def test_members_are_named_and_strangers_are_not(gallery, decider):
    def ask(subjects):
        probes = people(subjects, images=[9])
        return Gallery(gallery.folder).identify(probes, fpir=0.05, decider=decider)

    members = ask(names(40))
    assert sum(each.subject == name for each, name in zip(members, names(40), strict=True)) >= 38
    assert ask(names(40)) == members  # now from the saved calibration
    strangers = ask(names(400, "s"))
    assert np.mean([each.decision == "in_gallery" for each in strangers]) < 0.1
    for each in strangers:
        assert (each.subject is None) == (each.decision != "in_gallery")
        assert len({candidate.subject for candidate in each.candidates}) == 5


def test_the_gallery_decides_as_the_sweeps_decider_does(gallery):
    enrolled = Enrolled(unit(people(names(40)).vectors["original"]), np.full(40, 4))
    everyone, probes = np.ones(40, bool), people(names(300, "s"), images=[0])
    decider = Decider.option("adapted").fit(FitData(enrolled, everyone, everyone, fpir=0.2, seed=0))
    made = decider.decide(Searches.non_mated(enrolled, unit(probes.vectors["original"])))
    expected = [
        names(40)[subject] if accepted else None
        for subject, accepted in zip(made.hits.subject, made.accepted, strict=True)
    ]
    assert 20 < made.accepted.sum() < 100
    assert [each.subject for each in gallery.identify(probes, fpir=0.2)] == expected


def test_a_candidate_has_its_best_image_and_the_ranks_of_the_others(gallery):
    [answer] = gallery.identify(face("p005", 2), top=2)
    best = answer.candidates[0]
    assert (best.subject, best.image, best.score) == ("p005", "p005/2.jpg", 1)
    assert (best.rank, best.other_ranks, len(answer.candidates)) == (1, (2, 3, 4), 2)


def test_a_small_gallery_says_what_it_can_support(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enrol(people(names(6)))
    [answer] = gallery.identify(face("p001", 9), fpir=0.001)
    assert (answer.decision, answer.subject) == ("undecided", None)
    assert answer.candidates[0].subject == "p001"
    assert 0.01 < answer.lowest_fpir == gallery.info().lowest_fpir
    assert gallery.identify(face("p001", 9), fpir=answer.lowest_fpir)[0].subject == "p001"


@pytest.mark.parametrize("decider", ["adapted", "rank_mlp", "max_score", "cosine", "nac"])
@pytest.mark.parametrize(("subjects", "images"), [(1, 1), (1, 4), (2, 1), (2, 3)])
def test_the_smallest_galleries_answer_or_say_why_not(tmp_path, decider, subjects, images):
    gallery = Gallery(tmp_path / "g")
    gallery.enrol(people(names(subjects), images=range(images)))
    [answer] = gallery.identify(face("p000", 9), decider=decider)
    assert len(answer.candidates) == subjects
    if subjects == 1 or decider == "rank_mlp":
        assert (answer.decision, bool(answer.reason)) == ("undecided", True)
    else:
        assert (answer.subject, answer.extrapolated, answer.stranger_share) == ("p000", True, None)


def test_an_emptied_gallery_is_undecided_and_may_start_afresh(gallery):
    gallery.remove(*names(40))
    [answer] = gallery.identify(face("p000", 9))
    assert (answer.decision, answer.candidates, answer.lowest_fpir) == ("undecided", (), None)
    assert gallery.enrol(people(["a"], width=32)).added == 4


@pytest.mark.parametrize("subjects", [1, 5])
def test_strangers_let_a_small_gallery_decide(tmp_path, subjects):
    gallery, crowd = Gallery(tmp_path / "g"), people(names(300, "s"), images=[0])
    gallery.enrol(people(names(subjects)))
    probes, before = people(["p000", "nobody"], images=[9]), files(gallery.folder)
    passing = gallery.identify(probes, strangers=[crowd])
    assert [each.decision for each in passing] == ["in_gallery", "not_in_gallery"]
    assert files(gallery.folder) == before
    assert passing[0].stranger_share <= 0.01
    assert gallery.identify(probes)[0].stranger_share is None
    gallery.enrol(strangers=[crowd])
    assert gallery.identify(probes) == passing


def test_a_change_made_elsewhere_gives_a_fresh_calibration(gallery):
    def ask():
        return gallery.identify(face("new", 9), fpir=0.02)[0]

    before = ask()
    Gallery(gallery.folder).enrol(people(["new", *names(40, "q")]))
    after = ask()
    assert (before.subject, after.subject) == (None, "new")
    assert after.stranger_share < 0.02 < before.stranger_share
    Gallery(gallery.folder).remove("new", *names(40, "q"))
    assert ask() == before


def test_a_strict_rate_calibrates_on_more_faces_than_the_usual_sample(tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enrol(people(names(900)))
    assert gallery.info().lowest_fpir == 0.00028  # 1 in 3,601
    answers = [gallery.identify(face("p001", 0), fpir=rate)[0] for rate in (0.01, 3e-4, 2e-4)]
    assert [each.subject for each in answers] == ["p001", "p001", None]
    assert answers[2].lowest_fpir == 0.00028


def test_a_calibration_is_fitted_once(gallery, monkeypatch):
    first = gallery.identify(face("p001", 9))
    monkeypatch.delattr(Calibrated, "calibrate")
    assert Gallery(gallery.folder).identify(face("p001", 9)) == first


def test_a_removal_during_calibration_leaves_no_trace_of_the_old_state(gallery, monkeypatch):
    keep = session.keep_derived

    def remove_first(*arguments):
        Gallery(gallery.folder).remove("p001")
        keep(*arguments)

    monkeypatch.setattr(session, "keep_derived", remove_first)
    gallery.identify(face("p001", 9), decider="cosine")
    assert not any((gallery.folder / "derived").iterdir())
    assert not holds(gallery.folder, b"p001")


def test_a_search_starts_again_when_a_writer_takes_its_files(gallery, monkeypatch):
    reader, training = Gallery(gallery.folder), GallerySession._data

    def remove_first(*arguments):
        monkeypatch.undo()
        gallery.remove("p001")
        return training(*arguments)

    monkeypatch.setattr(GallerySession, "_data", remove_first)
    [answer] = reader.identify(face("p001", 9), decider="cosine")
    assert "p001" not in [candidate.subject for candidate in answer.candidates]


def test_groups_reach_the_calibration(tmp_path, monkeypatch):
    gallery, seen, fit = Gallery(tmp_path / "g"), [], Calibrated.calibrate
    monkeypatch.setattr(Calibrated, "calibrate", lambda self, t: (seen.append(t), fit(self, t)))
    gallery.enrol(people(["a"], group="cf"), people(["b"]), people(["c"], group="cm"))
    assert gallery.info().groups == {"cf": 1, "cm": 1}
    assert list(seen[0].gallery.groups) == ["cf", "", "cm"]


@pytest.mark.parametrize(
    "option", [{"fpir": 0}, {"fpir": 1}, {"fpir": np.nan}, {"top": 0}, {"decider": "mean"}]
)
def test_bad_options_are_refused(gallery, option):
    with pytest.raises(OsrankError, match=next(iter(option))):
        gallery.identify(face("p001", 9), **option)
