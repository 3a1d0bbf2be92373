"""Searches in score lists, against plain Python on the whole matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.records import NOBODY, ScoreLists
from osrank.search import BlindSearches, Searches
from osrank.search import lists as module
from osrank.search.lists import ListedProbes, ListForm


def lists_of(scores, sizes, mate, lengths, images=3):
    order = [np.argsort(-row, kind="stable")[:n] for row, n in zip(scores, lengths, strict=True)]
    return ScoreLists(
        candidates=list(map(str, range(scores.shape[1]))),
        subjects=list(map(str, range(len(sizes)))),
        sizes=np.array(sizes),
        bounds=np.cumsum([0, *map(len, order)]),
        candidate=np.concatenate(order),
        score=np.concatenate([row[own] for row, own in zip(scores, order, strict=True)]),
        mate=np.array(mate),
        distances=False,
        images=images,
    )


def both_searches(lists, form):
    rows = np.arange(len(lists.mate))
    return Searches(
        ListedProbes.of(lists, rows, form), rows.repeat(2), np.tile([True, False], len(rows))
    )


@given(st.integers(0, 999), st.sampled_from([8, 12, 99]))
def test_each_search_is_the_top_of_the_gallery_with_or_without_the_mate(seed, length):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 5, 12)
    subject_of, mate = np.repeat(np.arange(12), sizes), random.integers(-1, 12, 9)
    scores = random.integers(0, 9, (9, sizes.sum())) + 5.0 * (subject_of == mate[:, None])
    lists = lists_of(scores, sizes, mate, [length] * 9)
    form = ListForm.of(lists, striking=True)
    searches = both_searches(lists, form)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "ROWS_AT_ONCE", 50)
        blind = BlindSearches(searches)
        best, fused, ranks = blind.by_image(), blind.by_prototype(3), blind.ranks
    mate_rank = searches.probes.by_image.hits(searches.probe, searches.mated).mate_rank

    for search, (probe, mated) in enumerate(zip(searches.probe, searches.mated, strict=True)):
        gallery = [i for i in range(len(subject_of)) if mated or subject_of[i] != mate[probe]]
        seen = sorted(gallery, key=lambda i: -scores[probe, i])[: form.depth]
        own = {s: [scores[probe, i] for i in seen if subject_of[i] == s] for s in subject_of[seen]}
        size = {s: form.images or sizes[s] for s in own}
        top = subject_of[seen[0]]
        places = [at for at, i in enumerate(seen, start=1) if subject_of[i] == top]
        expected = [*places, *[form.depth + 1] * 9][1 : size[top]]
        assert (best.subject[search], best.score[search]) == (top, own[top][0])
        assert [rank for rank in ranks[search] if rank] == expected
        means = [np.mean([*own[s], *[scores[probe, seen[-1]]] * 9][: size[s]]) for s in own]
        assert fused.top[search][: len(means)] == pytest.approx(sorted(means, reverse=True)[:3])
        rivals = sum(each[0] >= own.get(mate[probe], [np.inf])[0] for each in own.values())
        assert mate_rank[search] == rivals


def test_where_scores_say_nothing_neither_does_the_length_of_a_struck_list():
    random, subjects = np.random.default_rng(0), 30
    mate = random.integers(subjects, size=3000)
    lists = lists_of(random.random((len(mate), 4 * subjects)), [4] * subjects, mate, [20] * 3000, 4)
    searches = both_searches(lists, ListForm.of(lists, striking=True))
    blind = BlindSearches(searches)
    for kind in (searches.mated, ~searches.mated):
        assert set(blind.ranks[kind].ravel()) == set(range(2, blind.ranks.max() + 1))
    mated, struck = (blind.ranks[kind].mean() for kind in (searches.mated, ~searches.mated))
    assert mated == pytest.approx(struck, abs=0.1)


def test_a_list_that_holds_only_its_mate_names_nobody_without_them():
    scores = np.array([[9.0, 8, 1, 1, 1, 1], [5, 4, 3, 2, 1, 0], [9, 8, 7, 1, 1, 1]])
    lists = lists_of(scores, [3, 3], [0, NOBODY, 0], [2, 4, 4])
    form = ListForm.of(lists, striking=True)
    assert (form.depth, form.can_strike(lists).tolist()) == (2, [True, True, False])
    hits = BlindSearches.scored_by(lambda each: each.by_image(), both_searches(lists, form), None)
    assert (hits.subject[:2].tolist(), hits.score[:2].tolist()) == ([0, NOBODY], [9, -np.inf])
