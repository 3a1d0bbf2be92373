"""Images on disk, in segments small enough that a change rewrites little."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from osrank.core.arrays import Vectors
from osrank.gallery.manifest import Segment
from osrank.gallery.store import Store

MAX_BYTES = 64 * 2**20  # segments are not merged beyond this
STRANGER = ""  # the subject of a face that only calibrates


class Record(NamedTuple):
    """One image. Records sort into the order in which they are searched."""

    subject: str
    image: str  # its name where it came from
    digest: str  # of the photo's file or the saved vector; unique in the gallery
    group: str = ""
    crop_size: int = 0  # bytes of PNG; 0 where no crop is kept


@dataclass(frozen=True)
class Batch:
    """A segment in memory."""

    records: list[Record]
    crops: list[bytes]
    vectors: dict[str, Vectors]  # by column: unit vectors, or their former lengths

    def take(self, rows: Sequence[int]) -> "Batch":
        return Batch(
            [self.records[row] for row in rows],
            [self.crops[row] for row in rows],
            {name: values[list(rows)] for name, values in self.vectors.items()},
        )

    def __add__(self, other: "Batch") -> "Batch":
        joined = {
            name: np.vstack([each._column(name, values.shape[1]) for each in (self, other)])
            for name, values in (self.vectors | other.vectors).items()
        }
        return Batch(self.records + other.records, self.crops + other.crops, joined)

    def _column(self, name: str, width: int) -> Vectors:
        """NaN where a batch lacks the column, as those of format 1 lack the lengths."""
        if name in self.vectors:
            return self.vectors[name]
        return np.full((len(self.records), width), np.nan, np.float32)

    @property
    def size(self) -> int:
        return sum(map(len, self.crops)) + sum(values.nbytes for values in self.vectors.values())


def read_records(store: Store, segment: Segment) -> list[Record]:
    return list(map(Record, *json.loads(store.read(segment.records))))


def read_crops(store: Store, segment: Segment) -> list[bytes]:
    content = store.read(segment.crops)
    ends = accumulate((record.crop_size for record in read_records(store, segment)), initial=0)
    return [content[start:end] for start, end in pairwise(ends)]


def read_vectors(store: Store, segment: Segment, column: str) -> Vectors:
    return np.frombuffer(store.read(segment.vectors[column]), "<f4").reshape(segment.count, -1)


def vector_bytes(vectors: Vectors) -> bytes:
    return vectors.astype("<f4", copy=False).tobytes()


def read_batch(store: Store, segment: Segment) -> Batch:
    vectors = {column: read_vectors(store, segment, column) for column in segment.vectors}
    return Batch(read_records(store, segment), read_crops(store, segment), vectors)


def write_batch(store: Store, batch: Batch) -> Segment:
    return Segment(
        count=len(batch.records),
        records=store.write(json.dumps(list(zip(*batch.records, strict=True))).encode()),
        crops=store.write(b"".join(batch.crops)),
        vectors={name: store.write(vector_bytes(v)) for name, v in batch.vectors.items()},
    )


def appended(store: Store, segments: Sequence[Segment], batch: Batch) -> list[Segment]:
    """Add a batch, taking in the last segments while they are no more than twice its length.

    Photos that come one at a time thus leave a few segments, and each is copied a few times.
    """
    kept = list(segments)
    while (
        kept
        and kept[-1].count <= 2 * len(batch.records)
        and kept[-1].size + batch.size <= MAX_BYTES
    ):
        batch = read_batch(store, kept.pop()) + batch
    return [*kept, write_batch(store, batch)]


def without(
    store: Store, segments: Sequence[Segment], unwanted: Callable[[Record], bool]
) -> list[Segment]:
    """Rewrite those segments, and only those, that hold an unwanted image."""
    kept = []
    for segment in segments:
        rows = [row for row, r in enumerate(read_records(store, segment)) if not unwanted(r)]
        if len(rows) == segment.count:
            kept.append(segment)
        elif rows:
            kept.append(write_batch(store, read_batch(store, segment).take(rows)))
    return kept
