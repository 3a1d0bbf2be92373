"""Errors in detail: rates for each group, undecided searches, and the error curves."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from osrank.core.arrays import Floats
from osrank.metrics import intervals
from osrank.report import charts
from osrank.report.blocks import Chart, Entry, Section, Table, pivot, rate_entry
from osrank.report.measures import CMC_RANKS, FNIR, FPIR, FPIR_GRID, Errors, Measured, Metric
from osrank.report.ranking import Panels, choose_panels, choose_series, overall
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import Levels, counted, listed, percent, plain, without

_SMALL_GAP = 0.02  # A sample that cannot rule out a wider gap is too small to tell.
_CLEAR, _TOO_FEW, _CLOSE = "clear gap", "too few to tell", "close"

_ByGroup = dict[str, Errors]
_Found = dict[tuple[Method, Setup], dict[Metric, _ByGroup]]  # These setups leave out the group.
_Curves = dict[Method, dict[Setup, Floats]]
_Looks = dict[Method, charts.Look]


def by_group(study: Study) -> Section | None:
    found = _gather(study)
    if not found:
        return None
    if len({name for kinds in found.values() for each in kinds.values() for name in each}) == 1:
        return Section("Errors and their counts", [_errors(study, found, grouped=False)])
    gaps = {
        (method, setup, metric): _gap(each)
        for (method, setup), kinds in found.items()
        for metric, each in kinds.items()
        if len(each) > 1
    }
    blocks: list[str | Table] = [_summary(gaps), _gaps(gaps)] if gaps else []
    return Section("Errors by group", [*blocks, _errors(study, found, grouped=True)])


def _gather(study: Study) -> _Found:
    """The leading decider comes first. Groups that were searched together are told apart too."""
    found: _Found = defaultdict(lambda: {FPIR: {}, FNIR: {}})
    for method in dict.fromkeys([*overall(study).scores, *study.methods]):
        for setup in study.setups:
            seeds: dict[tuple[str, Metric], list[Errors]] = defaultdict(list)
            for measured in study.measured(setup, method):
                for group, kinds in measured.by_group.items():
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


def _errors(study: Study, found: _Found, grouped: bool) -> Table:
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


def _gap(groups: _ByGroup) -> Entry:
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


def _gaps(gaps: dict[tuple[Method, Setup, Metric], Entry]) -> Table:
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

    def entries() -> Iterator[tuple[Levels, Entry]]:
        for setup, method in study.runs:
            every, strangers, mated, nonmated = (
                _total(study, [setup], method, column)
                for column in ("n_undecided", "n_nonmated_undecided", "n_mated", "n_nonmated")
            )
            if every:
                place = (method.level, *setup)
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
            counts.append(f"{method.name} ({every:,} of {mated + nonmated:,})")
    if not counts:
        return ""
    return f"Some searches were undecided, and count as not accepted: {listed(counts)}."


def _total(study: Study, setups: Sequence[Setup], method: Method, column: str) -> int:
    cells = (cell for setup in setups for cell in study.runs.get((setup, method), []))
    return sum(int(cell.result.metrics[method.decider].get(column) or 0) for cell in cells)


def _count(count: int, searches: int) -> Entry:
    return Entry(f"{count:,} of {searches:,}", values={"": count, "searches": searches})


def curves(study: Study) -> Section | None:
    shown = choose_panels(study, study.setups)
    return Section.of("Error curves", _trade_off(study, shown), _cmc(study, shown))


def _trade_off(study: Study, shown: Panels) -> Chart | None:
    lines, looks, remark = _distinct(study, shown, lambda measured: measured.fnir_curve)
    if not lines:
        return None
    fpirs = 100 * np.array(FPIR_GRID)
    measurable = np.isfinite([curve for line in lines.values() for curve in line.values()]).any(0)
    lowest = min(fpirs[measurable][0], 10)
    marks = (2, 5, 10, 20, 50, 100) if lowest > 1 else (0.001, 0.01, 0.1, 1, 10, 100)
    ticks = [tick for tick in marks if tick >= lowest]

    def draw() -> Figure:
        figure = _draw(shown, lines, looks, fpirs, "FPIR (%, log scale)", "FNIR (%)", "log")
        for axes in figure.axes:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.set_xlim(lowest, 100)
        return figure

    caption = (
        "Lower is better. Each threshold is read from the test searches, so the curves compare "
        "scores, not decisions. They are means over seeds, and start where the sample can measure "
        f"the FPIR.{shown.remark}{remark}"
    )
    return Chart("fnir-against-fpir", "FNIR against FPIR", caption, draw)


def _cmc(study: Study, shown: Panels) -> Chart | None:
    lines, looks, remark = _distinct(study, shown, lambda measured: measured.cmc)
    if not lines:
        return None

    def draw() -> Figure:
        figure = _draw(
            shown, lines, looks, np.array(CMC_RANKS, float), "Rank", "Found (%)", "linear"
        )
        for axes in figure.axes:
            axes.set_xticks([1, 5, 10, 15, 20])
        return figure

    caption = (
        "The share of enrolled people whose own subject is among the top candidates, with no "
        f"threshold; means over seeds.{shown.remark}{remark}"
    )
    return Chart("cmc", "Cumulative match characteristic (CMC)", caption, draw)


def _distinct(
    study: Study, shown: Panels, curve_of: Callable[[Measured], Floats]
) -> tuple[_Curves, _Looks, str]:
    """Each method's curves, less those that repeat an earlier method's, and a remark on that."""
    lines: _Curves = {}
    twins: dict[bytes, list[Method]] = {}
    for method in sorted(study.methods, key=lambda m: m.decider in study.traits.rank_classifiers):
        line = {
            setup: np.mean([curve_of(measured) for measured in seeds], axis=0)
            for setup in shown.setups
            if (seeds := study.measured(setup, method))
        }
        if any(np.isfinite(curve).any() for curve in line.values()):
            same = twins.setdefault(repr(list(line)).encode() + np.array([*line.values()]).data, [])
            same.append(method)
            lines[same[0]] = line
    looks, remark = choose_series(study, list(lines))
    for first, *others in twins.values():
        if others and first in looks:
            remark += f" {first.name} also stands for {listed(m.name for m in others)}."
    if len(shown.setups) > 1:
        remark += " Each panel has its own vertical scale."
    return {method: lines[method] for method in looks}, looks, remark


def _draw(
    shown: Panels, lines: _Curves, looks: _Looks, xs: Floats, x_label: str, y_label: str, scale: str
) -> Figure:
    looks = {method: look | {"marker": ""} for method, look in looks.items()}
    legend = {method.name: look for method, look in looks.items()}
    figure, panels = shown.draw(x_label, y_label, legend, shared_y=False)
    for setup, axes in panels.items():
        axes.set_xscale(scale)
        axes.minorticks_off()
        for method, line in lines.items():
            if setup in line:
                axes.plot(xs, 100 * line[setup], **looks[method])
        charts.share_y([axes])
    return figure
