"""One state of a gallery, with the networks and deciders that have been made ready for it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.hardware import Device
from osrank.core.hashing import digest
from osrank.core.records import Dataset
from osrank.deciders.calibration import Calibrated
from osrank.deciders.contract import Training
from osrank.deciders.vetting import Vetting
from osrank.gallery.calibrations import RATES, calibrate, fitted_rate
from osrank.gallery.inputs import log_drops
from osrank.gallery.intake import Arrival, Intake, vector_batches
from osrank.gallery.lengths import measured_lengths, stored_lengths
from osrank.gallery.manifest import LENGTHS, Manifest
from osrank.gallery.photos import FaceChoice
from osrank.gallery.recipe import Embedder, Named, open_embedder, with_tuning
from osrank.gallery.references import References
from osrank.gallery.segments import Batch
from osrank.gallery.snapshot import Snapshot
from osrank.gallery.store import Store
from osrank.matchers.contract import Matcher
from osrank.search.enrolled import NOBODY

log = logging.getLogger(__name__)


class Opened:
    def __init__(
        self,
        store: Store,
        manifest: Manifest,
        named: Named,
        device: Device,
        networks: tuple[Embedder, Matcher | None] | None = None,
    ) -> None:
        self.store, self.manifest = store, manifest
        self._named, self._device = named, device
        self._deciders: dict[tuple[str, float], Calibrated | str] = {}
        if networks:
            self.embedder, self.tuned = networks

    def changed(self, **fields: object) -> "Opened":
        """The state after an enrolment, which need not be committed yet. It keeps the networks."""
        networks = (self.embedder, self.tuned) if self.manifest.recipe.align else None
        manifest = self.manifest.changed(**fields)
        return Opened(self.store, manifest, self._named, self._device, networks)

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.store, self.manifest, self._device)

    @cached_property
    def embedder(self) -> Embedder:
        return open_embedder(self.manifest.recipe, self._named, self._device)

    @cached_property
    def tuned(self) -> Matcher | None:
        if not self.manifest.tuning:
            return None
        self.store.read(self.manifest.tuning.delta)
        path = self.store.path(self.manifest.tuning.delta)
        matcher = with_tuning(self.embedder, path, self._device)
        matcher.check()  # reads the file now, before a writer can delete it
        return matcher

    @property
    def matcher(self) -> Matcher:
        """The one that embeds probes."""
        return self.tuned or self.embedder.matcher

    @cached_property
    def references(self) -> References:
        matcher = (lambda: self.matcher) if self.manifest.recipe.align else None
        return References(self.snapshot, self.manifest.column(""), matcher)

    def with_references(self) -> "Opened":
        """The same state with every network's references stored, and no outdated ones."""
        written = self.references.written()
        if self.tuned:  # the untuned network's are kept as well, for the undo
            written |= References(self.snapshot, "", lambda: self.embedder.matcher).written()
        if written == self.manifest.references:
            return self
        return self.changed(references=dict(sorted(written.items())))

    @cached_property
    def lengths(self) -> Vectors:
        return measured_lengths(self.snapshot, lambda: self.matcher)

    @cached_property
    def training(self) -> Training:
        """All that a decider fits on."""
        return self._training(self.lengths, self.references)

    @property
    def stored_training(self) -> Training:
        """As much of `training` as can be had without running the matcher."""
        references = References(self.snapshot, self.manifest.column(""), None)
        return self._training(stored_lengths(self.snapshot), references)

    def _training(self, stored_order: Vectors, references: References) -> Training:
        snapshot, tuning = self.snapshot, self.manifest.tuning
        of_strangers, of_records = snapshot.arranged(stored_order)
        strangers = {
            name: snapshot.stranger_vectors(name) * np.nan_to_num(lengths, nan=1)[:, None]
            for name, lengths in zip(snapshot.conditions, of_strangers.T, strict=True)
        }
        lengths = dict(zip(snapshot.conditions, of_records.T, strict=True))
        seen = {*map(digest, tuning.subjects if tuning else ()), *self.manifest.recipe.tuned_on}
        return Training(
            gallery=replace(snapshot.enrolled, lengths=lengths),
            subjects=np.ones(len(snapshot.subjects), bool),
            unseen=np.array([not seen or digest(name) not in seen for name in snapshot.subjects]),
            fpir=RATES[0],
            seed=0,
            strangers=strangers,
            wrecks=references.wrecks,
            distortions=references.distortions,
        )

    def decider(self, name: str = "adapted", fpir: float = RATES[0]) -> Calibrated | str:
        """The fitted decider, or why this gallery cannot have it."""
        rate = fitted_rate(fpir)
        if (name, rate) not in self._deciders:
            self._deciders[name, rate] = calibrate(self.snapshot, name, rate, lambda: self.training)
        return self._deciders[name, rate]

    def decider_with(
        self, strangers: Sequence[Dataset], face: FaceChoice, name: str, fpir: float
    ) -> Calibrated | str:
        """The same with more calibration faces, for one call. Nothing is stored."""
        intake = Intake()
        arrivals = self.new_arrivals(intake, [], strangers)
        batches = list(self.batches(intake, arrivals, face, keep_crops=False))
        # Those with the most conditions go first, so that a row is the same face in each view.
        batches.sort(key=lambda batch: -len(batch.vectors))
        log_drops(intake.left_out)

        def training() -> Training:
            views = {name: [view] for name, view in self.training.strangers.items()}
            column = self.manifest.column
            for batch in batches:
                held = [name for name in views if column(name) in batch.vectors]
                for name, lengths in zip(held, batch.vectors[column(LENGTHS)].T, strict=True):
                    views[name].append(batch.vectors[column(name)] * lengths[:, None])
            return replace(self.training, strangers={n: np.vstack(v) for n, v in views.items()})

        fitted = calibrate(self.snapshot, name, fitted_rate(fpir), training, keep=False)
        if isinstance(fitted, Calibrated):
            records = [record for batch in batches for record in batch.records]
            shown = fitted.vetting.enrolled_strangers[len(self.snapshot.strangers) :]
            for record, subject in zip(records, shown.tolist(), strict=True):
                if subject != NOBODY:
                    who = self.snapshot.subjects[subject]
                    log.warning("%s does not calibrate, as it seems to show %s", record.image, who)
        return fitted

    def batches(
        self, intake: Intake, arrivals: Sequence[Arrival], face: FaceChoice, keep_crops: bool
    ) -> Iterator[Batch]:
        if self.manifest.recipe.align:
            return intake.photo_batches(arrivals, self.embedder, self.tuned, face, keep_crops)
        return vector_batches(arrivals, self.manifest.recipe)

    def new_arrivals(
        self, intake: Intake, labelled: Sequence[Dataset], strangers: Sequence[Dataset]
    ) -> list[Arrival]:
        held = self.snapshot.records + self.snapshot.strangers
        return intake.new_arrivals(labelled, strangers, held, lambda: self.doubtful)

    @cached_property
    def vetting(self) -> Vetting:
        return Vetting.of(self.training)

    @cached_property
    def doubtful(self) -> set[str]:
        """The digests of the images whose label is in doubt."""
        labels, snapshot = self.vetting.labels, self.snapshot
        doubted = np.isin(snapshot.enrolled.subject_of, np.union1d(labels.mixed, labels.aliases))
        doubted[labels.misfiled] = True
        return {snapshot.records[image].digest for image in np.flatnonzero(doubted)}
