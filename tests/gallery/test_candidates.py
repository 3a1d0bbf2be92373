from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from osrank.search import ranks as candidates
from osrank.search.enrolled import Enrolled


@given(
    sizes=st.lists(st.integers(1, 5), min_size=1, max_size=12),
    top=st.integers(1, 14),
    seed=st.integers(0, 10**6),
    many=st.sampled_from([1, 512]),
)
def test_candidates_agree_with_a_full_sort(sizes, top, seed, many):
    random = np.random.default_rng(seed)
    vectors = random.integers(-2, 3, (sum(sizes), 3)).astype(np.float32)  # exact, with many ties
    probes = random.integers(-2, 3, (3, 3)).astype(np.float32)
    gallery, including = Enrolled(vectors, np.array(sizes)), random.integers(len(sizes), size=3)
    with patch.object(candidates, "MANY", many):
        found = candidates.list_candidates(probes, gallery, top, including)

    owner = np.repeat(np.arange(len(sizes)), sizes)
    for probe, listed, included in zip(probes, found, including, strict=True):
        scores = vectors @ probe
        order = sorted(range(len(scores)), key=lambda image: (-scores[image], image))
        subjects = list(dict.fromkeys(owner[order]))[:top]
        if included not in subjects:
            subjects[-1] = included
        assert [each.subject for each in listed] == subjects
        for each in listed:
            ranks = [at for at, image in enumerate(order, 1) if owner[image] == each.subject]
            best = order[ranks[0] - 1]
            assert (each.ranks, each.image, each.score) == (ranks, best, scores[best])


def test_a_floor_from_a_sample_of_subjects_loses_nobody():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(40_000, 4)).astype(np.float32)
    probe = np.array([[1, 0, 0, 0]], np.float32)
    best = np.argsort(-vectors[:, 0].reshape(-1, 2).max(axis=1))[:3]
    [listed] = candidates.list_candidates(probe, Enrolled(vectors, np.full(20_000, 2)), 3, best[:1])
    assert [each.subject for each in listed] == best.tolist()
