"""From probes to answers."""

import logging
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import numpy as np

from osrank.core.arrays import Ints, Mask, Pixels, Vectors, lengths_of, unit
from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.hardware import batches, in_threads
from osrank.core.records import ORIGINAL, Dataset, Drop, Sample
from osrank.core.terminal import progress
from osrank.deciders import Calibrated, Decisions, PooledProbes, Pooling
from osrank.deciders.contract import Grounds
from osrank.deciders.pooling import with_maps
from osrank.embedding import Embedder, FacePolicy
from osrank.embedding.crop_maps import maps_on_call
from osrank.embedding.embedder import NoFaceError
from osrank.files.discovery import BROKEN_LINK, UNREADABLE_FOLDER
from osrank.files.frames import has_several_frames
from osrank.files.images import BytesImage, decode_image, thumbnail
from osrank.files.names import as_key
from osrank.gallery.answers import Candidate, Decision, EnrolledImage, Frame, Identification, Photo
from osrank.gallery.frame_sets import FrameSet
from osrank.gallery.intake import PHOTOS_AT_ONCE, TINY, is_tiny, log_drops
from osrank.gallery.session import GallerySession, rounded_up
from osrank.search import NOBODY, Probes, Searches
from osrank.search.ranks import Listed, list_candidates

log = logging.getLogger(__name__)

FEWEST_DEGRADED = 5  # probes, and a quarter of all, before tuning is suggested
NOT_READ = (UNREADABLE_FOLDER, BROKEN_LINK)  # of all that a search of a folder passes over
# A photo for a page is shrunk until its smallest face is this wide, within limits on its longer
# side. The upper limit is halved where there are many photos.
SHOWN_FACE, SHOWN_SIDES, MANY_PHOTOS = 96, (400, 1400), 100
SOMEONE_ELSE = "it seems to show someone else"
TOO_DAMAGED = "the face is too damaged for the matcher"
# The decision for a set with no usable frame: the first that any of its frames gives.
UNUSABLE: dict[str | None, Decision] = {
    "too_poor": "undecided",
    "no_face": "no_face",
    "unreadable": "unreadable",
}


@dataclass(frozen=True)
class Search:
    """One call's question to one state of a gallery."""

    session: GallerySession
    decider: Calibrated | str  # or why there is none
    method: str
    fpir: float
    top: int
    pictures: bool = False

    def of(self, datasets: Sequence[Dataset], face: FacePolicy) -> list[Identification]:
        if self.session.manifest.recipe.align:
            answers = list(self._of_photos([s for each in datasets for s in each.samples], face))
        else:
            answers = [answer for each in datasets for answer in self._of_vectors(each)]
        unread = _unread(datasets)
        return answers + [Identification(d.name, "unreadable", reason=d.reason) for d in unread]

    def of_sets(self, sets: Sequence[FrameSet], face: FacePolicy) -> list[Identification]:
        """One answer for each set."""
        answers, photos = [], self.session.manifest.recipe.align
        with progress("Identifying", sum(len(each.samples) for each in sets), "photo") as bar:
            for each in sets:
                frames, embedded, crops = (
                    each.embedded(self._embedder(each.samples), face, bar.update)
                    if photos
                    else (*each.saved(), [])
                )
                frames += [Frame(d.name, 0, "unreadable", d.reason) for d in _unread(each.datasets)]
                answers.append(self._of_frames(each.name, frames, embedded, crops))
        return answers

    def _of_frames(
        self, name: str, frames: list[Frame], embedded: Vectors, crops: list[Pixels]
    ) -> Identification:
        """`embedded` and any `crops` are of the frames that are not yet set aside."""
        asked = Identification(name, "undecided", frames=tuple(frames))
        if not len(embedded):
            nearest = min(frames, key=lambda frame: list(UNUSABLE).index(frame.set_aside))
            return replace(asked, decision=UNUSABLE[nearest.set_aside], reason=nearest.reason)
        session = self.session
        if not session.snapshot.subjects:
            return self._undecided([asked])[0]
        vetting = session.vetting if isinstance(self.decider, str) else self.decider.vetting
        pooling = Pooling(vetting.levels, vetting.quality, bool(session.manifest.recipe.align))
        probes = pooling.probes(session.snapshot.enrolled, embedded, [len(embedded)])
        rows = count()
        frames = [f if f.set_aside else _weighed(f, probes, next(rows)) for f in frames]
        best = max(frames, key=lambda frame: frame.weight)
        asked = replace(asked, frames=tuple(frames), picture=best.picture)
        mapped = with_maps(probes, [len(crops)], maps_on_call(crops)) if crops else probes
        return self._searched([asked], mapped)[0]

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
        longest = self.pictures * SHOWN_SIDES[1] // (2 if len(samples) > MANY_PHOTOS else 1)
        embedder = self._embedder(samples)
        with progress("Identifying", len(samples), "photo") as bar:
            for some in batches(samples, PHOTOS_AT_ONCE):
                seen = list(in_threads(partial(_crop_faces, embedder, face, longest), some))
                asked = [each for found, crops in seen if crops for each in found]
                crops = [crop for _, crops in seen for crop in crops]
                answers = iter(self._answer(asked, embedder.embed_clean(crops), crops))
                for found, crops in seen:
                    yield from _with_conflicts([next(answers) for _ in crops]) if crops else found
                bar.update(len(some))

    def _embedder(self, samples: Sequence[Sample]) -> Embedder:
        embedder = self.session.embedder
        if embedder.aligner.reads_landmarks and not any(sample.landmarks for sample in samples):
            raise OsrankError(
                "the gallery aligns by given landmarks, and these photos have none; add align=yunet"
            )
        return embedder

    def _answer(
        self, asked: list[Identification], embedded: Vectors, crops: Sequence[Pixels] = ()
    ) -> list[Identification]:
        if not asked or not self.session.snapshot.subjects:
            return self._undecided(asked)
        gallery, nobody = self.session.snapshot.enrolled, np.full(len(asked), NOBODY)
        maps = maps_on_call(crops) if crops else None
        probes = Probes(gallery, unit(embedded), nobody, lengths=lengths_of(embedded), maps=maps)
        return self._searched(asked, probes)

    def _undecided(self, asked: list[Identification]) -> list[Identification]:
        """Where there is no decider."""
        return [replace(each, reason=str(self.decider), fpir=self.fpir) for each in asked]

    def _searched(self, asked: list[Identification], probes: Probes) -> list[Identification]:
        if isinstance(self.decider, str):
            return self._listed(self._undecided(asked), probes.vectors, None)
        searches = Searches(probes, np.arange(len(asked)), np.zeros(len(asked), bool))
        made, supported = self.decider.decide(searches, self.fpir), self.decider.lowest_fpir
        lowest = rounded_up(supported) if supported > self.fpir else None
        assert made.grounds is not None
        answers = [
            self._decided(replace(each, fpir=self.fpir, lowest_fpir=lowest), made, index)
            for index, each in enumerate(asked)
        ]
        return self._listed(answers, probes.vectors, made.grounds.subject)

    def _decided(self, asked: Identification, made: Decisions, index: int) -> Identification:
        assert made.doubt is not None
        assert made.stranger_share is not None
        assert made.extrapolated is not None
        assert made.grounds is not None
        answer = replace(
            asked,
            nearest=self.session.snapshot.subjects[made.grounds.subject[index]],
            method=made.method[index] if made.method is not None else self.method,
            condition=made.condition[index] if made.condition is not None else None,
            extrapolated=bool(made.extrapolated[index]),
        )
        if asked.reason:
            return answer
        answer = _with_figures(answer, made.grounds, index)
        if np.isnan(made.threshold[index]):
            return replace(answer, reason=made.doubt[index])
        if not answer.extrapolated:
            answer = replace(
                answer,
                stranger_share=float(f"{made.stranger_share[index]:.3g}"),
                stranger_share_is_bound=bool(made.grounds.share_is_bound[index]),
            )
        if made.hits.score[index] >= made.threshold[index]:
            return replace(answer, decision="in_gallery", subject=answer.nearest)
        return replace(answer, decision="not_in_gallery")

    def _listed(
        self, answers: list[Identification], vectors: Vectors, chosen: Ints | None
    ) -> list[Identification]:
        """Candidates go by score, except that a subject who was named comes first."""
        lists = list_candidates(vectors, self.session.snapshot.enrolled, self.top, chosen)
        found = ([self._candidate(each, v) for each in lists[n]] for n, v in enumerate(vectors))
        return [
            replace(answer, candidates=first_of(candidates, answer.subject))
            for answer, candidates in zip(answers, found, strict=True)
        ]

    def _candidate(self, listed: Listed, probe: Vectors) -> Candidate:
        record = self.session.snapshot.records[listed.image]
        rank, *others = listed.ranks
        fields = record.subject, record.image, round(listed.score, 4), rank, tuple(others)
        images = self._images(listed.subject, probe) if self.pictures else ()
        return Candidate(*fields, record.digest, images)

    def _images(self, subject: int, probe: Vectors) -> tuple[EnrolledImage, ...]:
        snapshot = self.session.snapshot
        rows = snapshot.enrolled.images_of(subject)
        scores = (snapshot.enrolled.vectors[rows] @ probe).tolist()
        found = zip(snapshot.records[rows], scores, self._set_aside[rows].tolist(), strict=True)
        return tuple(
            EnrolledImage(record.image, record.digest, round(score, 4), aside)
            for record, score, aside in sorted(found, key=lambda each: -each[1])
        )

    @cached_property
    def _set_aside(self) -> Mask:
        aside = np.zeros(len(self.session.snapshot.records), bool)
        if not isinstance(self.decider, str):
            aside[self.decider.vetting.set_aside] = True
        return aside


def _with_figures(answer: Identification, grounds: Grounds, index: int) -> Identification:
    figures = grounds.score, grounds.threshold, grounds.lower_threshold, grounds.typical_stranger
    score, threshold, lower, typical = rounded_apart([float(each[index]) for each in figures])
    if score is None or threshold is None:
        return answer
    return replace(
        answer,
        deciding_score=score,
        threshold=threshold,
        rule=grounds.rule[index].item(),
        lower_threshold=lower,
        typical_stranger=typical,
    )


def rounded_apart(figures: Sequence[float | None], fewest: int = 4) -> list[float | None]:
    """With enough decimals that unequal figures stay unequal. One that is not finite is None."""
    exact = [each if each is not None and math.isfinite(each) else None for each in figures]
    rounded = ([each and round(each, places) for each in exact] for places in count(fewest))
    return next(each for each in rounded if len(set(each)) == len(set(exact)))


def _crop_faces(
    embedder: Embedder, policy: FacePolicy, longest: int, sample: Sample
) -> tuple[list[Identification], list[Pixels]]:
    """An open answer and a crop for each face; or a final answer, and no crop.

    Unless `longest` is 0, the answers have the photo, with no side longer than that.
    """
    assert sample.image is not None
    asked = Identification(sample.key, "undecided")
    try:
        photo = sample.image.read()
        asked = replace(asked, first_frame_only=has_several_frames(photo))
        (whole, faces, _), crops = embedder.crops(replace(sample, image=BytesImage(photo)), policy)
    except NoFaceError as error:
        shown = _photo(decode_image(photo), longest) if longest else None
        return [replace(asked, decision="no_face", reason=error.reason, photo=shown)], []
    except UnusableImageError as error:
        return [replace(asked, decision="unreadable", reason=error.reason)], []
    if longest:
        needed = max(whole.shape) * SHOWN_FACE / max(1, min(face.size for face in faces))
        asked = replace(asked, photo=_photo(whole, min(longest, max(needed, SHOWN_SIDES[0]))))
    found = [
        replace(
            asked,
            reason=TINY if is_tiny(face) else None,
            face=number,
            box=tuple(round(value) for value in face.box),
            picture=thumbnail(crop),
        )
        for number, (face, crop) in enumerate(zip(faces, crops, strict=True), start=1)
    ]
    return found, crops


def _photo(pixels: Pixels, longest: float) -> Photo:
    return Photo(thumbnail(shrunk(pixels, longest)), pixels.shape[1], pixels.shape[0])


def shrunk(pixels: Pixels, longest: float) -> Pixels:
    """So that no side is longer than this."""
    import cv2

    height, width = pixels.shape[:2]
    scale = min(1, longest / max(height, width))
    size = max(1, round(scale * width)), max(1, round(scale * height))
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def skipped_in(probe: object, datasets: Sequence[Dataset]) -> Iterator[Drop]:
    """What was passed over without an answer. A folder's files are named as its photos are."""
    folder = isinstance(probe, str | os.PathLike) and Path(probe).is_dir() and Path(probe)
    for drop in (drop for each in datasets for drop in each.drops if drop.reason not in NOT_READ):
        yield replace(drop, name=as_key(str(folder / drop.name))) if folder else drop


def _unread(datasets: Sequence[Dataset]) -> list[Drop]:
    """What could not be read in a folder. All else that was passed over is logged."""
    drops = [drop for each in datasets for drop in each.drops]
    log_drops(drop for drop in drops if drop.reason not in NOT_READ)
    return [drop for drop in drops if drop.reason in NOT_READ]


def _weighed(frame: Frame, probes: PooledProbes, row: int) -> Frame:
    if probes.someone_else[row]:
        return replace(frame, set_aside="someone_else", reason=SOMEONE_ELSE)
    if probes.unreadable[row]:
        return replace(frame, set_aside="too_poor", reason=TOO_DAMAGED)
    return replace(frame, weight=float(f"{probes.weight[row]:.3g}"))


def first_of(candidates: Iterable[Candidate], subject: str | None) -> tuple[Candidate, ...]:
    """With this subject at the front."""
    return tuple(sorted(candidates, key=lambda each: each.subject != subject))


def _with_conflicts(answers: list[Identification]) -> list[Identification]:
    """Mark the faces of one photo that claim the same subject."""
    claims = Counter(answer.subject for answer in answers if answer.subject)
    return [replace(each, conflict=claims[each.subject or ""] > 1) for each in answers]


def suggest_distilling(session: GallerySession, answers: Sequence[Identification]) -> None:
    """Say once that tuning would help, if many probes look degraded and it could."""
    degraded = sum(answer.condition in ("blur", "downsample") for answer in answers)
    if degraded < max(FEWEST_DEGRADED, len(answers) / 4) or session.suggested:
        return
    matcher = session.manifest.recipe.matcher  # one without weights cannot be tuned
    if not (session.manifest.tuning or matcher.get("tuned")) and "weights" in matcher:
        session.suggested = True
        log.info(
            "%d of the faces look blurred or low in resolution; 'osrank gallery tune GALLERY' "
            "teaches the matcher to read such faces",
            degraded,
        )
