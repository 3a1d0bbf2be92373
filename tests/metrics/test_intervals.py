"""Intervals against exact ones, against a plain bootstrap, and on simulated truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from osrank.metrics import intervals, rates
from osrank.metrics.intervals import DRAWS, Resampled, difference, mean, subject_keys
from osrank.metrics.rates import Outcomes

ROUNDS = 400
LEAST_COVERAGE = 0.95 - 2.5 * (0.05 * 0.95 / ROUNDS) ** 0.5


def keys(count, prefix="subject"):
    return subject_keys(f"{prefix}{index}" for index in range(count))


def resampled(subject, outcomes):
    return Resampled(subject[outcomes.mated]), Resampled(subject[~outcomes.mated])


def covers(estimate, truth):
    low, high = estimate.interval()
    return low <= truth <= high


def coverage(covered):
    """Printed too, so that `pytest -s -v` shows the figures in docs/report.md."""
    print("coverage", covered / ROUNDS)
    return covered / ROUNDS


def width(estimate):
    return np.diff(estimate.interval())[0]


def open_set(rng, known, unknown, probes=1, lift=3.0):
    """Scores are standard normal plus `lift` when mated; half their variance is the subject's."""
    subject = np.repeat(np.arange(known + unknown), probes)
    score = (rng.normal(size=known + unknown)[subject] + rng.normal(size=len(subject))) / 2**0.5
    mated = subject < known
    names = rng.integers(2**32, size=known + unknown)[subject]
    return names, Outcomes(mated, score + lift * mated, mated.astype(np.int64))


@pytest.mark.parametrize(
    ("events", "count"), [(0, 5), (0, 299), (1, 20), (3, 85), (40, 100), (97, 100), (900, 900)]
)
def test_one_search_a_subject_gives_clopper_pearson(events, count):
    exact = stats.binomtest(events, count).proportion_ci()
    estimate = Resampled(keys(count)).share(np.arange(count) < events)
    assert estimate.value == events / count
    assert estimate.interval() == pytest.approx(exact, abs=0.06 * (exact.high - exact.low))


def test_no_false_match_in_299_searches_bounds_the_rate_at_one_per_cent():
    def bound(count):
        return Resampled(keys(count)).share(np.zeros(count, bool)).interval(0.9)[1]

    assert bound(296) > 0.01 > bound(299)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (4, 0), (7, 0), (9, 3), (14, 3), (40, 20)])
def test_a_paired_difference_agrees_with_mcnemars_exact_test(wins, losses):
    sample, index = Resampled(keys(300)), np.arange(300)
    first = sample.share((index < wins) | (index >= 200))
    second = sample.share(((index >= 100) & (index < 100 + losses)) | (index >= 200))
    clear = wins > 0 and stats.binomtest(wins, wins + losses).pvalue < 0.05
    low, high = difference(first, second).interval()
    assert (low > 0) == clear
    assert low < high


def test_clustered_searches_agree_with_scipys_bootstrap_of_subjects():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 12, 600)
    subject = np.repeat(np.arange(600), sizes)
    events = rng.random(len(subject)) < rng.beta(0.4, 1.2, 600)[subject]
    oracle = stats.bootstrap(
        (np.bincount(subject, events), sizes),
        lambda hits, searches, axis: hits.sum(axis) / searches.sum(axis),
        paired=True,
        n_resamples=4000,
        method="percentile",
        rng=rng,
    ).confidence_interval
    estimate = Resampled(keys(600)[subject]).share(events)
    assert estimate.interval() == pytest.approx(oracle, abs=0.08 * (oracle.high - oracle.low))
    assert width(estimate) > 1.5 * width(Resampled(keys(len(events))).share(events))


def test_seeds_that_repeat_the_same_subjects_add_no_certainty():
    events = np.arange(200) < 30
    once = Resampled(keys(200)).share(events)
    again = Resampled(keys(200)[::-1]).share(events[::-1])
    others = [Resampled(keys(200, prefix)).share(events) for prefix in "abc"]
    assert mean([once, again, once]).interval() == pytest.approx(once.interval(), abs=1e-6)
    assert width(mean([once, *others])) == pytest.approx(width(once) / 2, rel=0.12)


@given(st.integers(0, 2**31), st.sampled_from([0.01, 0.1, 0.5]), st.integers(1, 300))
def test_each_draw_of_dir_is_that_of_the_weighted_searches(seed, far, unknown):
    rng = np.random.default_rng(seed)
    subject, outcomes = open_set(rng, int(rng.integers(1, 150)), unknown, probes=2, lift=2)
    score = np.where(rng.random(len(subject)) < 0.05, -np.inf, outcomes.score.round(1))
    mate_rank = np.where(np.isinf(score), 0, rng.choice([1, 1, 1, 2], len(subject)))
    outcomes = Outcomes(outcomes.mated, score, mate_rank)
    estimate = intervals.dir_at_far(outcomes, *resampled(subject, outcomes), far)
    assert estimate.value == rates.dir_at_far(outcomes, far)

    weights = np.concatenate([block for _, block in intervals._weights(subject)]).astype(float)
    for draw in rng.integers(DRAWS, size=5):
        weight, unseen = weights[:, draw], intervals._UNSEEN_STRANGER[draw]
        accepted = score[:, None] >= np.unique(score[np.isfinite(score)])
        fpir = (weight * ~outcomes.mated @ accepted + unseen) / (weight @ ~outcomes.mated + unseen)
        detected = weight * outcomes.named_rightly @ accepted / (weight @ outcomes.mated)
        assert estimate.draws[draw] == pytest.approx(detected[fpir <= far].max(initial=0), abs=1e-4)


def test_dir_and_auc_agree_with_a_plain_bootstrap_of_subjects():
    rng = np.random.default_rng(1)
    subject, outcomes = open_set(rng, 400, 1200, probes=3, lift=2)
    rows = np.arange(len(subject)).reshape(-1, 3)
    plain = []
    for _ in range(1000):
        drawn = rows[rng.integers(len(rows), size=len(rows))].ravel()
        again = Outcomes(outcomes.mated[drawn], outcomes.score[drawn], outcomes.mate_rank[drawn])
        plain.append((rates.dir_at_far(again, 0.1), rates.dir_far_auc(again)))
    sides = resampled(subject, outcomes)
    ours = intervals.dir_at_far(outcomes, *sides, 0.1), intervals.dir_far_auc(outcomes, *sides)
    assert ours[1].value == pytest.approx(rates.dir_far_auc(outcomes))
    for estimate, oracle in zip(ours, np.transpose(plain), strict=True):
        assert estimate.draws.std() == pytest.approx(oracle.std(), rel=0.1)
        assert estimate.draws.mean() == pytest.approx(oracle.mean(), abs=0.25 * oracle.std())


def test_too_few_strangers_leave_dir_open_below():
    subject, outcomes = open_set(np.random.default_rng(2), 100, 100, lift=8)
    estimate = intervals.dir_at_far(outcomes, *resampled(subject, outcomes), 0.01)
    assert (estimate.value, estimate.interval()) == (1, (0, 1))


@pytest.mark.parametrize(("subjects", "rate"), [(20, 0.1), (85, 0.01), (300, 0.2)])
def test_coverage_of_a_rate_with_clustered_searches(subjects, rate):
    rng, covered = np.random.default_rng(subjects), 0
    for _ in range(ROUNDS):
        subject = np.repeat(np.arange(subjects), rng.integers(1, 9, subjects))
        events = rng.random(len(subject)) < rng.beta(2 * rate, 2 - 2 * rate, subjects)[subject]
        names = rng.integers(2**32, size=subjects)
        covered += covers(Resampled(names[subject]).share(events), rate)
    assert coverage(covered) >= LEAST_COVERAGE


def test_coverage_of_accuracy_and_its_paired_difference_over_overlapping_seeds():
    """Bhatta et al.'s protocol: each of three seeds tests a fifth of 400 subjects twice."""
    rng, covered, found = np.random.default_rng(3), np.zeros(2), 0
    for _ in range(ROUNDS):
        names, hardness = rng.integers(2**32, size=400), rng.beta(0.3, 1.7, 400)  # mean 0.15
        seeds = []
        for _ in range(3):
            tested = rng.choice(400, 80, replace=False)
            sample, luck = Resampled(names[tested]), rng.random((2, 80))
            errors = [luck < hardness[tested] * share for share in (0.7, 1)]
            seeds.append([intervals.accuracy(sample.share(~a), sample.share(b)) for a, b in errors])
        better, worse = map(mean, zip(*seeds, strict=True))
        covered += covers(worse, 0.85), covers(difference(better, worse), 0.045)
        found += difference(better, worse).interval()[0] > 0
    assert np.all(coverage(covered) >= LEAST_COVERAGE)
    assert np.all(covered / ROUNDS < 0.995), "intervals that wide would say nothing"
    assert found / ROUNDS > 0.95


@pytest.mark.parametrize(("unknown", "probes"), [(150, 1), (600, 1), (300, 4)])
def test_coverage_of_dir_at_a_far_of_one_per_cent(unknown, probes):
    rng, covered = np.random.default_rng(unknown), 0
    truth = stats.norm.sf(stats.norm.isf(0.01) - 3)
    for _ in range(ROUNDS):
        subject, outcomes = open_set(rng, 80, unknown, probes)
        covered += covers(
            intervals.dir_at_far(outcomes, *resampled(subject, outcomes), 0.01), truth
        )
    assert coverage(covered) >= LEAST_COVERAGE


def test_coverage_of_a_difference_in_auc():
    rng, covered = np.random.default_rng(4), 0
    truth = stats.norm.cdf(2 / 2**0.5) - stats.norm.cdf(2 / 2.5**0.5)
    for _ in range(ROUNDS):
        subject, sharp = open_set(rng, 100, 150, probes=3, lift=2)
        noisy = Outcomes(sharp.mated, rng.normal(sharp.score, 0.5), sharp.mate_rank)
        sides = resampled(subject, sharp)
        areas = (intervals.dir_far_auc(outcomes, *sides) for outcomes in (sharp, noisy))
        covered += covers(difference(*areas, smooth=True), truth)
    assert LEAST_COVERAGE <= coverage(covered) < 0.995
