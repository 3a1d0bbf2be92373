"""Face models in ONNX Runtime. Nothing here imports torch."""

import logging
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.matchers.network import GPU_BATCH, Engine, Preprocessing, one_at_a_time
from osrank.matchers.onnx_scaling import UNSCALED
from osrank.matchers.weights import recognise

log = logging.getLogger(__name__)

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
}
_TRAINING_SWITCH = re.compile(r"(.*/)?(phase_train|is_train|is_training|training)(:0)?")
_WIDTHS = range(16, 8193)  # fewer values are scores or landmarks, and more are a picture
_MAX_OUTPUTS = 3  # some models add a length or patch weights; detectors give many more
_SILENT = 4  # its errors reach the user as exceptions


def build_onnx(path: Path, preprocessing: Preprocessing, device: Device) -> Engine:
    """Open a model that takes colour images and whose first output is their vectors."""
    model = _Model(path, _open_session(path, device))
    height, width = model.height or preprocessing.size, model.width or preprocessing.size
    if width > height:
        raise model.refusal(f"it takes images {width} wide and {height} high")
    if model.dtype == np.uint8 and (preprocessing.mean, preprocessing.std) != UNSCALED:
        raise OsrankError(
            f"{path} takes 8-bit pixels, which cannot be scaled; set matcher.mean=0 matcher.std=1"
        )
    preprocessing = replace(preprocessing, size=height, width=width)
    if _CUDA in model.session.get_providers():
        return Engine(preprocessing, one_at_a_time(model.forward), model.batch or GPU_BATCH)
    return Engine(preprocessing, model.forward, model.batch or 1)


class _Model:
    """A session and the shape of its input, where None stands for any size."""

    def __init__(self, path: Path, session: onnxruntime.InferenceSession) -> None:
        self.path, self.session = path, session
        # TensorFlow exports, such as FaceNet's, keep the switch that puts BatchNorm in training.
        self.switches = {
            each.name: np.zeros([1] * len(each.shape), bool)
            for each in session.get_inputs()
            if each.type == "tensor(bool)" and _TRAINING_SWITCH.fullmatch(each.name)
        }
        inputs = [each for each in session.get_inputs() if each.name not in self.switches]
        if len(inputs) != 1:
            names = ", ".join(each.name for each in inputs)[:200]
            raise OsrankError(
                f"{path} has {len(inputs)} inputs ({names}), and osrank can give it only images; "
                "export it again with the other inputs as constants"
            )
        self.input = inputs[0]
        shape = [size if isinstance(size, int) and size > 0 else None for size in self.input.shape]
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or self.input.type not in _INPUT_TYPES:
            raise self.refusal(f"its input is {self.input.type} {self.input.shape}")
        self.dtype = _INPUT_TYPES[self.input.type]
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
        feed = {self.input.name: np.ascontiguousarray(inputs, self.dtype), **self.switches}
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


def open_quietly(model: Path | bytes, on_gpu: bool = False) -> onnxruntime.InferenceSession:
    """A session that runs on one thread and prints nothing."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _SILENT
    return onnxruntime.InferenceSession(model, options, [_CUDA, _CPU] if on_gpu else [_CPU])


def _open_session(path: Path, device: Device) -> onnxruntime.InferenceSession:
    on_gpu = device == "cuda" and _CUDA in onnxruntime.get_available_providers()
    if device == "cuda" and not on_gpu:
        log.warning("%s runs on the CPU; install onnxruntime-gpu to use the GPU", path.name)
    try:
        return open_quietly(path, on_gpu)
    except Exception as error:
        if layout := recognise(path):
            raise layout.mistaken_for("an ONNX model", path) from error
        raise OsrankError(
            f"{path} cannot be read as an ONNX model ({_one_line(error)}); "
            "download it again, or set matcher.weights to another file"
        ) from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[-200:]
