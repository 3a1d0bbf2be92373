"""From a released checkpoint to its network, loaded strictly. No code in the file is ever run."""

import hashlib
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.core.options import Config
from osrank.core.parts import TARGET, instantiate
from osrank.matchers.deltas import Changes
from osrank.matchers.networks import Backbone, ir, transface
from osrank.matchers.networks.caface import Aggregator
from osrank.matchers.networks.facenet import FaceNet
from osrank.matchers.networks.mobilefacenet import MobileFaceNet
from osrank.matchers.weights import MARKERS, Layout, is_safetensors, weights_digest

StateDict = dict[str, Tensor]

_Module = TypeVar("_Module", bound=nn.Module)
_ONE_SIZE: Mapping[str, Callable[[], Backbone]] = {
    "facenet": FaceNet,
    "resnet50": ir.resnet50,
    "vgg19": ir.Vgg19,
    "mobilefacenet": MobileFaceNet,
}
_SIZED: Mapping[str, Callable[..., Backbone]] = {
    "adaface": ir.adaface,
    "arcface": ir.IResNet,
    "transface": transface.TransFace,
}
_BLOCK = re.compile(r"(body|blocks|layer\d)\.\d+\.")
# FaceNet's training classifier, and CAFace's second name for `cfc`.
_UNUSED = ("logits.", "style_maker.cfcs.")


def read_state(path: Path, layout: Layout) -> StateDict:
    """The tensors under the layout's prefix, with the prefix removed."""
    content = read_checkpoint(path)
    marker = layout.prefix + MARKERS[layout.kind]
    nested = content.values() if isinstance(content, Mapping) else ()
    holders = [item for item in (content, *nested) if isinstance(item, Mapping) and marker in item]
    if len(holders) != 1:
        raise OsrankError(
            f"{path} holds {len(holders)} sets of {layout.kind} weights where one is expected; "
            "use the released file, or save one state dict alone"
        )
    tensors = {key: value for key, value in holders[0].items() if isinstance(value, Tensor)}
    return _under(layout.prefix, tensors)


def _under(prefix: str, state: StateDict) -> StateDict:
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def read_checkpoint(path: Path) -> object:
    try:
        if is_safetensors(path):
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_inert_classes(path)):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise OsrankError(
            f"{path} cannot be read without running code from it, which osrank never does; "
            "use the released file, or save its tensors alone as safetensors"
        ) from error
    except Exception as error:  # damage shows as almost any exception
        raise OsrankError(f"{path} is damaged or incomplete; download it again") from error


def _inert_classes(path: Path) -> list[Any]:
    """Harmless classes in place of those that training left in the file, such as callbacks."""
    if not zipfile.is_zipfile(path):
        return []
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return [
        (type(name, (_InertDict if name.lower().endswith("dict") else _Inert,), {}), name)
        for name in names
    ]


class _Inert:
    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _InertDict:
    """PyTorch's safe reader puts items only into the standard dictionaries."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def build_networks(
    path: Path, layout: Layout, wanted: int | str | None, changes: Changes
) -> tuple[Backbone, Aggregator | None]:
    """The backbone of the `wanted` size and, for CAFace, its fusion network; in eval mode."""
    state, kind, aggregator = read_state(path, layout), layout.backbone, None
    if layout.kind == "caface":
        aggregator = _load_strictly(Aggregator, _under("aggregator.", state), path, "caface")
        state = _under("model.", state)
    state = merge_changes(state, changes)
    if kind in _ONE_SIZE and not aggregator:
        return _load_strictly(_ONE_SIZE[kind], state, path, kind), None
    size = _size(kind, state)
    if size is None or (aggregator and size != 101):
        raise OsrankError(
            f"{path} holds a size of {layout.kind} that osrank does not have; "
            "use a released file, or export the network to ONNX and use matcher=onnx"
        )
    if wanted and size != (101 if wanted == 100 else wanted):
        raise OsrankError(
            f"{path} holds {kind} of size {size}, not {wanted}; leave matcher.size unset"
        )
    return _load_strictly(partial(_SIZED[kind], size), state, path, kind), aggregator


def _size(kind: str, state: StateDict) -> int | str | None:
    blocks = len({found.group() for key in state if (found := _BLOCK.match(key))})
    if kind == "transface":
        shape = (len(state.get("norm.weight", ())), blocks)
        return next((size for size, known in transface.SIZES.items() if known == shape), None)
    depths = {sum(stages): depth for depth, stages in ir.STAGES.items()}
    return depths.get(blocks) if kind in _SIZED else None


def _load_strictly(make: Callable[[], _Module], state: StateDict, path: Path, kind: str) -> _Module:
    """The network starts without storage, so no value in it can be a random one."""
    with torch.device("meta"):
        network = make()
    blank = network.state_dict()
    # Files from before PyTorch 0.4.1 lack these counters, which no output depends on.
    counters = {key: torch.tensor(0) for key in blank if key.endswith("num_batches_tracked")}
    state = counters | {key: value for key, value in state.items() if not key.startswith(_UNUSED)}
    faults = {
        "missing": [key for key in blank if key not in state],
        "unexpected": [key for key in state if key not in blank],
        "misshapen": [
            key for key in blank if key in state and state[key].shape != blank[key].shape
        ],
    }
    found = [f"{len(keys)} {fault} (first {keys[0]})" for fault, keys in faults.items() if keys]
    if found:
        raise OsrankError(
            f"the tensors in {path} do not fit {kind}: {', '.join(found)}; "
            "use a released file, or export the network to ONNX and use matcher=onnx"
        )
    # Copied, so that nothing stays mapped to a file that may be overwritten.
    copies = {key: value.detach().to(blank[key].dtype, copy=True) for key, value in state.items()}
    network.load_state_dict(copies, assign=True)
    return network.eval()


def merge_changes(state: StateDict, changes: Changes) -> StateDict:
    """`state` after tuning. An adapter joins its kernel's centre, and then costs nothing to run."""
    merged = dict(state)
    for key, values in changes.items():
        if key.endswith(".adapter"):
            kernel = key.removesuffix("adapter") + "weight"
            merged[kernel] = state[kernel] + functional.pad(torch.tensor(values), (1, 1, 1, 1))
        else:
            merged[key] = torch.tensor(values)
    return merged


def own_module(config: Config, weights: Path | None) -> tuple[nn.Module, str]:
    """A user's module in eval mode, and a digest of its tensors."""
    with torch.random.fork_rng([]):  # weights that it leaves random are the same in every process
        torch.manual_seed(0)
        network = instantiate(config)
    if not isinstance(network, nn.Module):
        raise OsrankError(
            f"{config[TARGET]} gives a {type(network).__name__}; a matcher must be an nn.Module, "
            "or a subclass of osrank.matchers.Matcher"
        )
    if weights:
        weights_digest(weights := weights.expanduser(), "check the path")
        content: Any = read_checkpoint(weights)
        try:
            network.load_state_dict(content.get("state_dict", content))
        except (RuntimeError, AttributeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise OsrankError(f"{weights} does not fit {config[TARGET]}: {cause}") from error
    tensors = dict([*network.cpu().named_parameters(), *network.named_buffers()])
    return network.eval(), digest(
        {
            name: hashlib.sha256(tensor.detach().double().contiguous().numpy().data).hexdigest()
            for name, tensor in tensors.items()
        }
    )
