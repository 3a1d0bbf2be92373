"""The worked example was computed with bob.measure 6.1.1."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from osrank.metrics import rates
from osrank.metrics.rates import Outcomes
from osrank.metrics.summary import auroc, in_out_accuracy, summarise
from osrank.metrics.thresholds import (
    allowed_errors,
    curve_threshold,
    most_accurate_threshold,
)
from osrank.search.neighbours import nearest_subjects

MATES = np.array([0, 1, 2, 3, 0, 1, 2, 3, -1, -1, -1, -1, -1])
SCORES = np.array(
    [
        *([90, 30, 20, 10], [20, 60, 10, 30], [70, 10, 70, 20], [80, 10, 20, 50]),
        *([35, 10, 20, 30], [40, 20, 40, 30], [10, 20, 65, 30], [10, 20, 30, 45]),
        *([70, 10, 20, 30], [10, 60, 60, 20], [20, 10, 30, 60], [10, 20, 40, 30], [30, 20, 10, 10]),
    ],
    np.float32,
)


@pytest.fixture
def example():
    found = nearest_subjects(SCORES, np.eye(4, dtype=np.float32), MATES)
    hits = found.hits(np.arange(len(MATES)), MATES >= 0)
    return Outcomes(MATES >= 0, hits.score / 100, hits.mate_rank)


def test_cmc_counts_a_tie_against_the_mate(example):
    assert list(example.mate_rank[:8]) == [1, 1, 2, 2, 1, 4, 1, 1]
    assert [rates.cmc(example, rank) for rank in (1, 2, 3, 4)] == [0.625, 0.875, 0.875, 1]


@pytest.mark.parametrize(
    ("threshold", "fpir", "fnir"),
    [
        *((0.3, 1, 0.375), (0.4, 0.8, 0.5), (0.5, 0.6, 0.625)),
        *((0.6, 0.6, 0.625), (0.7, 0.2, 0.875), (0.8, 0, 0.875)),
    ],
)
def test_rates_at_a_threshold(example, threshold, fpir, fnir):
    accepted = example.score >= threshold
    assert (rates.fpir(example, accepted), rates.fnir(example, accepted)) == (fpir, fnir)


@pytest.mark.parametrize(
    ("far", "above", "detected"),
    [
        *((0, 0.7, 0.125), (0.1, 0.7, 0.125), (0.2, 0.6, 0.25), (0.5, 0.6, 0.25)),
        *((0.6, 0.4, 0.5), (0.8, 0.3, 0.625), (1, None, 0.625)),
    ],
)
def test_dir_at_far(example, far, above, detected):
    expected = -math.inf if above is None else math.nextafter(above, 1)
    assert curve_threshold(example.score[~example.mated], far) == expected
    assert rates.dir_at_far(example, far) == detected


def test_auroc_of_the_example(example):
    assert auroc(example) == pytest.approx(0.65)


def test_dir_at_far_1_is_the_rank_one_rate():
    outcomes = Outcomes(
        np.array([True, False, False]), np.array([0.2, 0.5, 0.6]), np.array([1, 0, 0])
    )
    assert rates.dir_at_far(outcomes, 1) == 1


def test_the_floor_is_not_fooled_by_binary_fractions():
    assert allowed_errors(0.29, 100) == 29


@st.composite
def searches(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    mated = np.append(random.random(draw(st.integers(0, 40))) < 0.5, [True, False])
    score = (random.integers(0, 8, len(mated)) + mated) * draw(st.sampled_from([0.01, 1, -900.0]))
    return Outcomes(mated, score.astype(float), mated * random.integers(1, 3, len(mated)))


@given(searches())
def test_auroc_and_accuracy_match_scikit_learn_at_any_scale(outcomes):
    accepted = outcomes.score >= np.median(outcomes.score)
    assert auroc(outcomes) == pytest.approx(roc_auc_score(outcomes.mated, outcomes.score), abs=1e-6)
    expected = balanced_accuracy_score(outcomes.mated, accepted)
    assert in_out_accuracy(outcomes.mated, accepted) == pytest.approx(expected, abs=1e-6)


@given(searches())
def test_no_threshold_is_more_accurate_than_the_tuned_one(outcomes):
    def right(threshold):
        return ((outcomes.score >= threshold) == outcomes.mated).sum()

    best = max(map(right, [*outcomes.score, math.inf]))
    assert right(most_accurate_threshold(outcomes.score, outcomes.mated)) == best


@given(searches())
def test_auc_is_the_mean_of_dir_over_far(outcomes):
    count = int((~outcomes.mated).sum())
    steps = [rates.dir_at_far(outcomes, (k + 0.5) / count) for k in range(count)]
    assert rates.dir_far_auc(outcomes) == pytest.approx(np.mean(steps))


def test_what_the_searches_cannot_support_is_undefined(example):
    small = summarise(example, None)
    assert [small[name] for name in ("accuracy", "fpir", "fnir", "fnir_at_fpir_0.01")] == [None] * 4
    only_mated = Outcomes(example.mated[:8], example.score[:8], example.mate_rank[:8])
    one_kind = summarise(only_mated, np.ones(8, bool))
    assert [one_kind[name] for name in ("accuracy", "fpir", "auroc", "auc")] == [None] * 4
    assert one_kind["fnir"] == 0.375
