"""What the LightningModules that tune a matcher have in common."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from osrank.core.errors import OsrankError
from osrank.core.hardware import thread_budget
from osrank.training.settings import Distil, Tuning
from osrank.training.trainer import one_thread

Curves = dict[str, list[float]]  # a value for each epoch

LOSS = "finetune/loss"
IMAGES_PER_CORE = 4  # few enough for the feature maps to stay in its caches


class Tuner(LightningModule):
    """Trains the parameters of `encoder` that require gradients, and keeps its `curves`."""

    settings: Tuning | Distil

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.curves: Curves = {}

    @property
    def learning(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def forward(self, inputs: Tensor) -> Tensor:
        """Raw features (N, D) of preprocessed crops (N, 3, H, W)."""
        features: Tensor = self.encoder(inputs)
        return features

    def measure_start(self, data: Any) -> None:
        """Begin the curves with the values before any step."""
        raise NotImplementedError

    def predict_step(self, batch: tuple[Tensor, ...] | Tensor, batch_idx: int) -> Tensor:
        return self.embed(batch if isinstance(batch, Tensor) else batch[0])

    def on_train_epoch_end(self) -> None:
        logged = self.trainer.callback_metrics.items()
        self._record({name: value.item() for name, value in logged if name.startswith("finetune/")})

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Leave out the frozen weights, which are most of the network."""
        for name, parameter in self.named_parameters():
            if not parameter.requires_grad:
                checkpoint["state_dict"].pop(name, None)
        checkpoint["curves"] = self.curves

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self.state_dict() | checkpoint["state_dict"]
        self.curves = checkpoint["curves"]

    def embed(self, inputs: Tensor) -> Tensor:
        """`forward` without gradients, on all the cores."""
        forward = torch.no_grad()(self.forward)
        if self.device.type != "cpu":
            return forward(inputs)
        return torch.cat(list(_across_cores(forward, inputs)))

    def _summed_across_cores(
        self, score: Callable[..., tuple[Tensor, ...]], *batch: Tensor
    ) -> tuple[Tensor, ...]:
        """The sums of `score(*batch)`, whose first is a loss to take the gradient of.

        Autograd runs on each core's own few images, to keep memory low.
        """
        learning = self.learning

        def part(*rows: Tensor) -> tuple[Tensor, ...]:
            loss, *others = score(*rows)
            gradients = torch.autograd.grad(loss, learning, materialize_grads=True)
            return loss.detach(), *others, *gradients

        totals: list[Tensor] = []
        for values in _across_cores(part, *batch):
            totals = list(map(Tensor.add_, totals or map(torch.zeros_like, values), values))
        (loss, *others), gradients = totals[: -len(learning)], totals[-len(learning) :]
        # These terms are zero, and hand the summed gradients to the Trainer's backward pass.
        links = (((p - p.detach()) * g).sum() for p, g in zip(learning, gradients, strict=True))
        return sum(links, loss), *others

    def _record(self, values: dict[str, float]) -> None:
        if not all(map(math.isfinite, values.values())):
            raise self._diverged()
        for name, value in values.items():
            self.curves.setdefault(name, []).append(value)

    def _diverged(self) -> OsrankError:
        return OsrankError(
            f"fine-tuning diverged to NaN or infinity in epoch {self.current_epoch + 1}; lower "
            f"finetune.learning_rate (now {self.settings.learning_rate:g})"
        )


def _across_cores(function: Callable[..., Any], *tensors: Tensor) -> Iterator[Any]:
    """`function` of a few rows at a time, in order, so that no bit depends on the cores."""
    dtype, mixed = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def run(*rows: Tensor) -> Any:
        torch.set_num_threads(1)
        with torch.autocast("cpu", dtype, mixed):  # a new thread does not inherit it
            return function(*rows)

    with one_thread(), ThreadPoolExecutor(thread_budget()) as pool:
        yield from pool.map(run, *(tensor.split(IMAGES_PER_CORE) for tensor in tensors))
