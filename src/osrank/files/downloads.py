"""Downloads that are checked by hash before anything reads them."""

import logging
import re
import time
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest, remembered_digest
from osrank.core.terminal import progress
from osrank.files.atomic import replacing

log = logging.getLogger(__name__)

MAX_DOWNLOAD_BYTES = 4 * 2**30
_TIMEOUT_SECONDS = 60
_PAUSES = (1, 4, None)  # seconds to wait after each failed attempt


class _PassingError(OsrankError):
    """Another attempt may succeed."""


def download(url: str, sha256: str, destination: Path) -> Path:
    """Fetch `url` unless `destination` already holds it. A wrong file is never kept."""
    if destination.is_file() and file_digest(destination) == sha256:
        return destination
    for pause in _PAUSES:
        try:
            with replacing(destination, private=True) as draft:
                _fetch(url, draft)
                if file_digest(draft) != sha256:
                    raise _PassingError("it does not have the expected SHA-256")
            break
        except OsrankError as error:
            if pause is None or not isinstance(error, _PassingError):
                raise OsrankError(
                    f"cannot download {url} ({error}); fetch it and save it as {destination}"
                ) from error
            log.warning("The download failed (%s); trying again", error)
            time.sleep(pause)
    return destination


def hub_file(repo: str, filename: str, sha256: str | None = None, revision: str = "main") -> Path:
    """A file of the Hugging Face hub: from its local cache if whole there, with no connection."""
    import huggingface_hub

    for name in dict.fromkeys([revision, "main" if sha256 else revision]):
        found = huggingface_hub.try_to_load_from_cache(repo, filename, revision=name)
        if isinstance(found, str) and _is_whole(Path(found), sha256):
            return Path(found)
    failure = f"cannot fetch {filename} from the Hugging Face repository {repo}"
    log.info("Fetching %s from the Hugging Face repository %s", filename, repo)
    for afresh in (False, True):  # only the second replaces a damaged copy in the hub's cache
        try:
            path = huggingface_hub.hf_hub_download(
                repo, filename, revision=revision, force_download=afresh
            )
        except Exception as error:  # the hub's errors and its HTTP client's share no base
            raise OsrankError(f"{failure} ({_first_cause(error)})") from error
        if _is_whole(Path(path), sha256):
            return Path(path)
    raise OsrankError(f"{failure} (what arrives does not have the expected SHA-256)")


def hub_address(repo: str, filename: str, revision: str = "main") -> str:
    """Where a browser can get a file of the hub."""
    return f"https://huggingface.co/{repo}/resolve/{revision}/{filename}"


def _is_whole(path: Path, sha256: str | None) -> bool:
    """Without a hash of our own, the hub's serves: its cache names each large file by it."""
    expected = sha256 or path.resolve().name
    return not re.fullmatch("[0-9a-f]{64}", expected) or remembered_digest(path) == expected


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:120]


def _fetch(url: str, target: Path) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, target.open("wb") as file:
            size = getattr(response, "length", None) or 0  # only HTTP responses have one
            with progress("downloading", size, unit="B") as bar:
                while chunk := response.read(2**20):
                    if max(size, file.tell()) > MAX_DOWNLOAD_BYTES:
                        raise OsrankError(f"it is over {MAX_DOWNLOAD_BYTES >> 30} GiB")
                    file.write(chunk)
                    bar.update(len(chunk))
            if file.tell() < size:
                raise _PassingError("it was cut short")
    except (OSError, HTTPException, ValueError) as error:
        lasting = isinstance(error, ValueError) or getattr(error, "code", None) in (403, 404, 410)
        raise (OsrankError if lasting else _PassingError)(str(error)) from error
