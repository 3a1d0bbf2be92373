"""Runs the PyTorch matchers."""

import threading
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.matchers.network import GPU_BATCH, Engine, Preprocessing, one_at_a_time
from osrank.matchers.networks import Backbone

_thread_count_lock = threading.Lock()


def build_torch(
    network: nn.Module,
    preprocessing: Preprocessing,
    device: Device,
    half: bool,
    aggregator: nn.Module | None = None,
) -> Engine:
    """`network` is in eval mode, and may be moved to the GPU. `aggregator` is CAFace's fusion."""
    fuse = partial(_on_cpu, aggregator) if aggregator else None  # too small to gain from a GPU
    if device == "cuda":
        forward = one_at_a_time(partial(_on_gpu, network.cuda(), half))
        return Engine(preprocessing, forward, GPU_BATCH, fuse, "float16" if half else "float32")
    return Engine(preprocessing, partial(_on_cpu, network), fuse=fuse)


def for_inference(backbone: Backbone) -> Backbone:
    """Fold each BatchNorm that follows a convolution into it, and put the channels last."""
    for parent in list(backbone.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    backbone.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return backbone


def _tensor(values: Vectors) -> Tensor:
    """A copy, since rounding can depend on how memory is aligned."""
    return torch.tensor(np.ascontiguousarray(values, np.float32))


def _vectors(output: Any) -> Vectors:
    if not isinstance(output, Tensor):
        raise OsrankError(
            f"the matcher gave a {type(output).__name__}; its forward must give one (N, D) tensor"
        )
    return output.float().cpu().numpy()


@torch.inference_mode()
def _on_cpu(network: nn.Module, inputs: Vectors) -> Vectors:
    _use_one_thread()
    return _vectors(network(_tensor(inputs)))


@torch.inference_mode()
def _on_gpu(network: nn.Module, half: bool, inputs: Vectors) -> Vectors:
    # cuDNN would otherwise round float32 to TF32's ten bits.
    exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with exact, torch.autocast("cuda", torch.float16, enabled=half):
        return _vectors(network(_tensor(inputs).cuda()))


def _use_one_thread() -> None:
    """Limit the calling thread, and no other, to one core."""
    with _thread_count_lock:
        usual = torch.get_num_threads()
        if usual > 1:
            torch.set_num_threads(1)
            # That also set the default for new threads, which a short-lived thread restores.
            restorer = threading.Thread(target=torch.set_num_threads, args=(usual,))
            restorer.start()
            restorer.join()
