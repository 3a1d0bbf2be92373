"""Errors in detail: rates for each group, undecided searches, and the error curves."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from osrank.core.arrays import Floats
from osrank.metrics import intervals
from osrank.report import charts
from osrank.report.blocks import (
    Chart,
    Entry,
    Look,
    Panel,
    Section,
    Table,
    pivot,
    points_table,
    rate_entry,
)
from osrank.report.measures import CMC_RANKS, FNIR, FPIR, FPIR_GRID, Errors, Measured, Metric
from osrank.report.ranking import choose_panels, choose_series, overall
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import Levels, counted, listed, percent, plain, some_of, without

_SMALL_GAP = 0.02  # A sample that cannot rule out a wider gap is too small to tell.
_CLEAR, _TOO_FEW, _CLOSE = "clear gap", "too few to tell", "close"

_ByGroup = dict[str, Errors]
_Found = dict[tuple[Method, Setup], dict[Metric, _ByGroup]]  # These setups leave out the group.


def by_group(study: Study) -> Section | None:
    found = errors_by_group(study, lambda measured: measured.by_group)
    if not found:
        return None
    if len({name for kinds in found.values() for each in kinds.values() for name in each}) == 1:
        return Section("Errors and their counts", [_error_table(study, found, grouped=False)])
    gaps = {
        (method, setup, metric): gap_entry(each)
        for (method, setup), kinds in found.items()
        for metric, each in kinds.items()
        if len(each) > 1
    }
    blocks: list[str | Table] = [_summary(gaps), _gap_table(gaps)] if gaps else []
    return Section("Errors by group", [*blocks, _error_table(study, found, grouped=True)])


def errors_by_group(
    study: Study, groups_of: Callable[[Measured], dict[str, dict[Metric, Errors]]]
) -> _Found:
    """The leading decider comes first. Groups that were searched together are told apart too."""
    found: _Found = defaultdict(lambda: {FPIR: {}, FNIR: {}})
    for method in dict.fromkeys([*overall(study).scores, *study.methods]):
        for setup in study.setups:
            seeds: dict[tuple[str, Metric], list[Errors]] = defaultdict(list)
            for measured in study.measured(setup, method):
                for group, kinds in groups_of(measured).items():
                    for metric, errors in kinds.items():
                        seeds[_group_name(group, setup), metric].append(errors)
            for (group, metric), each in seeds.items():
                found[method, without(setup, "group")][metric][group] = Errors(
                    intervals.mean([errors.rate for errors in each]),
                    sum(errors.errors for errors in each),
                    sum(errors.searches for errors in each),
                )
    return found


def _group_name(group: str, setup: Setup) -> str:
    searched = dict(setup).get("group")
    name = plain(group) or "unlabelled"
    return f"{name} (within all)" if searched and searched.lower() == "all" else searched or name


def _error_table(study: Study, found: _Found, grouped: bool) -> Table:
    targets = {cell.result.settings.get("protocol.fpir") for cell in study.cells}
    target = targets.pop() if len(targets) == 1 and not study.traits.labelled else None

    def entries() -> Iterator[tuple[Levels, Entry]]:
        for (method, setup), kinds in found.items():
            for metric, noun in ((FPIR, "False matches"), (FNIR, "Misses")):
                for group, errors in kinds[metric].items():
                    place = (method.level, *setup, *([("group", group)] if grouped else []))
                    rate = rate_entry(errors.rate)
                    if metric == FPIR and target and errors.rate.interval()[0] > target:
                        rate = replace(rate, tone="bad")
                    yield (*place, ("metric", metric.name)), rate
                    yield (*place, ("metric", noun)), _counts(errors)

    caption = (
        "Rates are in per cent, at each decider's own threshold, and searches are summed over "
        "seeds. A miss is an enrolled person who is rejected or given the wrong name."
    )
    if target:
        caption += f" The target FPIR is {100 * target:g}%, and bold marks a rate clearly above it."
    title = "FPIR and FNIR" + (" of each group" if grouped else "")
    return pivot("errors", title, caption, entries(), ["metric"])


def _counts(errors: Errors) -> Entry:
    subjects = len(errors.rate.subjects)
    values = {"": errors.errors, "searches": errors.searches, "subjects": subjects}
    return Entry(f"{errors.errors:,} of {errors.searches:,}", counted(subjects, "subject"), values)


def gap_entry(groups: _ByGroup) -> Entry:
    """Each group against the lowest, at a level that allows for every pair that could be picked."""
    lowest = min(groups, key=lambda group: groups[group].rate.value)
    level = 1 - 0.05 / (len(groups) * (len(groups) - 1) / 2)
    gaps = {
        group: intervals.difference(errors.rate, groups[lowest].rate)
        for group, errors in groups.items()
        if group != lowest
    }
    ends = {group: gap.interval(level) for group, gap in gaps.items()}
    highest = max(ends, key=lambda group: ends[group][0])
    (low, high), gap = ends[highest], gaps[highest].value
    if low > 0:
        values = {"gap": gap, "low": low, "high": high}
        pair = {"": _CLEAR, "higher": highest, "lower": lowest}
        text = f"{highest} above {lowest} by {percent(gap)}"
        return Entry(text, "", {**pair, **values}, "bad", f"{percent(low)} to {percent(high)}")
    widest = max(abs(end) for pair in ends.values() for end in pair)
    verdict = _TOO_FEW if widest > _SMALL_GAP else _CLOSE
    return Entry(verdict, f"gap could be {percent(widest)}", {"": verdict, "at most": widest})


def _gap_table(gaps: dict[tuple[Method, Setup, Metric], Entry]) -> Table:
    return pivot(
        "group-gaps",
        "Gaps between groups",
        "Gaps are in points. One is named only where its 95% interval leaves out zero, allowing "
        f"for the number of pairs of groups. Where a gap of {100 * _SMALL_GAP:g} points cannot be "
        "ruled out either, there are too few subjects to tell. Up to one entry in twenty may show "
        "a gap by chance.",
        (
            ((method.level, *setup, ("metric", metric.name)), entry)
            for (method, setup, metric), entry in gaps.items()
        ),
        ["metric"],
        on_intervals="The ranges are those intervals.",
    )


def _summary(gaps: dict[tuple[Method, Setup, Metric], Entry]) -> str:
    """What the gaps come to for the leading decider."""
    leader = next(iter(gaps))[0]
    phrases = {
        _CLEAR: "clear",
        _CLOSE: f"under {100 * _SMALL_GAP:g} points",
        _TOO_FEW: "too uncertain to judge",
    }
    clauses = []
    for metric in (FPIR, FNIR):
        seen = Counter(e.values[""] for (m, _, k), e in gaps.items() if (m, k) == (leader, metric))
        parts = [
            words + (f" in {some_of(seen[v], seen.total(), 'setup')}" if seen.total() > 1 else "")
            for v, words in phrases.items()
            if seen[v]
        ]
        clauses += [f"gap in {metric.name} between groups is {listed(parts)}."] if parts else []
    return f"For {leader.name}, the {' The '.join(clauses)}"


def undecided(study: Study) -> Section | None:
    """Shown where some search was undecided."""
    entries = []
    for setup, method in study.runs:
        total = _totals(study, [setup], method)
        if total["n_undecided"]:
            strangers = total["n_nonmated_undecided"]
            counts = {
                "Enrolled people": _count(total["n_undecided"] - strangers, total["n_mated"]),
                "Strangers": _count(strangers, total["n_nonmated"]),
            }
            entries += [((method.level, *setup, ("metric", k)), e) for k, e in counts.items()]
    caption = (
        "The decider had no threshold for these test searches, which are summed over seeds. It "
        "names nobody in them, so an enrolled person counts as missed and a stranger as rejected."
    )
    table = pivot("undecided", "Undecided searches", caption, entries, ["metric"])
    return Section("Undecided searches", [table]) if table.rows else None


def undecided_text(study: Study, methods: Sequence[Method]) -> str:
    """A sentence to stand beside these methods' rates; empty if they decided every search."""
    counts = []
    for method in methods:
        total = _totals(study, study.setups, method)
        if count := total["n_undecided"]:
            counts.append(
                f"{method.name} ({count:,} of {total['n_mated'] + total['n_nonmated']:,})"
            )
    if not counts:
        return ""
    return f"Some searches were undecided, and count as rejections: {listed(counts)}."


def _totals(study: Study, setups: Sequence[Setup], method: Method) -> dict[str, int]:
    """The counts of searches in results.csv, summed over these setups and their seeds."""
    cells = (cell for setup in setups for cell in study.runs.get((setup, method), []))
    rows = [cell.result.metrics[method.decider] for cell in cells]
    columns = ("n_mated", "n_nonmated", "n_undecided", "n_nonmated_undecided")
    return {column: sum(int(row.get(column) or 0) for row in rows) for column in columns}


def _count(count: int, searches: int) -> Entry:
    return Entry(f"{count:,} of {searches:,}", values={"": count, "searches": searches})


def curves(study: Study) -> Section | None:
    return Section.of("Error curves", _trade_off(study), _cmc(study))


def _trade_off(study: Study) -> Chart | None:
    curves = _Curves(study, "FPIR", FPIR_GRID, "FNIR", lambda measured: measured.fnir_curve)
    if not curves.lines:
        return None
    fpirs = 100 * np.array(FPIR_GRID)
    drawn = [curve for line in curves.lines.values() for curve in line.values()]
    lowest = min(fpirs[np.isfinite(drawn).any(0)][0], 10)
    marks = (2, 5, 10, 20, 50, 100) if lowest > 1 else (0.001, 0.01, 0.1, 1, 10, 100)

    def draw(setup: Setup, axes: Axes) -> None:
        fnirs = curves.within(setup)
        here = [(fpirs, np.where(ys > 0, ys, np.nan), look) for ys, look in fnirs]
        charts.draw_curves(axes, here)
        charts.log_percent_axis(axes, (y for _, ys, _ in here for y in ys))
        ticks = [tick for tick in marks if tick >= lowest]
        charts.x_axis(axes, ticks, log=True, ends=(lowest / 1.1, 110))
        if {y for ys, _ in fnirs for y in ys[np.isfinite(ys)]} == {0}:
            axes.text(0.5, 0.5, "No misses", ha="center", va="center", transform=axes.transAxes)

    caption = (
        "Lower is better, and both axes are logarithmic. A curve is a mean over seeds. It starts "
        "at the lowest FPIR that the searches can measure, and stops if no misses are left. The "
        "thresholds come from the test searches, so this compares scores, not decisions."
    )
    panels = curves.shown.panels("FPIR (%)", "FNIR (%)", draw)
    return curves.chart("fnir-against-fpir", "FNIR against FPIR", caption, panels)


def _cmc(study: Study) -> Chart | None:
    curves = _Curves(study, "Rank", CMC_RANKS, "Found", lambda measured: measured.cmc)
    if not curves.lines:
        return None

    def draw(setup: Setup, axes: Axes) -> None:
        here = [(CMC_RANKS, ys, look) for ys, look in curves.within(setup)]
        charts.draw_curves(axes, here)
        charts.percent_axis(axes, (y for _, ys, _ in here for y in ys))
        charts.x_axis(axes, [1, 2, 5, 10, 20], log=True, ends=(0.93, 21.5))

    caption = (
        "The curves show how often an enrolled person is among the top candidates, with no "
        "threshold. They are means over seeds, and the rank is on a log scale."
    )
    panels = curves.shown.panels("Rank", "Found (%)", draw)
    return curves.chart("cmc", "Cumulative match characteristic (CMC)", caption, panels)


class _Curves:
    """Each method's curve in each setup, less the methods that repeat an earlier one's curves."""

    def __init__(
        self,
        study: Study,
        x_head: str,
        xs: Sequence[float],
        y_head: str,
        curve_of: Callable[[Measured], Floats],
    ) -> None:
        self._study, self._curve_of = study, curve_of
        self._x_head, self._xs, self._y_head = x_head, xs, y_head
        self.shown = choose_panels(study, study.setups)
        lines: dict[Method, dict[Setup, Floats]] = {}
        alike: dict[bytes, list[Method]] = defaultdict(list)
        for method in sorted(
            study.methods, key=lambda m: m.decider in study.traits.rank_classifiers
        ):
            line = {
                s: self._mean(s, method) for s in self.shown.setups if (s, method) in study.runs
            }
            if any(np.isfinite(curve).any() for curve in line.values()):
                same = alike[repr(list(line)).encode() + np.array([*line.values()]).data]
                same.append(method)
                lines[same[0]] = line
        self._looks, remark = choose_series(study, list(lines))
        self.lines = {method: lines[method] for method in self._looks}
        self._remark = self.shown.remark + remark
        for first, *others in alike.values():
            if others and first in self._looks:
                verb = "has" if len(others) == 1 else "have"
                names = listed(method.name for method in others)
                self._remark += f" {names} {verb} the same curve as {first.name}."
        if len(self.shown.setups) > 1:
            self._remark += " Each panel has its own vertical scale."

    def within(self, setup: Setup) -> list[tuple[Floats, Look]]:
        """The curves of one panel, in per cent."""
        here = (method for method, line in self.lines.items() if setup in line)
        return [(100 * self.lines[method][setup], self._looks[method]) for method in here]

    def chart(self, name: str, title: str, caption: str, panels: Sequence[Panel]) -> Chart:
        legend = {method.name: look for method, look in self._looks.items()}
        caption += self._remark
        return Chart(name, title, caption, panels, legend, self.shown.across, self._points)

    def _points(self) -> Table:
        """Those of every method and setup, drawn or not."""
        return points_table(
            ((*setup, method.level), {self._x_head: x, self._y_head: float(y)})
            for setup in self._study.setups
            for method in self._study.methods_in(setup)
            for x, y in zip(self._xs, self._mean(setup, method), strict=True)
            if np.isfinite(y)
        )

    def _mean(self, setup: Setup, method: Method) -> Floats:
        seeds = self._study.measured(setup, method)
        return np.asarray(np.mean([self._curve_of(measured) for measured in seeds], axis=0))
