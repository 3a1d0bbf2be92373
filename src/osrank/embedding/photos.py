"""Vectors of photos, through the cache."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from osrank.align import Aligner, NoAlign
from osrank.conditions import SIDE, Condition, Original, full_size
from osrank.core.arrays import Floats, Pixels, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device, batches, in_threads
from osrank.core.hashing import code_digest, digest
from osrank.core.records import ORIGINAL, Dataset, Drop, Sample
from osrank.core.terminal import progress
from osrank.datasets.pairs import Pairs
from osrank.embedding.cache import CacheFile, Request, Task, get_or_compute
from osrank.embedding.crop_maps import map_network
from osrank.embedding.embedder import Embedder, image_seed, warn_of_crop_mismatch
from osrank.embedding.locating import Located, Locator, cache_key
from osrank.embedding.redetection import require_detector
from osrank.embedding.sources import (
    SavedVectors,
    Screened,
    SimulatedVectors,
    VectorSource,
    without_duplicates,
)
from osrank.matchers import Matcher

log = logging.getLogger(__name__)

# The packages on the way from a photo to its vector. Vectors are cached under their source.
_CODE = ("core", "files", "align", "conditions", "matchers", "embedding")
_MISSED = b""  # stands for the vector of a face that is not found once the photo is damaged
_NAMED_DROPS = 10  # the rest are only counted
_MATCHER_FOR = {
    "photos": "choose a network, such as matcher=adaface or matcher=onnx matcher.weights=FILE",
    "saved vectors": "use matcher=saved, with matcher.name=NAME to say what made them",
    "simulated vectors": "name a dataset, such as dataset=folders dataset.root=DIR, or use "
    "matcher=sim_good",
}


class CachedPhotos(VectorSource):
    """Aligns, degrades and embeds only what the cache lacks."""

    def __init__(
        self, dataset: Dataset, embedder: Embedder, locator: Locator | None = None
    ) -> None:
        self._dataset, self._embedder = dataset, embedder
        self.matcher, self._locator = embedder.network.info, locator or Locator(embedder.aligner)

    @cached_property
    def maps(self) -> "CachedPhotos":
        """The same photos, whose vectors are their crops' maps."""
        embedder = Embedder(self._embedder.aligner, map_network())
        return CachedPhotos(self._dataset, embedder, self._locator)

    @property
    def precision(self) -> str:
        return self._embedder.network.precision

    @cached_property
    def _store(self) -> CacheFile:
        """Each device and precision rounds in its own way, so their vectors are kept apart."""
        info, embedder = self.matcher, self._embedder
        parts = info.fingerprint, info.code, embedder.aligner.fingerprint
        name = digest(*parts, embedder.device, self.precision, code_digest(*_CODE))
        return CacheFile(f"vectors-{name[:20]}")

    def check(self) -> None:
        self._embedder.check()

    def supports(self, condition: Condition) -> bool:
        require_detector(self._embedder.aligner, condition)
        return condition.photographed in {ORIGINAL, *self._captured}

    @cached_property
    def _captured(self) -> set[str]:
        return {sample.condition for sample in self._dataset.samples}

    def screen(self, samples: Sequence[Sample]) -> Screened:
        usable, drops = self.usable(samples)
        context = self._embedder.aligner.fingerprint
        return without_duplicates(usable, self.contents(usable), drops, context)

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
        return list(map(self._embedder.without_style, self._rows(samples, conditions, seed)))

    def missed(self, samples: Sequence[Sample], condition: Condition, seed: int) -> set[str]:
        """The keys of the usable photos whose face is not found again under `condition`."""
        requests = self._cached(samples, [condition], seed) if condition.detects else ()
        return {samples[each.index].key for each in requests if _MISSED in each.values.values()}

    def fuse(self, subjects: Sequence[Sequence[Sample]]) -> Vectors | None:
        if not self.matcher.style_width:
            return None
        fused: list[Vectors] = []
        with progress("Fusing", len(subjects), "subject") as bar:
            for some in batches(subjects, 1024):
                samples = [sample for subject in some for sample in subject]
                (rows,) = self._rows(samples, [Original()], seed=0)
                ends = np.cumsum([len(subject) for subject in some])
                fused += in_threads(self._embedder.network.fuse, np.split(rows, ends[:-1]))
                bar.update(len(some))
        return np.array(fused, np.float32)

    def crops(self, samples: Sequence[Sample]) -> Pixels:
        """Aligned faces (N, S, S, 3). Ready crops keep their size if all have the same."""
        pairs = zip(samples, self._located(samples), strict=True)
        crops = list(in_threads(lambda pair: self._locator.crop(*pair), pairs))
        if len({crop.shape for crop in crops}) > 1:
            crops = [full_size(crop) for crop in crops]
        return np.stack(crops) if crops else np.zeros((0, SIDE, SIDE, 3), np.uint8)

    def contents(self, samples: Sequence[Sample]) -> list[str]:
        """The SHA-256 of each photo."""
        return [each.content.hex() for each in self._locator.locate(samples)]

    def embed_clean(self, pictures: Pixels) -> Vectors:
        """Vectors of a few ready crops that are in no dataset, cached as one entry."""
        key = cache_key(b"pictures", pictures.tobytes())
        rows = self._store.get([key]).get(key)
        if rows is None:
            rows = self._embedder.embed_clean(pictures).astype("<f4").tobytes()
            self._store.put({key: rows})
        return np.frombuffer(rows, "<f4").reshape(len(pictures), -1)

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
        return sum(1 for _ in self._cached(usable, conditions, seed)), drops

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
            return [self._embedder.rows([]) for _ in conditions]
        arrays: list[Vectors] = []
        for request in self._cached(samples, conditions, seed):
            if _MISSED in request.values.values():
                raise OsrankError(
                    f"no face is found in {samples[request.index].key} once it is damaged; "
                    "use detect in the probes' condition alone"
                )
            rows = [np.frombuffer(request.values[key], "<f4") for key in request.keys]
            arrays = arrays or [np.empty((len(samples), len(row)), np.float32) for row in rows]
            for array, row in zip(arrays, rows, strict=True):
                array[request.index] = row
        return arrays

    def _cached(
        self, samples: Sequence[Sample], conditions: Sequence[Condition], seed: int
    ) -> Iterator[Request]:
        located = self._located(samples)
        tags = [_tag(condition, seed) for condition in conditions]

        def request(index: int) -> Request:
            identity = cache_key(located[index].content, located[index].outcome)
            return Request(index, identity, [tag + identity for tag in tags], {})

        def make(requests: list[Request]) -> None:
            gaps, views = [], []
            for each in requests:
                sample, found, crop = samples[each.index], located[each.index], None
                own_seed = image_seed(seed, found.content.hex())
                for key, condition in dict(zip(each.keys, conditions, strict=True)).items():
                    if key in each.values:
                        continue
                    if not condition.detects:
                        crop = self._locator.crop(sample, found) if crop is None else crop
                        views.append((crop, condition, own_seed))
                    elif (
                        own := self._locator.redetected(sample, found, condition, own_seed)
                    ) is None:
                        each.values[key] = _MISSED
                        continue
                    else:
                        views.append((own, Original(), own_seed))
                    gaps.append((each, key))
            for (each, key), row in zip(
                gaps, self._embedder.rows(views) if views else (), strict=True
            ):
                each.values[key] = row.astype("<f4").tobytes()

        prepare, batch = partial(self._embedder.warm_up, conditions), self._embedder.photos_at_once
        task = Task("Embedding", self._store, request, prepare, make, batch)
        return get_or_compute(task, len(samples))


def open_source(
    dataset: Dataset, matcher: Matcher, aligner: Aligner, device: Device
) -> VectorSource:
    """Cheap: nothing is decoded and no network is run."""
    if matcher.takes != dataset.holds:
        raise OsrankError(
            f"dataset {dataset.name} holds {dataset.holds}, and matcher {matcher.label} takes "
            f"{matcher.takes}; {_MATCHER_FOR[dataset.holds]}"
        )
    if dataset.simulate:
        return SimulatedVectors(dataset, matcher)
    if dataset.vectors:
        return SavedVectors(dataset, matcher)
    return open_photos(dataset, matcher, aligner, device)


def open_photos(
    dataset: Dataset, matcher: Matcher, aligner: Aligner, device: Device
) -> CachedPhotos:
    aligner, network = aligner_for(dataset, aligner), matcher.load(device)
    warn_of_crop_mismatch(network.info, aligner.style)
    return CachedPhotos(dataset, Embedder(aligner, network, device))


def aligner_for(dataset: Dataset, aligner: Aligner) -> Aligner:
    """`aligner`, unless the dataset's images are ready crops."""
    if dataset.aligned and aligner.style:
        log.info(
            "Dataset %s holds ready crops, so align=%s is not used", dataset.name, aligner.kind
        )
        return NoAlign()
    if aligner.reads_landmarks and not any(sample.landmarks for sample in dataset.samples):
        raise OsrankError(
            f"align={aligner.kind}, but dataset {dataset.name} has no landmarks; "
            "give a manifest the columns x1,y1 ... x5,y5, or use align=yunet"
        )
    return aligner


def _tag(condition: Condition, seed: int) -> bytes:
    """The start of a key: the same for all seeds that give the same pixels."""
    if not condition.changes_pixels:
        return bytes(8)
    return bytes.fromhex(digest(condition.identity(), seed if condition.is_random else None))[:8]


def score_pairs(
    pairs: Pairs, source: CachedPhotos, condition: Condition, seed: int
) -> tuple[Floats, list[Drop]]:
    """Each pair's cosine, with its second photo under `condition`; NaN if either is unusable."""
    usable, drops = source.usable(pairs.samples)
    keys = {sample.key for sample in usable}
    good = np.array([sample.key in keys for sample in pairs.samples])
    second = [pairs.samples[photo] for photo in np.unique(pairs.right) if good[photo]]
    missed = source.missed(second, condition, seed)
    found = np.array([sample.key not in missed for sample in pairs.samples])
    compared = good[pairs.left] & (good & found)[pairs.right]
    sides = []
    for side, own in ((pairs.left, Original()), (pairs.right, condition)):
        photos, places = np.unique(side[compared], return_inverse=True)
        (vectors,) = source.vectors([pairs.samples[photo] for photo in photos], [own], seed)
        sides.append(unit(vectors)[places])
    scores = np.full(len(compared), np.nan)
    scores[compared] = np.einsum("nd,nd->n", *sides)
    return scores, drops
