"""Which layers learn: the matcher's four modes, and `head_bn` on top."""

from torch import nn

from osrank.finetune.settings import BatchNorm, LayerTuning
from osrank.matchers.tuning import select_layers


def choose_layers(network: nn.Module, settings: LayerTuning) -> None:
    select_layers(network, settings.kind)
    if isinstance(settings, BatchNorm) and settings.head_bn:
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d):
                layer.requires_grad_(True)
