"""Which setups and methods a figure draws, where a sweep has more than can be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from osrank.report.charts import Look, look
from osrank.report.study import Method, Setup, Study
from osrank.report.verdicts import overall
from osrank.report.words import levels_text

MOST_PANELS = 20
MOST_SERIES = 9


@dataclass(frozen=True)
class Panels:
    setups: list[Setup]
    remark: str  # says what was left out

    @property
    def titles(self) -> list[str]:
        return [levels_text(setup) for setup in self.setups]

    @property
    def columns(self) -> int:
        """So that a column keeps one value of the last factor that changes."""
        counts = Counter(factor for factor, _ in {level for s in self.setups for level in s})
        changing = [counts[factor] for factor, _ in self.setups[0] if counts[factor] > 1]
        return changing[-1] if changing else 0


def choose_panels(study: Study, setups: Sequence[Setup]) -> Panels:
    """All of them, or else those of the largest group, and of those the first."""
    chosen = list(setups)
    if len(chosen) > MOST_PANELS and "group" in study.setup_factors:
        largest = ("group", largest_group(study))
        chosen = [setup for setup in chosen if largest in setup] or chosen
    chosen = chosen[:MOST_PANELS]
    if len(chosen) == len(setups):
        return Panels(chosen, "")
    remark = f" Only {len(chosen)} of {len(setups)} setups are drawn; the tables hold them all."
    return Panels(chosen, remark)


def largest_group(study: Study) -> str:
    return max(study.cells, key=lambda cell: cell.count("n_mated")).words["group"]


def choose_series(study: Study, methods: Sequence[Method]) -> tuple[dict[Method, Look], str]:
    """All of them, or else the leader, the first variant of each decider, then the next best.

    Where the study's methods are few, each has the same look in every figure.
    """
    if len(study.methods) <= MOST_SERIES and set(methods) <= set(study.methods):
        return {m: look(index) for index, m in enumerate(study.methods) if m in methods}, ""
    ranked = [method for method in overall(study).scores if method in methods]
    firsts = {method.decider: method for method in reversed(methods)}
    wanted = list(dict.fromkeys([*ranked[:1], *reversed(firsts.values()), *ranked, *methods]))
    chosen = [method for method in methods if method in wanted[:MOST_SERIES]]
    remark = f" Only {len(chosen)} of {len(methods)} lines are drawn."
    looks = {method: look(index) for index, method in enumerate(chosen)}
    return looks, remark if len(chosen) < len(methods) else ""
