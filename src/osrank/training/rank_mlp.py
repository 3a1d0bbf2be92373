"""The rank classifier of Bhatta et al., with all its cross-validation folds trained together.

With 16 units a layer, starting a tensor operation costs more than running it. So every layer holds
one set of weights for each fold, and maps (folds, rows, inputs) to (folds, rows, outputs).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics.classification import BinaryAccuracy, MultilabelAccuracy

from osrank.core.arrays import Ints, Mask
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import generator
from osrank.core.schema import MlpSettings
from osrank.training.datamodules import PADDING, Batch, RankDataModule
from osrank.training.settings import TrainerSettings
from osrank.training.trained_mlp import HIDDEN_LAYERS, NORM_EPSILON, Features, TrainedMlp
from osrank.training.trainer import fit, needs_gpu, one_thread

_MLP = MlpSettings()


class StackedLinear(nn.Module):
    """An nn.Linear for each fold, initialised as torch does from that fold's random stream."""

    def __init__(self, inputs: int, outputs: int, streams: list[np.random.Generator]) -> None:
        super().__init__()
        bound = inputs**-0.5
        drawn = np.float32([s.uniform(-bound, bound, (inputs + 1, outputs)) for s in streams])  # type: ignore[arg-type]
        self.weight = nn.Parameter(torch.tensor(drawn)[:, :-1].clone())  # (folds, inputs, outputs)
        self.bias = nn.Parameter(torch.tensor(drawn)[:, -1:].clone())  # (folds, 1, outputs)

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values, self.weight)


class StackedLayerNorm(nn.LayerNorm):
    """An nn.LayerNorm with a gain and a bias (folds, 1, units) for each fold."""

    def __init__(self, units: int, folds: int) -> None:
        super().__init__(units, NORM_EPSILON)
        self.weight = nn.Parameter(torch.ones(folds, 1, units))
        self.bias = nn.Parameter(torch.zeros(folds, 1, units))

    def forward(self, values: Tensor) -> Tensor:
        normed = functional.layer_norm(values, self.normalized_shape, eps=self.eps)
        return torch.addcmul(self.bias, normed, self.weight)


class BulkDropout(nn.Dropout):
    """An nn.Dropout whose masks can be drawn for many steps at once, which is far cheaper."""

    masks: Iterator[Tensor] = iter(())

    def draw(self, shape: tuple[int, ...], random: np.random.Generator, like: Tensor) -> None:
        """Masks for the next `shape[0]` calls."""
        count = math.prod(shape)
        draws = random.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]
        keep = torch.from_numpy((draws >= round(self.p * 2**16)).view(np.uint8)).to(like.device)
        self.masks = iter(keep.view(shape).to(like.dtype).mul_(1 / (1 - self.p)))

    def forward(self, values: Tensor) -> Tensor:
        mask = next(self.masks, None) if self.training else None
        return super().forward(values) if mask is None else values * mask


class RankMLP(LightningModule):
    """Maps ranks (N, width) to logits (N, 2), of which the second means "in the gallery".

    It trains one model for each fold, and answers with the one that validated best. A new module
    takes `width` and `folds` from its RankDataModule, and a `seed` of None from torch's generator.
    """

    best_fold: Tensor

    def __init__(
        self,
        width: int = 3,
        folds: int = _MLP.folds,
        hidden: int = _MLP.hidden,
        dropout: float = _MLP.dropout,
        features: Features = _MLP.features,
        permute: bool = _MLP.permute,
        learning_rate: float = _MLP.learning_rate,
        gradient_clip_val: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        MlpSettings(hidden=hidden, dropout=dropout, features=features, learning_rate=learning_rate)
        seed = int(torch.randint(2**31, ())) if seed is None else seed
        self.save_hyperparameters()
        self.automatic_optimization = False
        self.register_buffer("best_fold", torch.tensor(0))
        self.history: dict[str, list[list[float]]] = {"loss": [], "val_accuracy": []}  # epoch, fold
        self.test_accuracy = BinaryAccuracy()
        self._losses: list[Tensor] = []  # the epoch's so far, each (steps, folds)
        self._build()

    def _build(self) -> None:
        width, folds, hidden = (self.hparams[name] for name in ("width", "folds", "hidden"))
        streams = [generator(self.hparams["seed"], "mlp", fold) for fold in range(folds)]
        layers: list[nn.Module] = []
        for inputs in (width, hidden):
            layers += [StackedLinear(inputs, hidden, streams), StackedLayerNorm(hidden, folds)]
            layers += [nn.ReLU(inplace=True), BulkDropout(self.hparams["dropout"])]
        self.layers = nn.Sequential(*layers, StackedLinear(hidden, 2, streams)).to(self.dtype)
        # Each fold counts as one label, so that each has its own accuracy.
        self.val_accuracy = MultilabelAccuracy(
            folds, average=None, ignore_index=PADDING, validate_args=False
        )

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if stage == "fit" and isinstance(data, RankDataModule):
            shape = {"width": data.width, "folds": data.folds}
            if not shape.items() <= self.hparams.items():
                if self.history["loss"]:
                    raise OsrankError(f"this RankMLP was not trained with {shape}; make a new one")
                self.hparams.update(shape)
                self._build()

    def configure_optimizers(self) -> torch.optim.Adam:
        # Under float16 the fused step unscales the gradients itself, too late to clip them.
        fused = not self.hparams["gradient_clip_val"]
        return torch.optim.Adam(self.parameters(), self.hparams["learning_rate"], fused=fused)

    def forward(self, ranks: Tensor) -> Tensor:
        inputs = self._features(ranks).expand(self.hparams["folds"], -1, -1)
        logits: Tensor = self.layers(inputs)[self.best_fold]
        return logits

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        """Take one optimiser step for each mini-batch of a RankDataModule's run of them.

        Lightning's cost per step exceeds this model's. An ordinary batch of ranks (rows, width) is
        one mini-batch, which every fold trains on.
        """
        inputs, labels = self._features(batch[0]), batch[1].long()
        if labels.ndim == 1:
            labels = labels.expand(1, self.hparams["folds"], -1)
            inputs = inputs.expand(*labels.shape, -1)
        if 0 <= (steps_left := self.trainer.max_steps - self.global_step) <= len(labels):
            inputs, labels = inputs[:steps_left], labels[:steps_left]
            self.trainer.should_stop = True  # which validates once more, to choose the best fold
        inputs = self._augment(inputs)

        optimiser: Any = self.optimizers()
        layers, parameters, outputs = self.layers, list(self.parameters()), []
        # The mean over folds, scaled by their number, gives each fold its own loss's gradient.
        folds = inputs.new_tensor(labels.shape[1])
        for rows, truth in zip(inputs, labels, strict=True):
            logits = layers(rows).mT  # (folds, 2, batch)
            self.manual_backward(functional.cross_entropy(logits, truth), folds)
            optimiser.step()
            for parameter in parameters:
                parameter.grad = None
            outputs.append(logits.detach())

        losses = functional.cross_entropy(
            torch.cat(outputs), labels.flatten(0, 1), reduction="none"
        )
        self._losses.append(losses.view(labels.shape).mean(2))

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Clip each fold's gradient by its own norm, as the Trainer's option would mix them."""
        if limit := self.hparams["gradient_clip_val"]:
            gradients = [p.grad for p in self.parameters() if p.grad is not None]
            norms = torch.cat([gradient.flatten(1) for gradient in gradients], dim=1).norm(dim=1)
            for gradient in gradients:
                gradient *= (limit / (norms[:, None, None] + 1e-6)).clamp(max=1)

    def on_train_epoch_end(self) -> None:
        if self._losses:  # there are none on resuming from a checkpoint of an epoch's last step
            losses = torch.cat(self._losses).mean(0)
            self._losses.clear()
            self.history["loss"].append(losses.tolist())
            self.log("train/loss", losses.mean(), prog_bar=True)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        """Score each fold on its own rows (folds, rows, width), or all on an ordinary batch."""
        labels = batch[1].long().expand(self.hparams["folds"], -1)
        logits = self.layers(self._features(batch[0]).expand(*labels.shape, -1))
        self.val_accuracy.update(logits.argmax(2).T, labels.T)

    def on_validation_epoch_end(self) -> None:
        accuracies = self.val_accuracy.compute().reshape(-1)
        self.val_accuracy.reset()
        self.log("val/accuracy", accuracies.mean(), prog_bar=True)
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self.history["val_accuracy"].append(accuracies.tolist())
            self.best_fold.copy_(accuracies.argmax())

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.test_accuracy.update(self(batch[0]).argmax(1), batch[1].long())
        self.log("test/accuracy", self.test_accuracy, batch_size=len(batch[1]))

    def predict_step(self, batch: Batch | Tensor, batch_idx: int) -> Any:
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
        self.hparams["seed"] = checkpoint["hyper_parameters"]["seed"]

    def export(self) -> TrainedMlp:
        """The best fold, for use without torch, and every fold's curves."""
        names = [
            f"{n}.{role}" for n in HIDDEN_LAYERS for role in ("weight", "bias", "gain", "shift")
        ]
        tensors = (
            p.detach()[self.best_fold].float().cpu().numpy().copy() for p in self.parameters()
        )
        weights = dict(zip([*names, "output.weight", "output.bias"], tensors, strict=True))
        curves = {
            f"fold{fold}/{name}": list(values)
            for name, epochs in self.history.items()
            for fold, values in enumerate(zip(*epochs, strict=True))
        }
        return TrainedMlp(weights, self.hparams["features"], curves)

    def _features(self, ranks: Tensor) -> Tensor:
        values, width = torch.as_tensor(ranks).to(next(self.parameters())), self.hparams["width"]
        if values.ndim < 2 or values.shape[-1] != width:
            raise OsrankError(
                f"ranks have shape {tuple(values.shape)}; give (N, {width}), or set RankMLP's width"
            )
        return values.log() if self.hparams["features"] == "log" else values

    def _augment(self, inputs: Tensor) -> Tensor:
        """Shuffle each row's ranks and draw the dropout masks, from the seed and the step alone."""
        random = generator(self.hparams["seed"], "augmentation", self.global_step)
        for layer in self.layers:
            if isinstance(layer, BulkDropout):
                layer.draw((*inputs.shape[:3], self.hparams["hidden"]), random, inputs)
        if not self.hparams["permute"]:
            return inputs
        order = random.permuted(np.broadcast_to(np.arange(inputs.shape[3]), inputs.shape), axis=3)
        return inputs.gather(3, torch.from_numpy(order).to(inputs.device))


def train_rank_mlp(
    ranks: Ints,
    mated: Mask,
    cv_groups: Ints,
    settings: MlpSettings,
    seed: int,
    device: Device,
    trainer: TrainerSettings = TrainerSettings(),  # noqa: B008
) -> TrainedMlp:
    """Cross-validate on all the rows, and keep the best fold's model.

    A model this small trains faster on the CPU, so `device` counts only under float16.
    """
    device = device if needs_gpu(trainer.trainer) else "cpu"
    data = RankDataModule(ranks, mated, cv_groups, 0, settings.folds, settings.batch_size, seed)
    options = settings.model_dump(exclude={"batch_size", "epochs", "steps", "folds", "subsamples"})
    epochs = max(settings.epochs, math.ceil((settings.steps or 0) / data.steps))
    others = dict(trainer.trainer)
    clip = others.pop("gradient_clip_val", None)
    model = RankMLP(data.width, data.folds, **options, gradient_clip_val=clip, seed=seed)
    with one_thread():  # on tensors this small, more threads only spin
        fit(model, data, trainer.model_copy(update={"trainer": others}), device, epochs)
    trained, validated = model.export(), model.history["val_accuracy"]
    if not all(np.isfinite(values).all() for values in trained.weights.values()):
        raise OsrankError("rank_mlp diverged in training; lower mlp.learning_rate")
    if not validated:
        raise OsrankError("rank_mlp was never validated; let the trainer settings run an epoch")
    return replace(trained, val_accuracy=float(np.mean(validated[-1])))
