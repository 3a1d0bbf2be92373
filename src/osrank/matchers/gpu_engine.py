"""Runs PyTorch networks on a GPU. Crops travel as bytes, and are scaled there."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn

from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError
from osrank.core.records import no_garbage_collection
from osrank.matchers.network import GPU_BATCH, Engine, Preprocessing
from osrank.matchers.precision import Precision, is_close, sample_vectors
from osrank.matchers.torch_engine import checked_output

GpuPrecision = Precision | Literal["float16"]
_Step = Callable[[Tensor], Tensor]  # from pixels (N, H, W, 3) to vectors, which are on the GPU
_Result = TypeVar("_Result")

# One thread serves all networks: cuDNN's flags belong to the process, and its plans to a thread.
_launcher = ThreadPoolExecutor(1, thread_name_prefix="gpu")


def build_gpu(
    network: nn.Module, preprocessing: Preprocessing, choice: GpuPrecision, static: bool
) -> Engine:
    """`network` is in eval mode. Under `auto` it runs in float16 if that agrees with float32.

    A `static` network launches the same kernels for any pixels, so they are recorded once.
    """

    def engine(precision: str, recorded: bool) -> Engine:
        half = precision == "float16"
        layers = _launch(_with_half_weights, network) if half and static else network
        step: _Step = partial(_forward, layers, preprocessing, half, recorded)
        step = _launch(_Recorded, step, preprocessing) if recorded else step
        return Engine(preprocessing.pixels, partial(_run, step), GPU_BATCH, precision=precision)

    _launch(network.cuda)
    if choice != "auto":
        return engine(choice, static)
    wanted, fast = sample_vectors(engine("float32", False)), engine("float16", static)
    return fast if is_close(sample_vectors(fast), wanted) else engine("float32", static)


def _launch(work: Callable[..., _Result], *arguments: object) -> _Result:
    try:
        return _launcher.submit(work, *arguments).result()
    except torch.OutOfMemoryError as error:
        raise OsrankError(
            "the GPU has too little free memory for the matcher; "
            "run fewer jobs at once, or use device=cpu"
        ) from error


def _with_half_weights(network: nn.Module) -> nn.Module:
    """A copy that spares autocast the conversions that it would make for each batch."""
    network = copy.deepcopy(network)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.PReLU):
            layer.half()
    return network


def _forward(
    network: nn.Module, feed: Preprocessing, half: bool, channels_last: bool, pixels: Tensor
) -> Tensor:
    inputs = pixels.to("cuda", non_blocking=True).permute(0, 3, 1, 2)
    inputs = ((inputs if channels_last else inputs.contiguous()).float() - feed.mean) / feed.std
    # cuDNN would otherwise round float32 to TF32's ten bits.
    exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with exact, torch.autocast("cuda", torch.float16, enabled=half, cache_enabled=False):
        return checked_output(network(inputs)).float()


@cache
def _pool_keeper() -> torch.cuda.CUDAGraph:
    """A graph that keeps alive the memory that all graphs share.

    They all use the cuBLAS workspace of the first, which Lightning frees before each fit.
    """
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        torch.zeros(1, device="cuda")
    return graph


class _Recorded:
    """A step as one CUDA graph of a whole batch, so a crop has the same bits in any batch."""

    @torch.inference_mode()
    def __init__(self, step: _Step, feed: Preprocessing) -> None:
        self._step = step  # the graph reads its weights, and does not keep them alive
        shape = GPU_BATCH, feed.size, feed.width or feed.size, 3
        with no_garbage_collection():  # collecting an earlier graph would spoil the recording
            self._pixels = torch.zeros(shape, dtype=torch.uint8, device="cuda")
            step(self._pixels)  # loads the kernels
            self._graph, pool = torch.cuda.CUDAGraph(), _pool_keeper().pool()
            with torch.cuda.graph(self._graph, pool, capture_error_mode="thread_local"):
                self._vectors = step(self._pixels)

    def __call__(self, pixels: Tensor) -> Tensor:
        self._pixels[: len(pixels)].copy_(pixels, non_blocking=True)
        self._graph.replay()
        return self._vectors[: len(pixels)]  # until any graph's next replay


def _run(step: _Step, inputs: Pixels) -> Vectors:
    """The caller waits for the GPU, so that the launcher can queue the next batch meanwhile."""
    pixels = inputs.transpose(0, 2, 3, 1)
    pinned = torch.empty(pixels.shape, dtype=torch.uint8, pin_memory=True)
    pinned.numpy()[:] = pixels

    @torch.inference_mode()
    def queue() -> tuple[Tensor, torch.cuda.Event]:
        return step(pinned).to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()

    vectors, done = _launch(queue)
    done.synchronize()
    return vectors.numpy().copy()  # pinned memory is scarce
