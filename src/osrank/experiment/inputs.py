"""A cell's data, networks and trials, opened once for all the cells that a process runs."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress, islice
from typing import Any, TypeVar

import numpy as np

from osrank.conditions import Condition
from osrank.core.arrays import Pixels, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device, resolve_device
from osrank.core.hashing import digest, outside_code_digest
from osrank.core.parts import plain
from osrank.core.records import (
    NOBODY,
    ORIGINAL,
    Dataset,
    Drop,
    Sample,
    ScoreLists,
    count_drops,
    no_garbage_collection,
)
from osrank.datasets import read_dataset
from osrank.datasets.samples import is_duplicate, select_group
from osrank.deciders import Circumstances, Decider
from osrank.deciders.distortions import distorted_pictures, distortion_directions
from osrank.deciders.quality_gate import unrecognisable_pictures
from osrank.deciders.vetting import distortion_sources
from osrank.embedding import CachedPhotos, VectorSource, open_source
from osrank.embedding.other_people import other_faces
from osrank.embedding.sources import SavedScores, Screened
from osrank.experiment.settings import RunSettings, cell_code
from osrank.protocols import Population, Probe, Protocol, Split, Trial
from osrank.protocols.trial import Listed
from osrank.search.lists import ListForm
from osrank.training.settings import MAX_IMAGES, Tuning

KEPT = 16  # of each sort; a paper's grid needs four matchers by four groups

_Value = TypeVar("_Value")


class Inputs:
    def __init__(self) -> None:
        self._kept: dict[str, dict[Hashable, Any]] = {}

    def dataset(self, settings: RunSettings) -> Dataset:
        return self._once("dataset", [settings.dataset], lambda: read_dataset(settings.dataset))

    def samples(self, settings: RunSettings) -> list[Sample]:
        """Those of the cell's group."""
        select = partial(select_group, self.dataset(settings), settings.group)
        return self._once("samples", [settings.dataset, settings.group], select)

    def source(self, settings: RunSettings) -> VectorSource:
        def open_it() -> VectorSource:
            # A login node checks the inputs without the GPU that its jobs will have and insist on.
            device: Device = "cpu"
            with suppress(OsrankError):
                device = resolve_device(settings.device)
            if (dataset := self.dataset(settings)).lists:
                return SavedScores(dataset, settings.matcher)
            return open_source(dataset, settings.matcher, settings.align, device)

        return self._once("source", _source_key(settings), open_it)

    def screened(self, settings: RunSettings) -> Screened:
        key = [settings.dataset, settings.group, settings.align]
        return self._once(
            "screened", key, lambda: self.source(settings).screen(self.samples(settings))
        )

    def split(self, settings: RunSettings) -> Split:
        """The trials, and all that is left out on the way to them."""
        tuned_on = sorted(self.source(settings).matcher.tuned_subjects)
        key = [settings.dataset, settings.group, settings.align, settings.protocol, settings.seed]
        if lists := self.dataset(settings).lists:
            draw = partial(self._draw_listed, settings, lists)
            return self._once("split", [*key, settings.condition.label], draw)
        key += [settings.condition.photographed, tuned_on]
        return self._once("split", key, partial(self._draw, settings))

    def trials(self, settings: RunSettings) -> Sequence[Trial]:
        """The split's trials, without the probes' faces that the condition makes undetectable."""
        trials, source = self.split(settings).trials, self.source(settings)
        if not (settings.condition.detects and isinstance(source, CachedPhotos)):
            return trials
        samples = list(dict.fromkeys(sample for trial in trials for sample in trial.probe_samples))
        missed = source.missed(samples, settings.condition, settings.seed)
        if len(missed) == len(samples):
            raise OsrankError(
                f"no probe's face is found under condition={settings.condition.label}; "
                "choose a milder strength"
            )
        return [trial.without_faces(missed) for trial in trials]

    def list_form(self, settings: RunSettings) -> ListForm:
        lists, striking = self.dataset(settings).lists, settings.protocol.labelled
        assert lists is not None
        return self._once(
            "form", [settings.dataset, striking], partial(ListForm.of, lists, striking)
        )

    def check_files(self, settings: RunSettings) -> None:
        """The data and the weights can be read, and the data knows a condition that has no file."""
        condition, files = settings.condition, settings.options.names("condition")
        unfiled = condition.kind == "captured" and condition.label not in files
        if unfiled and not self.source(settings).supports(condition):
            dataset = self.dataset(settings)
            held = {sample.condition for sample in dataset.samples} | set(dataset.vectors)
            raise OsrankError(
                f"there is no condition={condition.label} in dataset={settings.dataset.label}; "
                f"choose from {', '.join(sorted({*files, *held})[:40])}"
            )
        self._once("files", _source_key(settings), self.source(settings).check)

    def check(self, settings: RunSettings) -> None:
        """The data holds what this cell asks of it. No image is opened."""
        if layers := settings.finetune.layers:
            settings.matcher.check_tunable(layers)
            if settings.protocol.labelled and isinstance(settings.finetune, Tuning):
                raise OsrankError(
                    "a matcher tuned on a subject cannot take them for a stranger, as "
                    f"protocol={settings.protocol.label} would need; use protocol=fewshot, or tune "
                    "on other people and pass matcher.tuned=FILE"
                )
        for cell in filter(None, [settings, settings.trained_on]):
            condition = cell.condition
            key = [cell.dataset, cell.group, cell.protocol]
            samples = self.samples(cell)
            if not self.source(cell).supports(condition):
                asked = f"{condition.label} {condition.strength}".strip()
                fix = (
                    "give those photos that name in a manifest's `condition` column"
                    if condition.photographed != ORIGINAL
                    else "choose a condition that its `condition` column names"
                    if self.dataset(cell).lists
                    else "vectors cannot be degraded, so choose a condition that they hold, "
                    "or use photos"
                )
                raise OsrankError(
                    f"dataset={cell.dataset.label} has no probes under {asked}; {fix}"
                )
            if self.dataset(cell).lists:
                self.split(cell)
            else:
                self._once("protocol", key, partial(cell.protocol.check, samples))
        self._check_degradation(settings)
        self.deciders(settings)

    def _check_degradation(self, settings: RunSettings) -> None:
        if not (condition := settings.degradation):
            return
        source, asked = self.source(settings), settings.protocol.degradation
        if not source.supports(condition):
            raise OsrankError(
                f"dataset={settings.dataset.label} has no vectors under {asked}; choose a "
                "protocol.gallery_condition that it holds, or use photos"
            )
        if settings.finetune.layers or source.matcher.style_width:
            raise OsrankError(
                "fine-tuning and CAFace read the enrolled photos as they are; use them without "
                "protocol.gallery_condition"
            )

    def circumstances(self, settings: RunSettings) -> Circumstances:
        source = self.source(settings)
        if lists := self.dataset(settings).lists:
            sizes = self.list_form(settings).sizes(lists)
            return Circumstances(settings.protocol.labelled, range(sizes.min(), sizes.max() + 1))
        return Circumstances(
            labelled=settings.protocol.labelled,
            gallery_sizes=settings.protocol.gallery_sizes,
            tuned=isinstance(settings.finetune, Tuning),
            fuses=source.matcher.style_width > 0,
            copies=[name for name, each in settings.copies.items() if source.supports(each)],
        )

    def deciders(self, settings: RunSettings) -> dict[str, Decider]:
        """Those that were named, or else all of the protocol's that the data allows."""
        given, listed = self.circumstances(settings), bool(self.dataset(settings).lists)
        for name in settings.decider:
            if obstacle := settings.deciders[name].obstacle(given, listed):
                raise OsrankError(f"decider={name} {obstacle}")
        return {
            name: decider
            for name, decider in settings.deciders.items()
            if settings.decider
            or not (decider.obstacle(given, listed) or decider.scorer.caveat(given))
        }

    def copies(self, settings: RunSettings) -> dict[str, Condition]:
        """The conditions under which this cell enrols its gallery again, if any decider gains."""
        given = self.circumstances(settings)
        held = given.copies if self._checks_quality(settings) else ()
        return {name: each for name, each in settings.copies.items() if name in held}

    def references(
        self, settings: RunSettings, source: VectorSource, trial: Trial
    ) -> tuple[Vectors | None, Vectors | None]:
        """Vectors of pictures of nobody and the directions of distortion, where they are wanted."""
        if not (isinstance(source, CachedPhotos) and self._checks_quality(settings)):
            return None, None
        subjects = trial.fitted_subjects(settings.protocol.labelled)
        images = [image for own in compress(trial.gallery, subjects) for image in own]
        by_content = dict(zip(source.contents(images), images, strict=True))
        chosen = distortion_sources((key, image.subject) for key, image in by_content.items())
        pictures = distorted_pictures(list(source.crops([by_content[key] for key in chosen])))
        return self.unrecognisable(source), distortion_directions(source.embed_clean(pictures))

    def maps(self, settings: RunSettings, trial: Trial) -> CachedPhotos | None:
        """The source of the crops' maps, where they are wanted."""
        source = self.source(settings)
        wanted = self._checks_quality(settings) and not trial.pooled
        return source.maps if wanted and isinstance(source, CachedPhotos) else None

    @staticmethod
    def unrecognisable(source: VectorSource) -> Vectors | None:
        """Vectors of pictures of nobody, where there is a network to give them."""
        if not isinstance(source, CachedPhotos):
            return None
        return unit(source.embed_clean(unrecognisable_pictures()))

    def other_faces(self, settings: RunSettings) -> Pixels | None:
        """The crops of `finetune.photos`, less any of the cell's own photos."""
        if not (photos := getattr(settings.finetune, "photos", None)):
            return None
        source, samples = self.source(settings), self.samples(settings)
        assert isinstance(source, CachedPhotos)
        return self._once(
            "other faces",
            [photos, settings.dataset, settings.group, settings.align],
            lambda: other_faces(photos, settings.align, source.contents(samples), MAX_IMAGES),
        )

    def _checks_quality(self, settings: RunSettings) -> bool:
        return any(map(settings.checks_quality, self.deciders(settings).values()))

    def digest(self, settings: RunSettings) -> str:
        """Changes when the data, the weights or the code do."""
        dataset, others = self.dataset(settings), self.other_faces(settings)
        parts = [settings.protocol, *settings.conditions_used(), *settings.deciders.values()]
        return digest(
            [self.screened(cell).digest for cell in (settings, settings.trained_on) if cell],
            self.source(settings).matcher.fingerprint,
            [part.file_contents() for part in parts],
            {name: sorted(templates) for name, templates in dataset.template_lists.items()},
            count_drops(dataset.drops),
            None if others is None else hashlib.sha256(others.data).hexdigest(),
            cell_code(),
            outside_code_digest(settings.outside_modules),
        )

    @no_garbage_collection()
    def _draw(self, settings: RunSettings) -> Split:
        dataset, screened = self.dataset(settings), self.screened(settings)
        rejected = left_out(screened.drops, settings.protocol)
        duplicates = {drop.name for drop in rejected if is_duplicate(drop)}
        samples = [s for s in self.samples(settings) if s.key not in duplicates]

        # A network that was tuned on someone cannot be tested on them, even as a stranger.
        seen = []
        if tuned_on := self.source(settings).matcher.tuned_subjects:
            seen = sorted(name for name in {s.subject for s in samples} if digest(name) in tuned_on)
            samples = [sample for sample in samples if digest(sample.subject) not in tuned_on]

        label = settings.condition.photographed
        photographed = label != ORIGINAL and any(s.condition == label for s in dataset.samples)
        keys = {sample.key for sample in dataset.samples} | {drop.name for drop in dataset.drops}
        population = Population(
            samples,
            unusable=frozenset(drop.name for drop in rejected),
            other_keys=frozenset(keys.difference(sample.key for sample in samples)),
            probe_condition=label if photographed else ORIGINAL,
            template_lists=dataset.template_lists,
        )
        split = settings.protocol.draw(population, settings.seed)
        for trial in split.trials:
            if fault := trial.fault(settings.protocol.labelled, settings.protocol.is_given):
                raise OsrankError(f"protocol={settings.protocol.label} is faulty: {fault}")
        tuning_drops = [Drop("subject", name, "the matcher was tuned on them") for name in seen]
        drops = [*dataset.drops, *rejected, *tuning_drops, *split.drops]
        notes = list(split.notes)
        if settings.protocol.is_given and (
            count := _enrolled_probes(split.trials, screened.copies)
        ):
            notes.append(
                f"Probes that hold a copy of an enrolled photo: {count}. "
                "They are kept, since the protocol lists them."
            )
        return Split(split.trials, drops, notes)

    @no_garbage_collection()
    def _draw_listed(self, settings: RunSettings, lists: ScoreLists) -> Split:
        """A group selects probes only, since the matcher has searched its whole gallery."""
        samples, form = self.samples(settings), self.list_form(settings)
        own = [sample for sample in samples if sample.condition == settings.condition.label]
        if not own:
            raise OsrankError(
                f"group={settings.group} has no list under {settings.condition.label}; "
                "choose another group or condition"
            )
        rows = np.array([sample.row for sample in own])
        images = map(Sample, lists.candidates, map(lists.subjects.__getitem__, lists.subject_of))
        listed = Listed(
            gallery=[list(islice(images, size)) for size in lists.sizes],
            probes=[
                Probe(s.key, s.subject, s.group, (s,) * bool(lists.lengths[s.row])) for s in own
            ],
            mated=lists.mate[rows] != NOBODY,
            can_strike=form.can_strike(lists)[rows],
            known=list({s.subject: None for s in samples if lists.mate[s.row] != NOBODY}),
        )
        split = settings.protocol.draw_listed(listed, settings.seed)
        notes = [
            f"The lists are cut at {form.length} candidates. Every search reads {form.depth} of "
            f"them, and takes each subject to have {form.images} images (dataset.images).",
            f"Probes whose subject is in no list count as strangers: {np.sum(~listed.mated)}. "
            "If some of them are enrolled, list the gallery in dataset.candidates.",
        ]
        guessed = not (listed.mated.all() or getattr(settings.dataset, "candidates", None))
        notes = notes[: 1 + guessed] if form.images else []
        return Split(split.trials, self.dataset(settings).drops, [*notes, *split.notes])

    def _once(self, sort: str, settings: Sequence[object], make: Callable[[], _Value]) -> _Value:
        kept, key = self._kept.setdefault(sort, {}), digest(*map(plain, settings))
        value: _Value = kept.pop(key) if key in kept else make()
        kept[key] = value
        if len(kept) > KEPT:
            del kept[next(iter(kept))]
        return value


def _source_key(settings: RunSettings) -> list[object]:
    return [settings.dataset, settings.matcher, settings.align, settings.device]


def left_out(drops: Sequence[Drop], protocol: Protocol) -> list[Drop]:
    """Of the images that screening would drop, those that the protocol does not keep."""
    return [drop for drop in drops if not (protocol.is_given and is_duplicate(drop))]


def _enrolled_probes(trials: Sequence[Trial], copies: Sequence[frozenset[str]]) -> int:
    enrolled = {sample.key for trial in trials for sample in trial.gallery_samples}
    same = {key for keys in copies if keys & enrolled for key in keys}
    probes = (probe for trial in trials for probe in trial.probes)
    return len({probe.key for probe in probes if any(s.key in same for s in probe.samples)})
