"""The searches for which a decider had no threshold."""

from collections.abc import Iterator, Sequence

from osrank.report.blocks import Entry, Section, pivot
from osrank.report.factors import Levels
from osrank.report.study import Method, Setup, Study
from osrank.report.words import listed, method_name


def undecided(study: Study) -> Section | None:
    """Shown where some search was undecided."""

    def entries() -> Iterator[tuple[Levels, Entry]]:
        for setup, method in study.runs:
            every, strangers, mated, nonmated = (
                _total(study, [setup], method, column)
                for column in ("n_undecided", "n_nonmated_undecided", "n_mated", "n_nonmated")
            )
            if every:
                place = (("decider", method_name(method)), *setup)
                yield (*place, ("kind", "Enrolled people")), _count(every - strangers, mated)
                yield (*place, ("kind", "Strangers")), _count(strangers, nonmated)

    caption = (
        "Test searches for which the decider had no threshold, summed over seeds. Nobody is named "
        "in them: the rates count an enrolled person as missed, and a stranger as not accepted."
    )
    table = pivot("undecided", "Undecided searches", caption, entries(), ["kind"])
    return Section("Undecided searches", [table]) if table.rows else None


def undecided_text(study: Study, methods: Sequence[Method]) -> str:
    """A sentence to stand beside these methods' rates; empty if they decided every search."""
    counts = []
    for method in methods:
        every, mated, nonmated = (
            _total(study, study.setups, method, column)
            for column in ("n_undecided", "n_mated", "n_nonmated")
        )
        if every:
            counts.append(f"{method_name(method)} ({every:,} of {mated + nonmated:,})")
    if not counts:
        return ""
    return f"Some searches were undecided, and count as not accepted: {listed(counts)}."


def _total(study: Study, setups: Sequence[Setup], method: Method, column: str) -> int:
    cells = (cell for setup in setups for cell in study.runs.get((setup, method), []))
    return sum(int(cell.result.metrics[method.decider].get(column) or 0) for cell in cells)


def _count(count: int, searches: int) -> Entry:
    return Entry(f"{count:,} of {searches:,}", values={"": count, "searches": searches})
