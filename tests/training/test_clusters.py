import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import davies_bouldin_score

from osrank.metrics import clusters
from osrank.metrics.clusters import cluster_metrics


def gallery(seed, sizes):
    random = np.random.default_rng(seed)
    subject_of = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = random.normal(size=(len(sizes), 16))
    vectors = centres[subject_of] + random.normal(size=(len(subject_of), 16))
    return vectors.astype(np.float32), 7 * subject_of + 3  # labels need not count from zero


def angle(a, b):
    return np.degrees(np.arccos(np.clip(a @ b / np.linalg.norm(a) / np.linalg.norm(b), -1, 1)))


@given(st.integers(0, 999), st.lists(st.integers(1, 5), min_size=1, max_size=12))
def test_against_brute_force_and_scikit_learn(seed, sizes):
    vectors, labels = gallery(seed, [2, *sizes])
    points = np.array([v / np.linalg.norm(v) for v in vectors.astype(float)])
    means = {label: points[labels == label].mean(axis=0) for label in set(labels)}
    expected = {
        "intra_class": np.mean([angle(p, means[s]) for p, s in zip(points, labels, strict=True)]),
        "inter_class": np.mean(
            [min(angle(means[s], means[t]) for t in means if t != s) for s in means]
        ),
        "davies_bouldin": davies_bouldin_score(points, labels),
    }
    assert cluster_metrics(vectors, labels) == pytest.approx(expected, abs=1e-4)


def test_one_subject_has_no_separation():
    measured = cluster_metrics(np.float32([[1, 0], [0, 2]]), np.array([0, 0]))
    assert measured == {
        "inter_class": None,
        "intra_class": pytest.approx(45),
        "davies_bouldin": None,
    }


def test_blocks_change_nothing_and_a_sample_little(monkeypatch):
    data = gallery(0, [3] * 600)
    whole = cluster_metrics(*data)
    monkeypatch.setattr(clusters, "BLOCK_VALUES", 5000)
    assert cluster_metrics(*data) == pytest.approx(whole)
    monkeypatch.setattr(clusters, "MAX_CENTRES", 200)
    sampled = cluster_metrics(*data)
    assert sampled != whole and sampled == pytest.approx(whole, rel=0.03)
