"""`osrank.Gallery`: enrol people, and ask whether a face is one of them."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar

from osrank.align import Aligner
from osrank.core.errors import OsrankError
from osrank.core.hardware import DeviceChoice, resolve_device
from osrank.core.options import Config, Options, flattened
from osrank.core.parts import plain
from osrank.core.records import Dataset
from osrank.embedding import FacePolicy
from osrank.files.atomic import write_atomically
from osrank.gallery import changes
from osrank.gallery.answers import (
    Answers,
    Check,
    EnrolledImage,
    Enrolment,
    Identification,
    Info,
    Removal,
    Subject,
    TuningTest,
)
from osrank.gallery.checking import check_gallery, describe, find_fault, report_enrolment
from osrank.gallery.frame_sets import FrameSet
from osrank.gallery.identification import Search, skipped_in, suggest_distilling
from osrank.gallery.intake import Input, Intake, read_labelled, read_unlabelled, subject_name
from osrank.gallery.models import RequestedModels, check_sources, missing_files, new_spec
from osrank.gallery.session import GallerySession, RememberedDeciders
from osrank.gallery.store import EmbedderSpec, GalleryManifest, Store
from osrank.matchers import Matcher
from osrank.training.settings import (
    Distil,
    Finetuning,
    TrainerSettings,
    learning,
)

T = TypeVar("T")
FaceChoice = Literal["central", "largest"] | None


class Gallery:
    """A folder of enrolled faces. The first enrolment makes it, and fixes its matcher.

    Later, `matcher` and `align` are needed only to say where a weights file has moved to.
    `config_dir` holds the config files of any parts of your own that are not installed.
    Every call sees the latest state, whichever process made it.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        matcher: Matcher | None = None,
        align: Aligner | None = None,
        device: DeviceChoice = "auto",
        config_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._store = Store(self.folder)
        self._requested = RequestedModels(
            matcher, align, Options.at(config_dir), resolve_device(device)
        )
        self._session: GallerySession | None = None

    def enrol(
        self,
        *sources: Input,
        subject: str | None = None,
        strangers: Sequence[Input] = (),
        face: FaceChoice = None,
        keep_crops: bool = True,
        settings: Mapping[str, Any] | None = None,
    ) -> Enrolment:
        """Add every usable face, or on an error none. `strangers` are kept only to calibrate.

        The gallery remembers `settings`, such as `{"decider": "nac", "nac.k": 32}`.
        """
        policy, settings = _policy(face, "dominant"), flattened(plain(dict(settings or {})))
        labelled, nameless = read_labelled(sources, subject), read_unlabelled(strangers)
        if not (datasets := [*labelled, *nameless]) and not (settings and self._store.exists()):
            raise OsrankError("there is nothing to enrol; give photos, a manifest or saved vectors")
        intake = Intake()
        first = self._first_state(datasets[0], settings) if datasets else self._store.manifest()
        with self._store.writing(first=first) as manifest:
            session = self._open(manifest if manifest.segments else first)
            check_sources(session.manifest.recipe, self._requested, datasets)
            session = changes.reconfigured(session, settings) if settings else session
            changed, gained = changes.enrolled(
                session, intake, labelled, nameless, policy, keep_crops
            )
            if changed.manifest != manifest:
                self._store.commit(changed.manifest)
        self._session = changed
        del session, changed  # or two states would be in memory at once
        return self._reading(lambda session: report_enrolment(session, intake, gained))

    def identify(
        self,
        *probes: Input | Sequence[Input],
        fpir: float = 0.01,
        top: int = 5,
        decider: str | None = None,
        strangers: Sequence[Input] = (),
        face: FaceChoice = None,
        together: bool = False,
        pictures: bool = False,
    ) -> Answers:
        """One answer for each face, wrongly accepting about `fpir` of strangers at most.

        The `decider` is `adapted`, unless the gallery remembers another. With `together`, each
        probe is frames of one person, such as a folder, an animation or a list, and has one answer.
        With `pictures`, an answer has its whole `photo`, and each candidate all their `images`.
        """
        fpir, policy = float(fpir), _policy(face, "dominant" if together else "every")
        if not 0 < fpir < 1 or top < 1:
            raise OsrankError("fpir must lie between 0 and 1 (0.01 is 1%), and top be 1 or more")
        # A wrong folder or decider is refused before any long read.
        name = self._open(self._store.manifest()).remembered.decider(decider).kind
        sets = [FrameSet.read(each, index) for index, each in enumerate(probes) if together]
        asked = [d for each in sets for d in each.datasets] if together else read_unlabelled(probes)
        nameless = read_unlabelled(strangers)

        def answer(session: GallerySession) -> list[Identification]:
            check_sources(session.manifest.recipe, self._requested, [*asked, *nameless])
            self._note_moved_files(session)
            if nameless:
                fitted = session.decider_with(nameless, face or "dominant", name, fpir)
            else:
                fitted = session.decider(name, fpir)
            if not isinstance(fitted, str):
                fitted = find_fault(session, fitted.vetting.levels) or fitted
            search = Search(session, fitted, name, fpir, top, pictures)
            return search.of_sets(sets, policy) if together else search.of(asked, policy)

        answers = self._reading(answer)
        assert self._session is not None
        suggest_distilling(self._session, answers)
        read = [each.datasets for each in sets] if together else [[each] for each in asked]
        return Answers(answers, chain.from_iterable(map(skipped_in, probes, read)))

    def check(self) -> Check:
        """Suspect photos and subjects, and the share of its own photos that it recognises."""
        return self._reading(check_gallery)

    def remove(
        self, *subjects: str, images: Sequence[str] = (), strangers: bool = False
    ) -> Removal:
        """Erase subjects, `images` by name or id, or the stored strangers, from every file."""
        names = sorted(map(subject_name, subjects))
        images = [images] if isinstance(images, str) else sorted(images)
        receipt, unfinished = self._store.receipt([names, images, strangers]), None
        with suppress(OSError, ValueError):  # it is there only if this very removal was killed
            unfinished = Removal(**json.loads(receipt.read_bytes()) | {"resumed": True})
        with self._store.writing() as manifest:
            try:
                snapshot = self._open(manifest).snapshot
                changed, removal = changes.removed(snapshot, names, images, strangers)
            except changes.NotEnrolledError:
                if not unfinished:
                    raise
                return unfinished
            if unfinished and not removal.images:
                return unfinished
            write_atomically(receipt, json.dumps(asdict(removal)), private=True)
            self._store.commit(changed)
        self._session = None
        return removal

    def tune(
        self,
        settings: Finetuning | None = None,
        *,
        hold_out: float | None = None,
        seed: int = 0,
        trainer: TrainerSettings | None = None,
    ) -> TuningTest | None:
        """Tune the matcher on the stored crops, in place of any earlier tuning.

        By default it is distilled, which changes nothing unless its test shows a gain.
        """
        from osrank.gallery.tuning import tuned

        settings = learning(settings or Distil())
        with self._store.writing() as manifest:
            matcher = self._requested.matcher or Matcher.restore(
                manifest.recipe.matcher, self._requested.options
            )
            matcher.check_tunable(settings.layers)
            session, trainer = self._open(manifest), trainer or TrainerSettings()
            changed, test = tuned(session, settings, hold_out, seed, trainer)
            if changed != manifest:
                self._store.commit(changed)
        return test

    def undo_tuning(self) -> None:
        """Go back to the untuned matcher, keeping everyone who was enrolled since."""
        with self._store.writing() as manifest:
            if not manifest.tuning:
                raise OsrankError(f"{self.folder} is not tuned, so there is nothing to undo")
            self._store.commit(changes.untuned(manifest))

    def subjects(self) -> list[Subject]:
        snapshot = self._reading(lambda session: session.snapshot)
        return [Subject(name, n, snapshot.groups.get(name)) for name, n in snapshot.sizes.items()]

    def images(self, subjects: Iterable[str]) -> dict[str, list[EnrolledImage]]:
        """Those of each of these subjects."""
        found = {name: list[EnrolledImage]() for name in subjects}
        for record in self._reading(lambda session: session.snapshot.records):
            if record.subject in found:
                found[record.subject].append(EnrolledImage(record.image, record.digest))
        return found

    def crops(self, image_ids: Iterable[str]) -> dict[str, bytes]:
        """The aligned PNG of each `Candidate.image_id` that has one."""
        wanted = set(image_ids)
        return self._reading(lambda session: session.snapshot.crops(wanted))

    def info(self, *, verify: bool = False, measure: bool = True) -> Info:
        """With `verify`, every file is first read and checked against its checksum.

        Without `measure` there is no `lowest_fpir`, which is slow to find in a large gallery.
        """
        return self._reading(lambda session: describe(session, verify, measure))

    @property
    def recipe(self) -> EmbedderSpec | None:
        """How the gallery makes its vectors; None before the first enrolment."""
        return self._store.manifest().recipe if self._store.exists() else None

    def _first_state(self, dataset: Dataset, settings: Config) -> GalleryManifest:
        """A gallery with no images may start afresh, with the old choices as defaults."""
        old, requested = self._store.manifest() if self._store.exists() else None, self._requested
        if old and old.segments:
            return old
        remembered = dict(old.settings) if old else {}
        if old and old.recipe.align and dataset.vectors:
            remembered.pop("adapted.conditions", None)  # they were made from its photos
        elif old and old.recipe.align:
            requested = requested.defaulting_to(old.recipe)
        copies = RememberedDeciders(remembered | settings, requested.options).copies()
        return GalleryManifest(recipe=new_spec(requested, dataset, copies), settings=remembered)

    def _open(self, manifest: GalleryManifest) -> GallerySession:
        if self._session is None or self._session.manifest != manifest:
            self._session = GallerySession(self._store, manifest, self._requested)
        return self._session

    def _reading(self, work: Callable[[GallerySession], T]) -> T:
        """A writer deletes the files of the state that it replaces; the work then starts again."""
        while True:
            manifest = self._store.manifest()
            try:
                session = self._open(manifest)
                result = work(session)
                session.snapshot.forget_copies()
                return result
            except OsrankError:
                if self._store.manifest() is manifest:
                    raise

    def _note_moved_files(self, session: GallerySession) -> None:
        """So that a moved weights file has to be named only once."""
        old, new = session.manifest.recipe, session.current_recipe
        if new != old and (missing_files(old.matcher) or missing_files(old.align)):
            with suppress(OsrankError), self._store.writing(wait=False) as manifest:
                if manifest.recipe == old:
                    self._store.commit(manifest.changed(recipe=new))


def _policy(face: FaceChoice, otherwise: FacePolicy) -> FacePolicy:
    if face not in (None, "central", "largest"):
        raise OsrankError(f"face={face!r} is unknown; use 'central' or 'largest'")
    return face or otherwise
