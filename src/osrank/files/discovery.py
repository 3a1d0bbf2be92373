"""Finding files in folders as people really have them."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import Drop
from osrank.files.names import as_key, natural, suffix

UNREADABLE_FOLDER = "folder cannot be read"
BROKEN_LINK = "broken link"
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".pgm", ".ppm", ".pnm", ".jp2", ".heic", ".heif", ".hif"}
)
_MAX_DEPTH = 200  # folders in a path that a table names
# Bins, snapshots, thumbnails and lock files of Windows, macOS, Office and file servers.
_LITTER = re.compile(
    r"(\.|~\$|@gmt-\d|@__thumb).*"
    r"|[#@$~_]+(recycled?|recycle[ ._]?bin|trash(box)?|(recently-)?snapshots?|snapsht|macosx)"
    r"|@(eadir|tmp|sharebin|sharesnap|syno\w*|transcode|thumbnails?)"
    r"|recycler|recycled|recycle[ ._]?bin|trash|trashbox|network trash folder|temporary items"
    r"|system volume information|dfsrprivate|lost\+found|found\.\d{3}|thumbs\.db|desktop\.ini",
    re.IGNORECASE | re.DOTALL,
)


def find_images(root: Path) -> tuple[list[Path], list[Drop]]:
    """Every image under `root` in natural order, and everything else that lies there."""
    names, drops = list_files(root)
    names.sort(key=lambda name: natural(as_key(name)))
    return [root / name for name in names], drops


def list_files(
    root: Path, suffixes: Collection[str] = IMAGE_SUFFIXES
) -> tuple[list[str], list[Drop]]:
    """The files of these kinds, relative to `root` and in no set order, and what was skipped."""
    require_folder(root)
    drops: list[Drop] = []
    names = list(_walk(str(root), "", suffixes, drops, frozenset()))
    return names, sorted(drops, key=lambda drop: drop.name)


def require_folder(path: Path) -> None:
    if not path.is_dir():
        problem = "is a file, not a folder" if path.exists() else "does not exist"
        raise OsrankError(f"{path} {problem}; check the path")


def require_file(path: Path) -> None:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise OsrankError(f"{path} {problem}; check the path")


def is_litter(name: str) -> bool:
    """Whether an operating system or a file server, not a person, put this in the folder."""
    return _LITTER.fullmatch(name) is not None


def without_extension(key: str) -> str:
    """The key without an image's or a vector's extension; other dots are part of the name."""
    extension = suffix(key)
    return key[: -len(extension)] if extension in IMAGE_SUFFIXES or extension == ".npy" else key


def _walk(
    folder: str,
    prefix: str,
    suffixes: Collection[str],
    drops: list[Drop],
    above: frozenset[tuple[int, int]],
) -> Iterator[str]:
    def skip(name: str, reason: str) -> None:
        drops.append(Drop("file", as_key(name), reason))

    try:
        status = os.stat(folder)  # noqa: PTH116
        entries = list(os.scandir(folder))
    except OSError:
        return skip(prefix, UNREADABLE_FOLDER)
    identity = (status.st_dev, status.st_ino)
    if identity in above:
        return skip(prefix, "link to a folder above it")
    if prefix and not entries:
        return skip(prefix, "empty folder")
    for entry in entries:
        name = prefix + entry.name
        if is_litter(entry.name):
            skip(name, "hidden or system file")
        elif entry.is_symlink() and not Path(entry.path).exists():
            skip(name, BROKEN_LINK)
        elif entry.is_dir():
            yield from _walk(entry.path, f"{name}/", suffixes, drops, above | {identity})
        elif entry.is_file() and suffix(entry.name) in suffixes:
            yield name
        else:
            skip(name, "another kind of file")
    return None


def _caseless(name: str) -> str:
    return f"/{as_key(name).casefold()}"  # the slash keeps it apart from every exact name


class FileLocator:
    """Finds the files that a table names, whatever their letter case or Unicode form.

    Each folder is listed once, which is far cheaper than asking about each file.
    """

    def __init__(self) -> None:
        self._folders: dict[str, str | None] = {}
        self._listings: dict[str, dict[str, str | None]] = {}

    def locate(self, path: str) -> str | None:
        """An absolute path with forward slashes as the disk spells it; None if it is not there."""
        parent, slash, name = path.rpartition("/")
        if not slash:
            return path  # the root, or a drive
        if parent not in self._folders:
            if parent.count("/") > _MAX_DEPTH:
                return None
            exact = os.path.isdir(f"{parent}/")  # noqa: PTH112
            self._folders[parent] = parent if exact else self.locate(parent)
        folder = self._folders[parent]
        if folder is None:
            return None
        listing = self._listing(folder)
        found = listing.get(name) or listing.get(_caseless(name))
        return f"{folder}/{found}" if found else None

    def _listing(self, folder: str) -> dict[str, str | None]:
        if folder not in self._listings:
            try:
                names = os.listdir(f"{folder}/")  # noqa: PTH208
            except (OSError, ValueError):
                names = []
            listing: dict[str, str | None] = {"..": ".."}
            for name in names:
                caseless = _caseless(name)
                listing[caseless] = (
                    None if caseless in listing else name
                )  # two fit, so neither does
            listing.update((as_key(name), name) for name in names)
            listing.update((name, name) for name in names)
            self._listings[folder] = listing
        return self._listings[folder]
