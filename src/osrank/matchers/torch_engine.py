"""Runs the PyTorch matchers on the CPU."""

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
from osrank.matchers.network import Engine, Preprocessing

_thread_count_lock = threading.Lock()


def build_torch(network: nn.Module, preprocessing: Preprocessing) -> Engine:
    """`network` is in eval mode."""
    return Engine(preprocessing, partial(on_cpu, network))


def for_inference(backbone: nn.Module) -> nn.Module:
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


def checked_output(output: Any) -> Tensor:
    if not isinstance(output, Tensor):
        raise OsrankError(
            f"the matcher gave a {type(output).__name__}; its forward must give one (N, D) tensor"
        )
    return output


@torch.inference_mode()
def on_cpu(network: nn.Module, inputs: Vectors) -> Vectors:
    _use_one_thread()
    return checked_output(network(_tensor(inputs))).float().numpy()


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
