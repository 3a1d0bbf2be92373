"""The file that holds what fine-tuning changed: safetensors, with one JSON header."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.files.atomic import write_atomically
from osrank.matchers.weights import remembered

VERSION = 2  # which adds the gate. A file without one is still written as version 1.
GATE = "osrank.gate"  # the tensor that says when to trust a distilled student
_HEADER = "osrank.tuned"
_ADVICE = "set matcher.tuned to a file that fine-tuning saved"

Changes = Mapping[str, Vectors]  # tuned tensors, by name


@dataclass(frozen=True)
class Delta:
    """A checked file of changes."""

    path: Path
    content: str  # the digest of its tensors
    base_sha256: str
    subjects: frozenset[str]
    distilled: bool

    def tensors(self) -> dict[str, Vectors]:
        tensors = safetensors.numpy.load(self.path.read_bytes())
        if _content(tensors) != self.content:
            raise OsrankError(f"{self.path} changed while it was in use; run the command again")
        return tensors


def write_delta(
    path: Path, tensors: dict[str, Vectors], base_sha256: str, mode: str, subjects: Iterable[str]
) -> None:
    """Equal changes give equal bytes. The file is private, as it was fitted to faces."""
    header = {
        "version": VERSION if GATE in tensors else 1,
        "base_sha256": base_sha256,
        "mode": mode,
        "subjects": sorted({digest(name) for name in subjects}),
    }
    header["checksum"] = digest(header, _content(tensors))
    saved = safetensors.numpy.save(tensors, {_HEADER: json.dumps(header)})
    write_atomically(path, saved, private=True)


def open_delta(path: Path, base_sha256: str) -> Delta:
    """Refuses a file that is damaged, too new, or made for other weights."""
    delta = remembered(_read, path.expanduser().absolute(), "matcher.tuned", _ADVICE)
    if delta.base_sha256 != base_sha256:
        raise OsrankError(
            f"{path} was tuned from other weights (SHA-256 {delta.base_sha256[:12]}) than "
            f"the matcher's ({base_sha256[:12]}); set matcher.weights to those, or tune again"
        )
    return delta


def _read(path: Path) -> Delta:
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()[_HEADER])
        if header["version"] > VERSION:
            raise OsrankError(f"{path} was saved by a newer osrank; upgrade osrank to use it")
        content = _content(safetensors.numpy.load_file(path))
        if header.pop("checksum") != digest(header, content):
            raise ValueError("wrong checksum")
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise OsrankError(f"{path} is damaged or holds no tuned changes; {_ADVICE}") from error
    subjects = frozenset(header["subjects"])
    return Delta(path, content, header["base_sha256"], subjects, header["mode"] == "distil")


def _content(tensors: Mapping[str, Vectors]) -> str:
    return digest(
        {
            name: (values.shape, hashlib.sha256(values.tobytes()).hexdigest())
            for name, values in tensors.items()
        }
    )
