"""From a cell's dataset to its trials, counting all that is left out on the way."""

from collections.abc import Sequence

from osrank.core.hashing import digest
from osrank.core.records import ORIGINAL, Drop
from osrank.datasets.duplicates import is_duplicate
from osrank.datasets.groups import select_group
from osrank.degrade.settings import Captured
from osrank.experiments.inputs import Inputs
from osrank.experiments.settings import RunSettings
from osrank.protocols.drawing import draw_trials
from osrank.protocols.settings import ProtocolSettings
from osrank.protocols.trial import Draw, Population, Trial


def draw_cohort(settings: RunSettings, inputs: Inputs) -> Draw:
    dataset, screened = inputs.dataset(settings), inputs.screened(settings)
    rejected = left_out(screened.drops, settings.protocol)
    duplicates = {drop.name for drop in rejected if is_duplicate(drop)}
    samples = [s for s in select_group(dataset, settings.group) if s.key not in duplicates]

    # A network that was tuned on someone can be tested on them neither as known nor as a stranger.
    seen = []
    if tuned_on := inputs.source(settings).matcher.tuned_subjects:
        seen = sorted(name for name in {s.subject for s in samples} if digest(name) in tuned_on)
        samples = [sample for sample in samples if digest(sample.subject) not in tuned_on]

    condition = settings.condition
    photographed = isinstance(condition, Captured) and any(
        sample.condition == condition.name for sample in dataset.samples
    )
    keys = {sample.key for sample in dataset.samples} | {drop.name for drop in dataset.drops}
    population = Population(
        samples,
        unusable=frozenset(drop.name for drop in rejected),
        other_keys=frozenset(keys.difference(sample.key for sample in samples)),
        probe_condition=condition.label if photographed else ORIGINAL,
        template_lists=dataset.template_lists,
    )
    draw = draw_trials(settings.protocol, population, settings.seed)
    tuning_drops = [Drop("subject", name, "the matcher was tuned on them") for name in seen]
    drops = [*dataset.drops, *rejected, *tuning_drops, *draw.drops]
    notes = list(draw.notes)
    if settings.protocol.is_given and (count := _enrolled_probes(draw.trials, screened.copies)):
        notes.append(
            f"Probes that hold a copy of an enrolled photo: {count}. "
            "They are kept, since the protocol lists them."
        )
    return Draw(draw.trials, drops, notes)


def left_out(drops: Sequence[Drop], protocol: ProtocolSettings) -> list[Drop]:
    """Of the images that screening would drop, those that the protocol does not keep."""
    return [drop for drop in drops if not (protocol.is_given and is_duplicate(drop))]


def _enrolled_probes(trials: Sequence[Trial], copies: Sequence[frozenset[str]]) -> int:
    enrolled = {sample.key for trial in trials for sample in trial.gallery_samples}
    same = {key for keys in copies if keys & enrolled for key in keys}
    probes = (probe for trial in trials for probe in trial.probes)
    return len({probe.key for probe in probes if any(s.key in same for s in probe.samples)})
