"""`osrank.Gallery`: enrol people, and ask whether a face is one of them."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from osrank.align.settings import AlignSettings
from osrank.core.errors import OsrankError
from osrank.core.hardware import DeviceChoice, resolve_device
from osrank.core.records import Dataset
from osrank.files.atomic import write_atomically
from osrank.finetune.settings import BatchNorm, FinetuneSettings
from osrank.gallery import changes, tuning
from osrank.gallery.answers import Check, Enrolment, Identification, Info, Removal, Subject
from osrank.gallery.calibrations import GalleryDecider, check_decider
from osrank.gallery.checking import check_gallery, find_fault
from osrank.gallery.identification import Search
from osrank.gallery.inputs import Source, read_labelled, read_unlabelled
from osrank.gallery.intake import Intake, subject_name
from osrank.gallery.manifest import Manifest, Recipe
from osrank.gallery.opened import Opened
from osrank.gallery.photos import FaceChoice, check_choice
from osrank.gallery.recipe import Named, check_sources, missing_files, new_recipe
from osrank.gallery.reports import describe, report_enrolment
from osrank.gallery.store import Store
from osrank.matchers.settings import MatcherSettings
from osrank.matchers.specs import trained_crop

T = TypeVar("T")


class Gallery:
    """A folder of enrolled faces. The first enrolment makes it, and fixes its matcher.

    Later, `matcher` and `align` are needed only to say where a weights file has moved to.
    Every call sees the latest state, whichever process made it.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        matcher: MatcherSettings | None = None,
        align: AlignSettings | None = None,
        device: DeviceChoice = "auto",
    ) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._store = Store(self.folder)
        self._named, self._device = Named(matcher, align), resolve_device(device)
        self._opened: Opened | None = None

    def enrol(
        self,
        *sources: Source,
        subject: str | None = None,
        strangers: Sequence[Source] = (),
        face: FaceChoice = None,
        keep_crops: bool = True,
    ) -> Enrolment:
        """Add every usable face, or on an error none. `strangers` are kept only to calibrate."""
        check_choice(face)
        labelled, nameless = read_labelled(sources, subject), read_unlabelled(strangers)
        if not (datasets := [*labelled, *nameless]):
            raise OsrankError("there is nothing to enrol; give photos, a manifest or saved vectors")
        intake, first = Intake(), Manifest(recipe=self._recipe_for(datasets[0]))
        with self._store.writing(first=first) as manifest:
            opened = self._open(manifest if manifest.segments else first)
            check_sources(opened.manifest.recipe, self._named, datasets)
            changed, gained = changes.enrolled(opened, intake, labelled, nameless, face, keep_crops)
            if changed.manifest != manifest:
                self._store.commit(changed.manifest)
        self._opened = changed
        del opened, changed  # or two states would be in memory at once
        return self._reading(lambda opened: report_enrolment(opened, intake, gained))

    def identify(
        self,
        *probes: Source,
        fpir: float = 0.01,
        top: int = 5,
        decider: GalleryDecider = "adapted",
        strangers: Sequence[Source] = (),
        face: FaceChoice = None,
    ) -> list[Identification]:
        """One answer for each face, wrongly accepting about `fpir` of strangers at most."""
        check_choice(face)
        check_decider(decider)
        fpir = float(fpir)
        if not 0 < fpir < 1 or top < 1:
            raise OsrankError("fpir must lie between 0 and 1 (0.01 is 1%), and top be 1 or more")
        self._store.manifest()  # a wrong folder is refused before any long read
        asked, nameless = read_unlabelled(probes), read_unlabelled(strangers)

        def answer(opened: Opened) -> list[Identification]:
            check_sources(opened.manifest.recipe, self._named, [*asked, *nameless])
            if opened.manifest.recipe.align:
                self._note_moved_files(opened)
            if nameless:
                fitted = opened.decider_with(nameless, face, decider, fpir)
            else:
                fitted = opened.decider(decider, fpir)
            if not isinstance(fitted, str):
                fitted = find_fault(opened, fitted.vetting.levels) or fitted
            return Search(opened, fitted, decider, fpir, top).of(asked, face)

        return self._reading(answer)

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
        self._opened = None
        return removal

    def tune(
        self,
        settings: FinetuneSettings | None = None,
        *,
        hold_out: float | None = None,
        seed: int = 0,
    ) -> None:
        """Fine-tune the matcher on the stored crops, in place of any earlier tuning."""
        from osrank.matchers.tuning import check_tunable

        settings = settings or BatchNorm()
        if settings.kind == "none":
            raise OsrankError("finetune=none tunes nothing; choose bn, partial, adapter or full")
        with self._store.writing() as manifest:
            check_tunable(manifest.recipe.matcher, settings.kind)
            opened = self._open(manifest)
            self._store.commit(tuning.tuned(opened, settings, hold_out, seed, self._device))

    def undo_tuning(self) -> None:
        """Go back to the untuned matcher, keeping everyone who was enrolled since."""
        with self._store.writing() as manifest:
            if not manifest.tuning:
                raise OsrankError(f"{self.folder} is not tuned, so there is nothing to undo")
            self._store.commit(tuning.untuned(manifest))

    def subjects(self) -> list[Subject]:
        snapshot = self._reading(lambda opened: opened.snapshot)
        return [Subject(name, n, snapshot.groups.get(name)) for name, n in snapshot.sizes.items()]

    def crops(self, image_ids: Iterable[str]) -> dict[str, bytes]:
        """The aligned PNG of each `Candidate.image_id` that has one."""
        wanted = set(image_ids)
        return self._reading(lambda opened: opened.snapshot.crops(wanted))

    def info(self, *, verify: bool = False) -> Info:
        """With `verify`, every file is first read and checked against its checksum."""
        return self._reading(lambda opened: describe(opened, verify))

    @property
    def recipe(self) -> Recipe | None:
        """How the gallery makes its vectors; None before the first enrolment."""
        return self._store.manifest().recipe if self._store.exists() else None

    def _recipe_for(self, dataset: Dataset) -> Recipe:
        """A gallery with no images may start afresh, with the old choices as defaults."""
        old, named = self.recipe, self._named
        if old and self._store.manifest().segments:
            return old
        if old and old.align and not dataset.vectors:
            matcher = named.matcher or old.matcher
            same_crop = trained_crop(matcher) == trained_crop(old.matcher)
            named = Named(matcher, named.align or (old.align if same_crop else None))
        return new_recipe(named, dataset, self._device)

    def _open(self, manifest: Manifest) -> Opened:
        if self._opened is None or self._opened.manifest != manifest:
            self._opened = Opened(self._store, manifest, self._named, self._device)
        return self._opened

    def _reading(self, work: Callable[[Opened], T]) -> T:
        """A writer deletes the files of the state that it replaces; the work then starts again."""
        while True:
            manifest = self._store.manifest()
            try:
                opened = self._open(manifest)
                result = work(opened)
                opened.snapshot.forget_copies()
                return result
            except OsrankError:
                if self._store.manifest() is manifest:
                    raise

    def _note_moved_files(self, opened: Opened) -> None:
        """So that a moved weights file has to be named only once."""
        old, new = opened.manifest.recipe, opened.embedder.recipe
        if new != old and (missing_files(old.matcher) or missing_files(old.align)):
            with suppress(OsrankError), self._store.writing(wait=False) as manifest:
                if manifest.recipe == old:
                    self._store.commit(manifest.changed(recipe=new))
