"""Searches against oracles that sort the whole score matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.arrays import unit
from osrank.search import blocks
from osrank.search.blocks import highest_impostor_scores
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.neighbours import nac, nearest_subjects
from osrank.search.ranks import WITH, WITHOUT, rank_images


@st.composite
def tied_galleries(draw):
    """Small whole numbers make every score exact, and many of them equal."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    sizes = np.array(draw(st.lists(st.integers(1, 6), min_size=2, max_size=12)))
    width, count = draw(st.integers(1, 6)), draw(st.integers(1, 20))
    vectors = random.integers(-2, 3, (sizes.sum(), width)).astype(np.float32)
    probes = random.integers(-2, 3, (count, width)).astype(np.float32)
    return Enrolled(vectors, sizes), probes, random.integers(NOBODY, len(sizes), count)


def sorted_search(scores, subject_of, allowed):
    order = sorted(np.flatnonzero(allowed), key=lambda image: (-scores[image], image))
    top = subject_of[order[0]]
    ranks = [place for place, image in enumerate(order, 1) if subject_of[image] == top]
    return top, scores[order[0]], ranks[1:]


def mate_rank(scores, subject_of, allowed, own):
    best = {s: scores[allowed & (subject_of == s)].max() for s in set(subject_of[allowed])}
    return sum(score >= best[own] for score in best.values()) if own in best else 0


@pytest.fixture(autouse=True, scope="module")
def tiny_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "MAX_PROBES", 7)
        patch.setattr(blocks, "TILE", 5)
        yield


@given(tied_galleries(), st.booleans())
def test_both_searches_match_a_full_sort(case, leave_one_out):
    gallery, probes, own = case
    left_out = np.where(own == NOBODY, -1, gallery.bounds[own]) if leave_one_out else None
    found = rank_images(probes, gallery, own, left_out)
    subject_of = gallery.subject_of
    for probe, scores in enumerate(probes @ gallery.vectors.T):
        present = np.arange(len(scores)) != (left_out[probe] if leave_one_out else -1)
        for search, allowed in ((WITH, present), (WITHOUT, subject_of != own[probe])):
            ranks = found.ranks[search, probe]
            got = found.subject[search, probe], found.score[search, probe], list(ranks[ranks > 0])
            assert got == sorted_search(scores, subject_of, allowed)
        assert found.mate_rank[WITH, probe] == mate_rank(scores, subject_of, present, own[probe])


@given(tied_galleries(), st.integers(1, 20))
def test_neighbours_match_a_full_sort(case, k):
    gallery, probes, own = case
    prototypes = gallery.vectors[gallery.bounds[:-1]]
    found = nearest_subjects(probes, prototypes, own, k)
    everyone, subjects = np.arange(len(probes)), np.arange(len(prototypes))
    for mated in (own != NOBODY, np.zeros(len(own), bool)):
        hits, tops = found.hits(everyone, mated), found.top_scores(everyone, mated)
        for probe, scores in enumerate(probes @ prototypes.T):
            allowed = (subjects != own[probe]) | mated[probe]
            subject, score, _ = sorted_search(scores, subjects, allowed)
            assert (hits.subject[probe], hits.score[probe]) == (subject, score)
            assert hits.mate_rank[probe] == mate_rank(scores, subjects, allowed, own[probe])
            assert list(tops[probe][np.isfinite(tops[probe])]) == sorted(scores[allowed])[::-1][:k]


@given(tied_galleries(), st.integers(1, 30))
def test_highest_impostor_scores_match_a_full_sort(case, count):
    gallery, probes, own = case
    impostors = (probes @ gallery.vectors.T)[own[:, None] != gallery.subject_of]
    count = min(count, len(impostors))
    got = highest_impostor_scores(probes, own, gallery.vectors, gallery.subject_of, count, "cpu")
    assert list(got) == sorted(impostors)[::-1][:count]


@given(tied_galleries())
def test_prototypes_are_mean_directions(case):
    gallery, *_ = case
    means = [gallery.vectors[gallery.subject_of == s].mean(0) for s in range(len(gallery.sizes))]
    np.testing.assert_allclose(gallery.prototypes, unit(means), atol=1e-6)


def test_nac_is_a_softmax_over_the_nearest():
    cosines = np.array([[0.8, 0.3, 0.1], [0.5, 0.5, -np.inf]])
    assert nac(cosines) == pytest.approx([1 / (1 + np.exp(-0.5) + np.exp(-0.7)), 0.5])
    assert list(nac(cosines[:, :1])) == [0.8, 0.5]


@pytest.mark.parametrize("room", [2**30, 4 * 9000 * 100], ids=["a block each", "a shared block"])
def test_scores_do_not_depend_on_the_number_of_threads(monkeypatch, room):
    for name, value in {"MAX_PROBES": 256, "TILE": 4096, "MAX_BYTES": room}.items():
        monkeypatch.setattr(blocks, name, value)
    random = np.random.default_rng(0)
    probes, gallery = unit(random.normal(size=(777, 128))), unit(random.normal(size=(9000, 128)))

    def all_scores(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        scores = np.full((len(probes), len(gallery)), np.nan, np.float32)

        def keep(first, block):
            assert block.nbytes <= room
            scores[first : first + len(block)] = block

        blocks.scan(probes, gallery, keep)
        return scores

    np.testing.assert_allclose(all_scores(1), probes @ gallery.T, atol=1e-6)
    np.testing.assert_array_equal(all_scores(1), all_scores(3))


@pytest.mark.parametrize(("probes", "card_bytes"), [(255, 2**40), (256, 2**10)])
def test_few_probes_or_a_gallery_too_large_for_the_gpu_stay_on_the_cpu(
    probes, card_bytes, monkeypatch
):
    monkeypatch.setattr(blocks, "GPU_PRODUCTS", 1)
    monkeypatch.setattr(blocks, "gpu_bytes", lambda: card_bytes)
    monkeypatch.delattr(blocks, "_on_gpu")
    vectors, own = np.eye(256, dtype=np.float32), np.full(probes, NOBODY)
    found = nearest_subjects(vectors[:probes], vectors, own, device="cuda")
    assert found.best_impostor.tolist() == list(range(probes))
