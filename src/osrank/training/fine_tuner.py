"""The fine-tuning of Park et al.: a matcher's layers and a classifier, under a margin loss."""

import logging
import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.core.arrays import Ints, Vectors, unit
from osrank.core.hashing import derive_seed
from osrank.metrics.clusters import cluster_metrics
from osrank.training.datamodules import Batch, GalleryDataModule
from osrank.training.settings import Tuning
from osrank.training.tuner import Tuner

log = logging.getLogger(__name__)

CURVES = [f"finetune/{name}" for name in ("loss", "accuracy", "inter_class", "intra_class")]
PROBE_ACCURACY, PROBE_BATCH, PROBE_RATE, PROBE_DECAY = 0.95, 256, 1e-3, 5e-4


class GalleryFineTuner(Tuner):
    """Trains the parameters of `encoder` that require gradients, and `classifier` (subjects, D).

    It logs the names in `CURVES`, the last two on validation, and keeps them in `curves`.
    """

    settings: Tuning

    def __init__(
        self, encoder: nn.Module, classifier: Tensor, settings: Tuning, seed: int = 0
    ) -> None:
        super().__init__(encoder)
        self.classifier, self.settings, self.seed = nn.Parameter(classifier), settings, seed
        self._validated: list[Batch] = []
        self.train()

    def train(self, mode: bool = True) -> Self:
        """Frozen statistics keep the encoder in eval mode.

        Otherwise the layers that learn follow the batches, with dropout only if all layers learn.
        """
        super().train(mode)
        follows = mode and self.settings.statistics == "batch"
        self.encoder.train(follows and all(p.requires_grad for p in self.encoder.parameters()))
        for layer in self.encoder.modules():
            if follows and any(p.requires_grad for p in layer.parameters(recurse=False)):
                layer.training = True
        return self

    def configure_optimizers(self) -> Any:
        settings, epochs = self.settings, self.trainer.max_epochs or -1
        adam = torch.optim.Adam(
            self.learning, settings.learning_rate, weight_decay=settings.weight_decay
        )
        epochs = epochs if epochs > 0 else settings.epochs
        return [adam], [torch.optim.lr_scheduler.CosineAnnealingLR(adam, epochs)]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        inputs, labels = batch
        if self.device.type == "cpu" and self.settings.statistics == "frozen":
            loss, right = self._summed_across_cores(lambda x, y: self._score(self(x), y), *batch)
        else:
            # Dropout has no generator of its own, so the global one is borrowed and put back.
            with torch.random.fork_rng([self.device] if self.on_gpu else []):
                torch.manual_seed(derive_seed(self.seed, "dropout", self.current_epoch, batch_idx))
                loss, right = self._score(self(inputs), labels)
        means = {"finetune/loss": loss / len(labels), "finetune/accuracy": right / len(labels)}
        self.log_dict(means, prog_bar=True, on_step=False, on_epoch=True, batch_size=len(labels))
        data = getattr(self.trainer, "datamodule", None)
        weight = data.loss_weights[batch_idx] if isinstance(data, GalleryDataModule) else 1
        return means["finetune/loss"] * weight

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # which validates once more, to complete the curves

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._validated.append((self.embed(batch[0]).cpu(), batch[1].cpu()))

    def on_validation_epoch_end(self) -> None:
        validated, self._validated = self._validated, []
        self.log_dict(self._angles(validated))

    @torch.no_grad()
    def measure_start(self, data: GalleryDataModule) -> None:
        self.eval()
        trained, watched = (
            [(self.embed(inputs.to(self.device)), labels) for inputs, labels in loader]
            for loader in (data.train_dataloader(), data.val_dataloader())
        )
        scored = [self._score(features, labels.to(self.device)) for features, labels in trained]
        means = (torch.tensor(scored).sum(0) / len(data.labels)).tolist()
        self._record(dict(zip(CURVES, means, strict=False)) | self._angles(watched))
        self.train()

    def _score(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The summed loss, and the number of right answers."""
        scores = cosines(features, self.classifier)
        return margin_loss(scores, labels, self.settings), (scores.argmax(1) == labels).sum()

    def _angles(self, embedded: Iterable[Batch]) -> dict[str, float]:
        features, labels = (torch.cat(each).cpu() for each in zip(*embedded, strict=True))
        if not features.norm(dim=1).isfinite().all():
            raise self._diverged()
        measured = cluster_metrics(features.float().numpy(), labels.numpy())
        return {name: measured[name.removeprefix("finetune/")] or 0.0 for name in CURVES[2:]}


def cosines(features: Tensor, classifier: Tensor) -> Tensor:
    """Of each feature (N, D) with each subject's weights (C, D)."""
    return functional.linear(functional.normalize(features), functional.normalize(classifier))


def margin_logits(scores: Tensor, labels: Tensor, settings: Tuning) -> Tensor:
    """Cosines (N, C) under CosFace, ArcFace, or the normalised softmax, which has no margin."""
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    true, margin = scores.gather(1, labels[:, None]), settings.margin
    if settings.loss == "cosface":
        true = true - margin
    elif settings.loss == "arcface":
        sine = (1 - true.square()).clamp(min=1e-12).sqrt()  # the clamp keeps the slope finite
        widened = true * math.cos(margin) - sine * math.sin(margin)
        # Past 180 degrees a wider angle would score higher, so go on down in a straight line.
        true = torch.where(true > -math.cos(margin), widened, true + math.cos(margin) - 1)
    return settings.scale * scores.scatter(1, labels[:, None], true)


def margin_loss(scores: Tensor, labels: Tensor, settings: Tuning) -> Tensor:
    """The sum over the rows, so that the parts of a batch add up to the whole."""
    logits = margin_logits(scores, labels, settings)
    return functional.cross_entropy(logits, labels, reduction="sum")


def start_classifier(features: Vectors, labels: Ints, settings: Tuning, seed: int) -> Tensor:
    """Weights (subjects, D), from the untuned matcher's raw vectors (N, D) of the gallery."""
    sums = np.zeros((labels.max() + 1, features.shape[1]))
    if settings.init == "imprint":
        np.add.at(sums, labels, unit(features) if settings.imprint_from == "unit" else features)
        return torch.from_numpy(unit(sums))
    random = torch.Generator().manual_seed(derive_seed(seed, "classifier"))
    weights = nn.init.xavier_uniform_(torch.empty(sums.shape), generator=random)
    if settings.init == "random":
        return weights
    return _linear_probe(weights, torch.tensor(features), torch.tensor(labels), settings)


def _linear_probe(weights: Tensor, features: Tensor, labels: Tensor, settings: Tuning) -> Tensor:
    """Train the classifier alone until it names 95% of the gallery rightly."""
    adam = torch.optim.Adam([weights.requires_grad_()], PROBE_RATE, weight_decay=PROBE_DECAY)
    batches = list(zip(features.split(PROBE_BATCH), labels.split(PROBE_BATCH), strict=True))
    for _ in range(settings.probe_epochs):
        for batch, truth in batches:
            adam.zero_grad()
            (margin_loss(cosines(batch, weights), truth, settings) / len(batch)).backward()
            adam.step()
        right = sum(int((cosines(x, weights.detach()).argmax(1) == y).sum()) for x, y in batches)
        if right / len(labels) >= PROBE_ACCURACY:
            break
    else:
        log.warning(
            "The linear probe stopped at %.1f%% right; raise finetune.probe_epochs to reach 95%%",
            100 * right / len(labels),
        )
    return weights.detach()
