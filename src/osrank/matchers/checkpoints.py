"""Reads the tensors of a released checkpoint. No code in the file is ever run."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from osrank.core.errors import OsrankError
from osrank.matchers.layouts import MARKERS, Layout, is_safetensors

State = dict[str, Tensor]


def read_state(path: Path, layout: Layout) -> State:
    """The tensors under the layout's prefix, with the prefix removed."""
    content = _read(path)
    marker = layout.prefix + MARKERS[layout.kind]
    nested = content.values() if isinstance(content, Mapping) else ()
    holders = [item for item in (content, *nested) if isinstance(item, Mapping) and marker in item]
    if len(holders) != 1:
        raise OsrankError(
            f"{path} holds {len(holders)} sets of {layout.kind} weights where one is expected; "
            "use the released file, or save one state dict alone"
        )
    tensors = {key: value for key, value in holders[0].items() if isinstance(value, Tensor)}
    return under(layout.prefix, tensors)


def under(prefix: str, state: State) -> State:
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def _read(path: Path) -> object:
    try:
        if is_safetensors(path):
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_stand_ins(path)):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise OsrankError(
            f"{path} cannot be read without running code from it, which osrank never does; "
            "use the released file, or save its tensors alone as safetensors"
        ) from error
    except Exception as error:  # damage shows as almost any exception
        raise OsrankError(f"{path} is damaged or incomplete; download it again") from error


def _stand_ins(path: Path) -> list[Any]:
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
