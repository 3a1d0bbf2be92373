"""Weights files: finding them, and telling what they hold without torch or any unpickling."""

import pickletools
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

import yaml
from safetensors import safe_open

from osrank.core.errors import OsrankError
from osrank.core.hashing import remembered_digest
from osrank.files.downloads import hub_address, hub_file
from osrank.matchers.network import Preprocessing

# A key that only this matcher has. CAFace comes first, as it holds a whole backbone too.
MARKERS = {
    "caface": "aggregator.style_maker.cfc",
    "adaface": "body.0.res_layer.5.running_var",
    "resnet50": "body.0.res_layer.4.running_var",
    "arcface": "layer1.0.prelu.weight",
    "transface": "senet.0.weight",
    "facenet": "conv2d_1a.conv.weight",
    "vgg19": "features.50.running_var",
    "mobilefacenet": "linear7.conv.weight",
}
_MAX_OPCODES = 2_000_000  # a 101-layer network with its optimiser's state needs under 100,000
_OLD_TORCH_START = b"\x80\x02\x8a\x0a"  # files from before PyTorch 1.6 are a row of pickles

T = TypeVar("T")

MODEL_YAML = "pretrained_model/model.yaml"


@dataclass(frozen=True)
class Layout:
    """Which matcher a file holds, and what its keys start with."""

    kind: str
    prefix: str
    backbone: str  # differs from `kind` only for CAFace

    def mistaken_for(self, expected: str, path: Path) -> OsrankError:
        return OsrankError(
            f"{path} is not {expected}: it looks like {self.kind}; use matcher={self.kind}"
        )


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def recognise(path: Path) -> Layout | None:
    """The layout of a safetensors or `torch.save` file; None for anything else."""
    names = _names(path)
    found: dict[str, list[str]] = {}  # the prefixes under which each marker stands
    for kind, key in MARKERS.items():
        for name in names:
            if name == key or name.endswith(f".{key}"):
                found.setdefault(kind, []).append(name.removesuffix(key))
    if not found:
        return None
    kind, *others = found
    if len(found[kind]) > 1:
        raise OsrankError(
            f"{path} holds several networks, under {sorted(found[kind])}; save one of them alone"
        )
    return Layout(kind, found[kind][0], others[0] if kind == "caface" and others else kind)


def _names(path: Path) -> set[str]:
    try:
        if is_safetensors(path):
            with safe_open(path, "np") as tensors:
                return set(tensors.keys())
        with path.open("rb") as file:
            if file.read(4) == _OLD_TORCH_START:
                file.seek(0)  # the fourth pickle is the content, after three of header
                return {text for _ in range(4) for text in _strings(file)}
        with zipfile.ZipFile(path) as archive:
            pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
            return set(_strings(archive.open(pickles[0]))) if pickles else set()
    except Exception:  # damage shows as almost any exception
        return set()


def _strings(pickled: IO[bytes]) -> Iterator[str]:
    operations = islice(pickletools.genops(pickled), _MAX_OPCODES)
    return (argument for _, argument, _ in operations if isinstance(argument, str))


@dataclass(frozen=True)
class Release:
    """Weights that their authors publish on the Hugging Face hub."""

    repo: str
    filename: str = "model.safetensors"
    depth: int | None = None
    training_set: str = ""
    revision: str = "main"
    sha256: str | None = None

    def download(self, matcher: str, beside: Sequence[str] = ()) -> Path:
        """The weights file. Those `beside` land in the same folder."""
        try:
            for name in beside:
                hub_file(self.repo, name, None, self.revision)
            return hub_file(self.repo, self.filename, self.sha256, self.revision)
        except OsrankError as error:
            address = hub_address(self.repo, self.filename, self.revision)
            raise OsrankError(
                f"no weights for matcher={matcher}: {error}; try again, or download {address} "
                "and set matcher.weights=FILE"
            ) from error


@dataclass(frozen=True)
class Weights:
    """A matcher's weights, and how its network is fed."""

    path: Path
    sha256: str
    preprocessing: Preprocessing
    training_set: str = ""
    order_reason: str = "as it was trained"  # what settled the channel order
    extra: list[str] = field(default_factory=list)  # digests of whatever else shapes a vector

    def in_order(self, channel_order: str, reason: str) -> "Weights":
        feed = replace(self.preprocessing, channel_order=channel_order)
        return replace(self, preprocessing=feed, order_reason=reason)


def expect_layout(kind: str, path: Path, source: str) -> Layout:
    """Refuses the weights of another network than `kind`. `source` says where to get them."""
    layout = remembered(recognise, path, "matcher.weights", f"it should be {source}")
    if layout is None and path.suffix.lower() == ".onnx":
        raise OsrankError(f"{path} is not {kind} weights: it looks like ONNX; use matcher=onnx")
    if layout is None:
        raise OsrankError(
            f"{path} is damaged, incomplete or not the weights of any known matcher; "
            f"it should be {source}"
        )
    if layout.kind != kind:
        raise layout.mistaken_for(f"{kind} weights", path)
    return layout


def weights_digest(path: Path, advice: str = "put the file back") -> str:
    return remembered(remembered_digest, path, "matcher.weights", advice)


def digests_beside(path: Path) -> list[str]:
    """A large ONNX export keeps its tensors beside the model, in NAME.data or NAME_data."""
    beside = (path.with_name(path.name + end) for end in (".data", "_data"))
    return [weights_digest(each) for each in beside if each.exists()]


def remembered(read: Callable[[Path], T], path: Path, setting: str, advice: str) -> T:
    """`read(path)`, done once in a process for as long as the file's size and time stay."""
    try:
        status = path.stat()
        result: T = _read_once(read, path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise OsrankError(f"cannot read {setting}={path}: {error.strerror}; {advice}") from error
    return result


@cache
def _read_once(read: Callable[[Path], Any], path: Path, size: int, modified: int) -> Any:
    return read(path)


def cvlface_order(path: Path) -> tuple[str, str]:
    """The channel order of CVLface's weights at `path`, and the reason for it."""
    places = (path.parent / MODEL_YAML, path.with_name("model.yaml"))
    description = next(filter(Path.is_file, places), None)
    if description is None:
        return "RGB", "CVLface's usual order, as no model.yaml lies with the weights"
    with suppress(OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        order = str(yaml.safe_load(description.read_text("utf-8-sig"))["color_space"]).upper()
        if order in ("RGB", "BGR"):
            return order, f"from {description}"
    raise OsrankError(
        f"{description} gives no color_space of RGB or BGR; set matcher.channel_order"
    )
