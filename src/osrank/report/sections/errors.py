"""Errors in detail: rates for each group, undecided searches, and the error curves."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from osrank.core.arrays import Floats
from osrank.metrics import intervals
from osrank.report import charts
from osrank.report.blocks import Chart, Entry, Section, Table, pivot, rate_entry
from osrank.report.measures import CMC_RANKS, FNIR, FPIR, FPIR_GRID, Errors, Measured, Metric
from osrank.report.ranking import choose_panels, choose_series, overall
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import Levels, counted, listed, percent, plain, without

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
        "At each decider's own threshold: per cent with 95% intervals, and searches summed over "
        "seeds. A miss is an enrolled person who is rejected or given the wrong name."
    )
    if target:
        caption += f" The target FPIR is {100 * target:g}%; a rate clearly above it is marked."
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
        detail = f"by {percent(gap)} points ({percent(low)} to {percent(high)})"
        return Entry(f"{highest} above {lowest}", detail, {**pair, **values}, "bad")
    widest = max(abs(end) for pair in ends.values() for end in pair)
    verdict = _TOO_FEW if widest > _SMALL_GAP else _CLOSE
    return Entry(
        verdict, f"a gap could be {percent(widest)} points", {"": verdict, "at most": widest}
    )


def _gap_table(gaps: dict[tuple[Method, Setup, Metric], Entry]) -> Table:
    return pivot(
        "group-gaps",
        "Gaps between groups",
        "A gap is named only where its interval leaves out zero, allowing for the number of pairs "
        f"of groups. Where a gap of {100 * _SMALL_GAP:g} points cannot be ruled out either, there "
        "are too few subjects to tell. With many rows, expect up to one gap in twenty by chance.",
        (
            ((method.level, *setup, ("metric", metric.name)), entry)
            for (method, setup, metric), entry in gaps.items()
        ),
        ["metric"],
    )


def _summary(gaps: dict[tuple[Method, Setup, Metric], Entry]) -> str:
    """What the gaps come to for the leading decider."""
    leader = next(iter(gaps))[0]
    phrases = {
        _CLEAR: "differs clearly between groups",
        _CLOSE: f"is within {100 * _SMALL_GAP:g} points across groups",
        _TOO_FEW: "rests on too few subjects to tell groups apart",
    }
    sentences = []
    for metric in (FPIR, FNIR):
        seen = Counter(e.values[""] for (m, _, k), e in gaps.items() if (m, k) == (leader, metric))
        where = f" in {{}} of {seen.total()} setups" if seen.total() > 1 else ""
        if parts := [words + where.format(seen[v]) for v, words in phrases.items() if seen[v]]:
            sentences.append(f"{metric.name} {listed(parts)}.")
    return f"For {leader.name}, {' '.join(sentences)}"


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
            entries += [((method.level, *setup, ("kind", k)), e) for k, e in counts.items()]
    caption = (
        "Test searches for which the decider had no threshold, summed over seeds. Nobody is named "
        "in them: the rates count an enrolled person as missed, and a stranger as not accepted."
    )
    table = pivot("undecided", "Undecided searches", caption, entries, ["kind"])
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
    return f"Some searches were undecided, and count as not accepted: {listed(counts)}."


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
    curves = _Curves(study, lambda measured: measured.fnir_curve)
    if not curves.lines:
        return None
    fpirs = 100 * np.array(FPIR_GRID)
    drawn = [curve for line in curves.lines.values() for curve in line.values()]
    lowest = min(fpirs[np.isfinite(drawn).any(0)][0], 10)
    marks = (2, 5, 10, 20, 50, 100) if lowest > 1 else (0.001, 0.01, 0.1, 1, 10, 100)
    ticks = [tick for tick in marks if tick >= lowest]
    labels = "FPIR (%, log scale)", "FNIR (%)"
    draw = partial(curves.draw, fpirs, ticks, *labels, xscale="log", xlim=(lowest, 100))
    caption = (
        "Lower is better. Each threshold is read from the test searches, so the curves compare "
        "scores, not decisions. They are means over seeds, and start where the sample can measure "
        f"the FPIR.{curves.remark}"
    )
    return Chart("fnir-against-fpir", "FNIR against FPIR", caption, draw)


def _cmc(study: Study) -> Chart | None:
    curves = _Curves(study, lambda measured: measured.cmc)
    if not curves.lines:
        return None
    draw = partial(curves.draw, np.array(CMC_RANKS), [1, 5, 10, 15, 20], "Rank", "Found (%)")
    caption = (
        "The share of enrolled people whose own subject is among the top candidates, with no "
        f"threshold; means over seeds.{curves.remark}"
    )
    return Chart("cmc", "Cumulative match characteristic (CMC)", caption, draw)


class _Curves:
    """Each method's curve in each setup, less the methods that repeat an earlier one's curves."""

    def __init__(self, study: Study, curve_of: Callable[[Measured], Floats]) -> None:
        self.shown = choose_panels(study, study.setups)
        lines: dict[Method, dict[Setup, Floats]] = {}
        alike: dict[bytes, list[Method]] = defaultdict(list)
        for method in sorted(
            study.methods, key=lambda m: m.decider in study.traits.rank_classifiers
        ):
            line = {
                setup: np.mean([curve_of(measured) for measured in seeds], axis=0)
                for setup in self.shown.setups
                if (seeds := study.measured(setup, method))
            }
            if any(np.isfinite(curve).any() for curve in line.values()):
                same = alike[repr(list(line)).encode() + np.array([*line.values()]).data]
                same.append(method)
                lines[same[0]] = line
        looks, remark = choose_series(study, list(lines))
        self.looks: dict[Method, charts.Look] = {
            method: look | {"marker": ""} for method, look in looks.items()
        }
        self.lines = {method: lines[method] for method in looks}
        self.remark = self.shown.remark + remark
        for first, *others in alike.values():
            if others and first in looks:
                self.remark += f" {first.name} also stands for {listed(m.name for m in others)}."
        if len(self.shown.setups) > 1:
            self.remark += " Each panel has its own vertical scale."

    def draw(
        self, xs: Floats, ticks: Sequence[float], x_label: str, y_label: str, **x_axis: object
    ) -> Figure:
        legend = {method.name: look for method, look in self.looks.items()}
        figure, panels = self.shown.draw(x_label, y_label, legend, shared_y=False)
        for setup, axes in panels.items():
            axes.set(**x_axis)
            axes.minorticks_off()
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            for method, line in self.lines.items():
                if setup in line:
                    axes.plot(xs, 100 * line[setup], **self.looks[method])
            charts.share_y([axes])
        return figure
