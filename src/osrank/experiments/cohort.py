"""From a cell's dataset to its trials, counting all that is left out on the way."""

from osrank.core.hashing import digest
from osrank.core.records import ORIGINAL, Drop
from osrank.datasets.duplicates import REPEATED, SHARED
from osrank.datasets.groups import select_group
from osrank.degrade.settings import Captured
from osrank.embeddings.contract import Screened
from osrank.experiments.inputs import Inputs
from osrank.experiments.settings import RunSettings
from osrank.protocols.drawing import draw_trials
from osrank.protocols.roles import stranger_keys
from osrank.protocols.settings import OpenSet
from osrank.protocols.trial import Draw, Population


def draw_cohort(settings: RunSettings, inputs: Inputs) -> Draw:
    dataset, screened = inputs.dataset(settings), inputs.screened(settings)
    rejected = _rejected(screened, settings)
    duplicates = {drop.name for drop in rejected if drop.reason in (REPEATED, SHARED)}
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
    return Draw(draw.trials, drops, draw.notes)


def _rejected(screened: Screened, settings: RunSettings) -> list[Drop]:
    """Copies of a photo can meet no copy in the gallery if a table makes them all strangers."""
    if not (isinstance(settings.protocol, OpenSet) and settings.protocol.roles and screened.copies):
        return screened.drops
    strangers = stranger_keys(settings.protocol.roles)
    harmless = {key for keys in screened.copies if keys <= strangers for key in keys}
    return [drop for drop in screened.drops if drop.name not in harmless]
