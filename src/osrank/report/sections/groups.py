"""FPIR and FNIR with their counts, for each group, and the gaps between groups."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from osrank.metrics import intervals
from osrank.report.blocks import Entry, Section, Table, pivot, rate_entry
from osrank.report.factors import Levels, plain, without
from osrank.report.measures import FNIR, FPIR, Errors, Metric
from osrank.report.study import Method, Setup, Study
from osrank.report.verdicts import overall
from osrank.report.words import counted, listed, method_name, percent

_SMALL_GAP = 0.02  # a sample that cannot rule out a wider one is too small to tell
_CLEAR, _TOO_FEW, _CLOSE = "clear gap", "too few to tell", "close"

_ByGroup = dict[str, Errors]
_Found = dict[tuple[Method, Setup], dict[Metric, _ByGroup]]  # the setups are without their group


def groups(study: Study) -> Section | None:
    found = _gather(study)
    if not found:
        return None
    if len({name for kinds in found.values() for each in kinds.values() for name in each}) == 1:
        return Section("Errors and their counts", [_errors(study, found, by_group=False)])
    gaps = {
        (method, setup, metric): _gap(each)
        for (method, setup), kinds in found.items()
        for metric, each in kinds.items()
        if len(each) > 1
    }
    blocks: list[str | Table] = [_summary(gaps), _gaps(gaps)] if gaps else []
    return Section("Errors by group", [*blocks, _errors(study, found, by_group=True)])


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


def _place(method: Method, setup: Setup) -> Levels:
    return (("decider", method_name(method)), *setup)


def _errors(study: Study, found: _Found, by_group: bool) -> Table:
    targets = {cell.result.settings.get("protocol.fpir") for cell in study.cells}
    target = targets.pop() if len(targets) == 1 and study.protocol != "inout" else None

    def entries() -> Iterator[tuple[Levels, Entry]]:
        for (method, setup), kinds in found.items():
            for metric, noun in ((FPIR, "False matches"), (FNIR, "Misses")):
                for group, errors in kinds[metric].items():
                    place = (*_place(method, setup), *([("group", group)] if by_group else []))
                    rate = rate_entry(errors.rate)
                    if metric == FPIR and target and errors.rate.interval()[0] > target:
                        rate = Entry(rate.text, rate.detail, rate.values, "bad")
                    yield (*place, ("metric", metric.name)), rate
                    yield (*place, ("metric", noun)), _counts(errors)

    caption = (
        "At each decider's own threshold: per cent with 95% intervals, and searches summed over "
        "seeds. A miss is an enrolled person who is rejected or given the wrong name."
    )
    if target:
        caption += f" The target FPIR is {100 * target:g}%; a rate clearly above it is marked."
    title = "FPIR and FNIR" + (" of each group" if by_group else "")
    return pivot("errors", title, caption, entries(), ["metric"])


def _counts(errors: Errors) -> Entry:
    subjects = len(errors.rate.subjects)
    values = {"": errors.errors, "searches": errors.searches, "subjects": subjects}
    return Entry(f"{errors.errors:,} of {errors.searches:,}", counted(subjects, "subject"), values)


def _gap(by_group: _ByGroup) -> Entry:
    """Each group against the lowest, at a level that allows for every pair that could be picked."""
    lowest = min(by_group, key=lambda group: by_group[group].rate.value)
    level = 1 - 0.05 / (len(by_group) * (len(by_group) - 1) / 2)
    gaps = {
        group: intervals.difference(errors.rate, by_group[lowest].rate)
        for group, errors in by_group.items()
        if group != lowest
    }
    ends = {group: gap.interval(level) for group, gap in gaps.items()}
    highest = max(ends, key=lambda group: ends[group][0])
    (low, high), gap = ends[highest], gaps[highest].value
    if low > 0:
        values: dict[str, float | str] = {
            "higher": highest,
            "lower": lowest,
            "gap": gap,
            "low": low,
            "high": high,
        }
        detail = f"by {percent(gap)} points ({percent(low)} to {percent(high)})"
        return Entry(f"{highest} above {lowest}", detail, {"": _CLEAR, **values}, "bad")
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
            ((*_place(method, setup), ("metric", metric.name)), entry)
            for (method, setup, metric), entry in gaps.items()
        ),
        ["metric"],
    )


def _summary(gaps: dict[tuple[Method, Setup, Metric], Entry]) -> str:
    """Of the leading decider."""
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
    return f"For {method_name(leader)}, {' '.join(sentences)}"
