"""One cell: draw the trials, embed them, then fit and test every decider."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import yaml

from osrank.core.arrays import unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import resolve_device
from osrank.core.records import count_drops
from osrank.core.tracker import Tracker
from osrank.datamodules.embeddings import EmbeddingDataModule
from osrank.datamodules.ranks import RankDataModule
from osrank.deciders.calibration import Calibrated
from osrank.deciders.catalogue import build_decider
from osrank.deciders.contract import Decider, Training
from osrank.deciders.distortions import FACES, distorted_pictures, distortion_directions
from osrank.deciders.rank_classifier import RankClassifier
from osrank.deciders.thresholded import Thresholded
from osrank.deciders.wrecks import wreck_pictures
from osrank.embeddings.contract import VectorSource
from osrank.embeddings.photos import PhotoVectors
from osrank.experiments import evaluation
from osrank.experiments.cohort import draw_cohort
from osrank.experiments.evaluation import Evaluation
from osrank.experiments.geometry import describe_geometry
from osrank.experiments.identity import digest_inputs, plan_cell, resolved, versions
from osrank.experiments.inputs import Inputs
from osrank.experiments.lineup import choose_deciders, copies_to_enrol
from osrank.experiments.settings import RunSettings
from osrank.files.spreadsheet import csv_text
from osrank.finetune.run import tune
from osrank.finetune.settings import NoTuning
from osrank.models.trained_mlp import TrainedMlp, as_safetensors
from osrank.protocols.settings import FewShot, InOut
from osrank.protocols.trial import Trial
from osrank.results import store
from osrank.results.records import CellResult

log = logging.getLogger(__name__)


class Cell:
    """Runs once, and gathers its curves, notes and models on the way."""

    def __init__(self, settings: RunSettings, inputs: Inputs, out: Path, tracker: Tracker) -> None:
        self.settings, self.inputs, self.out, self.tracker = settings, inputs, out, tracker
        self.device = resolve_device(settings.device)
        self.deciders = choose_deciders(settings, inputs.source(settings))
        self.curves: dict[str, list[float]] = {}
        self.notes: list[str] = []
        self.models: dict[int, TrainedMlp] = {}

    def run(self) -> tuple[CellResult, dict[str, bytes]]:
        """The result, and the files to save beside it."""
        settings = self.settings
        dataset, matcher = self.inputs.dataset(settings), self.inputs.source(settings).matcher
        cohort = draw_cohort(settings, self.inputs)
        evaluations = [self._evaluate(trial) for trial in cohort.trials]

        own_data = matcher.training_set in (settings.dataset.kind, settings.dataset.label.lower())
        if own_data:
            self.notes.append("The matcher was trained on this dataset, so results flatter it.")
        flag = {"own_training_set": float(own_data)} if own_data else {}
        result = CellResult(
            **dict(plan_cell(settings)),
            simulated=dataset.simulated,
            inputs=digest_inputs(settings, self.inputs),
            metrics={
                name: evaluation.combine([{**each.metrics[name], **flag} for each in evaluations])
                for name in evaluations[0].metrics
            },
            curves=self.curves,
            dropped=count_drops(cohort.drops),
            notes=list(dict.fromkeys([*dataset.notes, *cohort.notes, *self.notes])),
            provenance={
                **versions(),
                "device": self.device,
                "matcher_sha256": matcher.weights_sha256,
                "channel_order": matcher.channel_order,
                "own_training_set": str(own_data).lower(),
            },
        )
        drops = ((drop.kind, drop.name, drop.reason) for drop in cohort.drops)
        texts = {
            store.CONFIG: yaml.safe_dump(resolved(settings), sort_keys=False),
            store.SEARCHES: evaluation.searches_csv(evaluations),
            store.DROPPED: csv_text(("kind", "name", "reason"), drops),
        }
        files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
        return result, files | ({store.MODEL: as_safetensors(self.models)} if self.models else {})

    def _evaluate(self, trial: Trial) -> Evaluation:
        settings = self.settings
        source = self._source_for(trial)
        data = self._curate(settings, source, trial)
        searches, training = data.searches, self._training(data)
        shared = {}
        if isinstance(settings.protocol, FewShot):
            shared = describe_geometry(searches.select(evaluation.has_face(trial)), settings.nac.k)

        answers, metrics = {}, {}
        for name in self.deciders:
            if decider := self._fit(name, training, source, trial):
                answers[name] = evaluation.answer(decider, trial, searches)
                metrics[name] = evaluation.measure(answers[name], trial) | shared
                if isinstance(decider, Thresholded) and training.searches is not None:
                    accuracy = evaluation.training_accuracy(decider, training.searches)
                    metrics[name]["train_accuracy"] = accuracy
                if answers[name].accepted is None:
                    self.notes.append(f"{name} has no threshold: {self._why_no_threshold()}.")
        ranks = searches.ranks if isinstance(settings.protocol, InOut) else None
        return Evaluation(trial, answers, metrics, ranks)

    def _source_for(self, trial: Trial) -> VectorSource:
        """The matcher as it is, or after tuning on this trial's gallery."""
        settings, source = self.settings, self.inputs.source(self.settings)
        if isinstance(settings.finetune, NoTuning):
            return source
        assert isinstance(source, PhotoVectors)
        enrolled = trial.gallery_samples
        crops, subjects = source.crops(enrolled), [sample.subject for sample in enrolled]
        tuned = tune(
            settings.matcher,
            crops,
            subjects,
            settings.finetune,
            settings.seed,
            self.out / "tuned",
            self.device,
            self.tracker,
        )
        log.info("The tuned matcher is %s", tuned.delta)
        self.curves |= tuned.curves
        matcher = settings.matcher.model_copy(update={"tuned": tuned.delta})
        return self.inputs.source(settings.model_copy(update={"matcher": matcher}))

    def _curate(self, settings: RunSettings, source: VectorSource, trial: Trial) -> RankDataModule:
        copies = copies_to_enrol(self.settings, source)
        data = RankDataModule(
            EmbeddingDataModule(
                source, trial, settings.condition, copies, settings.seed, self.device
            )
        )
        data.prepare_data()
        data.setup()
        return data

    def _training(self, data: RankDataModule) -> Training:
        """Under paper 1's protocol, what the held-out subjects leave; otherwise the gallery."""
        settings, protocol, trial = self.settings, self.settings.protocol, data.trial
        everyone = np.ones(len(trial.gallery), bool)
        unseen = everyone & isinstance(settings.finetune, NoTuning)
        training = Training(data.searches.gallery, everyone, unseen, protocol.fpir, settings.seed)
        if not isinstance(protocol, InOut):
            return training

        held_out = {trial.probes[probe].subject for probe in trial.probe[trial.is_test]}
        subjects = np.array([name not in held_out for name in trial.subjects])
        if other := settings.trained_on:
            (other_trial,) = draw_cohort(other, self.inputs).trials
            data = self._curate(other, self.inputs.source(other), other_trial)
        # Another group, such as `all`, may train on subjects whom this one holds out.
        barred = held_out if protocol.train_group else set()
        searches, units = data.training_rows(barred, by_probe=protocol.split == "subject")
        return replace(training, subjects=subjects, searches=searches, units=units)

    def _fit(
        self, name: str, training: Training, source: VectorSource, trial: Trial
    ) -> Decider | None:
        """None for a decider that was not asked for by name and that this gallery cannot train."""
        decider = build_decider(name, self.settings, labelled=training.searches is not None)
        if name != "adapted":  # the copies are there only if it runs, and must not sway the others
            training = training.without_copies()
        elif isinstance(source, PhotoVectors):
            faces = [own[0] for own in compress(trial.gallery, training.subjects)][:FACES]
            distorted = source.picture_vectors(distorted_pictures(list(source.crops(faces))))
            wrecks = unit(source.picture_vectors(wreck_pictures()))
            training = replace(
                training, wrecks=wrecks, distortions=distortion_directions(distorted)
            )
        try:
            decider.fit(training)
        except OsrankError as error:
            if self.settings.decider or training.searches is not None:
                raise
            self.notes.append(f"{name} was left out: {error}.")
            return None
        if isinstance(decider.scorer, RankClassifier):
            self._keep_models(decider.scorer.models)
        if isinstance(decider, Calibrated):
            self.notes += _calibration_notes(decider)
        if name == "adapted" and not training.gallery.copies:
            self.notes.append("adapted has no degraded copies, so it is just centred prototypes.")
        return decider

    def _keep_models(self, models: dict[int, TrainedMlp]) -> None:
        self.models = models
        for count, model in models.items():
            prefix = "mlp" if count == max(models) else f"mlp_{count}_ranks"
            self.curves |= {f"{prefix}/{name}": values for name, values in model.curves.items()}

    def _why_no_threshold(self) -> str:
        if isinstance(self.settings.finetune, NoTuning):
            return "there are too few subjects for its target rate"
        return "after tuning, no enrolled subject can stand in for a stranger"


def _calibration_notes(decider: Calibrated) -> Iterator[str]:
    """They hold no counts, so that a sweep says each once."""
    if len(decider.vetting.set_aside) or len(decider.vetting.labels.nameless):
        yield (
            "Some enrolled photos seem mislabelled or unreadable, and the calibrated deciders "
            "set them aside; 'osrank enrol' on the same data names them."
        )
    if decider.lowest_fpir > decider.fpir and decider.can_extrapolate(decider.fpir):
        yield "Too few faces measure the target FPIR, so calibrated thresholds are extrapolated."
