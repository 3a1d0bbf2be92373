"""Turns photos or saved vectors into batches, and says what it left out."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from osrank.align.aligners import Aligner
from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.progress import progress
from osrank.core.records import ORIGINAL, Dataset, Drop, Sample
from osrank.embeddings.threads import batches, in_threads
from osrank.files.names import as_key
from osrank.gallery import photos
from osrank.gallery.inputs import saved_views
from osrank.gallery.lengths import as_columns
from osrank.gallery.manifest import TUNED, Recipe
from osrank.gallery.recipe import Embedder, embed_views
from osrank.gallery.segments import MAX_BYTES, STRANGER, Batch, Record
from osrank.matchers.contract import Matcher

PHOTOS_AT_ONCE = 256
AMBIGUOUS = "several faces, and none is clearly dominant"
SHARED = "the same photo is under another subject"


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
            disowned = owner and all(
                copy.record.subject not in (owner, STRANGER) for copy in copies
            )
            if disowned and digest in doubtful():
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
        tuned: Matcher | None,
        face: photos.FaceChoice,
        keep_crops: bool,
    ) -> Iterator[Batch]:
        with progress("Enrolling", len(arrivals)) as bar:
            for some in batches(arrivals, PHOTOS_AT_ONCE):
                records, crops = self._cropped(some, embedder.aligner, face)
                if records:
                    embed = partial(
                        embed_views,
                        recipe=embedder.recipe,
                        crops=crops,
                        digests=[record.digest for record in records],
                    )
                    vectors = as_columns(embed(embedder.matcher))
                    if tuned:  # the untuned vectors are kept as well, for the undo
                        vectors |= as_columns(embed(tuned), TUNED)
                    yield _batch(records, crops if keep_crops else None, vectors)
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
        self, arrivals: list[Arrival], aligner: Aligner, face: photos.FaceChoice
    ) -> tuple[list[Record], list[Pixels]]:
        records, crops = [], []
        outcomes = in_threads(lambda arrival: _crop(arrival.sample, aligner, face), arrivals)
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


def vector_batches(arrivals: Sequence[Arrival], recipe: Recipe) -> Iterator[Batch]:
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


def check_conditions(recipe: Recipe, datasets: Sequence[Dataset]) -> None:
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
    return sample.image.read()


def _crop(sample: Sample, aligner: Aligner, choice: photos.FaceChoice) -> tuple[Pixels, int] | str:
    """The crop, and how many faces it was picked from; or else why there is none."""
    try:
        image, faces = photos.find_faces(sample, aligner, choice)
    except UnusableImageError as error:
        return error.reason
    if not faces:
        return aligner.failure
    if not (face := photos.dominant(faces, image.shape)):
        return AMBIGUOUS
    return photos.TINY if photos.is_tiny(face) else (aligner.crop(image, face), len(faces))


def _batch(records: list[Record], crops: list[Pixels] | None, vectors: dict[str, Vectors]) -> Batch:
    if crops is None:
        return Batch(records, [b""] * len(records), vectors)
    kept = list(in_threads(photos.encode_png, crops))
    sized = [record._replace(crop_size=len(png)) for record, png in zip(records, kept, strict=True)]
    return Batch(sized, kept, vectors)
