"""Which deciders a cell evaluates."""

from osrank.core.errors import OsrankError
from osrank.deciders.catalogue import needs_labels
from osrank.degrade.settings import Condition
from osrank.embeddings.contract import VectorSource
from osrank.experiments.settings import RunSettings
from osrank.protocols.settings import Enrolling, InOut

_DEFAULTS = {
    "inout": (
        *("rank_mlp", "mean", "median", "max_score", "fusion", "caface"),
        *("max_score_tuned", "fusion_tuned", "caface_tuned", "nac_tuned", "adapted"),
    ),
    "openset": ("rank_mlp", "max_score", "fusion", "caface", "nac", "adapted"),
    "fewshot": ("cosine", "nac", "rank_mlp", "caface", "adapted"),
    "ijbc": ("cosine", "nac", "caface", "adapted"),
}


def choose_deciders(settings: RunSettings, source: VectorSource) -> list[str]:
    """Those that were named, or else all that the data allows."""
    for name in settings.decider:
        if obstacle := _obstacle(name, settings, source):
            raise OsrankError(f"decider={name} {obstacle}")
    allowed = [
        name
        for name in _DEFAULTS[settings.protocol.kind]
        if not _obstacle(name, settings, source)
        and (name != "adapted" or _degraded_copies(settings, source))
    ]
    return list(dict.fromkeys(settings.decider or allowed))


def copies_to_enrol(settings: RunSettings, source: VectorSource) -> dict[str, Condition]:
    """The conditions under which this cell embeds its gallery again."""
    needed = "adapted" in choose_deciders(settings, source)
    return _degraded_copies(settings, source) if needed else {}


def _degraded_copies(settings: RunSettings, source: VectorSource) -> dict[str, Condition]:
    """The copies that `adapted` would enrol, of those that the data can give."""
    wanted = settings.adapted.copies().items()
    return {name: condition for name, condition in wanted if source.supports(condition)}


def _obstacle(name: str, settings: RunSettings, source: VectorSource) -> str | None:
    protocol = settings.protocol
    several = isinstance(protocol, Enrolling) and protocol.enrolled > 1
    if needs_labels(name) and not isinstance(protocol, InOut):
        return "is fitted on labelled probes; use protocol=inout"
    if name in ("rank_mlp", "mean", "median") and not several:
        fix = "raise protocol.enrolled" if isinstance(protocol, Enrolling) else "choose another"
        return f"needs two enrolled images or more for each subject; {fix}"
    if name in ("mean", "median") and isinstance(protocol, InOut) and protocol.uneven:
        return "needs the same number of images for each subject; use protocol.uneven=false"
    if name == "rank_mlp" and settings.finetune.kind != "none":
        return "would learn from the images that the matcher was tuned on; use finetune=none"
    if name.startswith("caface") and not source.matcher.style_width:
        return "needs the feature maps of its own backbone; use matcher=caface"
    return None
