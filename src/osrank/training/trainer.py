"""The Trainer that sweeps and galleries run, and its checkpoints without pickle."""

import hashlib
import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, LightningDataModule, LightningModule
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint
from lightning.pytorch.plugins import CheckpointIO, MixedPrecision
from torch import Tensor

from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import digest
from osrank.core.parts import instantiate
from osrank.files.atomic import write_atomically
from osrank.training.settings import TrainerSettings

_QUIET = {
    "_target_": "lightning.pytorch.Trainer",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}
_HEADER = "osrank.checkpoint"
# PyTorch starts at 65,536 and skips a step for each halving, which a short tuning cannot spare.
_LOSS_SCALE = 512.0


def fit(
    model: LightningModule,
    data: LightningDataModule,
    settings: TrainerSettings,
    device: Device,
    epochs: int,
    *,
    tuning: bool = False,
    callbacks: Sequence[Callback] = (),
    ckpt_path: Path | None = None,
    **fixed: Any,
) -> None:
    """Train on one device, with the `fixed` Trainer arguments, and write no file unasked."""
    options = {name: value for name, value in settings.trainer.items() if value is not None}
    fixed |= {"accelerator": device, "devices": 1}
    _check(options, fixed, device)
    with _quiet():
        callbacks = [*_callbacks(settings, tuning), *callbacks]
        # With no environment named, Lightning would take a Slurm job for distributed training.
        plugins: list[object] = [LightningEnvironment(), *([SafetensorsIO()] if tuning else [])]
        if options.get("precision") == "16-mixed":
            scaler = torch.GradScaler(device, init_scale=_LOSS_SCALE)
            plugins.append(MixedPrecision(options.pop("precision"), device, scaler))
        saves = any(isinstance(callback, Checkpoint) for callback in callbacks)
        fixed |= {"callbacks": callbacks, "plugins": plugins, "enable_checkpointing": saves}
        try:
            trainer = instantiate(_QUIET | {"max_epochs": epochs} | options | fixed)
            trainer.fit(model, datamodule=data, ckpt_path=ckpt_path)
        except (MisconfigurationException, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not str(error).startswith("Early stopping"):
                raise
            cause = " ".join(str(error).split())
            raise OsrankError(f"check the trainer and callbacks settings: {cause}") from error
        except SystemExit as stop:  # Lightning turns Ctrl-C into a plain exit
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise


def _check(options: Mapping[str, Any], fixed: Mapping[str, Any], device: Device) -> None:
    """Refuse the settings that would otherwise have no effect."""
    for name in options.keys() & {*fixed, "callbacks", "plugins", "enable_checkpointing"}:
        if name not in fixed or options[name] != fixed[name]:
            raise OsrankError(
                f"osrank sets trainer.{name} itself; leave it out, and use device= or callbacks="
            )
    if 0 in (options.get("max_epochs"), options.get("max_steps")):
        raise OsrankError("the trainer would take no step; raise trainer.max_epochs or max_steps")
    if device == "cpu" and needs_gpu(options):
        raise OsrankError("float16 training needs a GPU; use trainer.precision=bf16-mixed")


def needs_gpu(options: Mapping[str, Any]) -> bool:
    """Whether these Trainer arguments ask for float16."""
    return str(options.get("precision")).startswith("16")


def _callbacks(settings: TrainerSettings, tuning: bool) -> Iterator[Callback]:
    """New callbacks for one fit. One that monitors a metric serves only the model that logs it."""
    for name, config in settings.callbacks.items():
        callback = instantiate(config)
        if not isinstance(callback, Callback):
            raise OsrankError(f"callbacks.{name} is no Lightning Callback; check its _target_")
        if isinstance(callback, ModelCheckpoint) and not callback.dirpath:
            raise OsrankError(f"checkpoints need a folder; set callbacks.{name}.dirpath")
        monitor = getattr(callback, "monitor", None)
        if monitor is None or monitor.startswith("finetune/") == tuning:
            yield callback


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Lightning's advice, without affecting the caller's own Trainers afterwards."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class SafetensorsIO(CheckpointIO):
    """Keeps a checkpoint's tensors in safetensors, and the rest as JSON under a checksum.

    The file is written atomically, and only its owner can read it.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        tensors: dict[str, Tensor] = {}

        def encode(value: Any) -> Any:
            if isinstance(value, Tensor):
                name = str(len(tensors))
                tensors[name] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
                return {"tensor": name}
            if isinstance(value, Mapping):  # as pairs, since JSON has no integer keys
                return {"dict": [[key, encode(item)] for key, item in value.items()]}
            return list(map(encode, value)) if isinstance(value, list | tuple) else value

        tree = json.dumps(encode(checkpoint))
        header = {_HEADER: tree, "checksum": _checksum(tree, tensors)}
        write_atomically(Path(path), safetensors.torch.save(tensors, header), private=True)

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = file.metadata()
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if header["checksum"] != _checksum(header[_HEADER], tensors):
                raise ValueError("wrong checksum")
        except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise OsrankError(f"{path} is missing or damaged; train again without it") from error

        def decode(node: dict[str, Any]) -> Any:
            return tensors[node["tensor"]] if "tensor" in node else dict(node["dict"])

        return dict(json.loads(header[_HEADER], object_hook=decode))

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


def _checksum(tree: str, tensors: Mapping[str, Tensor]) -> str:
    content = {name: t.flatten().view(torch.uint8).numpy().data for name, t in tensors.items()}
    return digest(tree, {name: hashlib.sha256(data).hexdigest() for name, data in content.items()})
