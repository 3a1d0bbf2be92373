"""The rank MLP under a stock Trainer, in sweeps, and against plain PyTorch models."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from osrank.core.errors import OsrankError
from osrank.core.schema import MlpSettings
from osrank.training import RankDataModule, RankMLP
from osrank.training.rank_mlp import train_rank_mlp
from osrank.training.settings import TrainerSettings
from osrank.training.trained_mlp import as_safetensors, read_safetensors

CONF = Path(__file__).parents[2] / "conf"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rank_rows(count, seed=0, width=3):
    random = np.random.default_rng(seed)
    mated = np.arange(count) % 2 == 0
    ranks = np.sort(random.integers(2, np.where(mated, 8, 400)[:, None], (count, width)))
    return ranks, mated, np.arange(count) // 2


def rank_data(count=200, width=3, **options):
    return RankDataModule.from_ranks(*rank_rows(count, width=width)[:2], **options)


def quiet(**options):
    usual = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", enable_model_summary=False, **usual | options)


def configured(callbacks="none", callback=None, **options):
    trainer = yaml.safe_load((CONF / "trainer/default.yaml").read_text()) | options
    chosen = yaml.safe_load((CONF / f"callbacks/{callbacks}.yaml").read_text()) or {}
    chosen = {name: config | (callback or {}) for name, config in chosen.items()}
    return TrainerSettings(trainer=trainer, callbacks=chosen)


def in_a_sweep(trainer, **settings):
    settings = MlpSettings(**{"epochs": 2} | settings)
    return train_rank_mlp(*rank_rows(100), settings, 0, "cpu", trainer)


def test_a_stock_trainer_fits_tests_predicts_and_saves():
    ranks, labels, _ = rank_rows(600)
    data = RankDataModule.from_ranks(ranks, labels)
    best = ModelCheckpoint(monitor="val/accuracy", mode="max")
    trainer = Trainer(max_epochs=20, callbacks=[best, EarlyStopping("val/accuracy", mode="max")])
    model = RankMLP(seed=0)
    trainer.fit(model, data)
    assert trainer.global_step == 14 * trainer.current_epoch > 0  # 432 rows in batches of 32
    assert {"train/loss", "val/accuracy"} <= trainer.callback_metrics.keys()

    (tested,) = trainer.test(model, data)
    right = torch.cat(trainer.predict(model, data)).argmax(1).numpy() == labels[data.fold_of < 0]
    assert tested["test/accuracy"] == pytest.approx(right.mean()) and right.mean() > 0.9

    loaded = RankMLP.load_from_checkpoint(best.best_model_path, "cpu", weights_only=True).eval()
    logits = loaded(torch.tensor(ranks))
    assert logits.shape == (600, 2) and torch.equal(logits, loaded(torch.tensor(ranks).double()))
    accuracies = loaded.history["val_accuracy"][-1]
    assert loaded.best_fold == np.argmax(accuracies)
    assert best.best_model_score.item() == pytest.approx(np.mean(accuracies))


def plain_model(stack, fold):
    net = nn.Sequential(
        *(nn.Linear(3, 16), nn.LayerNorm(16), nn.ReLU()),
        *(nn.Linear(16, 16), nn.LayerNorm(16), nn.ReLU()),
        nn.Linear(16, 2),
    ).double()
    with torch.no_grad():
        for parameter, stacked in zip(net.parameters(), stack.parameters(), strict=True):
            parameter.copy_(stacked[fold].T.squeeze(1))
    return net


class Labels(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen += batch[1]


@pytest.mark.parametrize("clip", [None, 0.5])
def test_the_stack_equals_separate_models_in_float64(clip):
    ranks, mated, _ = rank_rows(107)
    data = RankDataModule(ranks, mated, test_share=0)
    stack = RankMLP(seed=0, gradient_clip_val=clip).double()
    plain, labels = [plain_model(stack, fold) for fold in range(10)], Labels()
    inputs, kept = [], []  # what each step fed the layers, and which units dropout let through
    stack.layers.register_forward_pre_hook(lambda m, x: inputs.extend(x if m.training else []))
    for index in (3, 7):
        stack.layers[index].register_forward_hook(
            lambda m, x, out: kept.append((out > 0, x[0] > 0)) if m.training else None
        )
    quiet(max_epochs=3, precision="64-true", callbacks=[labels]).fit(stack, data)
    after, before = torch.tensor([[a.sum(), b.sum()] for a, b in kept]).sum(0)
    assert len(inputs) == 12 and after / before == pytest.approx(0.9, abs=0.01)

    for fold, net in enumerate(plain):
        adam, losses = torch.optim.Adam(net.parameters(), lr=1e-3), []
        for step, (rows, truth) in enumerate(zip(inputs, labels.seen, strict=True)):
            keep = [kept[2 * step + layer][0][fold].double() / 0.9 for layer in (0, 1)]
            logits = net[6](net[3:6](net[:3](rows[fold]) * keep[0]) * keep[1])
            adam.zero_grad()
            (loss := nn.functional.cross_entropy(logits, truth[fold])).backward()
            if clip:
                nn.utils.clip_grad_norm_(net.parameters(), clip)
            adam.step()
            losses.append(loss.item())
        for got, want in zip(plain_model(stack, fold).parameters(), net.parameters(), strict=True):
            torch.testing.assert_close(got, want, rtol=0, atol=1e-10)
        assert stack.history["loss"][-1][fold] == pytest.approx(np.mean(losses[-4:]))
        held = data.fold_of == fold
        right = net(torch.tensor(ranks[held]).double()).argmax(1).numpy() == mated[held]
        assert stack.history["val_accuracy"][-1][fold] == pytest.approx(right.mean())

    want = plain[np.argmax(stack.history["val_accuracy"][-1])](torch.tensor(ranks).double())
    torch.testing.assert_close(stack.eval()(torch.tensor(ranks)), want)
    np.testing.assert_allclose(
        stack.export().log_odds(ranks), want.detach().diff()[:, 0], atol=1e-5
    )


@pytest.mark.parametrize(("rows", "steps"), [(200, 1), (200, 5), (200, 7), (12_000, 3)])
def test_max_steps_counts_optimiser_steps_and_a_fold_is_still_chosen(rows, steps):
    model, trainer = RankMLP(), quiet(max_steps=steps)
    trainer.fit(model, rank_data(rows))
    assert trainer.global_step == steps
    assert {int(state["step"]) for state in trainer.optimizers[0].state.values()} == {steps}
    assert len(model.history["val_accuracy"]) == len(model.history["loss"]) > 0


def test_resuming_gives_the_uninterrupted_model(tmp_path):
    whole, resumed, saver = RankMLP(seed=4), RankMLP(), ModelCheckpoint(tmp_path)
    quiet(max_epochs=4).fit(whole, rank_data())
    first = quiet(max_epochs=2, callbacks=[saver], enable_checkpointing=True)
    first.fit(RankMLP(seed=4), rank_data())
    quiet(max_epochs=4).fit(resumed, rank_data(), ckpt_path=saver.best_model_path)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.history == whole.history


def test_ordinary_dataloaders():
    ranks, labels, _ = map(torch.tensor, rank_rows(300))
    loader = DataLoader(TensorDataset(ranks, labels), batch_size=32)
    model, trainer = RankMLP(learning_rate=0.01, seed=0), quiet(max_epochs=4)
    trainer.fit(model, loader, loader)
    assert trainer.global_step == 40
    accuracy = trainer.test(model, loader, verbose=False)[0]["test/accuracy"]
    assert accuracy == pytest.approx(max(model.history["val_accuracy"][-1])) and accuracy > 0.9
    assert torch.cat(trainer.predict(model, DataLoader(ranks, batch_size=64))).shape == (300, 2)


@pytest.mark.parametrize("width", [1, 5])
def test_the_width_and_folds_follow_the_data(width):
    model, trainer = RankMLP(features="log"), quiet(max_epochs=1)
    trainer.fit(model, rank_data(width=width, folds=4))
    trainer.save_checkpoint("model.ckpt")
    loaded, ranks = RankMLP.load_from_checkpoint("model.ckpt").eval(), rank_rows(9, width=width)[0]
    assert torch.equal(loaded(ranks), model.eval()(ranks))
    with pytest.raises(OsrankError, match=rf"give \(N, {width}\)"):
        loaded(torch.ones(2, 3))
    with pytest.raises(OsrankError, match="make a new one"):
        quiet(max_epochs=1).fit(loaded, rank_data())


def test_each_fold_trains_on_every_row_but_its_own_and_the_test_rows():
    _, mated, groups = rank_rows(150)
    data = RankDataModule.from_ranks(np.arange(1, 151)[:, None], mated, cv_groups=groups, seed=1)
    assert (data.fold_of[::2] == data.fold_of[1::2]).all()
    loader = data.train_dataloader()
    ((first, _),), ((validated, labels),) = loader, data.val_dataloader()
    ((tested, _),) = data.test_dataloader()
    for fold in range(10):
        parts = first[:, fold], validated[fold][labels[fold] >= 0], tested
        assert sorted(torch.cat([part.unique() for part in parts]).tolist()) == [*range(1, 151)]
    loader.sampler.set_epoch(1)
    assert len(tested) == 30 and not torch.equal(first, next(iter(loader))[0])


def test_splits_are_stratified_and_seeded():
    mated, (first, again, other) = rank_rows(200)[1], (rank_data(seed=s).fold_of for s in (0, 0, 1))
    for kind in (mated, ~mated):
        assert np.bincount(first[kind] + 1).tolist() == [20] + [8] * 10
    assert (first == again).all() and ((first < 0) != (other < 0)).any()


@pytest.mark.parametrize(
    ("ranks", "labels", "words"),
    [
        ([2, 3], [0, 1], "shape"),
        ([[2], [3]], [0, 1, 1], "shape"),
        ([[2], [3, 4]], [0, 1], "numbers"),
        ([[2], [np.nan]], [0, 1], "finite"),
        ([[2], [0]], [0, 1], "from 1"),
        ([[2], [3]], [1, 2], "labels must be"),
        ([[2], [3]], [1, 1], "both"),
        ([[2], [3]], [0, 1], "too few"),
    ],
)
def test_bad_rows_are_refused(ranks, labels, words):
    with pytest.raises(OsrankError, match=words):
        RankDataModule.from_ranks(ranks, labels)


def test_it_learns_and_depends_on_its_seed_alone(tmp_path):
    settings = MlpSettings(epochs=8)
    model = train_rank_mlp(*rank_rows(600), settings, 0, "cpu")
    ranks, mated, _ = rank_rows(400, seed=1)
    assert ((model.log_odds(ranks) > 0) == mated).mean() > 0.95
    last = [model.curves[f"fold{fold}/val_accuracy"][7] for fold in range(10)]
    assert model.val_accuracy == pytest.approx(np.mean(last))

    state = torch.manual_seed(123).get_state()
    again, other = (
        train_rank_mlp(*rank_rows(600), settings, s, "cpu", configured()) for s in (0, 1)
    )
    np.testing.assert_array_equal(again.log_odds(ranks), model.log_odds(ranks))
    assert not np.array_equal(other.log_odds(ranks), model.log_odds(ranks))
    assert torch.equal(torch.get_rng_state(), state) and not list(tmp_path.iterdir())

    path = tmp_path / "rank_mlp.safetensors"
    path.write_bytes(as_safetensors({3: model}))
    np.testing.assert_array_equal(read_safetensors(path)[3].log_odds(ranks), model.log_odds(ranks))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(OsrankError, match="cannot read a rank MLP"):
        read_safetensors(path)


@pytest.mark.parametrize("permute", [False, True])
def test_permutation_hides_the_order_of_the_ranks(permute):
    mated = np.arange(400) % 2 == 0
    ranks = np.where(mated[:, None], [2, 5, 9], [9, 5, 2])
    settings = MlpSettings(permute=permute, epochs=10, folds=2)
    loss = train_rank_mlp(ranks, mated, np.arange(400), settings, 0, "cpu").curves["fold0/loss"][-1]
    assert (loss < 0.5) != permute, loss


def test_divergence_is_an_error():
    with pytest.raises(OsrankError, match=r"mlp\.learning_rate"):
        in_a_sweep(configured(), learning_rate=1e38)


@pytest.mark.parametrize(
    "option",
    [
        {"max_epochs": 3},
        {"max_steps": 4},
        {"precision": "bf16-mixed"},
        {"precision": "64-true"},
        {"gradient_clip_val": 0.01},
    ],
)
def test_each_trainer_setting_takes_effect(option):
    assert in_a_sweep(configured(**option)).curves != in_a_sweep(configured()).curves


def test_the_callback_groups(tmp_path):
    def epochs(**callback):
        model = in_a_sweep(configured("early_stopping", {"min_delta": 1} | callback), epochs=6)
        return len(model.curves["fold0/loss"])

    assert (epochs(), epochs(monitor="finetune/loss")) == (4, 6)
    in_a_sweep(configured("model_checkpoint", {"dirpath": "kept"}))
    assert RankMLP.load_from_checkpoint(tmp_path / "kept/rank_mlp.ckpt").history["loss"]


@pytest.mark.parametrize(
    ("trainer", "words"),
    [
        (configured("model_checkpoint"), "model_checkpoint.dirpath"),
        (configured("early_stopping", {"monitor": "val/acuracy"}), "val/acuracy"),
        (configured(accelerator="gpu"), "device="),
        (configured(precision="16-mixed"), "needs a GPU"),
        (configured(precision="high"), "high"),
        (configured(max_stepz=3), "max_stepz"),
        (configured(max_steps=0), "no step"),
        (configured(limit_val_batches=0), "never validated"),
        (configured(accumulate_grad_batches=2), "accumulat"),
    ],
)
def test_settings_that_cannot_work_are_refused(trainer, words, tmp_path):
    with pytest.raises(OsrankError, match=words):
        in_a_sweep(trainer)
    assert not list(tmp_path.iterdir())


def test_settings_and_trained_models_need_no_torch():
    modules = "osrank.training.settings, osrank.training.trained_mlp"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_it_trains_on_the_cpu_even_where_there_is_a_gpu():
    job = *rank_rows(200), MlpSettings(epochs=2), 0
    assert train_rank_mlp(*job, "cuda").curves == train_rank_mlp(*job, "cpu").curves
