import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

from osrank.core.errors import OsrankError
from osrank.datamodules.folds import FoldDataModule, assign_folds
from osrank.deciders.rank_training import train_rank_mlp
from osrank.models.mlp_stack import MlpStack
from osrank.models.rank_mlp import RankMLP
from osrank.models.settings import MlpSettings
from osrank.models.trained_mlp import TrainedMlp, as_safetensors
from osrank.models.trainer import make_trainer


def rank_rows(count, seed=0):
    random = np.random.default_rng(seed)
    mated = np.arange(count) % 2 == 0
    ranks = np.sort(random.integers(2, np.where(mated, 8, 400)[:, None], (count, 3)))
    return ranks, mated, np.arange(count) // 2


def plain_model(tensors, fold):
    """One fold's network from torch's own layers."""
    net = nn.Sequential(
        *(nn.Linear(3, 16), nn.LayerNorm(16), nn.ReLU()),
        *(nn.Linear(16, 16), nn.LayerNorm(16), nn.ReLU()),
        nn.Linear(16, 2),
    ).double()
    with torch.no_grad():
        for parameter, tensor in zip(net.parameters(), tensors.values(), strict=True):
            parameter.copy_(tensor[fold].T.squeeze(1))
    return net


class Recording(RankMLP):
    """Keeps every batch and random draw, for the plain models to replay."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.runs = []

    def training_step(self, batch, index):
        self.runs.append([*batch])
        super().training_step(batch, index)

    def _uniform(self, shape):
        draws = super()._uniform(shape)
        self.runs[-1].append(draws.clone())
        return draws


def test_the_stack_equals_separate_models_in_float64():
    # Of 107 rows, seven folds train on 96 and three on 97: those take a fourth step alone.
    ranks, mated, _ = rank_rows(107)
    data = FoldDataModule(torch.tensor(ranks), mated, np.arange(107), 10, 32, seed=0)
    stack = Recording(3, 10, MlpSettings(), 0).double()
    plain = [plain_model(MlpStack(stack.weights, stack.shapes).tensors, fold) for fold in range(10)]
    make_trainer("cpu", 3, precision="64-true").fit(stack, datamodule=data)

    steps_taken = set()
    for fold, net in enumerate(plain):
        adam = torch.optim.Adam(net.parameters(), lr=1e-3)
        for run in stack.runs:
            for features, labels, order, *draws in zip(*(t[:, fold] for t in run), strict=True):
                rows = labels >= 0
                if not rows.any():
                    continue
                keep = [(draw[rows] >= 0.1).double() / 0.9 for draw in draws]
                values = features.gather(1, order.argsort(1))[rows].double()
                logits = net[6](net[3:6](net[:3](values) * keep[0]) * keep[1])
                adam.zero_grad()
                nn.functional.cross_entropy(logits, labels[rows]).backward()
                adam.step()
        steps_taken.add(int(adam.state[net[0].weight]["step"]))
        trained = plain_model(MlpStack(stack.weights, stack.shapes).tensors, fold)
        for got, want in zip(trained.parameters(), net.parameters(), strict=True):
            torch.testing.assert_close(got, want, rtol=0, atol=1e-11)

        held = data.fold_of == fold
        with torch.no_grad():
            right = net(torch.tensor(ranks[held]).double()).argmax(1).numpy() == mated[held]
        assert stack.history["val_accuracy"][-1][fold] == pytest.approx(right.mean())
    assert steps_taken == {9, 12}

    best = int(np.argmax(stack.history["val_accuracy"][-1]))
    with torch.no_grad():
        want = plain[best](torch.tensor(ranks).double()).diff(dim=1)[:, 0]
    np.testing.assert_allclose(stack.best_fold().log_odds(ranks), want, atol=1e-9)


def test_an_epoch_serves_each_fold_every_row_but_its_own():
    _, mated, units = rank_rows(150)
    data = FoldDataModule(torch.arange(150)[:, None], mated, units, 10, 32, seed=1)
    first, second = data.shuffled_steps(), data.shuffled_steps()
    for fold in range(10):
        rows = first[:, fold].flatten()
        assert sorted(rows[rows >= 0].tolist()) == list(np.flatnonzero(data.fold_of != fold))
    assert not torch.equal(first, second)


def test_folds_keep_a_probe_together_or_else_are_stratified():
    _, mated, units = rank_rows(200)
    together = assign_folds(mated, units, 10, seed=0)
    assert (together[::2] == together[1::2]).all()
    by_row = assign_folds(mated, np.arange(200), 10, seed=0)
    assert (by_row[::2] != by_row[1::2]).any()
    assert set(np.bincount(by_row[mated])) == set(np.bincount(by_row[~mated])) == {10}


def test_it_learns_and_depends_on_its_seed_alone():
    settings = MlpSettings(epochs=8)
    model = train_rank_mlp(*rank_rows(600), settings, 0, "cpu")
    ranks, mated, _ = rank_rows(400, seed=1)
    assert ((model.log_odds(ranks) > 0) == mated).mean() > 0.95
    assert len(model.curves["fold9/val_accuracy"]) == 8

    torch.manual_seed(123)
    again, other = (train_rank_mlp(*rank_rows(600), settings, seed, "cpu") for seed in (0, 1))
    np.testing.assert_array_equal(again.log_odds(ranks), model.log_odds(ranks))
    assert not np.array_equal(other.log_odds(ranks), model.log_odds(ranks))

    saved = safetensors.numpy.load(as_safetensors({3: model}))
    loaded = TrainedMlp({name.removeprefix("raw3."): t for name, t in saved.items()}, "raw")
    np.testing.assert_array_equal(loaded.log_odds(ranks), model.log_odds(ranks))


@pytest.mark.parametrize("permute", [False, True])
def test_permutation_hides_the_order_of_the_ranks(permute):
    mated = np.arange(400) % 2 == 0
    ranks = np.where(mated[:, None], [2, 5, 9], [9, 5, 2])
    settings = MlpSettings(permute=permute, epochs=10, folds=2)
    loss = train_rank_mlp(ranks, mated, np.arange(400), settings, 0, "cpu").curves["fold0/loss"][-1]
    assert (loss < 0.5) != permute, loss


def test_divergence_is_an_error():
    with pytest.raises(OsrankError, match=r"mlp\.learning_rate"):
        train_rank_mlp(*rank_rows(100), MlpSettings(learning_rate=1e38, epochs=3), 0, "cpu")
