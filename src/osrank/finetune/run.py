"""Fine-tunes a matcher on a gallery, once for each distinct request."""

import hashlib
import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from osrank.core.arrays import Pixels
from osrank.core.code import code_digest
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import digest, file_digest
from osrank.core.tracker import Tracker
from osrank.files.atomic import write_atomically
from osrank.finetune.checkpoints import Curves
from osrank.finetune.epochs import replay
from osrank.finetune.layers import choose_layers
from osrank.finetune.settings import FinetuneSettings, LayerTuning, NoTuning
from osrank.finetune.starts import start_classifier
from osrank.finetune.training import gallery_data, make_tuner, train
from osrank.matchers.loading import load_matcher
from osrank.matchers.settings import MatcherSettings
from osrank.matchers.tuning import check_tunable, open_tunable, save_delta
from osrank.models.fine_tuner import spreading

log = logging.getLogger(__name__)

# The packages that tuning runs. Work that other source did is neither reused nor resumed.
_CODE = ("core", "degrade", "matchers", "metrics", "datamodules", "models", "finetune")


@dataclass(frozen=True)
class Tuned:
    delta: Path  # for `matcher.tuned`
    curves: Curves  # a value before the first epoch, and one for each epoch


def tune(
    matcher: MatcherSettings,
    crops: Pixels,
    subjects: Sequence[str],
    settings: FinetuneSettings,
    seed: int,
    folder: Path,
    device: Device,
    tracker: Tracker | None = None,
) -> Tuned:
    """Tune on `crops`, each of which shows the subject at its place in `subjects`.

    The work lies in a private subfolder of `folder`. The same request made again, or at the same
    time by another process, waits for that work or resumes it, and trains nothing twice.
    """
    if isinstance(settings, NoTuning):
        raise OsrankError("finetune=none tunes nothing; choose bn, partial, adapter or full")
    check_tunable(matcher, settings.kind)
    if len(crops) != len(subjects):
        raise ValueError(f"{len(crops)} crops but {len(subjects)} subjects")
    if len(set(subjects)) < 2:
        raise OsrankError("fine-tuning needs two subjects or more to tell apart; enrol more")
    request = _Request(matcher, crops, subjects, settings, seed, device)
    work = folder.absolute() / request.digest()[:24]
    delta, record = work / "tuned.safetensors", work / "finished.json"
    with _holding(work):
        if (curves := _finished(record, delta)) is not None:
            replay(curves, tracker)
            return Tuned(delta, curves)
        checkpoint, started = work / "checkpoint.safetensors", time.process_time()
        log.info(
            "Tuning %s on %d images of %d subjects", settings.kind, len(crops), len({*subjects})
        )
        curves = request.train(checkpoint, delta, tracker)
        seal = digest(curves, file_digest(delta))
        write_atomically(record, json.dumps({"curves": curves, "seal": seal}), private=True)
        checkpoint.unlink()
        log.info("Tuned in %.0f CPU seconds: %s", time.process_time() - started, delta)
    return Tuned(delta, curves)


@dataclass(frozen=True)
class _Request:
    """Everything that changes the result."""

    matcher: MatcherSettings
    crops: Pixels
    subjects: Sequence[str]
    settings: LayerTuning
    seed: int
    device: Device

    def digest(self) -> str:
        return digest(
            code_digest(*_CODE, trains=True),
            load_matcher(self.matcher, self.device).info.fingerprint,
            self.crops.shape,
            hashlib.sha256(np.ascontiguousarray(self.crops).data).hexdigest(),
            list(self.subjects),
            self.settings.model_dump(),
            self.seed,
            self.device,
        )

    def train(self, checkpoint: Path, delta: Path, tracker: Tracker | None) -> Curves:
        number = {name: index for index, name in enumerate(dict.fromkeys(self.subjects))}
        labels = np.array([number[name] for name in self.subjects], np.int64)
        base = load_matcher(self.matcher, self.device)
        features = base.embed(self.crops)
        features = features[:, : features.shape[1] - base.info.style_width]
        tunable = open_tunable(self.matcher)
        choose_layers(tunable.network, self.settings)
        data = gallery_data(self.crops, labels, tunable.preprocessing, self.settings, self.seed)
        with spreading(self.device) as spread:
            classifier = start_classifier(features, labels, self.settings, self.seed)
            tuner = make_tuner(tunable.network, classifier, self.settings, self.device, spread)
            curves = train(tuner, data, checkpoint, tracker)
        save_delta(delta, tunable.network, base.info, self.settings.kind, self.subjects)
        return curves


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
