"""Wrong labels and their repair, on simulated vectors and on LFW's."""

import csv
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from osrank import Gallery, OsrankError
from osrank.core.arrays import unit
from osrank.datasets.sources import read_source
from osrank.gallery import changes
from tests.commands import in_process
from tests.gallery.people import face, files, holds, names, objects, people, run, save, stored

DECIDERS = ["adapted", "max_score", "cosine", "nac"]


def under(subject, dataset):
    return replace(dataset, samples=[replace(s, subject=subject) for s in dataset.samples])


def named(gallery, subjects, **options):
    return [each.subject for each in gallery.identify(people(subjects, images=[9]), **options)]


@pytest.mark.parametrize("decider", DECIDERS)
def test_a_misfiled_photo_is_reported_and_changes_no_answer(gallery, decider):
    asked = [*names(40), *names(300, "s")]
    before = named(gallery, asked, decider=decider)
    [suspect] = gallery.enrol(under("p001", people(["p002"], images=[7]))).check.photos
    assert (suspect.kind, suspect.image) == ("misfiled", "p002/7.jpg")
    assert (suspect.subject, suspect.resembles) == ("p001", "p002")
    assert named(Gallery(gallery.folder), asked, decider=decider) == before
    assert gallery.identify(face("p002", 7), decider=decider)[0].subject == "p002"


@pytest.mark.parametrize("decider", [*DECIDERS, "rank_mlp"])
def test_an_outsiders_photo_does_not_give_them_the_subjects_name(gallery, decider):
    [suspect] = gallery.enrol(face("outsider", 0), subject="p001").check.photos
    assert (suspect.subject, suspect.resembles) == ("p001", None)
    assert gallery.identify(face("outsider", 0), decider=decider, fpir=0.05)[0].subject != "p001"


def test_a_photo_that_is_set_aside_leaves_the_rank_classifier_able_to_decide(tmp_path):
    dataset, gallery = people(names(105)), Gallery(tmp_path / "g")
    dataset.vectors["original"][0] = face("outsider", 0)
    assert len(gallery.enrol(dataset).check.photos) == 1
    answers = gallery.identify(people(names(105), images=[9]), decider="rank_mlp")
    assert sum(each.subject is not None for each in answers) > 90
    assert (answers[0].method, answers[1].method) == ("2 ranks", "2 ranks, subsampled")


def test_a_corrected_label_moves_a_suspect_photo_and_no_other(gallery):
    gallery.enrol(under("p001", people(["p002"], images=[7])))
    done = gallery.enrol(people(["p002"], images=[7]))
    assert (done.added, done.relabelled, done.check.photos) == (1, ("p002/7.jpg",), ())
    assert [each.images for each in gallery.subjects()[1:3]] == [4, 5]
    again = gallery.enrol(under("p001", people(["p002"], images=[7])))
    assert (again.added, again.relabelled, len(again.left_out)) == (0, (), 1)


@pytest.mark.parametrize("by", ["name", "path", "file", "id"])
def test_one_photo_can_be_erased_and_enrolled_again(gallery, capsys, by):
    [suspect] = gallery.enrol(under("p001", people(["p002"], images=[7]))).check.photos
    text = {
        "name": suspect.image,
        "path": "all/p002/7.jpg",
        "file": "7.jpg",
        "id": suspect.image_id,
    }
    done = run(capsys, "gallery", "remove", gallery.folder, "--image", text[by])
    assert done[:2] == (0, "Erased 1 image.\n")
    assert not holds(gallery.folder, b"p002/7.jpg", stored(face("p002", 7)))
    assert gallery.info().images == 160
    assert gallery.enrol(people(["p002"], images=[7])).check.photos == ()


def test_an_unknown_image_removes_nothing(gallery):
    before = files(gallery.folder)
    with pytest.raises(OsrankError, match="no image '01/1"):
        gallery.remove("p003", images=["p001/0.jpg", "01/1.jpg"])
    assert files(gallery.folder) == before


def test_one_person_under_two_names_is_undecided_until_they_are_merged(gallery):
    second = people(["p007"], images=range(4, 8))
    [suspect] = gallery.enrol(under("alias", second)).check.subjects
    assert (suspect.kind, suspect.subject, suspect.other) == ("two_names", "alias", "p007")
    [answer] = gallery.identify(face("p007", 9))
    assert (answer.decision, "gallery check" in answer.reason) == ("undecided", True)
    assert named(gallery, names(40)) == [None if name == "p007" else name for name in names(40)]
    assert len(gallery.enrol(second).relabelled) == 4
    assert (named(gallery, ["p007"]), len(gallery.subjects())) == (["p007"], 40)


def test_a_single_photo_under_a_second_name_does_not_cost_the_subject_theirs(gallery):
    assert gallery.enrol(face("p007", 5), subject="alias").lookalikes
    assert named(gallery, ["p007"]) == ["p007"]
    assert gallery.identify(face("p007", 5))[0].subject != "alias"


@pytest.mark.parametrize("shares", [(1, 1), (2, 2), (4, 3), (2, 2, 2), (600, 600)])
def test_several_people_under_one_name_are_never_given_it(gallery, shares):
    sources = [under("all", people([f"x{n}"], images=range(k))) for n, k in enumerate(shares)]
    [suspect] = gallery.enrol(*sources).check.subjects
    assert (suspect.kind, suspect.subject) == ("several_people", "all")
    assert named(gallery, ["x0", "x1", *names(40)]) == [None, None, *names(40)]


def test_enrolled_people_among_the_strangers_are_named_and_do_not_calibrate(
    gallery, tmp_path, capsys
):
    crowd = save(tmp_path / "crowd.npz", people([*names(100, "s"), *names(5)], images=[8]))
    mates = save(tmp_path / "mates.npz", people(names(40), images=[9]))
    _, output, messages = run(capsys, "identify", gallery.folder, mates, "--strangers", crowd)
    assert "40 in the gallery" in output
    assert messages.count("does not calibrate") == 5
    assert (
        "p004/8.jpg (among the strangers"
        in run(capsys, "enrol", gallery.folder, "--strangers", crowd)[1]
    )
    [check] = objects(run(capsys, "gallery", "check", gallery.folder, "--json")[1])
    found = [(each["kind"], each["resembles"]) for each in check["photos"]]
    assert found == [("not_a_stranger", name) for name in names(5)]
    assert named(gallery, names(40)) == names(40)
    assert gallery.remove(images=["p004/8.jpg"]).images == 1


def test_labels_that_mean_nothing_are_refused_and_nothing_is_kept(tmp_path):
    gallery, crowd = Gallery(tmp_path / "g"), people(names(60), images=[0])
    samples = [replace(s, subject=f"n{row // 4}") for row, s in enumerate(crowd.samples)]
    with pytest.raises(OsrankError, match=r"cannot tell these people apart.*label"):
        gallery.enrol(replace(crowd, samples=samples))
    assert (gallery.subjects(), list(files(gallery.folder))) == ([], ["gallery.json"])
    assert gallery.enrol(people(names(15))).added == 60


def test_a_gallery_that_already_holds_such_labels_says_so_and_rejects_nobody(tmp_path, monkeypatch):
    gallery, crowd = Gallery(tmp_path / "g"), people(names(160), images=[0])
    samples = [replace(s, subject=f"n{row // 4}") for row, s in enumerate(crowd.samples)]
    monkeypatch.setattr(changes, "refuse_if_inseparable", lambda opened: None)
    assert "cannot tell" in gallery.enrol(replace(crowd, samples=samples)).check.fault
    [answer] = gallery.identify(face("p001", 9))
    assert (answer.decision, "cannot tell" in answer.reason) == ("undecided", True)
    assert answer.candidates[0].image == "p001/0.jpg"


def test_a_sweep_sets_misfiled_photos_aside_as_a_gallery_does(tmp_path, capsys):
    enrolled, mates = people(names(40)), people(names(40), images=[9])
    wrong = under("p001", people(["p002"], images=[7]))
    parts = {
        "gallery": [enrolled, wrong],
        "mated": [mates],
        "stranger": [people(names(200, "s"), [0])],
    }
    rows = [(role, part) for role, own in parts.items() for part in own]
    samples = [sample for _, part in rows for sample in part.samples]
    vectors = np.vstack([part.vectors["original"] for _, part in rows])
    save(tmp_path / "all.npz", replace(enrolled, samples=samples, vectors={"original": vectors}))
    roles = "".join(f"{s.key},{role}\n" for role, part in rows for s in part.samples)
    (tmp_path / "roles.csv").write_text(f"key,role\n{roles}")
    settings = ["dataset.path=all.npz", "protocol=openset", "protocol.roles=roles.csv", "out=o"]
    done = in_process("run", "dataset=embeddings", *settings, "decider=adapted", cwd=tmp_path)
    assert "set them aside" in done.stdout, done.stderr
    [row] = csv.DictReader((tmp_path / "o/results.csv").read_text().splitlines())
    assert float(row["fnir"]) == 0
    assert float(row["fpir"]) <= 0.02


@pytest.mark.parametrize("subjects", [2, 3, 6, 40])
def test_vectors_that_all_lie_close_together_are_not_taken_for_one_person(tmp_path, subjects):
    """Some matchers give strangers a cosine of 0.85."""

    def crowded(dataset):
        return replace(dataset, vectors={"original": dataset.vectors["original"] + 2.8})

    gallery = Gallery(tmp_path / "g")
    check = gallery.enrol(crowded(people(names(subjects)))).check
    assert (check.photos, check.subjects, check.recognised > 0.85) == ((), (), True)
    strangers = gallery.identify(crowded(people(names(300, "s"), images=[0])))
    assert np.mean([each.subject is not None for each in strangers]) <= 0.02


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(12, 40), st.integers(3, 6))
def test_the_check_finds_exactly_the_photos_that_were_misfiled(tmp_path_factory, seed, count, size):
    random, dataset = (
        np.random.default_rng(seed),
        people(names(count, f"{seed}-"), range(size), 256),
    )
    samples, wrong = list(dataset.samples), set()
    for source, target in random.permutation(count)[:6].reshape(3, 2):
        moved = replace(samples[source * size], subject=samples[target * size].subject)
        samples[source * size] = moved
        wrong.add(moved.key)
    check = Gallery(tmp_path_factory.mktemp("g")).enrol(replace(dataset, samples=samples)).check
    assert ({each.image for each in check.photos}, check.subjects) == (wrong, ())
    assert check.recognised == pytest.approx(1 - 3 / len(samples), abs=1e-4)


def test_the_share_recognised_is_that_of_really_leaving_each_photo_out(tmp_path):
    dataset, random = people(names(12), images=range(3)), np.random.default_rng(0)
    vectors = unit(dataset.vectors["original"] + 0.75 * random.normal(size=(36, 64)))
    dataset, right = replace(dataset, vectors={"original": vectors}), []
    for row, sample in enumerate(dataset.samples):
        rest = Gallery(tmp_path / str(row))
        rest.enrol(replace(dataset, samples=[s for s in dataset.samples if s is not sample]))
        right.append(rest.identify(vectors[row])[0].subject == sample.subject)
    check = Gallery(tmp_path / "whole").enrol(dataset).check
    assert 0.3 < np.mean(right) < 0.9
    assert (check.tested, check.recognised) == (36, pytest.approx(np.mean(right), abs=0.09))


@pytest.fixture(scope="module")
def lfw(shared):
    whole = read_source(shared / "lfw/embeddings")
    albums = [list(own) for _, own in groupby(whole.samples, lambda sample: sample.subject)]
    return whole, [a for a in albums if len(a) >= 5], [a[0] for a in albums if len(a) == 1]


def rates(gallery, whole, albums, strangers):
    def ask(samples):
        return gallery.identify(whole.vectors["original"][[s.row for s in samples]], top=1)

    mates = [sample for album in albums for sample in album[4:]]
    right = [each.subject == s.subject for each, s in zip(ask(mates), mates, strict=True)]
    return np.mean(right), np.mean([each.subject is not None for each in ask(strangers)])


def test_three_per_cent_of_real_photos_misfiled_cost_under_a_point(lfw, tmp_path):
    whole, albums, strangers = lfw
    samples, random = [s for album in albums for s in album[:4]], np.random.default_rng(0)
    clean, spoilt = Gallery(tmp_path / "clean"), Gallery(tmp_path / "spoilt")
    own = {each.image for each in clean.enrol(replace(whole, samples=samples)).check.photos}
    assert "Recep_Tayyip_Erdogan/Recep_Tayyip_Erdogan_0004.jpg" in own
    assert len(own) <= 3
    rows = random.choice(len(samples), 51, False)
    for row in rows:
        samples[row] = replace(samples[row], subject=albums[(row // 4 + 7) % 423][0].subject)
    found = {each.image for each in spoilt.enrol(replace(whole, samples=samples)).check.photos}
    assert len(found & {samples[row].key for row in rows}) >= 49
    before, after = (rates(each, whole, albums, strangers) for each in (clean, spoilt))
    assert after[0] > max(0.975, before[0] - 0.01)
    assert max(before[1], after[1]) <= 0.012


def test_true_look_alikes_among_real_strangers_still_calibrate(lfw, tmp_path):
    whole, albums, strangers = lfw
    gallery, firsts = Gallery(tmp_path / "g"), [s for album in albums for s in album[:4]]
    done = gallery.enrol(
        replace(whole, samples=firsts), strangers=[replace(whole, samples=strangers)]
    )
    doubted = [each for each in done.check.photos if each.kind == "not_a_stranger"]
    assert len(doubted) < 0.002 * len(strangers)
