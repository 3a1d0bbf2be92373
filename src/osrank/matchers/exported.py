"""osrank's PyTorch networks on the CPU: exported once, and then run by OpenVINO without torch."""

import io
import warnings
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from osrank.core.hashing import source_digest
from osrank.files.compiled import Compiled
from osrank.matchers.network import Engine, Preprocessing
from osrank.matchers.precision import Precision, fastest_safe

if TYPE_CHECKING:
    from torch import nn


def build_exported(
    make: Callable[[], "nn.Module"], preprocessing: Preprocessing, choice: Precision, key: object
) -> Engine:
    """`key` names the network. `make` is called only on first use, or if PyTorch runs it."""
    network, key = cache(make), [key, source_digest("matchers/networks")]
    shape = [1, 3, preprocessing.size, preprocessing.width or preprocessing.size]
    model = cache(lambda: _export(network(), shape))

    def eager() -> Engine:
        from osrank.matchers.torch_engine import build_torch

        return build_torch(network(), preprocessing)

    def compiled(precision: str) -> Engine:
        run = Compiled(model, {"crops": shape}, precision, key)
        return Engine(preprocessing, lambda crop: np.array(run(["vectors"], {"crops": crop})[0]))

    return fastest_safe([key, preprocessing], choice, eager, compiled)


def _export(network: "nn.Module", shape: list[int]) -> bytes:
    """By tracing, since PyTorch's newer exporter needs another package."""
    import torch

    model = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            (torch.zeros(shape),),
            model,  # type: ignore[arg-type]
            input_names=["crops"],
            output_names=["vectors"],
            dynamo=False,
            do_constant_folding=False,
        )
    return model.getvalue()
