"""Labeled Faces in the Wild: a copy on disk, or the archive fetched into the cache."""

import shutil
import tarfile
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from osrank.core.errors import OsrankError
from osrank.core.hardware import cache_folder
from osrank.core.parts import IN_CONF
from osrank.core.records import Dataset
from osrank.datasets.photos import Photos, read_folders, with_groups
from osrank.files.downloads import download

MAX_UNPACKED_BYTES = 8 * 2**30  # LFW takes 0.2 GiB
_ARCHIVE_FOLDERS = ("lfw", "lfw_funneled", "lfw-deepfunneled")


class Lfw(Photos):
    kind: str = "lfw"
    root: Path | None = IN_CONF
    groups: Path | None = IN_CONF
    url: str = IN_CONF
    sha256: str = Field(default=IN_CONF, pattern="^[0-9a-f]{64}$")

    def listed(self) -> Dataset:
        """A folder for each subject or one flat folder: either way the file names say who it is."""
        root = self.root or _fetched(self.url, self.sha256)
        folder = next((root / name for name in _ARCHIVE_FOLDERS if (root / name).is_dir()), root)
        return with_groups(read_folders(folder, self.label, "last_underscore"), self.groups)


def _fetched(url: str, sha256: str) -> Path:
    """The unpacked archive. It gets its final name only once it is whole."""
    folder = cache_folder() / "datasets" / f"lfw-{sha256[:16]}"
    if folder.is_dir():
        return folder
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            try:
                archive = download(url, sha256, folder.with_suffix(".tgz"))
            except OsrankError as error:
                raise OsrankError(f"{error}, or name your copy with dataset.root=DIR") from error
            draft = folder.with_suffix(".partial")
            shutil.rmtree(draft, ignore_errors=True)
            try:
                _unpack(archive, draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            archive.unlink()
    return folder


def _unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(mode=0o700)
    size = 0
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                size += member.size
                if size > MAX_UNPACKED_BYTES:
                    raise tarfile.TarError(f"it holds over {MAX_UNPACKED_BYTES >> 30} GiB")
                if not (member.isfile() or member.isdir()):
                    raise tarfile.TarError(f"{member.name!r} is not a plain file")
                tar.extract(member, folder, filter="data")  # refuses paths that leave the folder
    except (tarfile.TarError, EOFError) as error:
        cause = str(error).splitlines()[0]
        raise OsrankError(f"cannot unpack {archive}: {cause}; check dataset.url") from error
