"""Face models in ONNX. Only a GPU makes this import torch.

OpenVINO runs them on the CPU, and PyTorch on a GPU. ONNX Runtime is the reference that both are
checked against, and runs them where that check fails.
"""

import hashlib
import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import code_digest
from osrank.files.compiled import Compiled
from osrank.files.notes import noted
from osrank.matchers.network import GPU_BATCH, Engine, Preprocessing, one_at_a_time
from osrank.matchers.onnx_scaling import UNSCALED
from osrank.matchers.precision import Precision, fastest_safe
from osrank.matchers.weights import digests_beside, recognise, weights_digest

if TYPE_CHECKING:
    from onnx import ModelProto
    from onnxruntime import InferenceSession

log = logging.getLogger(__name__)

Run = Callable[[Sequence[str], Mapping[str, np.ndarray]], Sequence[Any]]  # outputs, from inputs

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_INPUT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}
_TRAINING_SWITCH = re.compile(r"(.*/)?(phase_train|is_train|is_training|training)(:0)?")
_WIDTHS = range(16, 8193)  # fewer values are scores or landmarks, and more are a picture
_MAX_OUTPUTS = 3  # some models add a length or patch weights; detectors give many more
_SILENT = 4  # its errors reach the user as exceptions
_VERSION = 1  # raise it when the same model must be read or checked again


def build_onnx(
    path: Path,
    preprocessing: Preprocessing,
    device: Device,
    changes: Mapping[str, np.ndarray] | None = None,
    precision: Precision = "auto",
) -> Engine:
    """Open a model that takes colour images and whose first output is their vectors.

    `changes` replace the initializers that have their names.
    """
    model = cache(lambda: _with_changes(path, changes).SerializeToString() if changes else path)
    session = cache(lambda: _open_session(path, model()))
    content = [_VERSION, weights_digest(path), *digests_beside(path)]
    key = [content, preprocessing]
    signature = _Signature(
        **noted("signature", key, lambda: asdict(_Signature.of(path, session(), preprocessing)))
    )

    def reference() -> Engine:
        return signature.engine(path, session().run, preprocessing)

    def released() -> Engine:
        return signature.engine(path, _open_session(path, path).run, preprocessing)

    if device == "cuda":
        # The verdict is on the released weights, as a student is given its teacher's inputs.
        if noted("torch", [key, code_digest("matchers")], lambda: _suits_torch(path, released())):
            return _in_torch(path, changes or {}, signature.feed(preprocessing), precision)
        if _has_cuda(path):
            on_gpu = _open_session(path, model(), on_gpu=True)
            engine = signature.engine(path, on_gpu.run, preprocessing)
            batch = signature.batch or GPU_BATCH
            return replace(engine, forward=one_at_a_time(engine.forward), batch=batch)

    def compiled(precision: str) -> Engine:
        # Tuned weights hold traces of the subjects, so no compiled copy of them is kept.
        run = Compiled(model, signature.shapes, precision, None if changes else content)
        return signature.engine(path, run, preprocessing)

    changed = {
        name: hashlib.sha256(each.tobytes()).hexdigest() for name, each in (changes or {}).items()
    }
    return fastest_safe([key, changed], precision, reference, compiled)


def _suits_torch(path: Path, reference: Engine) -> bool:
    """Whether PyTorch gives the vectors of `reference`, and for a whole batch at once."""
    from osrank.matchers.onnx_network import OnnxNetwork

    try:
        network = OnnxNetwork(path)
        network.check(reference)
    except Exception as error:  # an unusual graph fails in its own way
        log.debug("PyTorch cannot run it: %s", _one_line(error))
        return False
    return not network.is_rigid


def _in_torch(
    path: Path, changes: Mapping[str, np.ndarray], feed: Preprocessing, precision: Precision
) -> Engine:
    from osrank.matchers.gpu_engine import build_gpu
    from osrank.matchers.onnx_network import OnnxNetwork
    from osrank.matchers.torch_engine import for_inference

    network = OnnxNetwork(path, _with_changes(path, changes))
    return build_gpu(for_inference(network), feed, precision, network.is_static)


@dataclass(frozen=True)
class _Signature:
    """What a model takes and gives."""

    input: str
    dtype: str
    channels_last: bool
    batch: int | None  # None stands for any
    height: int
    width: int
    switches: dict[str, int]  # the number of dimensions of each
    output: str

    @classmethod
    def of(cls, path: Path, session: "InferenceSession", feed: Preprocessing) -> "_Signature":
        # TensorFlow exports, such as FaceNet's, keep the switch that puts BatchNorm in training.
        switches = {
            each.name: len(each.shape)
            for each in session.get_inputs()
            if each.type == "tensor(bool)" and _TRAINING_SWITCH.fullmatch(each.name)
        }
        inputs = [each for each in session.get_inputs() if each.name not in switches]
        if len(inputs) != 1:
            names = ", ".join(each.name for each in inputs)[:200]
            raise OsrankError(
                f"{path} has {len(inputs)} inputs ({names}), and osrank can give it only images; "
                "export it again with the other inputs as constants"
            )
        (image,), outputs = inputs, session.get_outputs()
        shape = [size if isinstance(size, int) and size > 0 else None for size in image.shape]
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or image.type not in _INPUT_TYPES:
            raise _refusal(path, f"its input is {image.type} {image.shape}")
        if len(outputs) > _MAX_OUTPUTS:
            raise _refusal(path, f"it has {len(outputs)} outputs")
        dtype, last = _INPUT_TYPES[image.type], shape[1] != 3
        height, width = (side or feed.size for side in (shape[1:3] if last else shape[2:]))
        if width > height:
            raise _refusal(path, f"it takes images {width} wide and {height} high")
        if dtype == "uint8" and (feed.mean, feed.std) != UNSCALED:
            raise OsrankError(
                f"{path} takes 8-bit pixels, which cannot be scaled; "
                "set matcher.mean=0 matcher.std=1"
            )
        return cls(image.name, dtype, last, shape[0], height, width, switches, outputs[0].name)

    @property
    def shapes(self) -> dict[str, list[int]]:
        sides = [self.height, self.width]
        image = [self.batch or 1, *([*sides, 3] if self.channels_last else [3, *sides])]
        return {self.input: image} | {name: [1] * rank for name, rank in self.switches.items()}

    def feed(self, preprocessing: Preprocessing) -> Preprocessing:
        return replace(preprocessing, size=self.height, width=self.width)

    def engine(self, path: Path, run: Run, preprocessing: Preprocessing) -> Engine:
        return Engine(self.feed(preprocessing), partial(self._forward, path, run), self.batch or 1)

    def _forward(self, path: Path, run: Run, inputs: Vectors) -> Vectors:
        count = len(inputs)
        if self.batch and count < self.batch:
            inputs = np.resize(inputs, (self.batch, *inputs.shape[1:]))  # repeats the crops
        if self.channels_last:
            inputs = inputs.transpose(0, 2, 3, 1)
        feed = {name: np.zeros([1] * rank, bool) for name, rank in self.switches.items()}
        feed[self.input] = np.ascontiguousarray(inputs, self.dtype)
        try:
            (output,) = run([self.output], feed)
        except Exception as error:  # the runtimes' errors share no narrower base
            raise OsrankError(
                f"{path} failed on a batch of shape {inputs.shape} ({_one_line(error)}); "
                "export it again with a fixed image size"
            ) from error
        shape = np.shape(output)
        width = math.prod(shape[1:])
        if shape[:1] != (len(inputs),) or width not in _WIDTHS or width not in shape[1:]:
            raise _refusal(path, f"its first output has shape {shape}")
        return np.array(output, np.float32).reshape(-1, width)[:count]


def _refusal(path: Path, cause: str) -> OsrankError:
    return OsrankError(
        f"{path} is not a face recognition model: {cause}; set matcher.weights to a model "
        "that turns a colour crop into one vector (a detector belongs in align.weights)"
    )


def _with_changes(path: Path, changes: Mapping[str, np.ndarray]) -> "ModelProto":
    import onnx

    model = onnx.load(path, "protobuf")
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, values in changes.items():
        if name not in tensors or tuple(tensors[name].dims) != values.shape:
            raise OsrankError(
                f"{path} has no tensor {name} of shape {values.shape}; "
                "set matcher.weights to the model that was tuned"
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensors[name].data_type)
        tensors[name].CopyFrom(onnx.numpy_helper.from_array(values.astype(dtype), name))
    return model


def open_quietly(model: Path | bytes, on_gpu: bool = False) -> "InferenceSession":
    """A session of ONNX Runtime that runs in float32, on one thread, and prints nothing."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _SILENT
    providers = [(_CUDA, {"use_tf32": 0}), _CPU] if on_gpu else [_CPU]
    return onnxruntime.InferenceSession(model, options, providers)


def _has_cuda(path: Path) -> bool:
    import onnxruntime

    if not (found := _CUDA in onnxruntime.get_available_providers()):
        log.warning(
            "%s runs on the CPU, as PyTorch cannot run its graph in batches; "
            "install onnxruntime-gpu to use the GPU",
            path.name,
        )
    return found


def _open_session(path: Path, model: Path | bytes, on_gpu: bool = False) -> "InferenceSession":
    try:
        return open_quietly(model, on_gpu)
    except Exception as error:
        if layout := recognise(path):
            raise layout.mistaken_for("an ONNX model", path) from error
        raise OsrankError(
            f"{path} cannot be read as an ONNX model ({_one_line(error)}); "
            "download it again, or set matcher.weights to another file"
        ) from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[-200:]
