"""What follows from one state of a gallery, and is kept so that it is computed only once."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from osrank.core.arrays import Vectors, lengths_of, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import in_threads
from osrank.core.hashing import digest, file_digest
from osrank.deciders import State
from osrank.deciders.distortions import distorted_pictures, distortion_directions
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.deciders.vetting import distortion_sources
from osrank.embedding import Embedder
from osrank.files.atomic import replacing
from osrank.files.images import decode_image
from osrank.gallery.segments import Snapshot, read_crops, read_records, read_vectors, vector_bytes
from osrank.gallery.store import LENGTHS, Blob, GalleryManifest, Segment, Store

log = logging.getLogger(__name__)

MOST_MEASURED = 5000  # crops are measured until this many lengths are known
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


def stored_lengths(snapshot: Snapshot) -> Vectors:
    """The vectors' lengths before they were normalised, which tell how well a photo could be read.

    They are (images, conditions), in the order of the segments. One that is not stored is NaN.
    """
    parts = [_lengths_in(snapshot, segment) for segment in snapshot.manifest.segments]
    return np.concatenate([np.zeros((0, len(snapshot.conditions)), np.float32), *parts])


def measured_lengths(snapshot: Snapshot, embedder: Callable[[], Embedder]) -> Vectors:
    """The same, measured from the crops where a gallery of format 1 did not store them."""
    if saved := load_derived(snapshot, LENGTHS):
        return saved[LENGTHS]
    lengths, measured = stored_lengths(snapshot), 0
    spare = MOST_MEASURED - np.count_nonzero(~np.isnan(lengths[:, 0]))
    for segment, own in _by_segment(snapshot, lengths):
        if measured < spare and segment.crops.size and np.isnan(own[:, 0]).any():
            has_crop = [record.crop_size > 0 for record in read_records(snapshot.store, segment)]
            rows = np.flatnonzero(np.isnan(own[:, 0]) & has_crop)[: spare - measured]
            if len(rows):
                log.info("Measuring the quality of %d stored crops", len(rows))
                pngs = read_crops(snapshot.store, segment)
                crops = list(in_threads(decode_image, [pngs[row] for row in rows]))
                vectors = embedder().embed_clean(crops)
                own[rows, 0], measured = lengths_of(vectors), measured + len(rows)
    if measured:
        keep_derived(snapshot, LENGTHS, {LENGTHS: lengths})
    return lengths


def with_lengths(snapshot: Snapshot, lengths: Vectors) -> list[Segment]:
    """The segments, with `lengths` written wherever they say more than the stored ones."""
    column, segments = snapshot.manifest.column(LENGTHS), []
    for segment, own in _by_segment(snapshot, lengths):
        gained = (np.isnan(_lengths_in(snapshot, segment)) & ~np.isnan(own)).any()
        written = {column: snapshot.store.write(vector_bytes(own))} if gained else {}
        segments.append(segment.with_vectors(segment.vectors | written))
    return segments


def _lengths_in(snapshot: Snapshot, segment: Segment) -> Vectors:
    if (column := snapshot.manifest.column(LENGTHS)) in segment.vectors:
        return read_vectors(snapshot.store, segment, column)
    return np.full((segment.count, len(snapshot.conditions)), np.nan, np.float32)


def _by_segment(snapshot: Snapshot, rows: np.ndarray) -> list[tuple[Segment, np.ndarray]]:
    """Each segment, and a view of its rows."""
    segments = snapshot.manifest.segments
    ends = np.cumsum([segment.count for segment in segments], dtype=int)
    return list(zip(segments, np.split(rows, ends), strict=False))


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
        stem, wanted = f"{DISTORTIONS}/subspace/", {image[:8] for image in self._sources}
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
