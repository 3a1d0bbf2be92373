import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from osrank.core.arrays import unit
from osrank.training.fine_tuner import cosines, margin_logits, margin_loss, start_classifier
from osrank.training.settings import BatchNorm

FIRST = torch.tensor([0])


@given(angle=st.floats(0.01, 2.1), other=st.floats(-1, 1), margin=st.floats(0, 1))
def test_each_loss_against_its_formula(angle, other, margin):
    scores = torch.tensor([[math.cos(angle), other]], dtype=torch.float64)
    true_scores = {
        "softmax": math.cos(angle),
        "cosface": math.cos(angle) - margin,
        "arcface": math.cos(angle + margin),
    }
    for kind, true in true_scores.items():
        expected = math.log1p(math.exp(8 * (other - true)))
        settings = BatchNorm(loss=kind, scale=8, margin=margin)
        assert margin_loss(scores, FIRST, settings).item() == pytest.approx(expected)


def test_arcface_never_rewards_a_wider_angle_and_has_a_finite_slope():
    scores = torch.linspace(-1, 1, 2001)[:, None].requires_grad_()
    logits = margin_logits(scores, FIRST.expand(2001), BatchNorm(loss="arcface", margin=0.5))
    assert (logits.diff(dim=0) > 0).all()
    assert torch.autograd.grad(logits.sum(), scores)[0].isfinite().all()


@pytest.fixture
def gallery():
    random = np.random.default_rng(0)
    labels = random.permutation(np.repeat(np.arange(100), 3))
    features = random.normal(size=(100, 64))[labels] + random.normal(size=(300, 64))
    return (features * random.uniform(1, 9, (300, 1))).astype(np.float32), labels


def accuracy(weights, features, labels):
    return (cosines(torch.tensor(features), weights).argmax(1).numpy() == labels).mean()


def test_imprinting_averages_unit_vectors_by_default(gallery):
    features, labels = gallery
    expected = [unit(unit(features[labels == subject]).mean(axis=0)) for subject in range(100)]
    np.testing.assert_allclose(start_classifier(*gallery, BatchNorm(), 0), expected, atol=1e-6)


def test_a_random_start_is_xavier_and_follows_the_seed(gallery):
    first, again, other = (
        start_classifier(*gallery, BatchNorm(init="random"), s) for s in (0, 0, 1)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert first.abs().max() == pytest.approx(math.sqrt(6 / (100 + 64)), rel=0.01)
    assert accuracy(first, *gallery) < 0.1


def test_the_linear_probe_stops_on_reaching_95_percent(gallery, warnings):
    weights = start_classifier(*gallery, BatchNorm(init="linear_probe"), 0)
    assert 0.95 <= accuracy(weights, *gallery) < 0.99
    assert not warnings.text


def test_a_linear_probe_that_falls_short_says_so(gallery, warnings):
    weights = start_classifier(*gallery, BatchNorm(init="linear_probe", probe_epochs=2), 0)
    assert f"stopped at {accuracy(weights, *gallery):.1%}" in warnings.text
