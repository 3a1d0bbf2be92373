"""The training itself, against a plain PyTorch loop on a small network in float64."""

import copy

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from osrank.core.errors import OsrankError
from osrank.matchers.network import Preprocessing
from osrank.matchers.tuning import open_tunable, select_layers
from osrank.training import GalleryDataModule, GalleryFineTuner, SafetensorsIO, tuning
from osrank.training.fast_layers import speed_up
from osrank.training.settings import BatchNorm, TrainerSettings

CROPS = np.random.default_rng(0).integers(256, size=(11, 16, 16, 3), dtype=np.uint8)
LABELS = np.arange(11) % 4


def in_float64(crops):
    return Preprocessing(size=8)(crops).astype(np.float64)


def make_tuner(network, classifier, settings):
    speed_up(network)
    return GalleryFineTuner(network, classifier, settings)


def train(tuner, data, checkpoint, tracker, **callbacks):
    trainer = TrainerSettings(callbacks=callbacks)
    return tuning.train(tuner, data, checkpoint, "cpu", trainer, tracker)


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
    loader = data.train_dataloader()
    for epoch in range(epochs):
        loader.sampler.set_epoch(epoch)
        for inputs, labels in loader:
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
    "choice",
    [{"micro_batch": 1}, {"micro_batch": 3}, {"micro_batch": 99}, {}, {"statistics": "batch"}],
)
def test_accumulated_batches_equal_whole_ones(choice, tmp_path):
    settings = BatchNorm(epochs=4, batch_size=7, **choice)
    data = GalleryDataModule(CROPS, LABELS, in_float64, settings, seed=0)
    network, start = small_network(), torch.randn(4, 6, dtype=torch.float64)
    plain = copy.deepcopy(network).train(settings.statistics == "batch")
    whole = GalleryDataModule(CROPS, LABELS, in_float64, BatchNorm(batch_size=7), seed=0)
    classifier, losses, accuracies = plain_loop(plain, start.clone(), whole, settings.epochs)

    tuner = make_tuner(network, start.clone(), settings)
    curves = train(tuner, data, tmp_path / "checkpoint", None)
    torch.testing.assert_close(network.state_dict(), plain.state_dict(), rtol=0, atol=1e-10)
    torch.testing.assert_close(tuner.classifier, classifier, rtol=0, atol=1e-10)
    assert curves["finetune/loss"][1:] == pytest.approx(losses)
    assert curves["finetune/accuracy"][1:] == pytest.approx(accuracies)
    assert (classifier - start).abs().min() > 1e-5


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
class TestUnderAStockTrainer:
    @pytest.fixture(autouse=True)
    def elsewhere(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    def tuner(self):
        return GalleryFineTuner(small_network(), torch.eye(4, 6).double(), BatchNorm())

    def test_it_anneals_logs_and_resumes(self):
        data = GalleryDataModule(CROPS, LABELS, in_float64, BatchNorm(batch_size=7))
        plain = small_network().eval()
        _, losses, _ = plain_loop(plain, torch.eye(4, 6).double(), data, 3)
        saver = ModelCheckpoint("kept", "{epoch}", monitor="finetune/loss", save_top_k=-1)
        for start in (None, "kept/epoch=0.ckpt"):
            tuner = self.tuner()
            trainer = Trainer(accelerator="cpu", max_epochs=3, callbacks=[saver])
            trainer.fit(tuner, data, ckpt_path=start)
            torch.testing.assert_close(tuner.encoder.state_dict(), plain.state_dict())
            assert trainer.callback_metrics["finetune/loss"].item() == pytest.approx(losses[-1])
            assert tuner.curves["finetune/loss"] == pytest.approx(losses)

    def test_it_accumulates_ordinary_batches(self):
        images = TensorDataset(torch.tensor(in_float64(CROPS[:8])), torch.tensor(LABELS[:8]))
        whole, halves = self.tuner(), self.tuner()
        for tuner, parts in [(whole, 1), (halves, 2)]:
            trainer = Trainer(accelerator="cpu", max_steps=3, accumulate_grad_batches=parts)
            trainer.fit(tuner.train(), DataLoader(images, 8 // parts))
            assert trainer.global_step == 3 and not tuner.encoder[1].running_mean.any()
        torch.testing.assert_close(halves.state_dict(), whole.state_dict())
        assert not torch.equal(whole.classifier, self.tuner().classifier)
        assert trainer.predict(halves, DataLoader(images, 8))[0].shape == (8, 6)


def test_an_outside_network_keeps_its_layers_and_can_stop_early(tmp_path):
    class Viewing(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.prelu, self.unused = nn.Conv2d(3, 2, 6), nn.PReLU(), nn.Linear(1, 1)

        def forward(self, inputs):
            return self.prelu(self.conv(inputs)).view(len(inputs), -1)

    settings = BatchNorm(epochs=9)
    tuner = make_tuner(Viewing().double(), torch.eye(4, 18).double(), settings)
    stop = {"_target_": "lightning.pytorch.callbacks.EarlyStopping", "min_delta": 99, "patience": 2}
    callbacks = {
        "own": stop | {"monitor": "finetune/loss"},
        "mlp": stop | {"monitor": "val/accuracy"},
    }
    data = GalleryDataModule(CROPS, LABELS, in_float64, settings)
    assert len(train(tuner, data, tmp_path / "c", None, **callbacks)["finetune/loss"]) == 4
    assert type(tuner.encoder.prelu) is nn.PReLU


def test_a_checkpoint_comes_back_whole_or_not_at_all(tmp_path):
    path, io = tmp_path / "saved", SafetensorsIO()
    state = {0: {"step": torch.tensor(3), "mean": torch.ones(2, 3, dtype=torch.bfloat16).T}}
    io.save_checkpoint({"state": state, "rest": [None, "tensor", {"tensor": 1.5}]}, path)
    loaded, saved = io.load_checkpoint(path), path.read_bytes()
    torch.testing.assert_close(loaded["state"], state)
    assert loaded["rest"] == [None, "tensor", {"tensor": 1.5}] and not path.stat().st_mode & 0o077
    for damaged in (b"", saved[:-1], saved[:-1] + b"x", saved.replace(b"1.5", b"2.5")):
        path.write_bytes(damaged)
        with pytest.raises(OsrankError, match="damaged"):
            io.load_checkpoint(path)


def test_epoch_zero_is_the_loss_before_any_step(tmp_path):
    settings = BatchNorm(epochs=2)  # an epoch is one batch, measured before its step
    tuner = make_tuner(small_network(), torch.eye(4, 6).double(), settings)
    curves = train(
        tuner, GalleryDataModule(CROPS, LABELS, in_float64, settings, 0), tmp_path / "c", None
    )
    before, first, second = curves["finetune/loss"]
    assert before == pytest.approx(first) and before != pytest.approx(second)
    assert {len(curve) for curve in curves.values()} == {3}


def test_dropout_resumes_and_leaves_the_global_generator_alone(tmp_path):
    settings = BatchNorm(epochs=3, batch_size=7, statistics="batch")

    def trained(name, global_seed, tracker=None, dropout=0.5):
        network = small_network().append(nn.Dropout(dropout))
        tuner = make_tuner(network, torch.eye(4, 6).double(), settings)
        before = torch.manual_seed(global_seed).get_state()
        train(
            tuner,
            GalleryDataModule(CROPS, LABELS, in_float64, settings, 0),
            tmp_path / name,
            tracker,
        )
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
        features = network(inputs)
        gradients = torch.autograd.grad(features.square().sum(), list(network.parameters()))
        return features.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    for got, want in zip(outcome(quick), outcome(tunable.network), strict=True):
        assert (got - want).norm() < 1e-3 * want.norm()
