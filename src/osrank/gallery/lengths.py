"""The vectors' lengths before they were normalised, which tell how well a photo could be read.

A segment keeps them in one column, with a value for each condition. Format 1 has none, so there
they are measured again from the crops.
"""

import logging
from collections.abc import Callable, Mapping

import numpy as np

from osrank.core.arrays import Vectors, lengths_of, unit
from osrank.degrade.settings import Original
from osrank.embeddings.extraction import embed_crops
from osrank.embeddings.threads import in_threads
from osrank.files.images import decode_image
from osrank.gallery.derived import keep, load
from osrank.gallery.manifest import LENGTHS, Segment
from osrank.gallery.segments import read_crops, read_records, read_vectors, vector_bytes
from osrank.gallery.snapshot import Snapshot
from osrank.matchers.contract import Matcher

log = logging.getLogger(__name__)

MOST_MEASURED = 5000  # crops are measured until this many lengths are known


def as_columns(views: Mapping[str, Vectors], prefix: str = "") -> dict[str, Vectors]:
    """What a segment keeps of unnormalised vectors under each of the gallery's conditions."""
    columns = {name: unit(view) for name, view in views.items()}
    columns[LENGTHS] = np.column_stack([lengths_of(view) for view in views.values()])
    return {prefix + name: values for name, values in columns.items()}


def stored_lengths(snapshot: Snapshot) -> Vectors:
    """(images, conditions), in the order of the segments. A length that is not stored is NaN."""
    column, width = snapshot.manifest.column(LENGTHS), len(snapshot.conditions)
    parts = [
        read_vectors(snapshot.store, segment, column)
        if column in segment.vectors
        else np.full((segment.count, width), np.nan, np.float32)
        for segment in snapshot.manifest.segments
    ]
    return np.concatenate([np.zeros((0, width), np.float32), *parts])


def measured_lengths(snapshot: Snapshot, matcher: Callable[[], Matcher]) -> Vectors:
    """The same, with the originals' gaps filled from their crops, once for each state."""
    if saved := load(snapshot, LENGTHS):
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
                [vectors] = embed_crops(matcher(), crops, [Original()], [0] * len(crops))
                own[rows, 0], measured = lengths_of(vectors), measured + len(rows)
    if measured:
        keep(snapshot, LENGTHS, {LENGTHS: lengths})
    return lengths


def with_lengths(snapshot: Snapshot, lengths: Vectors) -> list[Segment]:
    """The segments, with `lengths` written wherever they say more than the stored ones."""
    column, segments = snapshot.manifest.column(LENGTHS), []
    gained = np.isnan(stored_lengths(snapshot)) & ~np.isnan(lengths)
    for (segment, own), (_, new) in zip(
        _by_segment(snapshot, lengths), _by_segment(snapshot, gained), strict=True
    ):
        written = {column: snapshot.store.write(vector_bytes(own))} if new.any() else {}
        segments.append(segment.model_copy(update={"vectors": segment.vectors | written}))
    return segments


def _by_segment(snapshot: Snapshot, rows: np.ndarray) -> list[tuple[Segment, np.ndarray]]:
    """Each segment, and a view of its rows."""
    segments = snapshot.manifest.segments
    ends = np.cumsum([segment.count for segment in segments], dtype=int)
    return list(zip(segments, np.split(rows, ends), strict=False))
