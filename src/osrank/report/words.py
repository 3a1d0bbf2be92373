"""How the report names things and writes numbers."""

from collections.abc import Iterable, Sequence

from osrank.metrics.intervals import Estimate
from osrank.report.factors import LABEL_FACTORS, Levels, is_default, plain, without
from osrank.report.study import Method, Study

# A name and a plain description.
DECIDERS = {
    "rank_mlp": (
        "Rank MLP",
        "Paper 1's classifier, on the ranks of the top subject's other images",
    ),
    "mean": ("Mean classifier", "Those ranks, given to the class with the nearer mean"),
    "median": ("Median classifier", "Those ranks, given to the class with the nearer median"),
    "max_score": ("Max score", "A threshold on the score of the best single image"),
    "fusion": ("Fusion", "A threshold on the score against each subject's mean vector"),
    "caface": ("CAFace", "A threshold on the score against each subject's CAFace fusion"),
    "max_score_tuned": ("Tuned max score", "Max score, at the threshold best on the training rows"),
    "fusion_tuned": ("Tuned fusion", "Fusion, at the threshold best on the training rows"),
    "caface_tuned": ("Tuned CAFace", "CAFace, at the threshold best on the training rows"),
    "nac_tuned": ("Tuned NAC", "NAC, at the threshold best on the training rows"),
    "cosine": ("Cosine", "A threshold on the cosine to each subject's prototype"),
    "nac": ("NAC", "Paper 2's matcher: the top cosine against those of the k nearest subjects"),
    "adapted": ("Adapted", "Prototypes enrolled and centred under each condition"),
}
PROTOCOLS = {
    "inout": "paper 1's in-or-out protocol",
    "openset": "open-set search",
    "fewshot": "paper 2's few-shot protocol",
    "ijbc": "IJB-C's 1:N protocol",
}
_SPEAK_FOR_THEMSELVES = (*LABEL_FACTORS, "metric")
_GO_WITHOUT_SAYING = (("finetune.degraded", "none"),)


def decider_name(decider: str) -> str:
    return DECIDERS[decider][0] if decider in DECIDERS else plain(decider)


def method_name(method: Method) -> str:
    """Where several of its settings were swept, those at their defaults go unsaid."""
    levels = method.levels
    if len(levels) > 1:
        levels = tuple(level for level in levels if not is_default(*level))
    name, settings = decider_name(method.decider), levels_text(levels)
    return f"{name} ({settings})" if settings else name


def levels_text(levels: Levels) -> str:
    """Such as `aam, blur, sigma=3`."""
    return ", ".join(_level_text(*level) for level in levels if level not in _GO_WITHOUT_SAYING)


def _level_text(factor: str, value: str) -> str:
    if factor == "finetune":
        return "pretrained" if value == "none" else f"{value} tuning"
    if factor == "finetune.init":
        return f"{value} start"
    name = factor.removesuffix(".kind").rpartition(".")[2]
    return value if factor in _SPEAK_FOR_THEMSELVES else f"{name}={value}"


def dataset_name(study: Study) -> str:
    return levels_text(without(study.about, "protocol"))


def study_title(study: Study) -> str:
    return f"{capital(PROTOCOLS.get(study.protocol, study.protocol))} on {dataset_name(study)}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[str], most: int = 4) -> str:
    """`a, b and c`, or `a, b, c and 5 more`."""
    names: Sequence[str] = list(dict.fromkeys(items))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("ch") else "s")


def percent(rate: float, places: int = 1, *, signed: bool = False) -> str:
    """In per cent or points, without the unit."""
    return f"{100 * rate:{'+' if signed else ''}z.{places}f}".replace("-", "−")


def span(estimate: Estimate, places: int = 1, *, signed: bool = False) -> str:
    return " to ".join(percent(end, places, signed=signed) for end in estimate.interval())
