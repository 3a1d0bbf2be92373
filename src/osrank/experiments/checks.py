"""What can be found wrong before any image is embedded."""

from collections import Counter

from osrank.core.errors import OsrankError
from osrank.datasets.groups import select_group
from osrank.degrade.settings import Captured, strength
from osrank.experiments.inputs import Inputs
from osrank.experiments.lineup import choose_deciders
from osrank.experiments.settings import RunSettings
from osrank.finetune.settings import NoTuning
from osrank.protocols.settings import Enrolling, InOut, OpenSet
from osrank.protocols.trial import require_eligible


def check_files(settings: RunSettings, inputs: Inputs) -> None:
    """The data and the weights can be read."""
    inputs.check(settings)
    if isinstance(settings.protocol, OpenSet) and (roles := settings.protocol.roles):
        roles.open("rb").close()


def check_cell(settings: RunSettings, inputs: Inputs) -> None:
    """The data holds what this cell asks of it."""
    if training := settings.trained_on:
        check_cell(training, inputs)
    source, protocol, condition = inputs.source(settings), settings.protocol, settings.condition
    samples = select_group(inputs.dataset(settings), settings.group)
    if not source.supports(condition):
        asked = f"{condition.label} {strength(condition)}".strip()
        fix = (
            "give those photos that name in a manifest's `condition` column"
            if isinstance(condition, Captured)
            else "vectors cannot be degraded, so choose a condition that they hold, or use photos"
        )
        raise OsrankError(f"dataset={settings.dataset.label} has no probes under {asked}; {fix}")
    choose_deciders(settings, source)
    _check_tuning(settings)
    if isinstance(protocol, Enrolling) and not protocol.is_given:
        sizes = Counter(sample.subject for sample in samples).values()
        require_eligible(sum(size >= protocol.images_needed for size in sizes), protocol)


def _check_tuning(settings: RunSettings) -> None:
    if isinstance(settings.finetune, NoTuning):
        return
    from osrank.matchers.tuning import check_tunable

    check_tunable(settings.matcher, settings.finetune.kind)
    if isinstance(settings.protocol, InOut):
        raise OsrankError(
            "a matcher tuned on a subject cannot take them for a stranger, as protocol=inout "
            "would need; use protocol=fewshot, or tune on other people and pass matcher.tuned=FILE"
        )
