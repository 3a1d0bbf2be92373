"""Tells from a checkpoint's key names which network it holds, without torch or any unpickling."""

import pickletools
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from safetensors import safe_open

from osrank.core.errors import OsrankError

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
    found = {
        kind: prefixes
        for kind, key in MARKERS.items()
        if (
            prefixes := [name.removesuffix(key) for name in names if f".{name}".endswith(f".{key}")]
        )
    }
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
