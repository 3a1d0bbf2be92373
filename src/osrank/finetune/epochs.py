"""What happens between epochs: measuring, reporting and saving."""

import math
from pathlib import Path

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from osrank.core.errors import OsrankError
from osrank.core.hashing import derive_seed
from osrank.core.progress import progress
from osrank.core.tracker import Tracker
from osrank.datamodules.gallery import GalleryDataModule
from osrank.finetune.checkpoints import Curves, save_checkpoint
from osrank.metrics.clusters import cluster_metrics
from osrank.models.fine_tuner import GalleryFineTuner


def replay(curves: Curves, tracker: Tracker | None) -> None:
    """Tell the tracker of epochs that an earlier run trained."""
    if tracker:
        for epoch, values in enumerate(zip(*curves.values(), strict=True)):
            tracker.log_metrics(dict(zip(curves, values, strict=True)), epoch)


class EpochRecorder(Callback):
    """Extends `curves`, and leaves a checkpoint after each epoch."""

    def __init__(
        self,
        tuner: GalleryFineTuner,
        data: GalleryDataModule,
        curves: Curves,
        checkpoint: Path,
        tracker: Tracker | None,
    ) -> None:
        self.tuner, self.data, self.curves = tuner, data, curves
        self.checkpoint, self.tracker = checkpoint, tracker
        self._watched = data.watched()
        epochs_left = tuner.optimisation.epochs - tuner.epochs_done
        self.bar = progress("Fine-tuning", epochs_left * len(data.crops))

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if not self.curves:
            self._record(self.tuner.assess(self.data.loader(0)) | self._clusters())

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        torch.manual_seed(derive_seed(self.data.seed, "dropout", self.tuner.epochs_done))

    def on_train_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: object,
        batch: tuple[torch.Tensor, torch.Tensor],
        batch_idx: int,
    ) -> None:
        self.bar.update(len(batch[1]))

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._record(self.tuner.finish_epoch() | self._clusters())

    def _clusters(self) -> dict[str, float]:
        inputs, labels = self._watched
        features = self.tuner.embed(inputs)
        if not features.norm(dim=1).isfinite().all():
            raise self._diverged()
        measured = cluster_metrics(features.numpy(), labels)
        return {name: measured[name] or 0.0 for name in ("inter_class", "intra_class")}

    def _record(self, values: dict[str, float]) -> None:
        if not all(map(math.isfinite, values.values())):
            raise self._diverged()
        named = {f"finetune/{name}": value for name, value in values.items()}
        for name, value in named.items():
            self.curves.setdefault(name, []).append(value)
        if self.tuner.epochs_done:
            save_checkpoint(self.checkpoint, self.tuner, self.curves)
        if self.tracker:
            self.tracker.log_metrics(named, self.tuner.epochs_done)

    def _diverged(self) -> OsrankError:
        return OsrankError(
            f"fine-tuning diverged to NaN or infinity in epoch {self.tuner.epochs_done}; lower "
            f"finetune.learning_rate (now {self.tuner.optimisation.learning_rate:g})"
        )
