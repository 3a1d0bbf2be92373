"""From probes to answers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context

import numpy as np

from osrank.align.aligners import Aligner
from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.errors import UnusableImageError
from osrank.core.progress import progress
from osrank.core.records import ORIGINAL, Dataset, Sample
from osrank.deciders.calibration import Calibrated
from osrank.deciders.contract import Decisions
from osrank.degrade.settings import Original
from osrank.embeddings.extraction import embed_crops
from osrank.embeddings.threads import batches, in_threads
from osrank.gallery import photos
from osrank.gallery.answers import Candidate, Identification
from osrank.gallery.opened import Opened
from osrank.search.candidates import Listed, list_candidates
from osrank.search.searches import Searches

PHOTOS_AT_ONCE = 256
EMPTY = "the gallery is empty"


@dataclass(frozen=True)
class Search:
    """One call's question to one state of a gallery."""

    opened: Opened
    decider: Calibrated | None  # None for an empty gallery
    method: str
    fpir: float
    top: int

    def of(self, dataset: Dataset, face: photos.FaceChoice) -> Iterable[Identification]:
        return (
            self._of_vectors(dataset) if dataset.vectors else self._of_photos(dataset.samples, face)
        )

    def _of_vectors(self, dataset: Dataset) -> list[Identification]:
        rows = [sample.row for sample in dataset.samples]
        answers = []
        for condition, vectors in dataset.vectors.items():
            plain = condition == ORIGINAL or len(dataset.vectors) == 1
            names = [s.key if plain else f"{s.key} ({condition})" for s in dataset.samples]
            asked = [Identification(name, "undecided") for name in names]
            answers += self._answer(asked, unit(vectors[rows]))
        return answers

    def _of_photos(
        self, samples: Sequence[Sample], face: photos.FaceChoice
    ) -> Iterator[Identification]:
        aligner = self.opened.embedder.aligner
        matcher = self.opened.tuned or self.opened.embedder.matcher
        with progress("Identifying", len(samples), "photo") as bar:
            for some in batches(samples, PHOTOS_AT_ONCE):
                seen = list(in_threads(lambda sample: _look(sample, aligner, face), some))
                asked = [each for found, crops in seen if crops for each in found]
                crops = [crop for _, crops in seen for crop in crops]
                [vectors] = embed_crops(matcher, crops, [Original()], [0] * len(crops))
                answers = iter(self._answer(asked, unit(vectors)))
                for found, crops in seen:
                    yield from _flagged([next(answers) for _ in crops]) if crops else found
                bar.update(len(some))

    def _answer(self, asked: list[Identification], vectors: Vectors) -> list[Identification]:
        if not self.decider or not asked:
            return [replace(each, reason=EMPTY, fpir=self.fpir) for each in asked]
        gallery = self.opened.snapshot.enrolled
        made = self.decider.decide(Searches.non_mated(gallery, vectors), self.fpir)
        lists = list_candidates(vectors, gallery, self.top, including=made.hits.subject)
        lowest = lowest_fpir(self.decider)
        return [
            self._decided(replace(each, fpir=self.fpir, lowest_fpir=lowest), made, index, listed)
            for index, (each, listed) in enumerate(zip(asked, lists, strict=True))
        ]

    def _decided(
        self, asked: Identification, made: Decisions, index: int, listed: list[Listed]
    ) -> Identification:
        assert made.doubt is not None
        assert made.stranger_share is not None
        part = made.method[index] if made.method is not None else None
        answer = replace(
            asked,
            method=f"{self.method}: {part}" if part else self.method,
            condition=made.condition[index] if made.condition is not None else None,
        )
        if asked.reason or np.isnan(made.threshold[index]):
            answer = replace(answer, reason=asked.reason or made.doubt[index])
        else:
            share = float(made.stranger_share[index])
            answer = replace(answer, decision="not_in_gallery", stranger_share=share)
            if made.hits.score[index] >= made.threshold[index]:
                named = int(made.hits.subject[index])
                listed = sorted(listed, key=lambda each: each.subject != named)
                answer = replace(
                    answer, decision="in_gallery", subject=self.opened.snapshot.subjects[named]
                )
        return replace(answer, candidates=tuple(map(self._candidate, listed)))

    def _candidate(self, listed: Listed) -> Candidate:
        record = self.opened.snapshot.records[listed.image]
        rank, *others = listed.ranks
        score = round(listed.score, 4)
        return Candidate(record.subject, record.image, score, rank, tuple(others), record.digest)


def lowest_fpir(decider: Calibrated | None) -> float | None:
    """Rounded up to two figures, so that the very number that is shown can be asked for."""
    if decider is None or decider.lowest_fpir >= 1:
        return None
    rounded = float(Context(2, ROUND_CEILING).create_decimal(repr(float(decider.lowest_fpir))))
    return rounded if rounded < 1 else None


def _look(
    sample: Sample, aligner: Aligner, choice: photos.FaceChoice
) -> tuple[list[Identification], list[Pixels]]:
    """An open answer and a crop for each face; or a final answer, and no crop."""
    try:
        image, faces = photos.find_faces(sample, aligner, choice)
    except UnusableImageError as error:
        return [Identification(sample.key, "unreadable", reason=error.reason)], []
    if not faces:
        return [Identification(sample.key, "no_face", reason=aligner.failure)], []
    crops = [aligner.crop(image, face) for face in faces]
    found = [
        Identification(
            sample.key,
            "undecided",
            reason=photos.TINY if photos.is_tiny(face) else None,
            face=number,
            box=tuple(round(value) for value in face.box),
            picture=photos.thumbnail(crop),
        )
        for number, (face, crop) in enumerate(zip(faces, crops, strict=True), start=1)
    ]
    return found, crops


def _flagged(answers: list[Identification]) -> list[Identification]:
    """Mark the faces of one photo that claim the same subject."""
    claims = Counter(answer.subject for answer in answers if answer.subject)
    return [replace(each, conflict=claims[each.subject or ""] > 1) for each in answers]
