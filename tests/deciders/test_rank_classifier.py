"""Bhatta et al.'s classifier under even and uneven enrolment, on simulated faces and on LFW."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.core.schema import MlpSettings
from osrank.deciders.rank_classifier import FALL_BACK, LowerEnvelope, RankClassifier, subsample
from osrank.search.enrolled import Enrolled
from osrank.search.searches import Searches
from osrank.training import rank_mlp
from osrank.training.trained_mlp import TrainedMlp
from tests.deciders.worlds import (
    MLP,
    World,
    ask,
    calibrated,
    labelled_searches,
    scored,
    through_a_file,
    training_on,
)


@pytest.fixture
def trained(monkeypatch):
    """The arguments of every training run, by number of ranks."""
    calls, train = {}, rank_mlp.train_rank_mlp

    def recording(ranks, mated, *others):
        calls[ranks.shape[1]] = ranks, mated, *others
        return train(ranks, mated, *others)

    monkeypatch.setattr(rank_mlp, "train_rank_mlp", recording)
    return calls


def fitted(settings, data):
    scorer = RankClassifier(mlp=settings)
    return scorer.with_state(scorer.fit(data))


def labelled(world, gallery):
    searches = world.both_searches(gallery)
    return fitted(MLP, training_on(gallery, training=labelled_searches(searches))), searches


@pytest.mark.parametrize("size", [2, 4, 7])
def test_even_enrolment_is_the_papers_one_classifier(size, trained):
    world = World()
    scorer, searches = labelled(world, world.enrol([size] * 60))
    assert list(trained) == list(scorer.models) == [size - 1]
    np.testing.assert_equal(trained[size - 1][:3], (searches.ranks, searches.mated, searches.probe))
    expected = scorer.models[size - 1].log_odds(searches.ranks)
    np.testing.assert_array_equal(scored(scorer, searches).score, expected)


def test_uneven_enrolment_has_a_classifier_for_each_size_and_a_fall_back():
    world = World()
    gallery = world.enrol([1, 2, 3, 4, 9] * 80)
    scorer, _ = labelled(world, gallery)
    searches = world.both_searches(gallery)
    hits = scored(scorer, searches)
    methods = np.array(list(map(scorer.method_for, gallery.sizes[hits.subject].tolist())))
    names = {1: FALL_BACK, 2: "1 rank", 3: "2 ranks", 4: "3 ranks", 9: "3 ranks, subsampled"}
    for size, name in names.items():
        here = gallery.sizes[hits.subject] == size
        assert set(methods[here]) == {name}
        assert ((hits.score > 0) == searches.mated)[here].mean() > 0.75

    alone = searches.select(np.arange(800) == (gallery.sizes[hits.subject] == 9).argmax())
    assert scored(scorer, alone).score == hits.score[gallery.sizes[hits.subject] == 9][0]


def test_a_large_subject_scores_the_mean_of_its_subsamples(monkeypatch):
    seen = []

    def log_odds(_model, ranks):
        seen.append(ranks[0])
        return ranks.sum(axis=1).astype(float)

    monkeypatch.setattr(TrainedMlp, "log_odds", log_odds)
    world = World()
    scorer, searches = labelled(world, world.enrol([4, 9] * 60))
    large = (searches.ranks[:, -1] > 0) & ~searches.mated
    score = scored(scorer, searches.select(np.arange(240) == large.argmax())).score
    assert len(seen) == MLP.subsamples
    assert len(np.unique(seen, axis=0)) > 1
    assert score[0] == pytest.approx(np.sum(seen, axis=1).mean())


@given(st.lists(st.integers(2, 40), min_size=1, max_size=12, unique=True), st.data())
def test_a_subsample_is_ranked_as_if_the_other_images_were_gone(ranks, data):
    ranks = sorted(ranks)
    places = sorted(data.draw(st.sets(st.integers(0, len(ranks) - 1), min_size=1)))
    kept = [ranks[place] for place in places]
    shorter = [rank for rank in range(1, 41) if rank in kept or rank not in ranks]
    expected = [shorter.index(rank) + 1 for rank in kept]
    assert subsample(np.array([ranks]), np.array([places]))[0].tolist() == expected


def test_four_images_each_train_two_ranks_on_balanced_searches(trained):
    gallery = World().enrol([4] * 100)
    decider = calibrated("rank_mlp", gallery)
    assert list(trained) == [2]  # with the probe left out, no mate has three ranks
    ranks, mated, units, *_ = trained[2]
    assert mated.mean() == 0.5
    assert ranks.min() == 2
    assert np.bincount(units).tolist() == [4] * 100  # a subject's searches stay in one fold

    others = np.setdiff1d(np.arange(400), decider.scorer.trained_on)
    unused = Searches.non_mated(gallery, gallery.vectors[others], gallery.subject_of[others])
    assert len(others) == 200
    np.testing.assert_array_equal(decider.trials.score, scored(decider.scorer, unused).score)


@pytest.mark.parametrize("sizes", [[4] * 600, [1, 2, 4, 30] * 150], ids=["even", "uneven"])
def test_trained_from_the_gallery_it_keeps_the_target_and_finds_mates(sizes):
    world = World()
    gallery = world.enrol(sizes)
    decider = calibrated("rank_mlp", gallery, fpir=0.02)
    assert ask(decider, gallery, world.strangers(4000)["original"]).accepted.mean() < 0.03
    made = ask(decider, gallery, world.photos(world.people)["original"])
    right = made.accepted & (made.hits.subject == np.arange(600))
    assert min(right[gallery.sizes == size].mean() for size in set(sizes)) > 0.5
    assert (FALL_BACK in made.method) == (1 in sizes)


@pytest.mark.parametrize("sizes", [[1] * 50, [2] * 50, [4] * 3, [40]])
def test_a_gallery_that_cannot_train_it_is_refused(sizes):
    with pytest.raises(OsrankError, match="too few subjects have three enrolled images"):
        calibrated("rank_mlp", World().enrol(sizes))


def test_labelled_searches_without_ranks_are_refused():
    world = World()
    with pytest.raises(OsrankError, match="two enrolled images"):
        labelled(world, world.enrol([1] * 50))


def ranks_after(ahead):
    """The ranks of a subject's other images, given how many images of others precede each."""
    return np.sort(ahead, axis=1) + np.arange(2, 2 + np.shape(ahead)[1])


def better_and_worse(count, seed):
    """Pairs of rank patterns, from the best to millions. No rank of the second is better."""
    random = np.random.default_rng(seed)
    sizes = 10 ** random.uniform(0, 7, (2, 2000, 1))
    ahead, more = (sizes * random.random((2, 2000, count))).astype(int)
    more *= random.random(more.shape) < 0.5
    return ranks_after(ahead), ranks_after(ahead + more)


@pytest.fixture(scope="module", params=["raw", "log"])
def from_gallery(request):
    """A classifier with networks of one, two and three ranks, and its gallery."""
    gallery = World().enrol([2, 3, 4, 9] * 40)
    scorer = fitted(MLP.model_copy(update={"features": request.param}), training_on(gallery))
    assert list(scorer.models) == [1, 2, 3]
    return scorer, gallery


@given(count=st.integers(1, 12), seed=st.integers(0, 2**32))
def test_in_a_gallery_worse_ranks_never_raise_the_odds(from_gallery, count, seed):
    scorer, _ = from_gallery
    better, worse = map(scorer.log_odds, better_and_worse(count, seed))
    assert np.isfinite([better, worse]).all()
    assert (worse <= better).all()
    assert (worse < better).any()


def test_a_restored_classifier_gives_the_same_odds(from_gallery):
    scorer, _ = from_gallery
    restored = RankClassifier(mlp=scorer.mlp).with_state(through_a_file(scorer.state))
    for count in (1, 2, 3, 8):
        ranks, _ = better_and_worse(count, seed=0)
        np.testing.assert_array_equal(restored.log_odds(ranks), scorer.log_odds(ranks))


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_envelope_is_the_lowest_odds_of_any_ranks_as_good(width):
    class Wavy:
        def log_odds(self, ranks):
            return np.sin(ranks**2 @ np.arange(1, width + 1)) - ranks.sum(axis=1) / 10

    ranks = np.unique(ranks_after(list(np.ndindex((17,) * width))), axis=0)
    odds = Wavy().log_odds(ranks)
    lowest = [odds[(ranks <= row).all(axis=1)].min() for row in ranks]
    np.testing.assert_allclose(LowerEnvelope(Wavy(), width).log_odds(ranks), lowest)


@pytest.mark.parametrize(("size", "seed"), [(4, 0), (5, 1), (5, 2)])
def test_trained_on_120_real_subjects_it_rejects_far_ranks(shared, size, seed):
    saved = np.load(shared / "lfw/embeddings/original.npz")
    _, subject, counts = np.unique(saved["subject"], return_inverse=True, return_counts=True)
    chosen = np.random.default_rng(seed).permutation(np.flatnonzero(counts >= size))[:120]
    rows = np.concatenate([np.flatnonzero(subject == each)[:size] for each in chosen])
    scorer = fitted(
        MlpSettings(),
        training_on(Enrolled(unit(saved["embedding"][rows]), np.full(120, size)), seed=seed),
    )
    best, middling, far = scorer.log_odds(np.array([[2, 3, 4], [2, 3, 10], [100, 101, 102]]))
    assert best > 0 > far
    assert best >= middling >= far
    for count in (3, 7):
        better, worse = map(scorer.log_odds, better_and_worse(count, seed))
        assert (worse <= better).all()
