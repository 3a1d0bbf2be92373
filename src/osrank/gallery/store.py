"""A gallery's folder: checked reads, and writes that happen whole or not at all.

A writer takes the lock, adds files to `data/`, replaces the manifest, and then deletes every file
that the manifest does not name. A reader takes no lock, and starts again if a file has gone.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.core.options import Config
from osrank.core.parts import Settings
from osrank.files.atomic import write_atomically

FORMAT = 2  # format 1 lacks the lengths and the references, and opens as it is
TUNED = "tuned/"  # starts the names of the vector columns that the tuned matcher made
LENGTHS = "lengths"  # the column of the vectors' lengths before they were normalised
MAPS = "crop/maps"  # the column of each crop's `crop_map`, which a segment may lack

log = logging.getLogger(__name__)

MANIFEST = "gallery.json"
LOCK = "gallery.lock"
DRAFTS = ".*.partial"  # what an atomic write leaves when it is killed


class Blob(Settings):
    """A file in `data/`, named by the digest of its content and never changed."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    size: int


class Segment(Settings):
    """A run of images, with one file for each column."""

    count: int
    records: Blob
    crops: Blob
    vectors: dict[str, Blob]

    @property
    def blobs(self) -> list[Blob]:
        return [self.records, self.crops, *self.vectors.values()]

    @property
    def size(self) -> int:
        return sum(blob.size for blob in self.blobs)

    def with_vectors(self, vectors: dict[str, Blob]) -> "Segment":
        return self.model_copy(update={"vectors": vectors})


class EmbedderSpec(Settings):
    """How the gallery's vectors are made. The first enrolment fixes it."""

    # Parts are kept as plain settings under a `kind`, so that reading a gallery imports no code.
    matcher: Config
    matcher_fingerprint: str = ""
    weights_sha256: str = ""
    tuned_on: tuple[str, ...] = ()  # digests of the names that a matcher which came tuned has seen
    align: Config | None = None  # None for saved vectors
    align_fingerprint: str = ""
    conditions: dict[str, Config]  # the original, then the degraded copies
    width: int


class TuningRecord(Settings):
    """What `tune` changed in the matcher, and whom it saw."""

    delta: Blob
    mode: str
    subjects: tuple[str, ...]


class GalleryManifest(Settings):
    recipe: EmbedderSpec
    tuning: TuningRecord | None = None
    segments: tuple[Segment, ...] = ()
    references: dict[str, Blob] = Field(default_factory=dict)  # see `derived.References`
    settings: Config = Field(default_factory=dict)  # of its deciders, such as {"nac.k": 32}

    @cached_property
    def state(self) -> str:
        """Changes whenever an answer may."""
        return digest(sorted(blob.sha256 for blob in self.blobs()))[:16]

    def blobs(self) -> Iterator[Blob]:
        for segment in self.segments:
            yield from segment.blobs
        if self.tuning:
            yield self.tuning.delta
        yield from self.references.values()

    def column(self, name: str) -> str:
        """The stored name of what the matcher in use made."""
        return TUNED + name if self.tuning else name

    def changed(self, **fields: object) -> "GalleryManifest":
        """Unlike `model_copy`, this leaves the cached `state` behind."""
        return GalleryManifest.model_validate(dict(self) | fields)


class DamagedError(OsrankError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(
            f"the gallery is damaged: {path} {fault}; restore the folder from a backup, "
            "or enrol again into a new one"
        )


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._data = folder / "data"
        self._derived = folder / "derived"
        self._parsed: tuple[tuple[int, bytes], GalleryManifest] | None = None

    def exists(self) -> bool:
        return (self.folder / MANIFEST).exists()

    def manifest(self) -> GalleryManifest:
        """The latest commit: the very same object, until there has been another."""
        path = self.folder / MANIFEST
        try:
            written, text = path.stat().st_mtime_ns, path.read_bytes()
        except (FileNotFoundError, NotADirectoryError) as error:
            if any(self._data.glob("[0-9a-f]" * 64)):
                raise DamagedError(path, "is missing") from error
            raise OsrankError(
                f"there is no gallery at {self.folder}; make one with 'osrank enrol GALLERY SOURCE'"
            ) from error
        except OSError as error:
            raise OsrankError(f"cannot read {path}: {error.strerror}; ask its owner") from error
        if self._parsed is None or self._parsed[0] != (written, text):
            self._parsed = (written, text), _parse(path, text)
        return self._parsed[1]

    def path(self, blob: Blob) -> Path:
        return self._data / blob.sha256

    def read(self, blob: Blob) -> bytes:
        self.check_size(blob)
        with self._reading(blob) as path:
            content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != blob.sha256:
            raise DamagedError(path, "does not match its checksum")
        return content

    def check_size(self, blob: Blob) -> None:
        with self._reading(blob) as path:
            if path.stat().st_size != blob.size:
                raise DamagedError(path, "has the wrong size")

    def write(self, content: bytes) -> Blob:
        """Add a file, which lasts only if the next commit names it."""
        blob = Blob(sha256=hashlib.sha256(content).hexdigest(), size=len(content))
        self._data.mkdir(mode=0o700, exist_ok=True)
        write_atomically(self.path(blob), content, private=True)
        return blob

    def derived(self, manifest: GalleryManifest, name: str) -> Path:
        """A place for what follows from this state. Any change to the gallery deletes it."""
        return self._derived / f"{manifest.state}-{name}"

    def receipt(self, request: object) -> Path:
        """A place for a removal's outcome, which is deleted once all its files have been."""
        return self.folder / f".removal-{digest(request)[:16]}.partial"

    def stored_format(self) -> int:
        return int(json.loads((self.folder / MANIFEST).read_bytes())["format"])

    def commit(self, manifest: GalleryManifest) -> None:
        content = manifest.model_dump(mode="json")
        document = {"format": FORMAT, "checksum": digest(content), "content": content}
        _sync(self._data)
        write_atomically(self.folder / MANIFEST, json.dumps(document, indent=1), private=True)
        _sync(self.folder)

    @contextmanager
    def writing(
        self, *, first: GalleryManifest | None = None, wait: bool = True
    ) -> Iterator[GalleryManifest]:
        """Hold the lock, and yield the manifest to build on: `first`, if the gallery is new."""
        try:
            if first and not self.exists():
                self._claim_folder()
            else:
                self.manifest()
            with self._locked(wait):
                if first and not self.exists():
                    self.commit(first)
                self._derived.mkdir(mode=0o700, exist_ok=True)
                self._delete_stale()
                try:
                    yield self.manifest()
                finally:
                    self._delete_stale()
        except OSError as error:
            raise OsrankError(
                f"cannot change the gallery {self.folder}: {error.strerror or error}; "
                "free some space, or use a folder that you may write to"
            ) from error

    def _claim_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        others = [p for p in self.folder.iterdir() if p.name != LOCK and not p.match(DRAFTS)]
        if others and not self.exists():
            raise OsrankError(
                f"{self.folder} is not empty and has no {MANIFEST}; "
                "name a gallery, or a new folder, before the photos"
            )
        self.folder.chmod(0o700)

    @contextmanager
    def _locked(self, wait: bool) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / LOCK, mode=0o600)
        try:
            lock.acquire(timeout=2 if wait else 0)
        except Timeout as error:
            if not wait:
                raise OsrankError(f"{self.folder} is being changed; try again") from error
            log.info("Waiting for another process to finish with %s", self.folder)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _delete_stale(self) -> None:
        """Delete all that the last commit does not need. This is what erases a subject."""
        manifest = self.manifest()
        needed = {blob.sha256 for blob in manifest.blobs()}
        stale = [
            *(path for path in self._data.glob("*") if path.name not in needed),
            *(path for path in self._derived.glob("*") if not path.match(f"{manifest.state}-*")),
            *self.folder.glob(DRAFTS),  # last, since a receipt says that erasing is unfinished
        ]
        for path in stale:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    @contextmanager
    def _reading(self, blob: Blob) -> Iterator[Path]:
        try:
            yield self.path(blob)
        except OSError as error:
            raise DamagedError(self.path(blob), f"cannot be read ({error.strerror})") from error


def _parse(path: Path, text: bytes) -> GalleryManifest:
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise OsrankError(
                f"{path.parent} is in gallery format {document['format']}, newer than the "
                f"{FORMAT} that this osrank reads; upgrade osrank"
            )
        if document["format"] < 1 or document["checksum"] != digest(document["content"]):
            raise DamagedError(path, "does not match its checksum")
        return GalleryManifest.model_validate(document["content"])
    except (ValueError, LookupError, TypeError) as error:
        raise DamagedError(path, "cannot be understood") from error


def _sync(folder: Path) -> None:
    """Make the folder's entries survive a power cut."""
    if os.name == "posix" and folder.is_dir():
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
