"""What follows from one state of a gallery, and is kept so that it is computed only once."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from osrank.core.arrays import Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest, file_digest
from osrank.deciders import State
from osrank.deciders.distortions import KINDS, distorted_pictures, distortion_directions
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.deciders.vetting import distortion_sources
from osrank.embedding import Embedder
from osrank.files.atomic import replacing
from osrank.files.images import decode_image
from osrank.gallery.segments import Snapshot, vector_bytes
from osrank.gallery.store import Blob, GalleryManifest, Store

log = logging.getLogger(__name__)

FRESH = 0.75  # distortions are learnt again once less than this share of their crops is current

UNRECOGNISABLE = "wrecks"  # the stored name of the vectors of pictures of nobody
DISTORTIONS = "distortions"  # learnt from enrolled crops, and named after them


def load_derived(snapshot: Snapshot, name: str) -> State | None:
    stem = snapshot.store.derived(snapshot.manifest, name)
    for path in stem.parent.glob(f"{stem.name}.*.npz"):
        with suppress(OSError):  # a writer may delete it at any moment
            if path.name == _checksummed(stem, path).name:
                with np.load(path, allow_pickle=False) as arrays:
                    return dict(arrays)
            log.warning("The saved calibration is damaged, so the gallery is calibrated again")
    return None


def keep_derived(snapshot: Snapshot, name: str, state: State) -> None:
    """Under the lock, or it might bring back a subject who was removed meanwhile.

    A gallery that is read-only, full or busy goes without.
    """
    stem = snapshot.store.derived(snapshot.manifest, name)
    with suppress(OsrankError), snapshot.store.writing(wait=False) as manifest:
        if manifest.state == snapshot.manifest.state:
            with replacing(stem, private=True) as draft, draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **state)
            stem.replace(_checksummed(stem, stem))


def _checksummed(stem: Path, content: Path) -> Path:
    """A file's name ends in its checksum."""
    return stem.with_name(f"{stem.name}.{file_digest(content)[:16]}.npz")


class References:
    """The vectors that damage is measured against, which a gallery keeps so as to embed them once.

    They are one network's, under names that start with `prefix`. Without it, none is made.
    """

    def __init__(
        self, snapshot: Snapshot, prefix: str, embedder: Callable[[], Embedder] | None
    ) -> None:
        self._snapshot, self._prefix, self._embedder = snapshot, prefix, embedder
        self._vectors: dict[str, Vectors] = {}
        self.unrecognisable = self._get(
            UNRECOGNISABLE, lambda embedder: unit(embedder.embed_clean(unrecognisable_pictures()))
        )
        self._sources = distortion_sources(
            (r.digest, r.subject) for r in snapshot.records if r.crop_size
        )
        self.distortions = self._get(self._subspace(), self._directions) if self._sources else None

    def written(self) -> dict[str, Blob]:
        """For the manifest."""
        store, stored = self._snapshot.store, self._snapshot.manifest.references
        return {n: stored.get(n) or store.write(vector_bytes(v)) for n, v in self._vectors.items()}

    def _get(self, name: str, make: Callable[[Embedder], Vectors]) -> Vectors | None:
        manifest, name = self._snapshot.manifest, self._prefix + name
        if name in manifest.references:
            self._vectors[name] = stored_reference(self._snapshot.store, manifest, name)
        elif self._embedder:
            self._vectors[name] = make(self._embedder())
        return self._vectors.get(name)

    def _subspace(self) -> str:
        """The name of a stored one that still serves, or else of a new one, with its crops' ids.

        It serves while those crops are held, and are most of the ones that would be chosen now.
        """
        stem, wanted = f"{DISTORTIONS}/{KINDS} kinds/", {image[:8] for image in self._sources}
        exact = stem + digest(self._sources)[:16]
        held = {record.digest[:8] for record in self._snapshot.records}
        for stored in self._snapshot.manifest.references:
            if stored.startswith(self._prefix + stem):
                name, *used = stored.removeprefix(self._prefix).split("-")
                recent = held.issuperset(used) and len(wanted & set(used)) >= FRESH * len(wanted)
                if name == exact or recent:
                    return stored.removeprefix(self._prefix)
        return "-".join([exact, *sorted(wanted)])

    def _directions(self, embedder: Embedder) -> Vectors:
        pngs = self._snapshot.crops(self._sources)
        pictures = distorted_pictures([decode_image(pngs[image]) for image in self._sources])
        return distortion_directions(embedder.embed_clean(pictures))


def stored_reference(store: Store, manifest: GalleryManifest, name: str) -> Vectors:
    content = store.read(manifest.references[name])
    return np.frombuffer(content, "<f4").reshape(-1, manifest.recipe.width)


def without_faces(manifest: GalleryManifest) -> dict[str, Blob]:
    """The references that hold no trace of anyone enrolled."""
    return {name: blob for name, blob in manifest.references.items() if DISTORTIONS not in name}
