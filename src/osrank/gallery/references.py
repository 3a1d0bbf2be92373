"""The vectors that damage is measured against, which a gallery keeps so as to embed them once."""

from collections.abc import Callable

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.hashing import digest
from osrank.deciders.distortions import FACES, distorted_pictures, distortion_directions
from osrank.deciders.stand_ins import occurrence
from osrank.deciders.wrecks import wreck_vectors
from osrank.embeddings.extraction import without_style
from osrank.files.images import decode_image
from osrank.gallery.manifest import Blob, Manifest
from osrank.gallery.segments import vector_bytes
from osrank.gallery.snapshot import Snapshot
from osrank.matchers.contract import Matcher

WRECKS = "wrecks"  # of pictures of nobody
DISTORTIONS = "distortions"  # learnt from enrolled crops, and named after them


class References:
    """One network's, whose stored names start with `prefix`. Without it, only stored ones count."""

    def __init__(
        self, snapshot: Snapshot, prefix: str, matcher: Callable[[], Matcher] | None
    ) -> None:
        self._snapshot, self._prefix, self._matcher = snapshot, prefix, matcher
        self._vectors: dict[str, Vectors] = {}
        self.wrecks = self._get(WRECKS, wreck_vectors)
        self._sources = _sources(snapshot)
        name = f"{DISTORTIONS}/{digest(self._sources)[:16]}"
        self.distortions = self._get(name, self._directions) if self._sources else None

    def written(self) -> dict[str, Blob]:
        """For the manifest."""
        store, stored = self._snapshot.store, self._snapshot.manifest.references
        return {n: stored.get(n) or store.write(vector_bytes(v)) for n, v in self._vectors.items()}

    def _get(self, name: str, make: Callable[[Matcher], Vectors]) -> Vectors | None:
        manifest, name = self._snapshot.manifest, self._prefix + name
        if blob := manifest.references.get(name):
            content = self._snapshot.store.read(blob)
            self._vectors[name] = np.frombuffer(content, "<f4").reshape(-1, manifest.recipe.width)
        elif self._matcher:
            self._vectors[name] = make(self._matcher())
        return self._vectors.get(name)

    def _directions(self, matcher: Matcher) -> Vectors:
        pngs = self._snapshot.crops(self._sources)
        pictures = distorted_pictures([decode_image(pngs[image]) for image in self._sources])
        return distortion_directions(without_style(matcher.embed(pictures), matcher.info))


def without_faces(manifest: Manifest) -> dict[str, Blob]:
    """The references that hold no trace of anyone enrolled."""
    return {name: blob for name, blob in manifest.references.items() if DISTORTIONS not in name}


def _sources(snapshot: Snapshot) -> list[str]:
    """The images with the lowest digests, taking turns between subjects. They seldom change."""
    held = sorted((each.digest, each.subject) for each in snapshot.records if each.crop_size)
    turns = occurrence(np.unique([subject for _, subject in held], return_inverse=True)[1])
    return [held[row][0] for row in np.argsort(turns, kind="stable")[:FACES]]
