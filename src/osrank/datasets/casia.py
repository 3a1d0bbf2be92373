"""CASIA-WebFace, as folders or in MXNet's RecordIO, in which InsightFace ships it."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.photos import Photos, read_folders
from osrank.datasets.samples import arrange
from osrank.files.images import file_stamp
from osrank.files.rows import read_plain_rows

MAX_RECORD_BYTES = 64 * 2**20  # a face crop takes under 100 kB

_MAGIC = struct.pack("<I", 0xCED7230A)
_FRAME = struct.Struct("<4sI")  # the magic, then three bits of kind and 29 of length
_HEADER = struct.Struct("<IfQQ")  # the number of extra labels, a label, two ids
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


class Casia(Photos):
    kind: str = "casia"
    root: Path

    def listed(self) -> Dataset:
        records = self.root if self.root.suffix == ".rec" else self.root / "train.rec"
        if records.is_file():
            return read_recordio(records, self.label)
        return read_folders(self.root, self.label)


@dataclass(frozen=True, slots=True)
class RecordImage:
    """The image in the record at `offset`."""

    path: str
    offset: int

    def read(self) -> bytes:
        try:
            with Path(self.path).open("rb") as file:
                return read_record(file, self.offset)[1]
        except OSError as error:
            raise UnusableImageError("file cannot be read", f"{self.path}: {error}") from error

    def stamp(self) -> str | None:
        stamp = file_stamp(self.path)
        return stamp and f"{stamp}@{self.offset}"


def read_recordio(path: Path, name: str) -> Dataset:
    """The aligned crops of a `.rec` file, which needs its `.idx` beside it."""
    offsets = _read_index(path.with_suffix(".idx"))
    location = str(path.absolute())
    samples, drops = [], []
    with path.open("rb") as file:
        keys = _image_keys(file, offsets)
        for key in sorted(keys, key=offsets.__getitem__):
            try:
                subject = _subject(*read_record(file, offsets[key]))
            except UnusableImageError as error:
                drops.append(Drop("image", f"record {key}", error.reason))
            else:
                image = RecordImage(location, offsets[key])
                samples.append(Sample(f"{subject}/{key}", subject, image))
    if not samples:
        raise OsrankError(f"{path} holds no readable image; check that its .idx belongs to it")
    note = "There are no dates: a subject's most recent image is its last record."
    return Dataset(name, arrange(samples)[0], drops, [note], aligned=True)


def read_record(file: BinaryIO, offset: int) -> tuple[tuple[float, ...], bytes]:
    """A record's first two labels, and its body. Raises UnusableImageError."""
    payload = _payload(file, offset)
    if len(payload) < _HEADER.size:
        raise UnusableImageError("damaged record")
    extra, label, _, _ = _HEADER.unpack_from(payload)
    start = _HEADER.size + 4 * extra
    if start > len(payload):
        raise UnusableImageError("damaged record")
    labels = struct.unpack_from(f"<{min(extra, 2)}f", payload, _HEADER.size) or (label,)
    return labels, payload[start:]


def _payload(file: BinaryIO, offset: int) -> bytes:
    """The writer splits a payload wherever it holds the magic, and leaves the magic out."""
    file.seek(offset)
    parts: list[bytes] = []
    total = 0
    while True:
        magic, word = _FRAME.unpack(_exactly(file, _FRAME.size))
        kind, length = word >> 29, word & (2**29 - 1)
        if magic != _MAGIC or kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            raise UnusableImageError("damaged record")
        total += length + len(_MAGIC)
        if total > MAX_RECORD_BYTES:
            raise UnusableImageError(f"record over {MAX_RECORD_BYTES >> 20} MiB")
        parts.append(_exactly(file, length))
        if kind in (_WHOLE, _LAST):
            return _MAGIC.join(parts)
        file.read(-length % 4)


def _exactly(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise UnusableImageError("truncated record")
    return data


def _image_keys(file: BinaryIO, offsets: dict[int, int]) -> list[int]:
    """In the indexed form key 0 has no body, and its first label is where the images end."""
    try:
        labels, body = read_record(file, offsets[0])
    except (KeyError, UnusableImageError):
        return list(offsets)  # the subjects' records, if there are any, are dropped as empty
    return list(offsets) if body else [key for key in offsets if 0 < key < labels[0]]


def _subject(labels: tuple[float, ...], body: bytes) -> str:
    if not body:
        raise UnusableImageError("record without an image")
    if not labels[0].is_integer() or labels[0] < 0:
        raise UnusableImageError("record without a subject")
    return str(int(labels[0]))


def _read_index(path: Path) -> dict[int, int]:
    offsets = {}
    for line, cells in read_plain_rows(path):
        if len(cells) != 2 or not all(cell.isdecimal() and len(cell) < 16 for cell in cells):
            raise OsrankError(
                f"{path}, line {line} is not a key and an offset; copy the file again"
            )
        offsets[int(cells[0])] = int(cells[1])
    return offsets
