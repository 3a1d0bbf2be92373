"""The one way that osrank sets up a Lightning Trainer."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.pytorch import Callback, LightningDataModule, LightningModule, Trainer

from osrank.core.hardware import Device


def make_trainer(
    device: Device,
    epochs: int,
    callbacks: Sequence[Callback] = (),
    **more: Any,
) -> Trainer:
    """A quiet Trainer on one device that writes no files."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    return Trainer(
        accelerator=device,
        devices=1,
        plugins=[LightningEnvironment()],  # or it would take a Slurm job for distributed training
        max_epochs=epochs,
        callbacks=list(callbacks),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
        **more,
    )


def fit(trainer: Trainer, model: LightningModule, data: LightningDataModule) -> None:
    """Train. Ctrl-C stays a KeyboardInterrupt, which Lightning would turn into a plain exit."""
    try:
        trainer.fit(model, datamodule=data)
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
