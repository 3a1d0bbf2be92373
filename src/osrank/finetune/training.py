"""Trains a matcher's chosen layers on a gallery, from the start or from a checkpoint."""

from pathlib import Path

import torch
from torch import Tensor, nn

from osrank.core.arrays import Ints, Pixels
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.tracker import Tracker
from osrank.datamodules.gallery import Augmentation, GalleryDataModule
from osrank.degrade.settings import condition_named
from osrank.finetune.checkpoints import Curves, resume
from osrank.finetune.epochs import EpochRecorder, replay
from osrank.finetune.settings import Tuning
from osrank.matchers.preprocessing import Preprocessing
from osrank.models.fast_layers import speed_up
from osrank.models.fine_tuner import GalleryFineTuner, Optimisation, Spread
from osrank.models.margin_loss import MarginLoss
from osrank.models.trainer import fit, make_trainer

# On the CPU, few enough for the feature maps to stay in its caches.
MICRO_BATCH: dict[Device, int] = {"cpu": 4, "cuda": 32}


def gallery_data(
    crops: Pixels, labels: Ints, preprocessing: Preprocessing, settings: Tuning, seed: int
) -> GalleryDataModule:
    conditions = [condition_named(name) for name in settings.degraded]
    augmentation = Augmentation(settings.min_crop_area, conditions)
    return GalleryDataModule(crops, labels, preprocessing, augmentation, settings.batch_size, seed)


def make_tuner(
    network: nn.Module, classifier: Tensor, settings: Tuning, device: Device, spread: Spread
) -> GalleryFineTuner:
    """`network` has its layers selected already, and is trained in place."""
    if device == "cpu":
        speed_up(network)
    optimisation = Optimisation(
        settings.learning_rate,
        settings.weight_decay,
        settings.epochs,
        settings.micro_batch or MICRO_BATCH[device],
        batch_statistics=settings.statistics == "batch",
    )
    loss = MarginLoss(settings.loss, settings.scale, settings.margin)
    return GalleryFineTuner(network, classifier, loss, optimisation, spread).to(device)


def train(
    tuner: GalleryFineTuner, data: GalleryDataModule, checkpoint: Path, tracker: Tracker | None
) -> Curves:
    """Run the epochs that `checkpoint` does not hold yet, and give the curves of them all."""
    device: Device = "cuda" if tuner.on_gpu else "cpu"
    curves = resume(checkpoint, tuner)
    replay(curves, tracker)
    data.first_epoch = tuner.epochs_done
    epochs_left = tuner.optimisation.epochs - tuner.epochs_done
    recorder = EpochRecorder(tuner, data, curves, checkpoint, tracker)
    trainer = make_trainer(device, epochs_left, [recorder], reload_dataloaders_every_n_epochs=1)
    try:
        # Dropout has no generator of its own, so the global one is borrowed and put back.
        with recorder.bar, torch.random.fork_rng([tuner.device] if tuner.on_gpu else []):
            fit(trainer, tuner, data)
    except torch.OutOfMemoryError as error:
        whole = tuner.optimisation.batch_statistics
        raise OsrankError(
            "fine-tuning ran out of memory; lower "
            + ("finetune.batch_size" if whole else "finetune.micro_batch")
        ) from error
    return curves
