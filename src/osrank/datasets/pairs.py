"""Pairs of faces for 1:1 verification: LFW's `pairs.txt`, or InsightFace's `.bin`."""

import io
import pickle
import pickletools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from osrank.core.arrays import Ints, Mask
from osrank.core.errors import OsrankError
from osrank.core.records import Sample
from osrank.datasets.lfw import Lfw
from osrank.files.cells import plain_id
from osrank.files.discovery import require_file, without_extension
from osrank.files.images import BytesImage, decode_image
from osrank.files.names import as_key, base_name
from osrank.files.rows import Row, read_plain_rows

FOLDS = 10  # where the file does not say

MAX_ARCHIVE_BYTES = 4 * 2**30  # LFW's takes 0.06 GiB


@dataclass(frozen=True)
class Pairs:
    """Pair i is `samples[left[i]]` and `samples[right[i]]`, in fold `folds[i]`."""

    samples: list[Sample]
    left: Ints
    right: Ints
    same: Mask
    folds: Ints
    aligned: bool  # the images are ready crops


def read_pairs(path: Path, root: Path | None = None, swap_channels: bool = False) -> Pairs:
    """`root` holds the photos of a `pairs.txt`, and is the list's own folder by default.

    `swap_channels` is for a `.bin` whose images were written with red and blue exchanged.
    """
    if path.suffix.lower() == ".bin":
        return _read_bin(path, swap_channels)
    if swap_channels:
        raise OsrankError(f"channels can be swapped in a .bin file only, and {path} is a list")
    return _read_list(path, root or path.parent)


def _read_bin(path: Path, swap_channels: bool) -> Pairs:
    images, same = read_pair_archive(path)
    rows: dict[bytes, int] = {}  # most photos are in several pairs, and need embedding once
    indices = np.array([rows.setdefault(image, len(rows)) for image in images], np.int64)
    source = SwappedImage if swap_channels else BytesImage
    samples = [Sample(f"{path.name}/{row + 1}", "", source(data)) for data, row in rows.items()]
    folds = np.arange(len(same), dtype=np.int64) * FOLDS // len(same)
    return Pairs(samples, indices[0::2], indices[1::2], same, folds, aligned=True)


def _read_list(path: Path, root: Path) -> Pairs:
    header, rows = _split_header(path)
    photos = {_photo_id(sample): sample for sample in Lfw(root=root).listed().samples}
    used: dict[tuple[str, str], int] = {}
    pairs = []
    for line, cells in rows:
        if len(cells) not in (3, 4):
            raise OsrankError(
                f"{path}, line {line} is neither 'name 1 2' nor 'name 1 name 2'; correct it"
            )
        names = [cells[0], cells[0] if len(cells) == 3 else cells[2]]
        ids = [(as_key(n), plain_id(i)) for n, i in zip(names, (cells[1], cells[-1]), strict=True)]
        for name, number in ids:
            if (name, number) not in photos:
                raise OsrankError(
                    f"{path}, line {line}: {root} has no photo {number} of {name}; "
                    "give the folder that holds all of the list's photos"
                )
        pairs.append([used.setdefault(id_, len(used)) for id_ in ids])
    left, right = np.array(pairs, np.int64).T
    same = np.array([len(cells) == 3 for _, cells in rows])
    folds = _folds(path, header, same)
    return Pairs([photos[id_] for id_ in used], left, right, same, folds, aligned=False)


def _split_header(path: Path) -> tuple[list[int], list[Row]]:
    """The header's numbers, and the rows below it; any title above it is passed over."""
    rows = list(read_plain_rows(path))
    header: list[int] = []
    for index, (_, cells) in enumerate(rows):
        numbers = [plain_id(word) for cell in cells for word in cell.split()]
        if len(numbers) <= 2 and all(n.isdecimal() and len(n) < 10 for n in numbers):
            header, rows = [int(number) for number in numbers], rows[index + 1 :]
            break
    if not rows:
        raise OsrankError(f"{path} lists no pairs; give LFW's pairs.txt or an InsightFace .bin")
    return header, rows


def _folds(path: Path, header: list[int], same: Mask) -> Ints:
    expected = 2 * int(np.prod(header))
    if header and len(same) != expected:
        raise OsrankError(
            f"{path} has {len(same):,} pairs where its header promises {expected:,}; "
            "copy the whole file, or correct the header"
        )
    if len(header) == 2 and header[0] > 1:
        return np.arange(len(same), dtype=np.int64) // (2 * header[1])
    folds = np.empty(len(same), np.int64)  # all mated pairs may come first, so deal each kind out
    for kind in (same, ~same):
        folds[kind] = np.arange(kind.sum()) * FOLDS // max(kind.sum(), 1)
    return folds


def _photo_id(sample: Sample) -> tuple[str, str]:
    return sample.subject, plain_id(without_extension(base_name(sample.key)).rpartition("_")[2])


class SwappedImage(BytesImage):
    """An encoded image whose red and blue were exchanged; it reads as the true one."""

    def read(self) -> bytes:
        encoded = io.BytesIO()
        Image.fromarray(decode_image(self.data)[..., ::-1]).save(encoded, "BMP")
        return encoded.getvalue()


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
        harmless = {
            ("_codecs", "encode"): _latin1,
            ("numpy", "dtype"): _Dtype,
            ("numpy", "scalar"): _scalar,
            **{("numpy", array): _Array for array in ("ndarray", "_reconstruct", "_frombuffer")},
        }
        found = harmless.get((module.partition(".")[0], name))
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
