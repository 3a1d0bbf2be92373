"""The state of a fine-tuning after an epoch: all that resuming needs, and no pickle."""

import hashlib
import json
import logging
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from osrank.core.hashing import digest
from osrank.files.atomic import write_atomically
from osrank.models.fine_tuner import GalleryFineTuner

log = logging.getLogger(__name__)

Curves = dict[str, list[float]]

_HEADER = "osrank.checkpoint"
_ADAM = ("step", "exp_avg", "exp_avg_sq")


def save_checkpoint(path: Path, tuner: GalleryFineTuner, curves: Curves) -> None:
    tensors = _changing(tuner)
    for index, weights in enumerate(tuner.learning):
        tensors |= {f"adam.{index}.{name}": tuner.adam.state[weights][name] for name in _ADAM}
    tensors = {name: values.detach().cpu().contiguous() for name, values in tensors.items()}
    header = {"epochs_done": tuner.epochs_done, "curves": curves}
    header["checksum"] = _checksum(header, tensors)
    saved = safetensors.torch.save(tensors, {_HEADER: json.dumps(header)})
    write_atomically(path, saved, private=True)


def resume(path: Path, tuner: GalleryFineTuner) -> Curves:
    """Put a new `tuner` where the checkpoint left off. Without a sound one, no curves come back."""
    if not path.exists():
        return {}
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[_HEADER])
        tensors = safetensors.torch.load(path.read_bytes())
        if header.pop("checksum") != _checksum(header, tensors):
            raise ValueError("wrong checksum")
    except (SafetensorError, OSError, ValueError, KeyError, TypeError):
        log.warning("%s is damaged, so fine-tuning starts again", path)
        return {}
    with torch.no_grad():
        for name, values in _changing(tuner).items():
            values.copy_(tensors[name])
    adam = tuner.adam.state_dict()
    adam["state"] = {
        index: {name: tensors[f"adam.{index}.{name}"].clone() for name in _ADAM}
        for index in range(len(tuner.learning))
    }
    tuner.adam.load_state_dict(adam)
    tuner.epochs_done = header["epochs_done"]
    log.info("Resuming fine-tuning after epoch %d", tuner.epochs_done)
    curves: Curves = header["curves"]
    return curves


def _changing(tuner: GalleryFineTuner) -> dict[str, Tensor]:
    """The weights that learn, and BatchNorm's statistics."""
    learning = {name: p for name, p in tuner.named_parameters() if p.requires_grad}
    return {**learning, **dict(tuner.named_buffers())}


def _checksum(header: object, tensors: dict[str, Tensor]) -> str:
    return digest(
        header, {n: hashlib.sha256(t.numpy().data).hexdigest() for n, t in tensors.items()}
    )
