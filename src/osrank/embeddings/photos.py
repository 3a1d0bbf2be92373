"""Vectors of photos, through the cache."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from osrank.align.aligners import Aligner
from osrank.core.arrays import Pixels, Vectors
from osrank.core.code import code_digest
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import digest
from osrank.core.progress import progress
from osrank.core.records import Dataset, Drop, Sample
from osrank.degrade.apply import degrade, full_size
from osrank.degrade.settings import SIDE, Captured, Condition, Original, changes_pixels, is_random
from osrank.embeddings.contract import Screened
from osrank.embeddings.extraction import (
    embed_mixed,
    image_seed,
    warn_of_crop_mismatch,
    without_style,
)
from osrank.embeddings.locating import Located, Locator, cache_key
from osrank.embeddings.screening import without_duplicates
from osrank.embeddings.sharing import Job, Task, obtain
from osrank.embeddings.store import Store
from osrank.embeddings.threads import batches, in_threads
from osrank.matchers.contract import FusingMatcher, Matcher, MatcherInfo

log = logging.getLogger(__name__)

# The packages on the way from a photo to its vector. Vectors are cached under their source.
_CODE = ("core", "files", "align", "degrade", "matchers", "embeddings")
_NAMED_DROPS = 10  # the rest are only counted
# Photos that a worker prepares together, and crops that it gives the matcher at once. On the CPU
# a worker waits for one crop at a time, so workers and network together keep to the thread budget.
_BATCHES = {"cpu": (4, 1), "cuda": (64, 64)}


class PhotoVectors:
    """A `VectorSource` that aligns, degrades and embeds only what the cache lacks."""

    def __init__(
        self, dataset: Dataset, aligner: Aligner, network: Matcher, device: Device = "cpu"
    ) -> None:
        warn_of_crop_mismatch(network.info, aligner.style)
        self._dataset, self._aligner, self._network = dataset, aligner, network
        self._photos_at_once, self._crops_at_once = _BATCHES[device]
        self._locator = Locator(aligner)
        # A GPU rounds differently, so its vectors are kept apart.
        name = digest(network.info.fingerprint, aligner.fingerprint, device, code_digest(*_CODE))
        self._store = Store(f"vectors-{name[:20]}")

    @property
    def matcher(self) -> MatcherInfo:
        return self._network.info

    def check(self) -> None:
        self._aligner.check()
        self._network.check()

    def supports(self, condition: Condition) -> bool:
        return not isinstance(condition, Captured) or condition.name in self._captured

    @cached_property
    def _captured(self) -> set[str]:
        return {sample.condition for sample in self._dataset.samples}

    def screen(self, samples: Sequence[Sample]) -> Screened:
        usable, drops = self.usable(samples)
        contents = [each.content.hex() for each in self._locator.locate(usable)]
        return without_duplicates(usable, contents, drops, self._aligner.fingerprint)

    def usable(self, samples: Sequence[Sample]) -> tuple[list[Sample], list[Drop]]:
        """The photos that can be read and hold a face, duplicates included, and the others."""
        outcomes = list(zip(samples, self._locator.locate(samples), strict=True))
        drops = [Drop("image", s.key, found.failure) for s, found in outcomes if found.failure]
        for drop in drops[:_NAMED_DROPS]:
            log.warning("Left out %s: %s", drop.name, drop.reason)
        if len(drops) > _NAMED_DROPS:
            log.warning("Left out %d more images", len(drops) - _NAMED_DROPS)
        faceless = sum(drop.reason == Aligner.failure for drop in drops)
        if faceless > len(samples) / 4:
            log.warning("Many images gave no face; if they are ready crops, set align=none")
        return [sample for sample, found in outcomes if not found.failure], drops

    def vectors(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        return [without_style(rows, self.matcher) for rows in self._rows(samples, conditions, seed)]

    def fuse(self, subjects: Sequence[Sequence[Sample]]) -> Vectors | None:
        network = self._network
        if not isinstance(network, FusingMatcher):
            return None
        fused: list[Vectors] = []
        with progress("Fusing", len(subjects), "subject") as bar:
            for some in batches(subjects, 1024):
                samples = [sample for subject in some for sample in subject]
                (rows,) = self._rows(samples, [Original()], seed=0)
                ends = np.cumsum([len(subject) for subject in some])
                fused += in_threads(network.fuse, np.split(rows, ends[:-1]))
                bar.update(len(some))
        return np.array(fused, np.float32)

    def crops(self, samples: Sequence[Sample]) -> Pixels:
        """Aligned faces (N, S, S, 3). Ready crops keep their size if all have the same."""
        pairs = zip(samples, self._located(samples), strict=True)
        crops = list(in_threads(lambda pair: self._locator.crop(*pair), pairs))
        if len({crop.shape for crop in crops}) > 1:
            crops = [full_size(crop) for crop in crops]
        return np.stack(crops) if crops else np.zeros((0, SIDE, SIDE, 3), np.uint8)

    def picture_vectors(self, pictures: Pixels) -> Vectors:
        """Vectors of a few ready crops that are in no dataset, cached as one entry."""
        key = cache_key(b"pictures", pictures.tobytes())
        rows = self._store.get([key]).get(key)
        if rows is None:
            rows = self._network.embed(pictures).astype("<f4").tobytes()
            self._store.put({key: rows})
        return without_style(np.frombuffer(rows, "<f4").reshape(len(pictures), -1), self.matcher)

    def prefill(
        self,
        samples: Sequence[Sample],
        conditions: Sequence[Condition],
        seed: int,
        shard: int = 0,
        shards: int = 1,
    ) -> tuple[int, list[Drop]]:
        """Cache one shard's vectors, holding none. Gives how many photos it has, and its drops."""
        if not 0 <= shard < shards:
            raise OsrankError(f"there is no shard {shard} of {shards}; shards count from 0")
        usable, drops = self.usable(samples[shard::shards])
        return sum(1 for _ in self._obtain(usable, conditions, seed)), drops

    def _located(self, samples: Sequence[Sample]) -> list[Located]:
        located = self._locator.locate(samples)
        for sample, found in zip(samples, located, strict=True):
            if found.failure:
                raise OsrankError(f"cannot use {sample.key}: {found.failure}; leave it out")
        return located

    def _rows(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> list[Vectors]:
        """The matcher's whole rows, style columns included."""
        if not samples:
            return [embed_mixed(self._network, [], 1) for _ in conditions]
        arrays: list[Vectors] = []
        for job in self._obtain(samples, conditions, seed):
            rows = [np.frombuffer(job.values[key], "<f4") for key in job.keys]
            arrays = arrays or [np.empty((len(samples), len(row)), np.float32) for row in rows]
            for array, row in zip(arrays, rows, strict=True):
                array[job.index] = row
        return arrays

    def _obtain(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> Iterator[Job]:
        located = self._located(samples)
        tags = [_tag(condition, seed) for condition in conditions]

        def job(index: int) -> Job:
            identity = cache_key(located[index].content, located[index].outcome)
            return Job(index, identity, [tag + identity for tag in tags], {})

        def make(jobs: list[Job]) -> None:
            views = []
            for each in jobs:
                found = located[each.index]
                crop = self._locator.crop(samples[each.index], found)
                own_seed = image_seed(seed, found.content.hex())
                for key, condition in dict(zip(each.keys, conditions, strict=True)).items():
                    if key not in each.values:
                        views.append((each, key, degrade(crop, condition, own_seed)))
            rows = embed_mixed(self._network, [view for *_, view in views], self._crops_at_once)
            for (each, key, _), row in zip(views, rows, strict=True):
                each.values[key] = row.astype("<f4").tobytes()

        prepare = partial(self._warm_up, conditions)
        task = Task("Embedding", self._store, job, prepare, make, self._photos_at_once)
        return obtain(task, len(samples))

    def _warm_up(self, conditions: Sequence[Condition]) -> None:
        """Do the late imports before the workers start: two threads importing torch can clash."""
        self._network.check()
        for condition in conditions:
            degrade(np.zeros((SIDE, SIDE, 3), np.uint8), condition, seed=0)


def _tag(condition: Condition, seed: int) -> bytes:
    """The start of a key: the same for all conditions and seeds that give the same pixels."""
    if not changes_pixels(condition):
        return bytes(8)
    settings = condition.model_dump(), seed if is_random(condition) else None
    return bytes.fromhex(digest(*settings))[:8]
