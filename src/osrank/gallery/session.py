"""One state of a gallery, with the networks and deciders that have been made ready for it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from functools import cached_property

import numpy as np

from osrank import __version__
from osrank.conditions import Condition
from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest, source_digest
from osrank.core.options import Config, Options, nested
from osrank.core.parts import explained
from osrank.core.records import Dataset
from osrank.core.schema import DeciderSettings
from osrank.deciders import Calibrated, Circumstances, Decider, FitData, Scorer, TargetFpir
from osrank.deciders.decider import copies_to_enrol
from osrank.deciders.vetting import Vetting
from osrank.embedding import Embedder, FacePolicy
from osrank.embedding.embedder import image_seed
from osrank.gallery.derived import (
    UNRECOGNISABLE,
    References,
    keep_derived,
    load_derived,
    stored_reference,
)
from osrank.gallery.intake import Arrival, Intake, log_drops, vector_batches
from osrank.gallery.measures import measured_lengths, measured_maps, stored_lengths
from osrank.gallery.models import Models, RequestedModels, open_models
from osrank.gallery.segments import Batch, Record, Snapshot, as_columns
from osrank.gallery.store import (
    LENGTHS,
    MAPS,
    TUNED,
    DamagedError,
    EmbedderSpec,
    GalleryManifest,
    Store,
)
from osrank.search import NOBODY

log = logging.getLogger(__name__)


RATES = (0.01, 0.001, 0.0001)  # to calibrate for
DEFAULT_DECIDER = "adapted"


class RememberedDeciders:
    """The decider settings that a gallery remembers, as flat keys such as `nac.k`."""

    def __init__(self, remembered: Config, options: Options) -> None:
        self.options, settings = options, dict(remembered)
        self.default = str(settings.pop("decider", DEFAULT_DECIDER))
        values = nested(settings)
        self._own: Config = values.pop("decider", {})
        with explained():
            self.settings = DeciderSettings(**values)

    def decider(self, name: str | None = None) -> Decider:
        name = name or self.default
        decider = Decider.named(name, self.settings, self.options, self._own.get(name))
        if obstacle := decider.obstacle(Circumstances()):
            raise OsrankError(
                f"a gallery cannot use {name}, which {obstacle.partition(';')[0]}; "
                "choose another decider, such as adapted, nac or rank_mlp"
            )
        return decider

    def copies(self) -> dict[str, Condition]:
        """The conditions under which every image is embedded again."""
        return copies_to_enrol(self.settings, self.decider().scorer.copies, self.options)


class GallerySession:
    def __init__(self, store: Store, manifest: GalleryManifest, requested: RequestedModels) -> None:
        self.store, self.manifest, self.requested = store, manifest, requested
        self._deciders: dict[tuple[str, float], Calibrated | str] = {}
        self.suggested = False  # that the matcher be distilled

    def changed(self, **fields: object) -> "GallerySession":
        """The state after an enrolment, which need not be committed yet. It keeps the networks."""
        session = GallerySession(self.store, self.manifest.changed(**fields), self.requested)
        if "models" in vars(self):
            session.models, session.tuned = self.models, self.tuned
        return session

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.store, self.manifest, self.requested.device)

    @cached_property
    def remembered(self) -> RememberedDeciders:
        enrolled = {"adapted.conditions": list(self.manifest.recipe.conditions)[1:]}
        return RememberedDeciders(enrolled | self.manifest.settings, self.requested.options)

    @cached_property
    def models(self) -> Models:
        store, manifest, references = self.store, self.manifest, None
        if UNRECOGNISABLE in manifest.references:
            references = stored_reference(store, manifest, UNRECOGNISABLE)
        return open_models(manifest.recipe, self.requested, references)

    @property
    def current_recipe(self) -> EmbedderSpec:
        """The manifest's, with its weights files where they now are."""
        if not self.manifest.recipe.align:
            return self.manifest.recipe
        moved = {"matcher": self.models.matcher.settings(), "align": self.models.align}
        return self.manifest.recipe.model_copy(update=moved)

    @cached_property
    def tuned(self) -> Embedder | None:
        if not self.manifest.tuning:
            return None
        self.store.read(self.manifest.tuning.delta)
        embedder = self.models.with_tuning(self.store.path(self.manifest.tuning.delta))
        embedder.network.check()  # reads the file now, before a writer can delete it
        return embedder

    @property
    def embedder(self) -> Embedder:
        """The one that embeds probes."""
        return self.tuned or self.models.embedder

    def columns(
        self, crops: Sequence[Pixels], records: Sequence[Record], only: Embedder | None = None
    ) -> dict[str, Vectors]:
        """What a segment keeps of these crops, under each of the gallery's conditions.

        A tuned gallery keeps the untuned vectors too, for the undo. `only` is a new tuning.
        """
        saved, options = self.manifest.recipe.conditions, self.requested.options
        conditions = [Condition.restore(each, options) for each in saved.values()]
        seeds, columns = [image_seed(0, record.digest) for record in records], dict[str, Vectors]()
        embedders = {TUNED: only} if only else {"": self.models.embedder, TUNED: self.tuned}
        for prefix, embedder in embedders.items():
            if embedder:
                views = embedder.embed(crops, conditions, seeds)
                columns |= as_columns(dict(zip(saved, views, strict=True)), prefix)
        return columns

    @cached_property
    def references(self) -> References:
        embedder = (lambda: self.embedder) if self.manifest.recipe.align else None
        return References(self.snapshot, self.manifest.column(""), embedder)

    def with_references(self) -> "GallerySession":
        """The same state with every network's references stored, and no outdated ones."""
        written = self.references.written()
        if self.tuned:  # the untuned network's are kept as well, for the undo
            written |= References(self.snapshot, "", lambda: self.models.embedder).written()
        if written == self.manifest.references:
            return self
        return self.changed(references=dict(sorted(written.items())))

    @cached_property
    def measures(self) -> dict[str, Vectors]:
        """The lengths and any crops' maps, by column and in the order of the segments."""
        lengths = measured_lengths(self.snapshot, lambda: self.embedder)
        has_crops = any(segment.crops.size for segment in self.manifest.segments)
        maps = {MAPS: measured_maps(self.snapshot)} if has_crops else {}
        return {self.manifest.column(LENGTHS): lengths} | maps

    @cached_property
    def data(self) -> FitData:
        """All that a decider fits on."""
        measures, manifest = self.measures, self.manifest
        data = self._data(measures[manifest.column(LENGTHS)], self.references)
        if MAPS in measures:
            _, maps = self.snapshot.arranged(measures[MAPS])
            data = replace(data, gallery=replace(data.gallery, maps=maps))
        is_tuned = manifest.tuning or manifest.recipe.matcher.get("tuned")
        if is_tuned and self.embedder.network.info.distilled:
            return replace(data, unseen=data.subjects, distilled_on=~data.unseen)
        return data

    @property
    def stored_data(self) -> FitData:
        """As much of `data` as can be had without running the matcher."""
        references = References(self.snapshot, self.manifest.column(""), None)
        return self._data(stored_lengths(self.snapshot), references)

    def _data(self, stored_order: Vectors, references: References) -> FitData:
        snapshot, tuning = self.snapshot, self.manifest.tuning
        of_strangers, of_records = snapshot.arranged(stored_order)
        strangers = {
            name: snapshot.stranger_vectors(name) * np.nan_to_num(lengths, nan=1)[:, None]
            for name, lengths in zip(snapshot.conditions, of_strangers.T, strict=True)
        }
        lengths = dict(zip(snapshot.conditions, of_records.T, strict=True))
        seen = {*map(digest, tuning.subjects if tuning else ()), *self.manifest.recipe.tuned_on}
        return FitData(
            gallery=replace(snapshot.enrolled, lengths=lengths),
            subjects=np.ones(len(snapshot.subjects), bool),
            unseen=np.array([not seen or digest(name) not in seen for name in snapshot.subjects]),
            fpir=RATES[0],
            seed=0,
            strangers=strangers,
            unrecognisable=references.unrecognisable,
            distortions=references.distortions,
        )

    def decider(self, name: str = DEFAULT_DECIDER, fpir: float = RATES[0]) -> Calibrated | str:
        """The fitted decider, or why this gallery cannot have it. It is kept beside the gallery."""
        rate = fitted_rate(fpir)
        if (name, rate) not in self._deciders:
            scorer = self.remembered.decider(name).scorer
            code = __version__, source_digest("deciders", "search", "training"), scorer.identity()
            label = f"{name}-{rate}-{digest(*code)[:8]}"
            fitted: Calibrated | str
            if state := load_derived(self.snapshot, label):
                fitted = TargetFpir().resume(scorer, self.snapshot.enrolled, state)
            elif isinstance(fitted := self._calibrate(scorer, rate, {}), Calibrated):
                keep_derived(self.snapshot, label, fitted.state())
            self._deciders[name, rate] = fitted
        return self._deciders[name, rate]

    def _calibrate(
        self, scorer: Scorer, rate: float, strangers: dict[str, Vectors]
    ) -> Calibrated | str:
        if not self.snapshot.subjects:
            return "the gallery is empty"
        data = replace(self.data, fpir=rate, strangers=strangers or self.data.strangers)
        try:
            return TargetFpir().fit(scorer, data)
        except DamagedError:  # the degraded copies are read only now
            raise
        except OsrankError as error:  # such as too few images to train on
            return str(error)

    def decider_with(
        self, strangers: Sequence[Dataset], face: FacePolicy, name: str, fpir: float
    ) -> Calibrated | str:
        """The same with more calibration faces, for one call. Nothing is stored."""
        intake = Intake()
        arrivals = self.new_arrivals(intake, [], strangers)
        batches = list(self.batches(intake, arrivals, face, keep_crops=False))
        # Those with the most conditions go first, so that a row is the same face in each view.
        batches.sort(key=lambda batch: -len(batch.vectors))
        log_drops(intake.left_out)
        if not self.snapshot.subjects:
            return self.decider(name, fpir)
        views, column = {n: [view] for n, view in self.data.strangers.items()}, self.manifest.column
        for batch in batches:
            held = [each for each in views if column(each) in batch.vectors]
            for each, lengths in zip(held, batch.vectors[column(LENGTHS)].T, strict=True):
                views[each].append(batch.vectors[column(each)] * lengths[:, None])
        joined = {each: np.vstack(parts) for each, parts in views.items()}
        fitted = self._calibrate(self.remembered.decider(name).scorer, fitted_rate(fpir), joined)
        if isinstance(fitted, Calibrated):
            records = [record for batch in batches for record in batch.records]
            shown = fitted.vetting.enrolled_strangers[len(self.snapshot.strangers) :]
            for record, subject in zip(records, shown.tolist(), strict=True):
                if subject != NOBODY:
                    who = self.snapshot.subjects[subject]
                    log.warning("%s does not calibrate, as it seems to show %s", record.image, who)
        return fitted

    def batches(
        self, intake: Intake, arrivals: Sequence[Arrival], face: FacePolicy, keep_crops: bool
    ) -> Iterator[Batch]:
        if self.manifest.recipe.align:
            return intake.photo_batches(arrivals, self.embedder, self.columns, face, keep_crops)
        return vector_batches(arrivals, self.manifest.recipe)

    def new_arrivals(
        self, intake: Intake, labelled: Sequence[Dataset], strangers: Sequence[Dataset]
    ) -> list[Arrival]:
        held = self.snapshot.records + self.snapshot.strangers
        return intake.new_arrivals(labelled, strangers, held, lambda: self.doubtful)

    @cached_property
    def vetting(self) -> Vetting:
        return Vetting.of(self.data)

    @cached_property
    def doubtful(self) -> set[str]:
        """The digests of the images whose label is in doubt."""
        labels, snapshot = self.vetting.labels, self.snapshot
        doubted = np.isin(snapshot.enrolled.subject_of, np.union1d(labels.mixed, labels.aliases))
        doubted[labels.misfiled] = True
        return {snapshot.records[image].digest for image in np.flatnonzero(doubted)}


def fitted_rate(fpir: float) -> float:
    """The rate to calibrate for. A stricter one takes a larger sample, so there are only a few."""
    return next((rate for rate in RATES if rate <= fpir), RATES[-1])


def rounded_up(rate: float) -> float | None:
    """To two figures, so that the very number that is shown can be asked for. None if it is 1."""
    rounded = float(Context(2, ROUND_CEILING).create_decimal(repr(rate)))
    return rounded if rounded < 1 else None
