"""The training itself, against a plain PyTorch loop on a small network in float64."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from osrank.finetune.settings import BatchNorm
from osrank.finetune.training import gallery_data, make_tuner, train
from osrank.matchers.preprocessing import Preprocessing
from osrank.matchers.tuning import open_tunable, select_layers
from osrank.models.fast_layers import speed_up

CROPS = np.random.default_rng(0).integers(256, size=(11, 16, 16, 3), dtype=np.uint8)
LABELS = np.arange(11) % 4


def in_float64(crops):
    return Preprocessing(size=8)(crops).astype(np.float64)


def small_network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.PReLU(4), nn.Conv2d(4, 5, 1, stride=2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(45, 6), nn.BatchNorm1d(6)).double()


def plain_loop(network, classifier, data, epochs):
    """Whole batches, with PyTorch's own layers and scheduler."""
    classifier = nn.Parameter(classifier)
    adam = torch.optim.Adam([*network.parameters(), classifier], 1e-3, weight_decay=1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, epochs)
    losses, accuracies = np.zeros((2, epochs))
    for epoch in range(epochs):
        for inputs, labels in data.loader(epoch):
            scores = functional.cosine_similarity(network(inputs)[:, None], classifier, dim=2)
            margins = 0.4 * functional.one_hot(labels, 4).double()
            loss = functional.cross_entropy(32 * (scores - margins), labels)
            adam.zero_grad()
            loss.backward()
            adam.step()
            losses[epoch] += loss.item() * len(labels) / len(LABELS)
            accuracies[epoch] += (scores.argmax(1) == labels).sum().item() / len(LABELS)
        schedule.step()
    return classifier, losses, accuracies


@pytest.mark.parametrize(
    "choice", [{"micro_batch": 1}, {"micro_batch": 3}, {"micro_batch": 99}, {"statistics": "batch"}]
)
def test_accumulated_batches_equal_whole_ones(choice, tmp_path):
    settings = BatchNorm(epochs=4, batch_size=7, **choice)
    data = gallery_data(CROPS, LABELS, in_float64, settings, seed=0)
    network, start = small_network(), torch.randn(4, 6, dtype=torch.float64)
    plain = copy.deepcopy(network).train(settings.statistics == "batch")
    classifier, losses, accuracies = plain_loop(plain, start.clone(), data, settings.epochs)

    tuner = make_tuner(network, start.clone(), settings, "cpu", map)
    curves = train(tuner, data, tmp_path / "checkpoint", None)
    torch.testing.assert_close(network.state_dict(), plain.state_dict(), rtol=0, atol=1e-10)
    torch.testing.assert_close(tuner.classifier, classifier, rtol=0, atol=1e-10)
    assert curves["finetune/loss"][1:] == pytest.approx(losses)
    assert curves["finetune/accuracy"][1:] == pytest.approx(accuracies)
    assert (classifier - start).abs().min() > 1e-5


def test_epoch_zero_is_the_loss_before_any_step(tmp_path):
    settings = BatchNorm(epochs=2)  # an epoch is one batch, measured before its step
    tuner = make_tuner(small_network(), torch.eye(4, 6).double(), settings, "cpu", map)
    curves = train(
        tuner, gallery_data(CROPS, LABELS, in_float64, settings, 0), tmp_path / "c", None
    )
    before, first, second = curves["finetune/loss"]
    assert before == pytest.approx(first) and before != pytest.approx(second)
    assert {len(curve) for curve in curves.values()} == {3}


def test_dropout_resumes_and_leaves_the_global_generator_alone(tmp_path):
    settings = BatchNorm(epochs=3, batch_size=7, statistics="batch")

    def trained(name, global_seed, tracker=None, dropout=0.5):
        network = small_network().append(nn.Dropout(dropout))
        tuner = make_tuner(network, torch.eye(4, 6).double(), settings, "cpu", map)
        before = torch.manual_seed(global_seed).get_state()
        train(tuner, gallery_data(CROPS, LABELS, in_float64, settings, 0), tmp_path / name, tracker)
        assert torch.equal(torch.get_rng_state(), before)
        return torch.cat([values.flatten() for values in tuner.state_dict().values()])

    class Impatient:
        def log_metrics(self, metrics, step=0):
            if step == 1:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained("resumed", 1, Impatient())
    whole = trained("whole", 2)
    assert torch.equal(trained("resumed", 3), whole)
    assert not torch.equal(trained("without", 2, dropout=0), whole)


def test_the_faster_layers_give_the_same_outputs_and_gradients(mobile, faces):
    tunable = open_tunable(mobile)
    select_layers(tunable.network, "adapter")
    for name, weights in tunable.network.requires_grad_().named_parameters():
        if name.endswith("adapter"):
            nn.init.constant_(weights, 0.01)
    inputs, quick = (
        torch.tensor(tunable.preprocessing(faces[0][:2])),
        copy.deepcopy(tunable.network),
    )
    speed_up(quick)
    assert list(quick.state_dict()) == list(tunable.network.state_dict())

    def outcome(network):
        features = network(inputs.contiguous(memory_format=torch.channels_last))
        gradients = torch.autograd.grad(features.square().sum(), list(network.parameters()))
        return features.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    for got, want in zip(outcome(quick), outcome(tunable.network), strict=True):
        assert (got - want).norm() < 1e-3 * want.norm()
