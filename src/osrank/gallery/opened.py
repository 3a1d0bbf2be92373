"""One state of a gallery, with the networks and deciders that have been made ready for it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.hardware import Device
from osrank.core.records import Dataset
from osrank.deciders.calibration import Calibrated
from osrank.gallery.calibrations import calibrate, fitted_rate
from osrank.gallery.inputs import log_drops
from osrank.gallery.intake import Arrival, Intake, vector_batches
from osrank.gallery.manifest import TUNED, Manifest
from osrank.gallery.photos import FaceChoice
from osrank.gallery.recipe import Embedder, Named, open_embedder, with_tuning
from osrank.gallery.segments import Batch
from osrank.gallery.snapshot import Snapshot
from osrank.gallery.store import Store
from osrank.matchers.contract import Matcher


class Opened:
    def __init__(self, store: Store, manifest: Manifest, named: Named, device: Device) -> None:
        self.manifest = manifest
        self._store, self._named, self._device = store, named, device
        self._deciders: dict[tuple[str, float], Calibrated | str] = {}

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self._store, self.manifest, self._device)

    @cached_property
    def embedder(self) -> Embedder:
        return open_embedder(self.manifest.recipe, self._named, self._device)

    @cached_property
    def tuned(self) -> Matcher | None:
        if not self.manifest.tuning:
            return None
        self._store.read(self.manifest.tuning.delta)
        path = self._store.path(self.manifest.tuning.delta)
        matcher = with_tuning(self.embedder, path, self._device)
        matcher.check()  # reads the file now, before a writer can delete it
        return matcher

    @property
    def matcher(self) -> Matcher:
        """The one that embeds probes."""
        return self.tuned or self.embedder.matcher

    def decider(self, name: str, fpir: float, strangers: dict[str, Vectors]) -> Calibrated | str:
        rate, matcher = fitted_rate(fpir), self.matcher if self.manifest.recipe.align else None
        if strangers:
            return calibrate(self.snapshot, name, rate, matcher, strangers)
        if (name, rate) not in self._deciders:
            self._deciders[name, rate] = calibrate(self.snapshot, name, rate, matcher, {})
        return self._deciders[name, rate]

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
        return intake.new_arrivals(labelled, strangers, held)

    def passing_strangers(
        self, datasets: Sequence[Dataset], face: FaceChoice
    ) -> dict[str, Vectors]:
        """Calibration faces for one call, by condition. Nothing is stored."""
        if not datasets:
            return {}
        intake = Intake()
        arrivals = self.new_arrivals(intake, [], datasets)
        made = [batch.vectors for batch in self.batches(intake, arrivals, face, keep_crops=False)]
        log_drops(intake.left_out)
        prefix = TUNED if self.manifest.tuning else ""
        return {
            name: np.vstack(parts)
            for name in self.snapshot.conditions
            if (parts := [views[prefix + name] for views in made if prefix + name in views])
        }
