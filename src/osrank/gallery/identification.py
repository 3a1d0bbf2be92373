"""From probes to answers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from osrank.core.arrays import Ints, Pixels, Vectors, lengths_of, unit
from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.hardware import batches, in_threads
from osrank.core.records import ORIGINAL, Dataset, Sample
from osrank.core.terminal import progress
from osrank.deciders import Calibrated, Decisions
from osrank.embedding import Embedder, FacePolicy
from osrank.embedding.embedder import NoFaceError
from osrank.files.discovery import BROKEN_LINK, UNREADABLE_FOLDER
from osrank.files.images import thumbnail
from osrank.gallery.answers import Candidate, Identification
from osrank.gallery.intake import PHOTOS_AT_ONCE, TINY, is_tiny, log_drops
from osrank.gallery.session import GallerySession, rounded_up
from osrank.search import Searches
from osrank.search.ranks import Listed, list_candidates

NOT_READ = (UNREADABLE_FOLDER, BROKEN_LINK)  # of all that a search of a folder passes over


@dataclass(frozen=True)
class Search:
    """One call's question to one state of a gallery."""

    session: GallerySession
    decider: Calibrated | str  # or why there is none
    method: str
    fpir: float
    top: int

    def of(self, datasets: Sequence[Dataset], face: FacePolicy) -> list[Identification]:
        if self.session.manifest.recipe.align:
            answers = list(self._of_photos([s for each in datasets for s in each.samples], face))
        else:
            answers = [answer for each in datasets for answer in self._of_vectors(each)]
        drops = [drop for each in datasets for drop in each.drops]
        log_drops(drop for drop in drops if drop.reason not in NOT_READ)
        unread = [drop for drop in drops if drop.reason in NOT_READ]
        return answers + [Identification(d.name, "unreadable", reason=d.reason) for d in unread]

    def _of_vectors(self, dataset: Dataset) -> list[Identification]:
        rows = [sample.row for sample in dataset.samples]
        answers = []
        for condition, vectors in dataset.vectors.items():
            plain = condition == ORIGINAL or len(dataset.vectors) == 1
            names = [s.key if plain else f"{s.key} ({condition})" for s in dataset.samples]
            asked = [Identification(name, "undecided") for name in names]
            answers += self._answer(asked, vectors[rows])
        return answers

    def _of_photos(self, samples: Sequence[Sample], face: FacePolicy) -> Iterator[Identification]:
        embedder = self.session.embedder
        if embedder.aligner.reads_landmarks and not any(sample.landmarks for sample in samples):
            raise OsrankError(
                "the gallery aligns by given landmarks, and these photos have none; add align=yunet"
            )
        with progress("Identifying", len(samples), "photo") as bar:
            for some in batches(samples, PHOTOS_AT_ONCE):
                seen = list(in_threads(lambda sample: _crop_faces(sample, embedder, face), some))
                asked = [each for found, crops in seen if crops for each in found]
                crops = [crop for _, crops in seen for crop in crops]
                answers = iter(self._answer(asked, embedder.embed_clean(crops)))
                for found, crops in seen:
                    yield from _with_conflicts([next(answers) for _ in crops]) if crops else found
                bar.update(len(some))

    def _answer(self, asked: list[Identification], embedded: Vectors) -> list[Identification]:
        if not asked:
            return []
        vectors, lengths = unit(embedded), lengths_of(embedded)
        if isinstance(self.decider, str):
            answers = [replace(each, reason=self.decider, fpir=self.fpir) for each in asked]
            return self._listed(answers, vectors, None)
        searches = Searches.non_mated(self.session.snapshot.enrolled, vectors, lengths=lengths)
        made, supported = self.decider.decide(searches, self.fpir), self.decider.lowest_fpir
        lowest = rounded_up(supported) if supported > self.fpir else None
        answers = [
            self._decided(replace(each, fpir=self.fpir, lowest_fpir=lowest), made, index)
            for index, each in enumerate(asked)
        ]
        return self._listed(answers, vectors, made.hits.subject)

    def _decided(self, asked: Identification, made: Decisions, index: int) -> Identification:
        assert made.doubt is not None
        assert made.stranger_share is not None
        assert made.extrapolated is not None
        answer = replace(
            asked,
            method=made.method[index] if made.method is not None else self.method,
            condition=made.condition[index] if made.condition is not None else None,
            extrapolated=bool(made.extrapolated[index]),
        )
        if asked.reason or np.isnan(made.threshold[index]):
            return replace(answer, reason=asked.reason or made.doubt[index])
        if not answer.extrapolated:
            answer = replace(answer, stranger_share=float(f"{made.stranger_share[index]:.3g}"))
        if made.hits.score[index] >= made.threshold[index]:
            subject = self.session.snapshot.subjects[made.hits.subject[index]]
            return replace(answer, decision="in_gallery", subject=subject)
        return replace(answer, decision="not_in_gallery")

    def _listed(
        self, answers: list[Identification], vectors: Vectors, chosen: Ints | None
    ) -> list[Identification]:
        """Candidates go by score, except that a subject who was named comes first."""
        if not self.session.snapshot.subjects:
            return answers
        lists = list_candidates(vectors, self.session.snapshot.enrolled, self.top, chosen)
        return [
            replace(answer, candidates=_named_first(map(self._candidate, listed), answer.subject))
            for answer, listed in zip(answers, lists, strict=True)
        ]

    def _candidate(self, listed: Listed) -> Candidate:
        record = self.session.snapshot.records[listed.image]
        rank, *others = listed.ranks
        score = round(listed.score, 4)
        return Candidate(record.subject, record.image, score, rank, tuple(others), record.digest)


def _crop_faces(
    sample: Sample, embedder: Embedder, policy: FacePolicy
) -> tuple[list[Identification], list[Pixels]]:
    """An open answer and a crop for each face; or a final answer, and no crop."""
    try:
        (_, faces, _), crops = embedder.crops(sample, policy)
    except NoFaceError as error:
        return [Identification(sample.key, "no_face", reason=error.reason)], []
    except UnusableImageError as error:
        return [Identification(sample.key, "unreadable", reason=error.reason)], []
    found = [
        Identification(
            sample.key,
            "undecided",
            reason=TINY if is_tiny(face) else None,
            face=number,
            box=tuple(round(value) for value in face.box),
            picture=thumbnail(crop),
        )
        for number, (face, crop) in enumerate(zip(faces, crops, strict=True), start=1)
    ]
    return found, crops


def _named_first(candidates: Iterable[Candidate], subject: str | None) -> tuple[Candidate, ...]:
    return tuple(sorted(candidates, key=lambda each: each.subject != subject))


def _with_conflicts(answers: list[Identification]) -> list[Identification]:
    """Mark the faces of one photo that claim the same subject."""
    claims = Counter(answer.subject for answer in answers if answer.subject)
    return [replace(each, conflict=claims[each.subject or ""] > 1) for each in answers]
