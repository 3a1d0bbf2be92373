"""One cell: draw the trials, embed them, then fit and test every decider."""

import io
import logging
from collections.abc import Sequence
from dataclasses import astuple, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from osrank.conditions import Original
from osrank.core.arrays import Ints, Mask, Vectors
from osrank.core.errors import OsrankError
from osrank.core.hardware import resolve_device
from osrank.core.options import flattened
from osrank.core.parts import plain
from osrank.core.records import Drop, Tracker, count_drops
from osrank.deciders import Decider, FitData, FittedDecider, Pooling, State, TrainingSearches
from osrank.deciders.pooling import with_maps
from osrank.embedding import CachedPhotos, VectorSource
from osrank.experiment import evaluation
from osrank.experiment.evaluation import Evaluation, describe_geometry
from osrank.experiment.inputs import Inputs
from osrank.experiment.lists import describe_lists
from osrank.experiment.saved import LISTS, identity
from osrank.experiment.settings import RunSettings, versions
from osrank.files.spreadsheet import csv_text
from osrank.matchers import Matcher
from osrank.metrics.rates import INVESTIGATION_RANKS
from osrank.protocols import Trial
from osrank.results import store
from osrank.results.records import CellResult, DeciderTraits, Traits
from osrank.search import BlindSearches, Searches
from osrank.search.lists import ListedProbes
from osrank.training.datamodules import EmbeddingDataModule
from osrank.training.settings import Distil, Tuning, subjects_to_tune_on

log = logging.getLogger(__name__)


class Prepared(NamedTuple):
    """One trial's vectors, ready for its deciders."""

    searches: Searches  # all of them, with their labels
    training: Searches | None  # those of `data.training`, with their labels
    data: FitData


class Cell:
    """Runs once, and gathers its curves, notes and files on the way."""

    def __init__(
        self, settings: RunSettings, inputs: Inputs, out: Path, tracker: Tracker | None = None
    ) -> None:
        self.settings, self.inputs, self.out, self.tracker = settings, inputs, out, tracker
        self.device = resolve_device(settings.device)
        self.lists = inputs.dataset(settings).lists
        self.curves: dict[str, list[float]] = {}
        self.notes: list[str] = []
        self.fitted: dict[str, dict[str, FittedDecider]] = {}  # by trial, then by name

    def run(self) -> tuple[CellResult, dict[str, bytes]]:
        """The result, and the files to save beside it."""
        settings = self.settings
        dataset, matcher = self.inputs.dataset(settings), self.inputs.source(settings).matcher
        split = self.inputs.split(settings)
        evaluations = [self._evaluate(trial) for trial in self.inputs.trials(settings)]
        names = [
            name for name in evaluations[0].metrics if all(name in e.metrics for e in evaluations)
        ]

        own_data = matcher.training_set in (settings.dataset.kind, settings.dataset.label.lower())
        if own_data:
            self.notes.append("The matcher was trained on this dataset, so results flatter it.")
        flag = {"own_training_set": float(own_data)} if own_data else {}
        result = CellResult(
            **dict(settings.planned()),
            simulated=dataset.simulated,
            inputs=self.inputs.digest(settings),
            metrics={
                name: evaluation.combine([{**each.metrics[name], **flag} for each in evaluations])
                for name in names
            },
            traits=self._traits(names),
            curves=self.curves,
            dropped=count_drops(split.drops),
            notes=list(dict.fromkeys([*dataset.notes, *split.notes, *self.notes])),
            provenance={
                **versions(),
                "device": self.device,
                "precision": self.inputs.source(settings).precision,
                "matcher_sha256": matcher.weights_sha256,
                "channel_order": matcher.channel_order,
                "own_training_set": str(own_data).lower(),
            },
        )
        return result, self._files(evaluations, split.drops)

    def prepare(self, trial: Trial) -> Prepared:
        """Embed a trial, and gather what its deciders may fit on."""
        settings, (matcher, seen) = self.settings, self._tuned(trial)
        source = self._source(settings, matcher)
        searches = self._with_maps(self._searches(settings, source, trial), trial)
        subjects, training, labelled = trial.fitted_subjects(settings.protocol.labelled), None, None
        if settings.protocol.labelled:
            training, labelled = self._training(trial, searches, subjects, matcher)
        unrecognisable, distortions = self.inputs.references(settings, source, trial)
        distilled = source.matcher.distilled
        data = FitData(
            searches.gallery,
            subjects,
            ~seen | distilled,
            settings.protocol.fpir,
            settings.seed,
            labelled,
            unrecognisable=unrecognisable,
            distortions=distortions,
            trainer=settings.trainer,
            distilled_on=seen if distilled else None,
        )
        return Prepared(searches, training, data)

    def given_to(self, decider: Decider, data: FitData) -> FitData:
        """What is there for the sake of one decider must not sway the others."""
        if self.settings.checks_quality(decider):
            return data
        gallery = replace(data.gallery, copies={}, maps=None)
        return replace(data, gallery=gallery, unrecognisable=None, distortions=None)

    def _evaluate(self, trial: Trial) -> Evaluation:
        settings, (searches, training, whole) = self.settings, self.prepare(trial)
        shared = {}
        if settings.protocol.measures_geometry:
            shared = describe_geometry(searches.select(trial.has_face), settings.nac.k)
        if self.lists and (form := self.inputs.list_form(settings)).images:
            shared = {f"miss_at_rank_{r}": None for r in INVESTIGATION_RANKS if r > form.depth}

        answers, metrics = {}, {}
        self.fitted[trial.name] = {}
        for name, decider in self.inputs.deciders(settings).items():
            data = self.given_to(decider, whole)
            if fitted := self._fit(name, decider, data):
                self.fitted[trial.name][name] = fitted
                answers[name] = evaluation.answer(fitted, trial, searches)
                metrics[name] = evaluation.measure(answers[name], trial) | shared
                metrics[name] |= {"threshold": fitted.threshold, "val_accuracy": None}
                if training:
                    if settings.trained_on:
                        accepted = evaluation.accepted_elsewhere(fitted, data, training)
                    else:
                        _, accepted = answers[name].select(~trial.is_test & trial.has_face)
                    metrics[name] |= evaluation.training_metrics(
                        decider, fitted, data, training, accepted
                    )
                if answers[name].accepted is None:
                    self.notes.append(f"{name} has no threshold: {self._why_no_threshold()}.")
        depth = self.inputs.list_form(settings).depth if self.lists else None
        return Evaluation(trial, answers, metrics, searches.ranks if training else None, depth)

    def _tuned(self, trial: Trial) -> tuple[Matcher, Mask]:
        """The matcher after any tuning for this trial, and the subjects whom it learnt from."""
        settings, finetune = self.settings, self.settings.finetune
        seen = np.full(len(trial.gallery), isinstance(finetune, Tuning))
        if finetune.layers is None:
            return settings.matcher, seen
        from osrank.training.tuning import tune

        source = self.inputs.source(settings)
        assert isinstance(source, CachedPhotos)
        if isinstance(finetune, Distil) and not finetune.photos:
            allowed = compress(trial.subjects, trial.fitted_subjects(settings.protocol.labelled))
            sizes = dict(zip(trial.subjects, map(len, trial.gallery), strict=True))
            chosen = subjects_to_tune_on(
                {n: sizes[n] for n in allowed}, finetune.hold_out, settings.seed
            )
            if not chosen:
                raise OsrankError("no subject is left to learn from; lower finetune.hold_out")
            seen = np.isin(trial.subjects, chosen)
        enrolled = [sample for images in compress(trial.gallery, seen) for sample in images]
        others = self.inputs.other_faces(settings)
        tuned = tune(
            settings.matcher,
            source.crops(enrolled) if others is None else others,
            [sample.subject for sample in enrolled],
            finetune,
            settings.seed,
            self.out / "tuned",
            self.device,
            self.tracker,
            degraded=settings.tuning_conditions,
            trainer=settings.trainer,
        )
        log.info("The tuned matcher is %s", tuned.delta)
        self.curves |= tuned.curves
        return settings.matcher.changed(tuned=tuned.delta), seen

    def _source(self, settings: RunSettings, matcher: Matcher) -> VectorSource:
        return self.inputs.source(settings.model_copy(update={"matcher": matcher}))

    def _searches(self, settings: RunSettings, source: VectorSource, trial: Trial) -> Searches:
        if self.lists:
            row_of = {sample.key: sample.row for sample in self.inputs.samples(settings)}
            rows = np.array([row_of[probe.key] for probe in trial.probes])
            probes = ListedProbes.of(self.lists, rows, self.inputs.list_form(settings))
            return Searches(probes, trial.probe, trial.mated)
        copies = self.inputs.copies(self.settings)
        data = EmbeddingDataModule(
            source,
            trial,
            settings.condition,
            copies,
            settings.seed,
            self.device,
            settings.degradation,
        )
        data.setup()
        if not settings.protocol.pools_probes:
            return data.searches
        gallery, subjects = data.probes.gallery, trial.fitted_subjects(settings.protocol.labelled)
        pooling = Pooling.of(gallery, subjects, self.inputs.unrecognisable(source))
        sizes = [len(probe.samples) for probe in trial.probes]
        pooled = pooling.probes(gallery, data.embedded, sizes, data.probes.true_subject)
        return replace(data.searches, probes=pooled)

    def _with_maps(self, searches: Searches, trial: Trial) -> Searches:
        """With the gallery's crop maps, and the means to make a probe's, where they are wanted."""
        settings = self.settings
        if not (source := self.inputs.maps(settings, trial)):
            return searches
        damage = settings.degradation, trial.degraded
        (enrolled,) = source.enrolled(trial.gallery_samples, [Original()], settings.seed, *damage)
        samples, sizes = trial.probe_samples, [len(probe.samples) for probe in trial.probes]

        def of_frames(rows: Ints) -> Vectors:
            frames = [samples[row] for row in rows]
            return source.vectors(frames, [settings.condition], settings.seed)[0]

        probes = replace(searches.probes, gallery=replace(searches.gallery, maps=enrolled))
        return replace(searches, probes=with_maps(probes, sizes, of_frames))

    def _training(
        self, trial: Trial, searches: Searches, subjects: Mask, matcher: Matcher
    ) -> tuple[Searches, TrainingSearches]:
        """The trial's training searches, or those of the cell that it is to be trained on."""
        # Another group, such as `all`, may train on subjects whom this one holds out.
        barred = trial.held_out if self.settings.protocol.transfer[1] else ()
        gallery = searches.gallery
        if other := self.settings.trained_on:
            (trial,) = self.inputs.trials(other)
            searches = self._searches(other, self._source(other, matcher), trial)
        allowed = np.array([probe.subject not in barred for probe in trial.probes])
        rows = np.flatnonzero(~trial.is_test & allowed[trial.probe] & trial.has_face)
        training = searches.select(rows)
        blind = BlindSearches(
            training, subjects if training.gallery.names == gallery.names else None
        )
        true_subject = training.probes.true_subject[training.probe]
        _, person = np.unique(
            [trial.probes[at].subject for at in training.probe], return_inverse=True
        )
        cv_groups = rows if trial.splits_probes else person
        return training, TrainingSearches(blind, training.mated, true_subject, cv_groups)

    def _fit(self, name: str, decider: Decider, data: FitData) -> FittedDecider | None:
        """None for a decider that was not asked for by name and that this gallery cannot train."""
        try:
            fitted = decider.fit(data)
        except OsrankError as error:
            if self.settings.decider or data.training:
                raise
            self.notes.append(f"{name} was left out: {error}.")
            return None
        self.curves = fitted.scorer.curves | self.curves  # the first trial's, as its model is saved
        self.notes += fitted.notes
        if caveat := decider.scorer.caveat(self.inputs.circumstances(self.settings)):
            self.notes.append(f"{name} {caveat}.")
        return fitted

    def _why_no_threshold(self) -> str:
        if self.lists and not self.settings.protocol.labelled:
            return "every score list is tested on here, and protocol=inout keeps some to set one"
        if not isinstance(self.settings.finetune, Tuning):
            return "there are too few subjects for its target rate"
        return "after tuning, no enrolled subject can stand in for a stranger"

    def _traits(self, names: Sequence[str]) -> Traits:
        protocol, deciders = self.settings.protocol, self.settings.deciders
        return Traits(
            labelled=protocol.labelled,
            protocol_title=protocol.title or protocol.label,
            headline="accuracy" if protocol.labelled else protocol.headline,
            deciders={
                name: DeciderTraits(
                    title=deciders[name].title or name,
                    description=deciders[name].description,
                    tuned=(rule := deciders[name].rule(protocol.labelled, bool(self.lists))).tuned,
                    settings=flattened(plain({"scorer": deciders[name].scorer, "threshold": rule})),
                )
                for name in names
            },
            paths=self.settings.path_keys(),
        )

    def _files(self, evaluations: Sequence[Evaluation], drops: Sequence[Drop]) -> dict[str, bytes]:
        settings, first = self.settings, next(iter(self.fitted.values()))
        config = settings.resolved() | {"deciders": {n: plain(settings.deciders[n]) for n in first}}
        thresholds = (
            (trial, name, *scope, value)
            for trial, deciders in self.fitted.items()
            for name, fitted in deciders.items()
            for scope, value in fitted.thresholds().items()
        )
        columns = ("trial", "decider", "condition", "group", "method", "threshold")
        texts = {
            store.CONFIG: yaml.safe_dump(config, sort_keys=False),
            store.SEARCHES: evaluation.searches_csv(evaluations),
            store.THRESHOLDS: csv_text(columns, thresholds),
            store.DROPPED: csv_text(("kind", "name", "reason"), map(astuple, drops)),
        }
        files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
        state: State = {}
        for name, fitted in reversed(first.items()):
            files |= fitted.scorer.files
            state[f"{name}/identity"] = np.array(
                identity(settings.deciders[name], config["deciders"][name])
            )
            if fitted.portable:
                state |= {f"{name}/{key}": value for key, value in fitted.state().items()}
        if self.lists:
            known = describe_lists(self.lists, self.inputs.list_form(settings))
            state |= {f"{LISTS}/{key}": value for key, value in known.items()}
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **state)
        return files | {store.DECIDERS: buffer.getvalue()}
