"""Face models in ONNX Runtime. Nothing here imports torch."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.matchers.layouts import recognise
from osrank.matchers.preprocessing import Preprocessing
from osrank.matchers.running import GPU_BATCH, Engine, one_at_a_time

log = logging.getLogger(__name__)

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_WIDTHS = range(16, 8193)  # fewer values are scores or landmarks, and more are a picture
_MAX_OUTPUTS = 3  # some models add a length or patch weights; detectors give many more
_SILENT = 4  # its errors reach the user as exceptions


def build_onnx(path: Path, preprocessing: Preprocessing, device: Device) -> Engine:
    """Open a model that takes colour images and whose first output is their vectors."""
    model = _Model(path, _open_session(path, device))
    height, width = model.height or preprocessing.size, model.width or preprocessing.size
    if width > height:
        raise model.refusal(f"it takes images {width} wide and {height} high")
    preprocessing = replace(preprocessing, size=height, width=width)
    if _CUDA in model.session.get_providers():
        return Engine(preprocessing, one_at_a_time(model.forward), model.batch or GPU_BATCH)
    return Engine(preprocessing, model.forward, model.batch or 1)


class _Model:
    """A session and the shape of its input, where None stands for any size."""

    def __init__(self, path: Path, session: onnxruntime.InferenceSession) -> None:
        self.path, self.session = path, session
        inputs = session.get_inputs()
        if len(inputs) != 1:
            raise self.refusal(f"it has {len(inputs)} inputs")
        self.input = inputs[0]
        shape = [size if isinstance(size, int) and size > 0 else None for size in self.input.shape]
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or self.input.type not in _INPUT_TYPES:
            raise self.refusal(f"its input is {self.input.type} {self.input.shape}")
        self.channels_last = shape[1] != 3
        self.batch = shape[0]
        self.height, self.width = shape[1:3] if self.channels_last else shape[2:]
        outputs = session.get_outputs()
        if len(outputs) > _MAX_OUTPUTS:
            raise self.refusal(f"it has {len(outputs)} outputs")
        self.output = outputs[0].name

    def refusal(self, cause: str) -> OsrankError:
        return OsrankError(
            f"{self.path} is not a face recognition model: {cause}; set matcher.weights to a model "
            "that turns a colour crop into one vector (a detector belongs in align.weights)"
        )

    def forward(self, inputs: Vectors) -> Vectors:
        count = len(inputs)
        if self.batch and count < self.batch:
            inputs = np.resize(inputs, (self.batch, *inputs.shape[1:]))  # repeats the crops
        if self.channels_last:
            inputs = inputs.transpose(0, 2, 3, 1)
        feed = {self.input.name: np.ascontiguousarray(inputs, _INPUT_TYPES[self.input.type])}
        try:
            (output,) = self.session.run([self.output], feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise OsrankError(
                f"{self.path} failed on a batch of shape {inputs.shape} ({_one_line(error)}); "
                "export it again with a fixed image size"
            ) from error
        shape = np.shape(output)
        width = math.prod(shape[1:])
        if shape[:1] != (len(inputs),) or width not in _WIDTHS or width not in shape[1:]:
            raise self.refusal(f"its first output has shape {shape}")
        return np.asarray(output, np.float32).reshape(-1, width)[:count]


def _open_session(path: Path, device: Device) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _SILENT
    on_gpu = device == "cuda" and _CUDA in onnxruntime.get_available_providers()
    if device == "cuda" and not on_gpu:
        log.warning("%s runs on the CPU; install onnxruntime-gpu to use the GPU", path.name)
    try:
        return onnxruntime.InferenceSession(path, options, [_CUDA, _CPU] if on_gpu else [_CPU])
    except Exception as error:
        if layout := recognise(path):
            raise layout.mistaken_for("an ONNX model", path) from error
        raise OsrankError(
            f"{path} cannot be read as an ONNX model ({_one_line(error)}); "
            "download it again, or set matcher.weights to another file"
        ) from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[-200:]
