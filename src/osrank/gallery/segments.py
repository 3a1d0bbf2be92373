"""A gallery's images: on disk in small segments, and in memory laid out for search."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from osrank.core.arrays import Ints, Vectors, lengths_of, unit
from osrank.core.hardware import Device
from osrank.core.records import ORIGINAL
from osrank.gallery.store import LENGTHS, GalleryManifest, Segment, Store
from osrank.search import Enrolled
from osrank.search.enrolled import LazyCopies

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
    vectors: dict[str, Vectors]  # by column: unit vectors, their former lengths, or the crops' maps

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
    while kept and kept[-1].count <= 2 * len(batch.records):
        if kept[-1].size + batch.size > MAX_BYTES:
            break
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


class Snapshot:
    """Images are sorted, so that no answer depends on the order of enrolment."""

    def __init__(self, store: Store, manifest: GalleryManifest, device: Device) -> None:
        for blob in manifest.blobs():
            store.check_size(blob)
        self.store, self.manifest, self._device = store, manifest, device
        stored = [record for part in manifest.segments for record in read_records(store, part)]
        order = sorted(range(len(stored)), key=stored.__getitem__)
        self._place: Ints = np.argsort(np.array(order, np.int64))  # of each stored row
        sizes = Counter(stored[row].subject for row in order)
        self.strangers = [stored[row] for row in order[: sizes.pop(STRANGER, 0)]]
        self.records = [stored[row] for row in order[len(self.strangers) :]]
        self.sizes: dict[str, int] = dict(sizes)
        self.subjects = list(sizes)
        self._read_copy = cache(self.vectors)  # a saved calibration never asks for one

    @cached_property
    def groups(self) -> dict[str, str]:
        return {record.subject: record.group for record in self.records if record.group}

    @property
    def conditions(self) -> list[str]:
        return list(self.manifest.recipe.conditions)

    @cached_property
    def enrolled(self) -> Enrolled:
        return Enrolled(
            vectors=self.vectors(ORIGINAL),
            sizes=np.array(list(self.sizes.values()), np.int64),
            groups=[self.groups.get(name, "") for name in self.subjects] if self.groups else (),
            copies=LazyCopies([c for c in self.conditions if c != ORIGINAL], self._read_copy),
            device=self._device,
            names=self.subjects,
        )

    def forget_copies(self) -> None:
        """Free the memory of the degraded copies. They are read again if they are needed."""
        self._read_copy.cache_clear()

    def vectors(self, condition: str) -> Vectors:
        """Of `records`."""
        return self._gather(condition, len(self.strangers), len(self.records))

    def stranger_vectors(self, condition: str) -> Vectors:
        return self._gather(condition, 0, len(self.strangers))

    def arranged(self, stored: Vectors) -> tuple[Vectors, Vectors]:
        """Rows in the order of the segments, as those of `strangers`, and of `records`."""
        rows = stored[np.argsort(self._place)]
        return rows[: len(self.strangers)], rows[len(self.strangers) :]

    def crops(self, digests: Iterable[str]) -> dict[str, bytes]:
        """The PNG of each of these images that has one."""
        wanted, found = set(digests), dict[str, bytes]()
        for segment in (each for each in self.manifest.segments if each.crops.size):
            held = [record.digest for record in read_records(self.store, segment)]
            if not wanted.isdisjoint(held):
                crops = zip(held, read_crops(self.store, segment), strict=True)
                found |= {digest: crop for digest, crop in crops if crop and digest in wanted}
        return found

    def _gather(self, condition: str, first: int, count: int) -> Vectors:
        column = self.manifest.column(condition)
        gathered = np.empty((count, self.manifest.recipe.width), np.float32)
        start = 0
        for segment in self.manifest.segments:
            places = self._place[start : start + segment.count] - first
            start += segment.count
            wanted = (places >= 0) & (places < count)
            if wanted.any():
                gathered[places[wanted]] = read_vectors(self.store, segment, column)[wanted]
        return gathered


def as_columns(views: Mapping[str, Vectors], prefix: str = "") -> dict[str, Vectors]:
    """What a segment keeps of unnormalised vectors under each of the gallery's conditions."""
    columns = {name: unit(view) for name, view in views.items()}
    columns[LENGTHS] = np.column_stack([lengths_of(view) for view in views.values()])
    return {prefix + name: values for name, values in columns.items()}
