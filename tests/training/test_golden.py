"""The figures that Park et al.'s own code gives, through osrank's imprinting, loss and search."""

import numpy as np
import pytest
import torch

from osrank.core.arrays import unit
from osrank.metrics.rates import Outcomes, dir_at_far, dir_far_auc
from osrank.search import NOBODY
from osrank.search.neighbours import nac, nearest_subjects
from osrank.training.fine_tuner import cosines, margin_logits, margin_loss, start_classifier
from osrank.training.settings import BatchNorm

TOLERANCE = {"rtol": 0, "atol": 1e-5}


@pytest.fixture(scope="module")
def golden(shared):
    return dict(np.load(shared / "matchers" / "golden" / "osfi_metrics.npz"))


@pytest.fixture(scope="module")
def imprinted(golden):
    as_the_code = BatchNorm(imprint_from="raw")
    return start_classifier(golden["gallery_features"], golden["gallery_labels"], as_the_code, 0)


def test_imprinting(golden, imprinted):
    np.testing.assert_allclose(imprinted, golden["imprinted_weights"], **TOLERANCE)
    np.testing.assert_allclose(imprinted, unit(golden["prototypes"]), **TOLERANCE)
    scores = cosines(torch.tensor(golden["probe_features"][:50]), imprinted)
    np.testing.assert_allclose(scores, golden["cosine_first_50"], **TOLERANCE)


def test_cosface_with_the_default_settings(golden, imprinted):
    settings = BatchNorm()
    scores = cosines(torch.tensor(golden["gallery_features"]), imprinted)
    labels = torch.tensor(golden["gallery_labels"])
    np.testing.assert_allclose(
        margin_logits(scores, labels, settings), golden["cosface_logits"], **TOLERANCE
    )
    mean = margin_loss(scores, labels, settings) / len(labels)
    np.testing.assert_allclose(mean, golden["cosface_loss"], **TOLERANCE)


@pytest.mark.parametrize(("name", "k"), [("cos", 1), ("nac2", 2), ("nac16", 16), ("nac40", 40)])
def test_scores_and_rates(golden, imprinted, name, k):
    mated = golden["probe_labels"] < len(imprinted)
    own = np.where(mated, golden["probe_labels"], NOBODY)
    found = nearest_subjects(unit(golden["probe_features"]), imprinted.numpy(), own, k)
    every = np.arange(len(own))
    hits, scores = found.hits(every, mated), nac(found.top_scores(every, mated))
    np.testing.assert_array_equal(hits.subject, golden["prediction"])
    np.testing.assert_allclose(scores, golden[f"{name}_score"], **TOLERANCE)

    outcomes = Outcomes(mated, scores, hits.mate_rank)
    rates = [dir_at_far(outcomes, far) for far in golden["far_targets"]]
    np.testing.assert_allclose(rates, golden[f"{name}_dir_at_far"], **TOLERANCE)
    # The authors' area is over 1,000 thresholds and omits both ends of the axis; ours is exact.
    assert dir_far_auc(outcomes) == pytest.approx(golden[f"{name}_auc"], abs=2e-3)
