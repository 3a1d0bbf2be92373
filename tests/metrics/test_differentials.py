import numpy as np
import pytest

from osrank.metrics.differentials import differentials, group_differentials
from osrank.metrics.rates import Outcomes
from osrank.metrics.summary import summarise


def test_ratios_and_gini_follow_their_definitions():
    found = differentials([0.01, 0.02, 0.05], [0.0, 0.0, 0.3])
    gini = 3 / 2 * 2 * (0.01 + 0.04 + 0.03) / (2 * 3**2 * 0.08 / 3)
    assert found == pytest.approx(
        {
            "fpir_ratio": 5,
            "fpir_gini": gini,
            "fnir_ratio": None,
            "fnir_gini": 1,
            "garbe": (gini + 1) / 2,
        }
    )
    assert differentials([0.0, 0.0], [0.1])["fpir_gini"] == 0
    assert differentials([0.0, 0.0], [0.1])["garbe"] is None


def test_groups_share_the_threshold_of_all_their_strangers():
    # Of 400 strangers, the four highest are accepted: three of the first group, one of the second.
    strangers, mates = np.arange(400.0), np.array([395, 396, 397, 398, 10, 395, 396, 397.0])
    first = np.r_[np.arange(197), 397, 398, 399, 400 + np.arange(4)]
    outcomes = Outcomes(np.arange(408) >= 400, np.r_[strangers, mates], np.ones(408, int))
    found = group_differentials(outcomes, [first, np.setdiff1d(np.arange(408), first)])
    assert found["shared_fpir"] == 0.01
    assert (found["fpir_ratio"], found["fnir_ratio"]) == pytest.approx((3, 2))
    few = group_differentials(
        outcomes.select(np.arange(395, 408)), [np.arange(6), np.arange(6, 13)]
    )
    assert set(few.values()) == {None}


@pytest.mark.parametrize(("strangers", "fnir"), [(333, None), (334, 4 / 6), (1000, 3 / 6)])
def test_identification_and_investigation_rates(strangers, fnir):
    score = np.r_[-np.arange(strangers), [5, -0.5, -1.5, 5, 5, -np.inf]]
    ranks = np.r_[np.zeros(strangers, int), [1, 1, 1, 10, 11, 0]]
    found = summarise(Outcomes(np.arange(len(score)) >= strangers, score, ranks), None)
    assert found["fnir_at_fpir_0.003"] == pytest.approx(fnir)
    misses = [found[f"miss_at_rank_{rank}"] for rank in (1, 10, 50)]
    assert misses == pytest.approx([3 / 6, 2 / 6, 1 / 6])
