"""InsightFace's verification `.bin`: a pickle, read without running anything that it names."""

import io
import pickle
import pickletools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from osrank.core.arrays import Mask
from osrank.core.errors import OsrankError
from osrank.files.discovery import require_file
from osrank.files.images import decode_image

MAX_ARCHIVE_BYTES = 4 * 2**30  # LFW's takes 0.06 GiB


@dataclass(frozen=True, slots=True)
class SwappedImage:
    """An encoded image whose red and blue were exchanged; it reads as the true one."""

    data: bytes = field(repr=False)

    def read(self) -> bytes:
        encoded = io.BytesIO()
        Image.fromarray(decode_image(self.data)[..., ::-1]).save(encoded, "BMP")
        return encoded.getvalue()

    def stamp(self) -> None:
        return None


def read_pair_archive(path: Path) -> tuple[list[bytes], Mask]:
    """The encoded images, two for each pair, and whether each pair shows one person."""
    require_file(path)
    if path.stat().st_size > MAX_ARCHIVE_BYTES:
        raise OsrankError(f"{path} is over {MAX_ARCHIVE_BYTES >> 30} GiB; give a verification set")
    data = path.read_bytes()
    try:
        _check_sizes(data)
        listed, flags = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        images = [_content(image) for image in listed]
        same = [_flag(flag) for flag in (_content(flags) if isinstance(flags, _Array) else flags)]
        if not same or len(images) != 2 * len(same):
            raise ValueError(f"it has {len(images)} images for {len(same)} pairs")
    except Exception as error:  # a damaged pickle can raise nearly anything
        cause = " ".join(str(error).split())[:120]
        raise OsrankError(
            f"{path} is not a verification set of (images, issame): {cause}; copy it again"
        ) from error
    return images, np.array(same, bool)


def _check_sizes(data: bytes) -> None:
    """The unpickler reserves whatever a length or an index claims, before it reads a byte."""
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name in ("PUT", "LONG_BINPUT", "FRAME") and int(argument or 0) > len(data):
            raise ValueError("a size in it exceeds the file's")


class _Dtype:
    """Stands in for `numpy.dtype`."""

    def __init__(self, code: str | bytes, *_flags: object) -> None:
        if code not in ("u1", "b1", b"u1", b"b1"):
            raise ValueError("it has an array that is not of bytes")

    def __setstate__(self, _state: object) -> None:
        """A byte has no byte order."""


class _Array:
    """Stands in for a NumPy array of bytes or flags, and keeps only its content."""

    def __init__(self, content: object = None, *_layout: object) -> None:
        self.content = content

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.content = state[-1]


def _latin1(text: str, _encoding: object) -> bytes:
    return text.encode("latin-1")  # how Python 3 writes bytes for Python 2


def _scalar(_dtype: _Dtype, content: bytes) -> int:
    return content[0]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            ("_codecs", "encode"): _latin1,
            ("numpy", "dtype"): _Dtype,
            ("numpy", "scalar"): _scalar,
            **{("numpy", array): _Array for array in ("ndarray", "_reconstruct", "_frombuffer")},
        }
        found = stand_ins.get((module.partition(".")[0], name))
        if found is None:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return found


def _content(value: object) -> bytes:
    content = value.content if isinstance(value, _Array) else value
    if not isinstance(content, bytes | bytearray):
        raise ValueError("an image in it is not bytes")
    return bytes(content)


def _flag(value: object) -> bool:
    if value not in (0, 1):
        raise ValueError("issame holds something other than true and false")
    return bool(value)
