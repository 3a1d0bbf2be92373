"""Digests and seeds that are the same on every machine."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


def digest(*parts: object) -> str:
    """SHA-256 of JSON-like values; paths and dates count as their text."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def derive_seed(*parts: str | int) -> int:
    """A 63-bit number that depends only on `parts`: the run's seed, a purpose, perhaps a key."""
    text = "\0".join(map(str, parts)).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.sha256(text).digest()[:8], "big") >> 1


def generator(*parts: str | int) -> "np.random.Generator":
    """A random stream of its own for each `parts`."""
    import numpy as np  # not before, so that a wrong setting is refused without it

    return np.random.default_rng(derive_seed(*parts))
