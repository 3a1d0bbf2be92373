"""Paper 1's classifier, with all folds of its cross-validation trained together."""

from collections import defaultdict

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional.classification import binary_accuracy

from osrank.core.hashing import generator
from osrank.models.mlp_stack import MlpStack, initial_row, layout
from osrank.models.settings import MlpSettings
from osrank.models.stacked_adam import StackedAdam
from osrank.models.trained_mlp import HIDDEN_LAYERS, TrainedMlp

PADDING = -1  # the label of a row that only fills a batch


class RankMLP(LightningModule):
    """One model for each fold, each with its own weights and random stream."""

    def __init__(self, ranks: int, folds: int, settings: MlpSettings, seed: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = settings
        self.shapes = layout(ranks, settings.hidden)
        self.streams = [generator(seed, "mlp", fold) for fold in range(folds)]
        rows = torch.stack([initial_row(self.shapes, stream) for stream in self.streams])
        self.weights = torch.nn.Parameter(rows.float(), requires_grad=False)
        self.history: defaultdict[str, list[list[float]]] = defaultdict(list)  # epoch, then fold
        self._losses: list[Tensor] = []

    def configure_optimizers(self) -> StackedAdam:
        return StackedAdam(self.weights, self.settings.learning_rate)

    def forward(self, features: Tensor) -> Tensor:
        """Logits of (folds, rows, ranks)."""
        return MlpStack(self.weights, self.shapes).logits(features.to(self.dtype))

    @torch.inference_mode()
    def training_step(self, batch: tuple[Tensor, Tensor], _index: int) -> None:
        """Take many steps: labels are (steps, folds, rows), since Lightning costs more than one."""
        features, labels = batch
        features = features.to(self.dtype)
        if self.settings.permute:
            features = features.gather(3, self._uniform(features.shape).argsort(dim=3))
        present = (labels != PADDING).to(self.dtype)
        rows = present.sum(2, keepdim=True)
        share = (present / rows.clamp(min=1)).unsqueeze(3)
        truth = functional.one_hot(labels.clamp(min=0), 2).to(self.dtype)
        keep = [self._dropout_mask(labels.shape) for _ in HIDDEN_LAYERS]
        resting = rows[..., 0] == 0  # a smaller fold can run out of rows a step early

        stack, gradient = MlpStack(self.weights, self.shapes), torch.empty_like(self.weights)
        adam = self.optimizers(use_pl_optimizer=False)
        assert isinstance(adam, StackedAdam)
        logits = []
        steps = zip(features, truth, share, zip(*keep, strict=True), strict=True)
        for step, (inputs, some_rest) in enumerate(
            zip(steps, resting.any(1).tolist(), strict=True)
        ):
            logits.append(stack.backward(*inputs, out=gradient))
            adam.update(gradient, resting[step] if some_rest else None)

        losses = -(torch.stack(logits).log_softmax(3) * truth).sum(3) * present
        self._losses.append(torch.stack([losses.sum((0, 2)), present.sum((0, 2))]))

    def on_train_epoch_end(self) -> None:
        total, rows = torch.stack(self._losses).sum(0)
        self.history["loss"].append((total / rows).tolist())
        self._losses.clear()

    def validation_step(self, batch: tuple[Tensor, Tensor], _index: int) -> None:
        """Score each model on its own fold: labels are (folds, rows)."""
        features, labels = batch
        accuracy = binary_accuracy(
            self(features).argmax(2),
            labels,
            multidim_average="samplewise",
            ignore_index=PADDING,
            validate_args=False,
        )
        self.history["val_accuracy"].append(accuracy.tolist())

    def best_fold(self) -> TrainedMlp:
        """The model with the highest validation accuracy after the last epoch."""
        best = int(np.argmax(self.history["val_accuracy"][-1]))
        tensors = MlpStack(self.weights, self.shapes).tensors
        curves = {
            f"fold{fold}/{name}": list(values)
            for name, epochs in self.history.items()
            for fold, values in enumerate(zip(*epochs, strict=True))
        }
        weights = {name: tensor[best].cpu().numpy().copy() for name, tensor in tensors.items()}
        return TrainedMlp(weights, self.settings.features, curves)

    def _dropout_mask(self, shape: torch.Size) -> Tensor:
        rate = self.settings.dropout
        return self._uniform((*shape, self.settings.hidden)).ge_(rate).div_(1 - rate)

    def _uniform(self, shape: tuple[int, ...]) -> Tensor:
        """Draws of (steps, folds, ...), each fold's from its own stream."""
        steps, folds, *rest = shape
        draws = np.empty((folds, steps, *rest), np.float32)
        for stream, share in zip(self.streams, draws, strict=True):
            stream.random(dtype=np.float32, out=share)
        return torch.from_numpy(draws).to(self.weights).transpose(0, 1)
