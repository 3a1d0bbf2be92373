"""One state of a gallery, laid out for search. Each part is read when it is first needed."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, cached_property

import numpy as np

from osrank.core.arrays import Ints, Vectors
from osrank.core.hardware import Device
from osrank.core.records import ORIGINAL
from osrank.gallery.manifest import Manifest
from osrank.gallery.segments import STRANGER, read_crops, read_records, read_vectors
from osrank.gallery.store import Store
from osrank.search.enrolled import Enrolled, LazyCopies


class Snapshot:
    """Images are sorted, so that no answer depends on the order of enrolment."""

    def __init__(self, store: Store, manifest: Manifest, device: Device) -> None:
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
        for segment in self.manifest.segments:
            held = (
                [r.digest for r in read_records(self.store, segment)] if segment.crops.size else []
            )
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
