"""Arrays that follow from one state of a gallery, kept beside it until it changes."""

import logging
from contextlib import suppress
from pathlib import Path

import numpy as np

from osrank.core.errors import OsrankError
from osrank.core.hashing import file_digest
from osrank.deciders.contract import State
from osrank.files.atomic import replacing
from osrank.gallery.snapshot import Snapshot

log = logging.getLogger(__name__)


def load(snapshot: Snapshot, name: str) -> State | None:
    stem = snapshot.store.derived(snapshot.manifest, name)
    for path in stem.parent.glob(f"{stem.name}.*.npz"):
        with suppress(OSError):  # a writer may delete it at any moment
            if path.name == _sealed(stem, path).name:
                with np.load(path, allow_pickle=False) as arrays:
                    return dict(arrays)
            log.warning("The saved calibration is damaged, so the gallery is calibrated again")
    return None


def keep(snapshot: Snapshot, name: str, state: State) -> None:
    """Under the lock, or it might bring back a subject who was removed meanwhile.

    A gallery that is read-only, full or busy goes without.
    """
    stem = snapshot.store.derived(snapshot.manifest, name)
    with suppress(OsrankError), snapshot.store.writing(wait=False) as manifest:
        if manifest.state == snapshot.manifest.state:
            with replacing(stem, private=True) as draft, draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **state)
            stem.replace(_sealed(stem, stem))


def _sealed(stem: Path, content: Path) -> Path:
    """A file's name ends in its checksum."""
    return stem.with_name(f"{stem.name}.{file_digest(content)[:16]}.npz")
