"""From whatever a caller hands to a gallery to batches of vectors, with all that was left out."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from osrank.align import Face
from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.hardware import batches, in_threads
from osrank.core.records import ORIGINAL, Dataset, Drop, Sample, count_drops
from osrank.core.terminal import progress
from osrank.datasets.sources import read_probes, read_source
from osrank.embedding import Embedder, FacePolicy
from osrank.embedding.crop_maps import crop_maps
from osrank.files.frames import has_several_frames
from osrank.files.images import BytesImage, encode_png
from osrank.files.names import as_key
from osrank.gallery.segments import MAX_BYTES, STRANGER, Batch, Record, as_columns
from osrank.gallery.store import MAPS, EmbedderSpec

log = logging.getLogger(__name__)

# A path; an encoded photo; RGB pixels (H, W, 3) of uint8; or vectors (D,) or (N, D) of floats.
Input = str | os.PathLike[str] | bytes | npt.NDArray[Any] | Dataset

PHOTOS_AT_ONCE = 256
MIN_FACE = 16  # pixels across; a face that is downsampled to 28 x 28 still has about 20
TINY = f"the face is under {MIN_FACE} pixels across"
SHARED = "the same photo is under another subject"


def read_labelled(sources: Sequence[Input], subject: str | None) -> list[Dataset]:
    """Faces to enrol. Those in memory need a `subject`."""
    if subject is None and any(isinstance(source, bytes | np.ndarray) for source in sources):
        raise OsrankError("a photo or vector in memory has no name; give it a subject")
    return [
        read_source(source, subject)
        if isinstance(source, str | os.PathLike)
        else _in_memory(source, index, subject or "")
        for index, source in enumerate(sources)
    ]


def read_unlabelled(sources: Sequence[Input | Sequence[Input]]) -> list[Dataset]:
    """Probes or strangers."""
    return [
        read_probes(source)
        if isinstance(source, str | os.PathLike)
        else _in_memory(source, index, "")
        for index, source in enumerate(sources)
    ]


def log_drops(drops: Iterable[Drop]) -> None:
    for reason, count in count_drops(drops).items():
        log.warning("Passed over %d (%s)", count, reason)


def saved_views(dataset: Dataset) -> dict[str, Vectors]:
    """A dataset's vectors by condition. A lone set counts as the original."""
    if len(dataset.vectors) == 1:
        return {ORIGINAL: next(iter(dataset.vectors.values()))}
    if ORIGINAL not in dataset.vectors:
        raise OsrankError(
            f"the saved vectors are for {', '.join(dataset.vectors)}, and none is the original; "
            "name one file, or add original.npz"
        )
    return dict(dataset.vectors)


def _in_memory(source: object, index: int, subject: str) -> Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, np.ndarray) and source.dtype.kind == "f" and source.ndim in (1, 2):
        vectors = np.atleast_2d(source).astype(np.float32)
        if not (vectors.size and np.isfinite(vectors).all() and vectors.any(axis=1).all()):
            raise OsrankError("a vector is empty, zero, NaN or infinite; leave it out")
        samples = [Sample(f"vector {index}.{row}", subject, row=row) for row in range(len(vectors))]
        return Dataset("memory", samples, vectors={ORIGINAL: vectors})
    if isinstance(source, np.ndarray) and source.dtype == np.uint8 and source.shape[2:] == (3,):
        source = encode_png(source) if source.size else b""
    if not isinstance(source, bytes):
        raise OsrankError(
            "a source must be a path, an encoded photo, uint8 RGB pixels (H, W, 3) "
            "or float vectors (N, D); pass several as separate arguments"
        )
    return Dataset("memory", [Sample(f"photo {index}", subject, BytesImage(source))])


class Arrival(NamedTuple):
    """A sample that may join the gallery."""

    record: Record
    sample: Sample
    dataset: Dataset


@dataclass
class Intake:
    """What became of each sample so far."""

    already: int = 0
    left_out: list[Drop] = field(default_factory=list)
    dominant: list[str] = field(default_factory=list)
    relabelled: list[str] = field(default_factory=list)

    def new_arrivals(
        self,
        labelled: Sequence[Dataset],
        strangers: Sequence[Dataset],
        held: Sequence[Record],
        doubtful: Callable[[], Container[str]],
    ) -> list[Arrival]:
        """Those whose content is new to the gallery, and claimed by one subject only.

        A held photo whose label is `doubtful` may come again under a corrected one.
        """
        owners = {record.digest: record.subject for record in held}
        by_content: dict[str, list[Arrival]] = defaultdict(list)
        for datasets, nameless in ((labelled, False), (strangers, True)):
            for dataset in datasets:
                self.left_out += dataset.drops
                for arrival in self._digested(dataset, nameless):
                    by_content[arrival.record.digest].append(arrival)
        fresh = []
        for digest, copies in by_content.items():
            owner = owners.get(digest)
            claims = {copy.record.subject for copy in copies}
            if owner and claims.isdisjoint({owner, STRANGER}) and digest in doubtful():
                owner = None
            fresh += copies if len(copies) == 1 and owner is None else self._settle(copies, owner)
        return fresh

    def _settle(self, copies: list[Arrival], owner: str | None) -> list[Arrival]:
        """An enrolled subject keeps their photo; a name beats a stranger; two new names lose."""
        claims = {owner} if owner else {copy.record.subject for copy in copies} - {STRANGER}
        winner = None if len(claims) > 1 else min(claims, default=STRANGER)
        mine = [copy for copy in copies if copy.record.subject == winner]
        fresh = mine[:1] if winner != owner else []
        self.already += len(mine) - len(fresh)
        for record, sample, _ in copies:
            if record.subject != winner:
                others = ", ".join(sorted(claims - {record.subject}))
                self.left_out.append(Drop("image", f"{sample.key} (and {others})", SHARED))
        return fresh

    def photo_batches(
        self,
        arrivals: Sequence[Arrival],
        embedder: Embedder,
        columns: Callable[[list[Pixels], list[Record]], dict[str, Vectors]],
        face: FacePolicy,
        keep_crops: bool,
    ) -> Iterator[Batch]:
        with progress("Enrolling", len(arrivals)) as bar:
            for some in batches(arrivals, PHOTOS_AT_ONCE):
                records, crops = self._cropped(some, embedder, face)
                if records:
                    yield _batch(records, crops if keep_crops else None, columns(crops, records))
                bar.update(len(some))

    def _digested(self, dataset: Dataset, strangers: bool) -> Iterator[Arrival]:
        clean = saved_views(dataset)[ORIGINAL] if dataset.vectors else None
        with progress("Reading", len(dataset.samples)) as bar:
            for sample in dataset.samples:
                bar.update()
                try:
                    subject = STRANGER if strangers else _enrollable(sample)
                    content = _content(sample) if clean is None else clean[sample.row].tobytes()
                except UnusableImageError as error:
                    self.left_out.append(Drop("image", sample.key, error.reason))
                    continue
                digest = hashlib.sha256(content).hexdigest()[:32]
                yield Arrival(Record(subject, sample.key, digest, sample.group), sample, dataset)

    def _cropped(
        self, arrivals: list[Arrival], embedder: Embedder, face: FacePolicy
    ) -> tuple[list[Record], list[Pixels]]:
        records, crops = [], []
        outcomes = in_threads(lambda arrival: _crop(arrival.sample, embedder, face), arrivals)
        for outcome, (record, sample, _) in zip(outcomes, arrivals, strict=True):
            if isinstance(outcome, str):
                self.left_out.append(Drop("image", sample.key, outcome))
                continue
            crop, faces = outcome
            records.append(record)
            crops.append(crop)
            if faces > 1:
                self.dominant.append(sample.key)
        return records, crops


def vector_batches(arrivals: Sequence[Arrival], recipe: EmbedderSpec) -> Iterator[Batch]:
    """Saved vectors, under those of the gallery's conditions that they have."""
    by_dataset: dict[int, list[Arrival]] = defaultdict(list)
    for arrival in arrivals:
        by_dataset[id(arrival.dataset)].append(arrival)
    at_once = max(1, MAX_BYTES // (4 * recipe.width * len(recipe.conditions)))
    for together in by_dataset.values():
        views = saved_views(together[0].dataset)
        held = [name for name in recipe.conditions if name in views]
        for some in batches(together, at_once):
            rows = [arrival.sample.row for arrival in some]
            vectors = as_columns({name: views[name][rows] for name in held})
            yield _batch([arrival.record for arrival in some], None, vectors)


def check_conditions(recipe: EmbedderSpec, datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        if dataset.vectors and (lacking := recipe.conditions.keys() - saved_views(dataset)):
            raise OsrankError(
                f"the gallery has every vector under {', '.join(sorted(lacking))} too, and these "
                "do not; give a folder with a <condition>.npz for each"
            )


def subject_name(text: str) -> str:
    return as_key(text).strip()


def _enrollable(sample: Sample) -> str:
    """The subject to enrol this sample under."""
    if sample.role == "probe" or sample.condition != ORIGINAL:
        raise UnusableImageError("marked as a probe by its role or condition")
    if not (subject := subject_name(sample.subject)):
        raise UnusableImageError("no subject name")
    return subject


def _content(sample: Sample) -> bytes:
    assert sample.image is not None
    if has_several_frames(content := sample.image.read()):
        log.warning("%s has several frames, and only its first frame was read", sample.key)
    return content


def _batch(records: list[Record], crops: list[Pixels] | None, vectors: dict[str, Vectors]) -> Batch:
    if crops is None:
        return Batch(records, [b""] * len(records), vectors)
    kept = list(in_threads(encode_png, crops))
    sized = [record._replace(crop_size=len(png)) for record, png in zip(records, kept, strict=True)]
    return Batch(sized, kept, vectors | {MAPS: crop_maps(crops)})


def is_tiny(face: Face) -> bool:
    return min(face.box[2:]) < MIN_FACE


def _crop(sample: Sample, embedder: Embedder, face: FacePolicy) -> tuple[Pixels, int] | str:
    """The crop, and how many faces it was picked from; or else why there is none."""
    try:
        found, (crop,) = embedder.crops(sample, face)
    except UnusableImageError as error:
        return error.reason
    return TINY if is_tiny(found.faces[0]) else (crop, found.seen)
