"""The vectors' lengths before they were normalised, which tell how well a photo could be read.

A segment keeps them in one column, with a value for each condition. Format 1 has none, so there
they are measured again from the crops.
"""

from collections.abc import Callable, Mapping

import numpy as np

from osrank.core.arrays import Vectors, lengths_of, unit
from osrank.degrade.settings import Original
from osrank.embeddings.extraction import embed_crops
from osrank.embeddings.threads import in_threads
from osrank.files.images import decode_image
from osrank.gallery.manifest import LENGTHS, Manifest, Segment
from osrank.gallery.segments import read_crops, read_records, read_vectors, vector_bytes
from osrank.gallery.store import Store
from osrank.matchers.contract import Matcher

MOST_MEASURED = 20_000  # crops; a gallery that lacks more lengths goes without them


def as_columns(views: Mapping[str, Vectors], prefix: str = "") -> dict[str, Vectors]:
    """What a segment keeps of unnormalised vectors under each of the gallery's conditions."""
    columns = {name: unit(view) for name, view in views.items()}
    columns[LENGTHS] = np.column_stack([lengths_of(view) for view in views.values()])
    return {prefix + name: values for name, values in columns.items()}


def read_lengths(
    store: Store, manifest: Manifest, matcher: Callable[[], Matcher] | None = None
) -> list[Vectors]:
    """Of each segment, (images, conditions). A length that cannot be known is NaN."""
    column, conditions = manifest.column(LENGTHS), len(manifest.recipe.conditions)
    lengths = [
        read_vectors(store, segment, column).copy()
        if column in segment.vectors
        else np.full((segment.count, conditions), np.nan, np.float32)
        for segment in manifest.segments
    ]
    pairs = list(zip(manifest.segments, lengths, strict=True))
    lacking = [_measurable(store, segment, known) for segment, known in pairs]
    if matcher and sum(map(len, lacking)) <= MOST_MEASURED:
        for (segment, known), rows in zip(pairs, lacking, strict=True):
            if rows:
                pngs = read_crops(store, segment)
                crops = list(in_threads(decode_image, [pngs[row] for row in rows]))
                [vectors] = embed_crops(matcher(), crops, [Original()], [0] * len(crops))
                known[rows, 0] = lengths_of(vectors)
    return lengths


def with_lengths(store: Store, manifest: Manifest, lengths: list[Vectors]) -> list[Segment]:
    """The segments, with the lengths that `read_lengths` gave written where they are new."""
    column, segments = manifest.column(LENGTHS), []
    for segment, values in zip(manifest.segments, lengths, strict=True):
        content, stored = vector_bytes(values), segment.vectors.get(column)
        if not np.isnan(values).all() and not (stored and store.read(stored) == content):
            vectors = segment.vectors | {column: store.write(content)}
            segment = segment.model_copy(update={"vectors": vectors})
        segments.append(segment)
    return segments


def _measurable(store: Store, segment: Segment, known: Vectors) -> list[int]:
    rows = np.flatnonzero(np.isnan(known[:, 0])).tolist() if segment.crops.size else []
    records = read_records(store, segment) if rows else []
    return [row for row in rows if records[row].crop_size]
