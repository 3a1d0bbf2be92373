"""Results that are slow to make, kept as one file each in the cache folder."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from osrank.core.errors import OsrankError
from osrank.core.hardware import cache_folder
from osrank.core.hashing import digest
from osrank.files.atomic import write_atomically


def kept(topic: str, key: object, make: Callable[[], bytes]) -> NDArray[np.uint8]:
    """The bytes of `make()`, unless an undamaged result is there for this JSON-like `key`."""
    path = cache_folder() / "models" / f"{topic}-{digest(key)[:32]}"
    with suppress(OSError), path.open("rb", buffering=0) as file:
        checksum, content = file.read(4), np.fromfile(file, np.uint8)
        if content.size and checksum == _checksum(content.data):
            return content
    made = make()
    with suppress(OSError, OsrankError):  # a read-only cache costs only time
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, _checksum(made) + made, private=True)
    return np.frombuffer(made, np.uint8).copy()


def noted(topic: str, key: object, make: Callable[[], Any]) -> Any:
    """The same for a JSON-like result."""
    return json.loads(kept(topic, key, lambda: json.dumps(make()).encode()).tobytes())


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
