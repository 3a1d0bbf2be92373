"""Sorts a sweep's cells into studies, setups and methods.

A *study* is one protocol on one dataset. Its *setups* are the circumstances that it varies, such as
group, condition and matcher. Its *methods* are the deciders, told apart by any swept setting of
their own or of fine-tuning. Cells are merged only where they differ in nothing but the seed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from osrank.core.arrays import Ints
from osrank.metrics import intervals
from osrank.metrics.intervals import Estimate
from osrank.report.factors import Levels, Wording, number, swept, without
from osrank.report.measures import ACCURACY, DIR, FNIR_AT_1, Measured, Metric, measure, rank_counts
from osrank.report.searches import read_searches
from osrank.results.records import CellResult
from osrank.results.store import SEARCHES, Sweep

Setup = Levels

_SETTINGS_OF = {
    "mlp": ("rank_mlp",),
    "nac": ("nac", "nac_tuned"),
    "adapted": ("adapted",),
    "false_match_rate": ("max_score", "fusion", "caface"),
}
# The first that the searches can support leads the report.
_HEADLINES = {"inout": (ACCURACY,), "openset": (FNIR_AT_1, DIR[0.1], DIR[1])}
_OTHER_HEADLINES = (DIR[0.01], DIR[0.1], DIR[1])


@dataclass(frozen=True, eq=False)
class Cell:
    result: CellResult
    words: dict[str, str]  # its labels and settings, fit to show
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
    levels: Levels = ()

    def without(self, factor: str) -> "Method":
        return Method(self.decider, without(self.levels, factor))


@dataclass(frozen=True, eq=False)
class Study:
    sweep: Sweep
    sweep_name: str
    about: Levels  # what sets it apart from the sweep's other studies
    cells: list[Cell]
    factors: list[str]  # all that vary, of setups and of methods
    runs: dict[tuple[Setup, Method], list[Cell]]  # a cell for each seed

    @property
    def protocol(self) -> str:
        return self.cells[0].words["protocol"]

    @cached_property
    def setups(self) -> list[Setup]:
        """In the order that their values were swept in, the first factor changing slowest."""
        places = {level: None for setup, _ in self.runs for level in setup}
        place = {level: index for index, level in enumerate(places)}
        setups = dict.fromkeys(setup for setup, _ in self.runs)
        return sorted(setups, key=lambda setup: [place[level] for level in setup])

    @cached_property
    def methods(self) -> list[Method]:
        return list(dict.fromkeys(method for _, method in self.runs))

    @cached_property
    def setup_factors(self) -> list[str]:
        return [factor for factor in self.factors if not _is_of_method(factor)]

    @cached_property
    def vector_factors(self) -> list[str]:
        """All but the deciders' own settings."""
        return [factor for factor in self.factors if _group(factor) not in _SETTINGS_OF]

    @cached_property
    def headline(self) -> Metric:
        choices = _HEADLINES.get(self.protocol, _OTHER_HEADLINES)
        return max(
            choices, key=lambda metric: sum(bool(self.scores(s, metric)) for s in self.setups)
        )

    def cells_by(self, factors: Sequence[str]) -> dict[Levels, list[Cell]]:
        """One cell for each seed, by their values of `factors`, in the order of the setups."""
        place = {setup: index for index, setup in enumerate(self.setups)}
        found: dict[Levels, dict[str, Cell]] = defaultdict(dict)
        for cell in sorted(self.cells, key=lambda cell: place[cell.levels(self.setup_factors)]):
            found[cell.levels(factors)].setdefault(cell.words["seed"], cell)
        return {levels: list(cells.values()) for levels, cells in found.items()}

    def a_cell_of(self, setup: Setup) -> Cell:
        return next(self.runs[setup, m][0] for m in self.methods if (setup, m) in self.runs)

    def measured(self, setup: Setup, method: Method) -> list[Measured]:
        return [cell.measured[method.decider] for cell in self.runs.get((setup, method), [])]

    def by_seed(self, setup: Setup, method: Method, metric: Metric) -> list[Estimate]:
        """Empty unless every seed supports the metric."""
        seeds = [measured.estimates for measured in self.measured(setup, method)]
        return [seed[metric] for seed in seeds] if all(metric in seed for seed in seeds) else []

    def estimate(self, setups: Sequence[Setup], method: Method, metric: Metric) -> Estimate | None:
        """The mean over seeds, then over `setups`; None unless all of them support it."""
        each = [self.by_seed(setup, method, metric) for setup in setups]
        return intervals.mean([intervals.mean(s) for s in each]) if each and all(each) else None

    def scores(self, setup: Setup, metric: Metric) -> dict[Method, Estimate]:
        found = {method: self.estimate([setup], method, metric) for method in self.methods}
        return {method: estimate for method, estimate in found.items() if estimate}


def studies_of(sweep: Sweep, name: str, wording: Wording) -> list[Study]:
    cells = [_read_cell(sweep, result, wording) for result in sweep.results]
    cells = [cell for cell in cells if cell.measured]
    apart = ["dataset", "protocol"]
    apart += [f for f in _swept(sweep, cells) if f.startswith("dataset.") and not _counts(f, cells)]
    parts: dict[Levels, list[Cell]] = defaultdict(list)
    for cell in cells:
        parts[cell.levels(apart)].append(cell)
    return [_study(sweep, name, about, part) for about, part in parts.items()]


def _read_cell(sweep: Sweep, result: CellResult, wording: Wording) -> Cell:
    deciders = list(result.metrics)
    searches = read_searches(sweep.folder.cell(result.id).path / SEARCHES, deciders)
    transfers = any(result.settings.get(f"protocol.train_{on}") for on in ("condition", "group"))
    return Cell(
        result,
        wording.settings(result),
        measure(searches, deciders, in_out=result.labels["protocol"] == "inout"),
        rank_counts(searches, searches.tested | (not transfers)),
    )


def _study(sweep: Sweep, name: str, about: Levels, cells: list[Cell]) -> Study:
    factors = _swept(sweep, cells)
    of_setups = [factor for factor in factors if not _is_of_method(factor)]
    deciders = dict.fromkeys(decider for cell in cells for decider in cell.measured)
    bearing = {decider: _bearing_on(decider, factors, cells) for decider in deciders}
    runs: dict[tuple[Setup, Method], dict[str, Cell]] = defaultdict(dict)
    for cell in cells:
        for decider in cell.measured:
            method = Method(decider, cell.levels(bearing[decider]))
            runs[cell.levels(of_setups), method].setdefault(cell.words["seed"], cell)
    seeds = {key: list(by_seed.values()) for key, by_seed in runs.items()}
    return Study(sweep, name, about, cells, factors, seeds)


def _bearing_on(decider: str, factors: list[str], cells: list[Cell]) -> list[str]:
    """The swept method settings that bear on a decider: its own, or all if its results say so."""
    foreign = [f for f in factors if decider not in _SETTINGS_OF.get(_group(f), (decider,))]
    others = [factor for factor in ("seed", *factors) if factor not in foreign]
    seen: dict[Levels, object] = {}
    unmoved = all(
        seen.setdefault(cell.levels(others), metrics) == metrics
        for cell in cells
        if (metrics := cell.result.metrics.get(decider))
    )
    return [f for f in factors if _is_of_method(f) and not (unmoved and f in foreign)]


def _swept(sweep: Sweep, cells: list[Cell]) -> list[str]:
    return swept(sweep.plan.cells, [cell.words for cell in cells])


def _counts(factor: str, cells: list[Cell]) -> bool:
    return all(number(cell.words.get(factor, "0")) is not None for cell in cells)


def _group(factor: str) -> str:
    return factor.partition(".")[0]


def _is_of_method(factor: str) -> bool:
    return _group(factor) in (*_SETTINGS_OF, "finetune")
