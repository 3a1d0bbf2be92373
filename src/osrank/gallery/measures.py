"""The columns that tell of a photo's damage, measured from its crop where a segment lacks them.

Each is (images, width) in the order of the segments, and NaN where it cannot be known.
"""

import logging
from collections.abc import Callable, Mapping

import numpy as np

from osrank.core.arrays import Pixels, Vectors, lengths_of
from osrank.core.hardware import in_threads
from osrank.embedding import Embedder
from osrank.embedding.crop_maps import WIDTH, crop_maps
from osrank.files.images import decode_image
from osrank.gallery.derived import keep_derived, load_derived
from osrank.gallery.segments import Snapshot, read_crops, read_records, read_vectors, vector_bytes
from osrank.gallery.store import LENGTHS, MAPS, Segment

log = logging.getLogger(__name__)

MOST_MEASURED = 5000  # crops are embedded again until this many lengths are known


def stored_lengths(snapshot: Snapshot) -> Vectors:
    """The vectors' lengths under each condition, before they were normalised."""
    return _stored(snapshot, snapshot.manifest.column(LENGTHS), len(snapshot.conditions))


def measured_lengths(snapshot: Snapshot, embedder: Callable[[], Embedder]) -> Vectors:
    """The same. Where they are not stored, only the clean vectors' lengths are measured."""

    def measure(crops: list[Pixels]) -> Vectors:
        return lengths_of(embedder().embed_clean(crops))[:, None]

    return _completed(snapshot, "lengths", stored_lengths(snapshot), measure, MOST_MEASURED)


def measured_maps(snapshot: Snapshot) -> Vectors:
    maps = _stored(snapshot, MAPS, WIDTH)
    return _completed(snapshot, "maps", maps, crop_maps, len(maps))


def with_measures(snapshot: Snapshot, columns: Mapping[str, Vectors]) -> list[Segment]:
    """The segments, with `columns` written wherever they say more than the stored ones."""
    segments = list(snapshot.manifest.segments)
    for column, values in columns.items():
        for place, (segment, own) in enumerate(_by_segment(snapshot, values)):
            stored = _stored_in(snapshot, segment, column, own.shape[1])
            if (np.isnan(stored) & ~np.isnan(own)).any():
                written = {column: snapshot.store.write(vector_bytes(own))}
                segments[place] = segment.with_vectors(segments[place].vectors | written)
    return segments


def _completed(
    snapshot: Snapshot,
    name: str,
    values: Vectors,
    measure: Callable[[list[Pixels]], Vectors],
    most: int,
) -> Vectors:
    """Fills rows until `most` are known, and keeps the result beside the gallery."""
    if saved := load_derived(snapshot, name):
        return saved[name]
    spare, measured = most - np.count_nonzero(~np.isnan(values[:, 0])), 0
    for segment, own in _by_segment(snapshot, values):
        if measured < spare and segment.crops.size and np.isnan(own[:, 0]).any():
            has_crop = [record.crop_size > 0 for record in read_records(snapshot.store, segment)]
            rows = np.flatnonzero(np.isnan(own[:, 0]) & has_crop)[: spare - measured]
            if len(rows):
                log.info("Measuring %d stored crops for their %s", len(rows), name)
                pngs = read_crops(snapshot.store, segment)
                found = measure(list(in_threads(decode_image, [pngs[row] for row in rows])))
                own[rows, : found.shape[1]], measured = found, measured + len(rows)
    if measured:
        keep_derived(snapshot, name, {name: values})
    return values


def _stored(snapshot: Snapshot, column: str, width: int) -> Vectors:
    parts = [_stored_in(snapshot, each, column, width) for each in snapshot.manifest.segments]
    return np.concatenate([np.zeros((0, width), np.float32), *parts])


def _stored_in(snapshot: Snapshot, segment: Segment, column: str, width: int) -> Vectors:
    if column in segment.vectors:
        return read_vectors(snapshot.store, segment, column)
    return np.full((segment.count, width), np.nan, np.float32)


def _by_segment(snapshot: Snapshot, rows: np.ndarray) -> list[tuple[Segment, np.ndarray]]:
    """Each segment, and a view of its rows."""
    segments = snapshot.manifest.segments
    ends = np.cumsum([segment.count for segment in segments], dtype=int)
    return list(zip(segments, np.split(rows, ends), strict=False))
