"""Results that are slow to make, kept as one file each in the cache folder."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from osrank.core.errors import OsrankError
from osrank.core.hardware import cache_folder
from osrank.core.hashing import digest
from osrank.files.atomic import write_atomically


def kept(topic: str, key: object, make: Callable[[], bytes]) -> bytes:
    """`make()`, unless an undamaged result is there for this `key`, which is JSON-like."""
    path = cache_folder() / "models" / f"{topic}-{digest(key)[:32]}"
    with suppress(OSError), path.open("rb", buffering=0) as file:
        checksum, content = file.read(4), file.read()
        if content and checksum == _checksum(content):
            return content
    content = make()
    with suppress(OSError, OsrankError):  # a read-only cache costs only time
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, _checksum(content) + content, private=True)
    return content


def noted(topic: str, key: object, make: Callable[[], Any]) -> Any:
    """The same for a JSON-like result."""
    return json.loads(kept(topic, key, lambda: json.dumps(make()).encode()))


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
