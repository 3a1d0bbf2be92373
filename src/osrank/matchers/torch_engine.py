"""Runs the PyTorch matchers."""

import logging
import threading
from functools import partial

import numpy as np
import torch
from torch import nn

from osrank.core.arrays import Vectors
from osrank.core.hardware import Device
from osrank.matchers.building import build_networks
from osrank.matchers.deltas import Delta
from osrank.matchers.freezing import fold_batch_norms, pack_weights
from osrank.matchers.networks.caface import Styled
from osrank.matchers.running import GPU_BATCH, Engine, one_at_a_time, workers
from osrank.matchers.settings import TorchSettings
from osrank.matchers.weights import Weights

log = logging.getLogger(__name__)

_thread_count_lock = threading.Lock()


def build_torch(
    settings: TorchSettings, weights: Weights, delta: Delta | None, device: Device
) -> Engine:
    """Built on a worker, since oneDNN lays out weights for the thread count that it sees."""
    return workers().submit(_build, settings, weights, delta, device).result()


def _build(
    settings: TorchSettings, weights: Weights, delta: Delta | None, device: Device
) -> Engine:
    _use_one_thread()
    backbone, aggregator = build_networks(settings, weights, delta)
    fold_batch_norms(backbone)
    network = Styled(backbone, aggregator.style_maker) if aggregator else backbone
    network.requires_grad_(False)
    fuse = partial(_on_cpu, aggregator) if aggregator else None  # too small to gain from a GPU
    if device == "cuda":
        forward = one_at_a_time(partial(_on_gpu, network.cuda(), settings.half))
        return Engine(weights.preprocessing, forward, GPU_BATCH, fuse)
    if settings.half:
        log.warning("matcher.half has no effect on the CPU, which computes in float32")
    example = weights.preprocessing(np.zeros((1, 112, 112, 3), np.uint8))
    pack_weights(network, _tensor(example))
    return Engine(weights.preprocessing, partial(_on_cpu, network), fuse=fuse)


def _tensor(values: Vectors) -> torch.Tensor:
    """A copy, since rounding can depend on how memory is aligned."""
    tensor = torch.tensor(np.ascontiguousarray(values, np.float32))
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


@torch.inference_mode()
def _on_cpu(network: nn.Module, inputs: Vectors) -> Vectors:
    _use_one_thread()
    vectors: Vectors = network(_tensor(inputs)).numpy()
    return vectors


@torch.inference_mode()
def _on_gpu(network: nn.Module, half: bool, inputs: Vectors) -> Vectors:
    with torch.autocast("cuda", torch.float16, enabled=half):
        vectors: Vectors = network(_tensor(inputs).cuda()).float().cpu().numpy()
    return vectors


def _use_one_thread() -> None:
    """Limit the calling thread, and no other, to one core."""
    with _thread_count_lock:
        usual = torch.get_num_threads()
        if usual > 1:
            torch.set_num_threads(1)
            # That also set the count for threads yet to use torch; a passing thread puts it back.
            passing = threading.Thread(target=torch.set_num_threads, args=(usual,))
            passing.start()
            passing.join()
