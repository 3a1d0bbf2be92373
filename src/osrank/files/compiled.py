"""ONNX models, compiled for this processor by OpenVINO. Import this only where one is run."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from osrank.core.hardware import thread_budget
from osrank.files.notes import kept

# OpenVINO's model converter sends telemetry as it is imported, and no variable turns that off.
# The runtime has none, and starts without the converter if that cannot be imported.
_CONVERTER = "openvino.tools.ovc"
_hidden = sys.modules.setdefault(_CONVERTER, None) is None  # type: ignore[arg-type]
try:
    import openvino
finally:
    if _hidden:
        del sys.modules[_CONVERTER]

_TYPES = {"float32": "f32", "bfloat16": "bf16"}


@cache
def _core() -> Any:
    return openvino.Core()


@cache
def processor() -> list[str]:
    """All that compiled code depends on: the runtime's version, the model of CPU, its abilities."""
    name, abilities = (
        _core().get_property("CPU", key)
        for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    )
    return [openvino.get_version(), name, *abilities]


def has_bfloat16() -> bool:
    return "BF16" in processor()


class Compiled:
    """Several threads may call it at once. Each call runs on its own thread alone.

    `shapes` fixes the inputs' sizes by name, with -1 for any. If `key` identifies the model, the
    compiled form is kept in the cache, and `model` is not called again. With `channels_last`, a
    model that takes (N, C, H, W) is given (N, H, W, C), which saves two transpositions.
    """

    def __init__(
        self,
        model: Callable[[], Path | bytes],
        shapes: Mapping[str, Sequence[int]],
        precision: str = "float32",
        key: object = None,
        channels_last: bool = False,
    ) -> None:
        config = {
            "INFERENCE_PRECISION_HINT": _TYPES[precision],
            "NUM_STREAMS": thread_budget(),
            "INFERENCE_NUM_THREADS": thread_budget(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # or parallel jobs would all take the same cores
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        }

        def export() -> bytes:
            graph = _core().read_model(model())
            graph.reshape({name: list(shape) for name, shape in shapes.items()})
            if channels_last:
                steps = openvino.preprocess.PrePostProcessor(graph)
                steps.input().tensor().set_layout(openvino.Layout("NHWC"))
                steps.input().model().set_layout(openvino.Layout("NCHW"))
                graph = steps.build()
            return bytes(_core().compile_model(graph, "CPU", config).export_model().getvalue())

        # A new model is exported and imported too, so that every use of it runs the same code.
        whole_key = [key, shapes, precision, channels_last, processor()]
        blob = kept("compiled", whole_key, export) if key else np.frombuffer(export(), "u1").copy()
        self._weights = openvino.Tensor(blob, shared_memory=True)  # the model reads them in place
        self._model = _core().import_model(self._weights, "CPU", config)
        self._threads = threading.local()

    def __call__(self, outputs: Sequence[str], inputs: Mapping[str, np.ndarray]) -> list[Any]:
        """The named outputs, which the thread's next call overwrites."""
        if not hasattr(self._threads, "request"):
            self._threads.request = self._model.create_infer_request()
        request = self._threads.request
        request.infer(inputs, share_inputs=True, share_outputs=True)
        return [request.get_tensor(name).data for name in outputs]
