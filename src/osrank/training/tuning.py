"""Fine-tunes a matcher on a gallery, once for each distinct request."""

import hashlib
import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor, nn

from osrank.conditions import Condition
from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device, gpu_bytes
from osrank.core.hashing import code_digest, digest, file_digest, outside_code_digest
from osrank.core.parts import target_modules
from osrank.core.records import Tracker
from osrank.core.terminal import progress
from osrank.files.atomic import write_atomically
from osrank.matchers import Matcher
from osrank.matchers.tuning import (
    open_tunable,
    save_delta,
    select_layers,
)
from osrank.training.datamodules import GalleryDataModule
from osrank.training.distiller import CameraDataModule, Distiller
from osrank.training.fast_layers import Folded, speed_up
from osrank.training.fine_tuner import GalleryFineTuner, start_classifier
from osrank.training.settings import (
    Distil,
    Finetuning,
    TrainerSettings,
    Tuning,
    learning,
)
from osrank.training.trainer import SafetensorsIO, fit, one_thread
from osrank.training.tuner import LOSS, Curves, Tuner

log = logging.getLogger(__name__)

# The packages that tuning runs. Work that other source did is neither reused nor resumed.
_CODE = ("core", "conditions", "matchers", "metrics", "training")
GPU_MICRO_BATCH, GPU_BYTES = 32, 16 * 2**30  # images at once, for each 16 GiB of the card
TIMED_BATCHES = 10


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

    Distillation needs no labels, and only records the `subjects`, if any are given.
    The work lies in a private subfolder of `folder`. The same request made again, or at the same
    time by another process, waits for that work or resumes it, and trains nothing twice.
    """
    settings = learning(settings)
    matcher.check_tunable(settings.layers)
    labelled = isinstance(settings, Tuning)
    if (labelled and len(crops) != len(subjects)) or len(degraded) != len(settings.degraded):
        raise ValueError("give a subject for each crop, and a condition for each degraded name")
    number = {name: index for index, name in enumerate(dict.fromkeys(subjects))}
    if labelled and len(number) < 2:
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
        [settings.model_dump(exclude={"photos"}), trainer.model_dump(), seed, device],
    )
    work = folder.absolute() / request[:24]
    delta, record = work / "tuned.safetensors", work / "finished.json"
    with _holding(work):
        if (curves := _finished(record, delta)) is not None:
            _report(curves, tracker, since=0)
            return Tuned(delta, curves)
        checkpoint, started = work / "checkpoint.safetensors", time.process_time()
        log.info("Tuning with finetune=%s on %d images", settings.layers, len(crops))
        tunable, gate = open_tunable(matcher), None
        run = partial(train, checkpoint=checkpoint, device=device, trainer=trainer, tracker=tracker)

        def teacher(crops: Pixels) -> Vectors:
            rows = base.embed(crops)
            return rows[:, : rows.shape[1] - base.info.style_width]

        with one_thread() if device == "cpu" else nullcontext():  # the same bits on any cores
            if isinstance(settings, Distil):
                data = CameraDataModule(
                    crops, teacher, tunable.preprocessing, settings, degraded, seed
                )
                curves, gate = _distil(tunable.network, data, device, run)
            else:
                labels = np.array([number[name] for name in subjects])
                classifier = start_classifier(teacher(crops), labels, settings, seed)
                tuner = _fine_tuner(tunable.network, classifier, settings, seed, device)
                feed = tunable.preprocessing
                curves = run(
                    tuner, GalleryDataModule(crops, labels, feed, tuner.settings, seed, degraded)
                )

        network = tunable.network.float().eval()
        save_delta(delta, network, base.info, settings.layers, subjects, gate)
        seal = digest(curves, file_digest(delta))
        write_atomically(record, json.dumps({"curves": curves, "seal": seal}), private=True)
        checkpoint.unlink(missing_ok=True)
        log.info("Tuned in %.0f CPU seconds: %s", time.process_time() - started, delta)
    return Tuned(delta, curves)


def _fine_tuner(
    network: nn.Module, classifier: Tensor, settings: Tuning, seed: int, device: Device
) -> GalleryFineTuner:
    select_layers(network, settings.layers)
    if getattr(settings, "head_bn", False):
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d):
                layer.requires_grad_(True)
    if device == "cpu":
        speed_up(network)
    elif settings.statistics == "frozen" and not settings.micro_batch:
        size = GPU_MICRO_BATCH * max(1, gpu_bytes() // GPU_BYTES)
        settings = settings.model_copy(update={"micro_batch": size})
    return GalleryFineTuner(network, classifier, settings, seed)


def _distil(
    network: nn.Module, data: CameraDataModule, device: Device, run: Callable[..., Curves]
) -> tuple[Curves, Vectors]:
    """Make `network` the student. Also gives the gate that chooses between it and the teacher."""
    select_layers(network, "distil", data.settings.max_weights)
    student = Folded(network)
    if device == "cpu":
        speed_up(student.network)
    distiller = Distiller(student.network, data.settings)
    curves = run(distiller, data)
    gate = distiller.float().to(device).gate(data)
    student.write_back()
    return curves, gate


def train(
    tuner: Tuner,
    data: GalleryDataModule | CameraDataModule,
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
            log.info("Resuming fine-tuning after epoch %d", len(tuner.curves[LOSS]) - 1)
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
        size = "micro_batch" if getattr(settings, "statistics", "") == "frozen" else "batch_size"
        raise OsrankError(f"fine-tuning ran out of memory; lower finetune.{size}") from error
    return tuner.curves


class _Recorder(Checkpoint):
    """Shows progress, and after each epoch has the Trainer save, and then tells the tracker."""

    def __init__(self, tuner: Tuner, path: Path, tracker: Tracker | None) -> None:
        self.tuner, self.path, self.tracker, self.reported = tuner, path, tracker, 0
        self.bar, self.done, self.started = progress("Fine-tuning", 0, "batch"), 0, 0.0

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        epochs_left = (trainer.max_epochs or 0) - self.reported + 1
        self.bar.total = max(0, epochs_left) * trainer.num_training_batches

    def on_train_batch_end(self, *_: Any) -> None:
        """A log has no bar, so the time left is also said once. The first batch is untypical."""
        self.bar.update()
        self.done += 1
        if self.done == 1:
            self.started = time.monotonic()
        elif self.done == 1 + TIMED_BATCHES:
            each = (time.monotonic() - self.started) / TIMED_BATCHES
            minutes = math.ceil(each * (self.bar.total - self.done) / 60)
            log.info("About %d min to go. If it is stopped, the same command resumes it.", minutes)

    def on_train_epoch_end(self, trainer: Trainer, _: Any) -> None:
        if not trainer.should_stop:  # or a resumed run would train past an early stop
            trainer.save_checkpoint(self.path)
        self.report()

    def report(self) -> None:
        _report(self.tuner.curves, self.tracker, self.reported)
        self.reported = len(self.tuner.curves[LOSS])


def _report(curves: Curves, tracker: Tracker | None, since: int) -> None:
    if tracker:
        for epoch in range(since, len(curves[LOSS])):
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
