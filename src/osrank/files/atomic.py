"""Writes that either happen whole or leave the old file alone."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from osrank.core.errors import OsrankError


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(mode=0o600 if private else 0o666)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OsrankError(
            f"cannot write {path}: {error.strerror or error}; "
            "free some space or choose a folder that you may write to"
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, content: bytes | str, *, private: bool = False) -> None:
    """Replace `path` with `content`; text is written as UTF-8."""
    with replacing(path, private=private) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
