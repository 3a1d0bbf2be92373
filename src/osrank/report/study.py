"""Sorts a sweep's cells into studies, setups and methods.

A *study* is one protocol on one dataset. Its *setups* are the circumstances that it varies, such as
group, condition and matcher. Its *methods* are the deciders, told apart by any swept setting of
their own or of training. A *factor* is a label or setting that was swept. Cells are merged only
where they differ in nothing but the seed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from osrank.core.arrays import Ints
from osrank.core.schema import DeciderSettings
from osrank.metrics import intervals
from osrank.metrics.intervals import Estimate
from osrank.report.measures import HEADLINES, Measured, Metric, measure_cell
from osrank.report.published_results import follows_park
from osrank.report.wording import (
    LABEL_FACTORS,
    Levels,
    Wording,
    dataset_name,
    is_default,
    levels_text,
    number,
    plain,
    without,
)
from osrank.results.records import CellResult, PlannedCell, Traits
from osrank.results.store import SEARCHES, Sweep
from osrank.results.table import varied_settings

Setup = Levels

_TRAINING = ("trainer", "callbacks")


@dataclass(frozen=True, eq=False)
class Cell:
    result: CellResult
    words: dict[str, str]  # Its labels and settings, fit to show.
    measured: dict[str, Measured]
    rank_counts: Ints

    def levels(self, factors: Iterable[str]) -> Levels:
        return tuple((factor, self.words[factor]) for factor in factors if factor in self.words)

    def value(self, column: str) -> float | None:
        """A column of results.csv that is the same for every decider."""
        return next(iter(self.result.metrics.values())).get(column)

    def count(self, column: str) -> int:
        return int(self.value(column) or 0)


@dataclass(frozen=True)
class Method:
    decider: str
    title: str = field(compare=False)
    levels: Levels

    @cached_property
    def name(self) -> str:
        """Where several of its settings were swept, those at their defaults are left out."""
        shown = (level for level in self.levels if len(self.levels) == 1 or not is_default(*level))
        settings = levels_text(tuple(shown))
        return f"{self.title} ({settings})" if settings else self.title

    @property
    def level(self) -> tuple[str, str]:
        """Its label in a table."""
        return "decider", self.name

    def without(self, factor: str) -> "Method":
        return replace(self, levels=without(self.levels, factor))


class Study:
    def __init__(
        self, sweep: Sweep, name: str, about: Levels, cells: list[Cell], titles: Mapping[str, str]
    ) -> None:
        self.sweep, self.sweep_name, self.cells = sweep, name, cells
        self.about = about  # What sets it apart from the sweep's other studies.
        settings = levels_text(without(about, "protocol", "dataset"))
        self.dataset = dataset_name(dict(about)["dataset"]) + (f" ({settings})" if settings else "")
        self.protocol = cells[0].words["protocol"]
        self.traits: Traits = cells[0].result.traits
        self.follows_park = follows_park(cells[0].result)
        self.protocol_title = plain(self.traits.protocol_title) or self.protocol

        self.factors = swept_factors(sweep.plan.cells, [cell.words for cell in cells])
        self.setup_factors = [factor for factor in self.factors if not _is_of_method(factor)]
        # These can change the face vectors. The trainer can do so only where it tunes a matcher.
        tunes = any(cell.words["finetune"] != "none" for cell in cells)
        tuning = ("finetune", *(_TRAINING if tunes else ()))
        self.vector_factors = [
            factor
            for factor in self.factors
            if not _is_of_method(factor) or _group(factor) in tuning
        ]

        deciders = dict.fromkeys(decider for cell in cells for decider in cell.measured)
        affecting = {name: _factors_affecting(name, self.factors, cells) for name in deciders}
        runs: dict[tuple[Setup, Method], dict[str, Cell]] = defaultdict(dict)
        for cell in cells:
            for decider in cell.measured:
                method = Method(decider, titles[decider], cell.levels(affecting[decider]))
                runs[cell.levels(self.setup_factors), method].setdefault(cell.words["seed"], cell)
        self.runs = {key: list(seeds.values()) for key, seeds in runs.items()}
        self.methods = list(dict.fromkeys(method for _, method in runs))

        # Setups are in the order that their values were swept in, the first factor slowest.
        setups = dict.fromkeys(setup for setup, _ in runs)
        place = {lv: i for i, lv in enumerate(dict.fromkeys(lv for s in setups for lv in s))}
        self.setups = sorted(setups, key=lambda setup: [place[level] for level in setup])

        self._estimates: dict[tuple[tuple[Setup, ...], Method, Metric], Estimate | None] = {}
        self.headline = max(
            HEADLINES[self.traits.headline],
            key=lambda metric: sum(bool(self.scores(setup, metric)) for setup in self.setups),
        )

    def cells_by(self, factors: Sequence[str]) -> dict[Levels, list[Cell]]:
        """One cell for each seed, by their values of `factors`, in the order of the setups."""
        place = {setup: index for index, setup in enumerate(self.setups)}
        found: dict[Levels, dict[str, Cell]] = defaultdict(dict)
        for cell in sorted(self.cells, key=lambda cell: place[cell.levels(self.setup_factors)]):
            found[cell.levels(factors)].setdefault(cell.words["seed"], cell)
        return {levels: list(cells.values()) for levels, cells in found.items()}

    def methods_in(self, setup: Setup) -> list[Method]:
        return [method for method in self.methods if (setup, method) in self.runs]

    def first_cell(self, setup: Setup) -> Cell:
        return self.runs[setup, self.methods_in(setup)[0]][0]

    def measured(self, setup: Setup, method: Method) -> list[Measured]:
        return [cell.measured[method.decider] for cell in self.runs.get((setup, method), [])]

    def by_seed(self, setup: Setup, method: Method, metric: Metric) -> list[Estimate]:
        """Empty unless every seed supports the metric."""
        seeds = [measured.estimates for measured in self.measured(setup, method)]
        return [seed[metric] for seed in seeds] if all(metric in seed for seed in seeds) else []

    def estimate(self, setups: Sequence[Setup], method: Method, metric: Metric) -> Estimate | None:
        """The mean over seeds, then over `setups`; None unless all of them support it."""
        key = tuple(setups), method, metric
        if key not in self._estimates:
            each = [self.by_seed(setup, method, metric) for setup in setups]
            means = [intervals.mean(seeds) for seeds in each] if all(each) else []
            self._estimates[key] = intervals.mean(means) if means else None
        return self._estimates[key]

    def scores(self, setup: Setup, metric: Metric) -> dict[Method, Estimate]:
        return {m: found for m in self.methods if (found := self.estimate([setup], m, metric))}


def studies_of(sweep: Sweep, name: str, wording: Wording) -> list[Study]:
    cells = [
        Cell(r, wording.settings(r), *measure_cell(sweep.folder.cell(r.id).path / SEARCHES, r))
        for r in sweep.results
    ]
    cells = [cell for cell in cells if cell.measured]
    # A dataset's numeric setting is drawn along an axis, and any other makes another dataset.
    apart = ["dataset", "protocol"] + [
        factor
        for factor in swept_factors(sweep.plan.cells, [cell.words for cell in cells])
        if factor.startswith("dataset.")
        and any(number(cell.words.get(factor, "0")) is None for cell in cells)
    ]
    parts: dict[Levels, list[Cell]] = defaultdict(list)
    for cell in cells:
        parts[cell.levels(apart)].append(cell)
    titles = decider_titles(sweep)
    return [Study(sweep, name, about, part, titles) for about, part in parts.items()]


def decider_titles(sweep: Sweep) -> dict[str, str]:
    """Deciders that share a title have their names added, since a table's rows go by title."""
    titles = {
        name: plain(result.traits.deciders[name].title or name)
        for result in sweep.results
        for name in result.metrics
    }
    uses = Counter(titles.values())
    return {
        n: title if uses[title] == 1 else f"{title} [{plain(n)}]" for n, title in titles.items()
    }


def swept_factors(plan: Sequence[PlannedCell], words: Sequence[Mapping[str, str]]) -> list[str]:
    """The factors that tell these cells of `plan` apart, all but the seed."""

    def varies(factor: str) -> bool:
        values = {cell.get(factor) for cell in words}
        return len(values if _group(factor) == "callbacks" else values - {None}) > 1

    factors = [*filter(varies, (*LABEL_FACTORS, *varied_settings(plan)))]
    # Cells that still look alike can differ in a setting that only some of them have. A decider's
    # own settings are compared only among the cells that run it.
    alike: dict[tuple[str | None, ...], Mapping[str, str]] = {}
    unshared: set[str] = set()
    for cell in words:
        parts: dict[str | None, dict[str, str]] = defaultdict(dict)
        for key, value in cell.items():
            parts[_named_decider(key)][key] = value
        for decider, part in parts.items():
            first = alike.setdefault((decider, *map(cell.get, factors)), part)
            unshared |= {key for key, _ in first.items() ^ part.items()}
    return [*factors, *sorted(unshared - {"seed"})]


def _factors_affecting(decider: str, factors: list[str], cells: list[Cell]) -> list[str]:
    """The decider's own method factors, and any other that changes its results."""
    cells = [cell for cell in cells if decider in cell.measured]
    foreign = [f for f in factors if _is_of_method(f) and not _is_own(f, decider, cells)]
    kept = ["seed", *factors]
    # Where several factors could explain a change, those of training are the last to be dropped.
    for factor in sorted(foreign, key=lambda factor: _group(factor) in _TRAINING):
        others = [other for other in kept if other != factor]
        seen: dict[Levels, object] = {}
        outcomes = ((cell.levels(others), _outcome(cell.result, decider)) for cell in cells)
        if all(seen.setdefault(levels, outcome) == outcome for levels, outcome in outcomes):
            kept = others
    return [factor for factor in factors if factor in kept and _is_of_method(factor)]


def _is_own(factor: str, decider: str, cells: list[Cell]) -> bool:
    """Whether it is in the decider's config, or gives one of the decider's settings its value."""
    if _group(factor) in ("finetune", "decider"):
        return _named_decider(factor) in (None, decider)
    values = [cell.result.settings.get(factor) for cell in cells]
    own = [cell.result.traits.deciders[decider].settings for cell in cells]
    varies = any(value != values[0] for value in values)
    return varies and any(values == [settings.get(key) for settings in own] for key in own[0])


def _outcome(result: CellResult, decider: str) -> object:
    return result.traits.deciders[decider].settings, result.metrics[decider]


def _named_decider(key: str) -> str | None:
    """`gap`, for `decider.gap.scorer.k`."""
    return key.split(".")[1] if key.startswith("decider.") else None


def _group(factor: str) -> str:
    return factor.partition(".")[0]


def _is_of_method(factor: str) -> bool:
    return _group(factor) in ("decider", "finetune", *_TRAINING, *DeciderSettings.model_fields)
