"""Which layers learn, and saving them: the matcher's four modes, and `head_bn` on top."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from osrank.finetune.settings import BatchNorm, LayerTuning
from osrank.matchers.contract import MatcherInfo
from osrank.matchers.deltas import write_delta
from osrank.matchers.tuning import save_delta, select_layers


def choose_layers(network: nn.Module, settings: LayerTuning) -> None:
    select_layers(network, settings.kind)
    if _tunes_head(settings):
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d):
                layer.requires_grad_(True)


def save_changes(
    path: Path,
    network: nn.Module,
    base: MatcherInfo,
    settings: LayerTuning,
    subjects: Sequence[str],
) -> None:
    if not _tunes_head(settings):
        save_delta(path, network, base, settings.kind, subjects)
        return
    changes = {
        key: values.cpu().numpy()
        for name, layer in network.named_modules()
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)
        for key, values in layer.state_dict(prefix=f"{name}.").items()
        if values.is_floating_point()
    }
    write_delta(path, changes, base.weights_sha256, settings.kind, subjects)


def _tunes_head(settings: LayerTuning) -> bool:
    return isinstance(settings, BatchNorm) and settings.head_bn
