"""Fine-tunes a matcher on a gallery, once for each distinct request."""

import hashlib
import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor, nn
from torch.nn import functional

from osrank.conditions import Condition
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import code_digest, digest, file_digest, outside_code_digest
from osrank.core.parts import target_modules
from osrank.core.records import Tracker
from osrank.core.terminal import progress
from osrank.files.atomic import write_atomically
from osrank.matchers import Matcher
from osrank.matchers.tuning import (
    AdaptedConv,
    open_tunable,
    save_delta,
    select_layers,
)
from osrank.training.datamodules import GalleryDataModule
from osrank.training.fine_tuner import Curves, GalleryFineTuner, start_classifier
from osrank.training.settings import Finetuning, TrainerSettings, Tuning
from osrank.training.trainer import SafetensorsIO, fit, one_thread

log = logging.getLogger(__name__)

# The packages that tuning runs. Work that other source did is neither reused nor resumed.
_CODE = ("core", "conditions", "matchers", "metrics", "training")
GPU_MICRO_BATCH = 32


@dataclass(frozen=True)
class Tuned:
    delta: Path  # for `matcher.tuned`
    curves: Curves  # a value before the first epoch, and one for each epoch


def tune(
    matcher: Matcher,
    crops: Pixels,
    subjects: Sequence[str],
    settings: Finetuning,
    seed: int,
    folder: Path,
    device: Device,
    tracker: Tracker | None = None,
    *,
    degraded: Sequence[Condition] = (),
    trainer: TrainerSettings = TrainerSettings(),  # noqa: B008
) -> Tuned:
    """Tune on `crops` of `subjects`. `degraded` are the conditions that `settings.degraded` names.

    The work lies in a private subfolder of `folder`. The same request made again, or at the same
    time by another process, waits for that work or resumes it, and trains nothing twice.
    """
    if not isinstance(settings, Tuning):
        raise OsrankError("finetune=none tunes nothing; choose bn, partial, adapter or full")
    matcher.check_tunable(settings.layers)
    if len(crops) != len(subjects) or len(degraded) != len(settings.degraded):
        raise ValueError("give a subject for each crop, and a condition for each degraded name")
    number = {name: index for index, name in enumerate(dict.fromkeys(subjects))}
    if len(number) < 2:
        raise OsrankError("fine-tuning needs two subjects or more to tell apart; enrol more")
    base = matcher.load(device)
    request = digest(
        code_digest(*_CODE, trains=True),
        [
            base.info.fingerprint,
            base.info.code,
            outside_code_digest(frozenset(target_modules(trainer.model_dump()))),
        ],
        [crops.shape, hashlib.sha256(np.ascontiguousarray(crops).data).hexdigest(), [*subjects]],
        [condition.identity() for condition in degraded],
        [settings.model_dump(), trainer.model_dump(), seed, device],
    )
    work = folder.absolute() / request[:24]
    delta, record = work / "tuned.safetensors", work / "finished.json"
    with _holding(work):
        if (curves := _finished(record, delta)) is not None:
            _report(curves, tracker, since=0)
            return Tuned(delta, curves)
        checkpoint, started = work / "checkpoint.safetensors", time.process_time()
        log.info("Tuning %s on %d images of %d subjects", settings.layers, len(crops), len(number))

        tunable = open_tunable(matcher)
        select_layers(tunable.network, settings.layers)
        if getattr(settings, "head_bn", False):
            for layer in tunable.network.modules():
                if isinstance(layer, nn.BatchNorm1d):
                    layer.requires_grad_(True)
        if device == "cpu":
            speed_up(tunable.network)
        elif settings.statistics == "frozen" and not settings.micro_batch:
            settings = settings.model_copy(update={"micro_batch": GPU_MICRO_BATCH})

        labels, features = np.array([number[name] for name in subjects]), base.embed(crops)
        features = features[:, : features.shape[1] - base.info.style_width]
        data = GalleryDataModule(crops, labels, tunable.preprocessing, settings, seed, degraded)
        with one_thread() if device == "cpu" else nullcontext():  # the same bits on any cores
            classifier = start_classifier(features, labels, settings, seed)
            tuner = GalleryFineTuner(tunable.network, classifier, settings, seed)
            curves = train(tuner, data, checkpoint, device, trainer, tracker)

        save_delta(delta, tunable.network.float().eval(), base.info, settings.layers, subjects)
        seal = digest(curves, file_digest(delta))
        write_atomically(record, json.dumps({"curves": curves, "seal": seal}), private=True)
        checkpoint.unlink(missing_ok=True)
        log.info("Tuned in %.0f CPU seconds: %s", time.process_time() - started, delta)
    return Tuned(delta, curves)


def train(
    tuner: GalleryFineTuner,
    data: GalleryDataModule,
    checkpoint: Path,
    device: Device,
    trainer: TrainerSettings,
    tracker: Tracker | None,
) -> Curves:
    """Run the epochs that `checkpoint` does not hold yet, and give the curves of them all."""
    settings, resumed = tuner.settings, None
    if checkpoint.exists():
        try:
            tuner.curves = SafetensorsIO().load_checkpoint(checkpoint)["curves"]
            log.info("Resuming fine-tuning after epoch %d", len(tuner.curves["finetune/loss"]) - 1)
            resumed = checkpoint
        except OsrankError:
            log.warning("%s is damaged, so fine-tuning starts again", checkpoint)
    recorder = _Recorder(tuner, checkpoint, tracker)
    try:
        if not resumed:
            tuner.to(device).measure_start(data)
        recorder.report()
        with recorder.bar:
            fit(
                *(tuner, data, trainer, device, settings.epochs),
                tuning=True,
                callbacks=[recorder],
                ckpt_path=resumed,
                accumulate_grad_batches=data.parts,
                check_val_every_n_epoch=1,
            )
    except torch.OutOfMemoryError as error:
        size = "batch_size" if settings.statistics == "batch" else "micro_batch"
        raise OsrankError(f"fine-tuning ran out of memory; lower finetune.{size}") from error
    return tuner.curves


class _Recorder(Checkpoint):
    """Shows progress, and after each epoch has the Trainer save, and then tells the tracker."""

    def __init__(self, tuner: GalleryFineTuner, path: Path, tracker: Tracker | None) -> None:
        self.tuner, self.path, self.tracker, self.reported = tuner, path, tracker, 0
        self.bar = progress("Fine-tuning", 0, "batch")

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        epochs_left = (trainer.max_epochs or 0) - self.reported + 1
        self.bar.total = max(0, epochs_left) * trainer.num_training_batches

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: Trainer, _: Any) -> None:
        if not trainer.should_stop:  # or a resumed run would train past an early stop
            trainer.save_checkpoint(self.path)
        self.report()

    def report(self) -> None:
        _report(self.tuner.curves, self.tracker, self.reported)
        self.reported = len(self.tuner.curves["finetune/loss"])


def _report(curves: Curves, tracker: Tracker | None, since: int) -> None:
    if tracker:
        for epoch in range(since, len(curves["finetune/loss"])):
            tracker.log_metrics({n: c[epoch] for n, c in curves.items() if epoch < len(c)}, epoch)


@contextmanager
def _holding(work: Path) -> Iterator[None]:
    """Have `work` to oneself. The lock goes with the process, however that ends."""
    lock = FileLock(work / "lock", mode=0o600)
    try:
        work.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise OsrankError(
            f"cannot write {work}: {error.strerror}; choose a folder that you may write to"
        ) from error
    try:
        for draft in work.glob(".*.partial"):  # left by a killed run
            draft.unlink()
        yield
    finally:
        lock.release()


def _finished(record: Path, delta: Path) -> Curves | None:
    """The curves of a finished run, if its files are whole."""
    if not record.exists():
        return None
    try:
        saved = json.loads(record.read_bytes())
        if saved["seal"] != digest(saved["curves"], file_digest(delta)):
            raise ValueError("wrong seal")
    except (OSError, ValueError, KeyError, TypeError):
        log.warning("The tuned files in %s are damaged, so fine-tuning starts again", record.parent)
        return None
    curves: Curves = saved["curves"]
    return curves


def speed_up(network: nn.Module) -> None:
    """Rearrange osrank's own networks to train faster on the CPU, under the same keys.

    One with outside layers is left alone: a `view` in it, say, would fail with channels last.
    """
    if not all(type(m).__module__.startswith(("torch.nn.", "osrank.")) for m in network.modules()):
        return
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules():
        if type(layer) is nn.PReLU:
            layer.__class__ = _QuickPrelu
        elif isinstance(layer, AdaptedConv) and layer.groups > 1:
            layer.__class__ = _CentredAdapter
        elif isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1):
            layer.dilation = (2, 2)  # changes nothing, but makes PyTorch choose oneDNN


class _CentredAdapter(AdaptedConv):
    """Joins the kernel's centre: PyTorch would run a depthwise 1 x 1 one channel at a time."""

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight + functional.pad(self.adapter, (1, 1, 1, 1))
        return functional.conv2d(maps, kernel, self.bias, self.stride, 1, groups=self.groups)


class _QuickPrelu(nn.PReLU):
    def forward(self, maps: Tensor) -> Tensor:
        prelu = _Prelu.apply if maps.ndim == 4 else functional.prelu
        outputs: Tensor = prelu(maps, self.weight.to(maps.dtype))
        return outputs


class _Prelu(torch.autograd.Function):
    """PyTorch's own backward pass is not vectorised, and serves the slopes even when frozen."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(maps, slopes)
        return functional.prelu(maps, slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        maps, slopes = ctx.saved_tensors
        positive = torch.gt(maps, 0, out=torch.empty_like(maps))
        of_maps = positive.mul_(gradient).lerp_(gradient, slopes[:, None, None])
        if not ctx.needs_input_grad[1]:
            return of_maps, None
        return of_maps, maps.clamp(max=0).mul_(gradient).sum(dim=(0, 2, 3))
