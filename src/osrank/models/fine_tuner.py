"""Paper 2's fine-tuning: some layers of a matcher and a classifier, under a margin loss."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from osrank.core.hardware import Device, thread_budget
from osrank.models.margin_loss import MarginLoss, cosines

Spread = Callable[..., Iterator[Any]]  # `map`, perhaps on several threads


@contextmanager
def spreading(device: Device) -> Iterator[Spread]:
    """On the CPU, give each core its own micro-batches, so that no bit depends on the cores."""
    if device == "cuda":
        yield map
        return
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(thread_budget(), initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)


@dataclass(frozen=True)
class Optimisation:
    """Adam, with its rate annealed once an epoch."""

    learning_rate: float
    weight_decay: float
    epochs: int
    micro_batch: int  # unused under batch statistics, which need the batch whole
    batch_statistics: bool = False

    def rate(self, epoch: int) -> float:
        return self.learning_rate * (1 + math.cos(math.pi * epoch / self.epochs)) / 2


class GalleryFineTuner(LightningModule):
    """Trains the parameters of `encoder` that require gradients, and the classifier."""

    def __init__(
        self,
        encoder: nn.Module,
        classifier: Tensor,
        loss: MarginLoss,
        optimisation: Optimisation,
        spread: Spread = map,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.encoder = encoder.eval()
        self.classifier = nn.Parameter(classifier)
        self.loss, self.optimisation, self.spread = loss, optimisation, spread
        self.learning = [weights for weights in self.parameters() if weights.requires_grad]
        self.adam = torch.optim.Adam(
            self.learning, optimisation.learning_rate, weight_decay=optimisation.weight_decay
        )
        self.epochs_done = 0
        self._totals = torch.zeros(3, dtype=torch.float64)  # the epoch's tallies so far

    def configure_optimizers(self) -> torch.optim.Adam:
        return self.adam

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.encoder(inputs.contiguous(memory_format=torch.channels_last))
        return features

    def embed(self, inputs: Tensor) -> Tensor:
        """Raw features, between epochs."""
        parts = inputs.to(self.device).split(self.optimisation.micro_batch)
        return torch.cat(list(self.spread(torch.no_grad()(self.forward), parts))).cpu()

    @torch.no_grad()
    def assess(self, batches: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
        """The mean loss and accuracy, without learning."""
        classifier, totals = self.classifier.cpu(), torch.zeros_like(self._totals)
        for inputs, labels in batches:
            scores = cosines(self.embed(inputs), classifier)
            totals += _tally(self.loss(scores, labels), scores, labels)
        return _means(totals)

    def on_train_epoch_start(self) -> None:
        self.adam.param_groups[0]["lr"] = self.optimisation.rate(self.epochs_done)
        self._totals.zero_()
        if self.optimisation.batch_statistics:
            self._follow_batches()

    def training_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self.set_gradients(*batch)
        self.optimizers().step()  # type: ignore[union-attr]

    def finish_epoch(self) -> dict[str, float]:
        """Count the epoch, and give its means. Not a hook, as callbacks would run before it."""
        self.encoder.eval()
        self.epochs_done += 1
        return _means(self._totals)

    def set_gradients(self, inputs: Tensor, labels: Tensor) -> None:
        """Those of the batch's mean loss, summed over its micro-batches in order."""
        size = len(labels) if self.optimisation.batch_statistics else self.optimisation.micro_batch
        sums = [torch.zeros_like(weights) for weights in self.learning]
        for gradients, totals in self.spread(self._part, inputs.split(size), labels.split(size)):
            for total, gradient in zip(sums, gradients, strict=True):
                total += gradient
            self._totals += totals
        for weights, total in zip(self.learning, sums, strict=True):
            weights.grad = total / len(labels)

    def _part(self, inputs: Tensor, labels: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        scores = cosines(self.forward(inputs), self.classifier)
        loss = self.loss(scores, labels)
        gradients = torch.autograd.grad(loss, self.learning, materialize_grads=True)
        return gradients, _tally(loss, scores, labels)

    def _follow_batches(self) -> None:
        """As in the authors' code: the layers that learn, and dropout only if all of them do."""
        if all(weights.requires_grad for weights in self.encoder.parameters()):
            self.encoder.train()
        for layer in self.encoder.modules():
            if any(weights.requires_grad for weights in layer.parameters(recurse=False)):
                layer.training = True


def _tally(loss: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
    """The summed loss, the right answers and the images."""
    right = int((scores.argmax(dim=1) == labels).sum())
    return torch.tensor([loss.item(), right, len(labels)], dtype=torch.float64)


def _means(totals: Tensor) -> dict[str, float]:
    loss, accuracy, _ = (totals / totals[2]).tolist()
    return {"loss": loss, "accuracy": accuracy}
