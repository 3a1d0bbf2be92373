"""Downloads that are checked by hash before anything reads them."""

from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.core.terminal import progress
from osrank.files.atomic import replacing

MAX_DOWNLOAD_BYTES = 4 * 2**30
_TIMEOUT_SECONDS = 60


def download(url: str, sha256: str, destination: Path) -> Path:
    """Fetch `url` unless `destination` already holds it. A wrong file is never kept."""
    if destination.is_file() and file_digest(destination) == sha256:
        return destination
    with replacing(destination, private=True) as draft:
        _fetch(url, draft)
        if file_digest(draft) != sha256:
            raise OsrankError(
                f"the download from {url} does not have the expected SHA-256; "
                f"try again, or put the right file at {destination}"
            )
    return destination


def hub_file(repo: str, filename: str, sha256: str | None = None) -> Path:
    """A file of the Hugging Face hub: from its local cache if there, with no connection."""
    import huggingface_hub

    found = huggingface_hub.try_to_load_from_cache(repo, filename)
    if not isinstance(found, str):
        try:
            found = huggingface_hub.hf_hub_download(repo, filename)
        except Exception as error:  # the hub's errors and its HTTP client's share no base
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise OsrankError(
                f"cannot fetch {filename} from the Hugging Face repository {repo} ({cause[:120]})"
            ) from error
    path = Path(found)
    if sha256 and file_digest(path) != sha256:
        # The hub's cache links each name to a blob, and would only link the damaged blob again.
        raise OsrankError(
            f"{path.resolve()} does not have the expected SHA-256; delete it and try again"
        )
    return path


def _fetch(url: str, target: Path) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, target.open("wb") as file:
            size = getattr(response, "length", None) or 0  # only HTTP responses have one
            with progress("downloading", size, unit="B") as bar:
                while chunk := response.read(2**20):
                    if max(size, file.tell()) > MAX_DOWNLOAD_BYTES:
                        raise OsrankError(
                            f"{url} is over {MAX_DOWNLOAD_BYTES >> 30} GiB; check the address"
                        )
                    file.write(chunk)
                    bar.update(len(chunk))
    except (OSError, HTTPException, ValueError) as error:
        raise OsrankError(
            f"cannot download {url} ({error}); check the connection and the free disk space"
        ) from error
