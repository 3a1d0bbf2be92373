"""Which decider is best here, and by how much."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osrank.metrics.intervals import Estimate, difference
from osrank.report import charts
from osrank.report.blocks import (
    REFERENCE,
    Chart,
    Row,
    Section,
    Table,
    change_entry,
    rate_entry,
)
from osrank.report.measures import FNIR, FPIR
from osrank.report.study import Method, Study
from osrank.report.verdicts import Ranking, Reference, overall, rank, reference
from osrank.report.words import capital, counted, listed, method_name, percent, span

_MOST_DRAWN = 16


def answer(study: Study, title: str) -> Section:
    ranking, base = overall(study), reference(study, study.setups)
    blocks: list[str | Table | Chart] = [_scope(study, ranking)]
    if len(study.setups) > 1 and len(study.methods) > 1:
        blocks.append(_setup_by_setup(study))
    if len(ranking.scores) > 1:
        blocks.append(_chart(study, ranking, base))
    if ranking.scores:
        blocks.append(_table(study, ranking, base))
    return Section(title, blocks, lead=_finding(study, ranking))


def reference_text(study: Study, base: Reference) -> str:
    names = Counter(map(method_name, base.methods))
    if study.protocol != "inout":
        return f"The reference is the plain score: {listed(names)}."
    chosen = [f"{name} ({count} of {names.total()})" for name, count in names.most_common()]
    return (
        "The reference is the tuned threshold that was most accurate on the training rows of each "
        f"setup and seed: {listed(chosen if len(names) > 1 else names)}."
    )


def _finding(study: Study, ranking: Ranking) -> str:
    metric = study.headline.name
    if not ranking.scores:
        where = "in every setup" if len(study.setups) > 1 else "from these searches"
        return f"No decider can be ranked: none has a figure for {metric} {where}."
    leader = method_name(ranking.leader)
    mean = "mean " if len(study.setups) > 1 else ""
    score = f"{mean}{metric} of {percent(ranking.scores[ranking.leader].value)}%"
    if not ranking.leads:
        return f"{leader} has {score} (95% interval {span(ranking.scores[ranking.leader])})."
    second, lead = next(iter(ranking.leads.items()))
    margin = (
        f"{percent(lead.value)} points better than {method_name(second)} "
        f"(95% interval {span(lead)})"
    )
    if ranking.best:
        return f"{leader} is best{' on average' if mean else ''}, with {score}: {margin}."
    others = listed(map(method_name, ranking.level), 3)
    if ranking.level == [second]:
        others = "that one"
    if lead.value < 1e-12:
        margin = f"the same as {method_name(second)}"
    return (
        f"No decider is clearly best. {leader} leads with {score}, {margin}, "
        f"but these data cannot tell it from {others}."
    )


def _scope(study: Study, ranking: Ranking) -> str:
    metric = study.headline
    seeds = sorted({len(cells) for cells in study.runs.values()})
    text = f"{capital(metric.name)} is {metric.meaning}. "
    over = counted(seeds[-1], "seed") if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]} seeds"
    if len(study.setups) > 1:
        text += (
            f"These figures are plain means over {len(study.setups)} setups, which differ in "
            f"{listed(study.setup_factors, 8)}, with {over} each. "
        )
    else:
        text += f"These figures come from {over}. "
    absent = [method_name(method) for method in study.methods if method not in ranking.scores]
    if absent and ranking.scores:
        text += f"Not ranked, for want of a figure in some setup: {listed(absent)}."
    return text


def _setup_by_setup(study: Study) -> str:
    wins = Counter(rank(study.scores(s, study.headline), study.headline).best for s in study.setups)
    undecided = wins.pop(None, 0)
    if not wins:
        return "Taken one setup at a time, no decider is clearly best in any."
    won = listed(
        f"{method_name(method)} in {count}" for method, count in wins.most_common() if method
    )
    rest = f"; in the other {undecided} none is" if undecided else ""
    return f"Taken one setup at a time, the clear best is {won}{rest}."


def _table(study: Study, ranking: Ranking, base: Reference | None) -> Table:
    metric = study.headline

    def row(method: Method, score: Estimate) -> Row:
        entries = [rate_entry(score, best=method == ranking.best)]
        if base:
            change = change_entry(difference(score, base.estimate), metric.lower_is_better)
            entries.append(REFERENCE if set(base.methods) == {method} else change)
        entries += [rate_entry(study.estimate(study.setups, method, m)) for m in (FPIR, FNIR)]
        return Row([method_name(method)], entries)

    heads = [capital(metric.name), *(["Against the reference"] if base else []), "FPIR", "FNIR"]
    caption = (
        f"Per cent, with 95% intervals{_over(study)}. FPIR ({FPIR.meaning}) and FNIR "
        f"({FNIR.meaning}) are at each decider's own threshold. "
    ) + (reference_text(study, base) if base else "")
    rows = [row(method, score) for method, score in ranking.scores.items()]
    return Table("ranking", "The deciders, ranked", caption, ["Decider"], heads, rows)


def _over(study: Study) -> str:
    return f"; means over {len(study.setups)} setups" if len(study.setups) > 1 else ""


def _chart(study: Study, ranking: Ranking, base: Reference | None) -> Chart:
    metric = study.headline
    scores = dict(list(ranking.scores.items())[:_MOST_DRAWN])
    names = [charts.shorten(method_name(method), 56) for method in scores]
    colours = [
        charts.ACCENT if method in (ranking.leader, *ranking.level) else charts.MUTED
        for method in scores
    ]
    better = "lower" if metric.lower_is_better else "higher"

    def draw() -> Figure:
        height, left = 0.27 * len(names) + 0.1, 0.3 + 0.066 * max(map(len, names))
        width = (charts.WIDTH - left) / (2 if base else 1)
        figure = Figure(figsize=(charts.WIDTH, height + 0.95))
        axes = charts.place(figure, left, 0.65, width - 0.3, height)
        _dots(axes, list(scores.values()), colours)
        axes.set_yticks(range(len(names)), names, size=8.5)
        axes.set_xlabel(f"{capital(metric.name)}, % ({better} is better)")
        if base:
            axes = charts.place(figure, left + width, 0.65, width - 0.3, height)
            _dots(axes, [difference(score, base.estimate) for score in scores.values()], colours)
            axes.axvline(0, color=charts.INK, linewidth=0.8)
            axes.set_yticks(range(len(names)), [""] * len(names))
            axes.set_xlabel("Paired difference from the reference, points")
        return figure

    caption = (
        f"Bars are 95% intervals{_over(study)}. Blue marks the leader and those that cannot be "
        "told from it. Bars can overlap where a lead is clear, since it is tested on paired searches."
    )
    if len(ranking.scores) > len(scores):
        caption += f" The first {len(scores)} of {len(ranking.scores)} are drawn."
    return Chart("ranking", f"{capital(metric.name)} of each decider", caption, draw)


def _dots(axes: Axes, estimates: list[Estimate], colours: list[str]) -> None:
    places = np.arange(len(estimates))
    lows, highs = 100 * np.array([estimate.interval() for estimate in estimates]).T
    axes.hlines(places, lows, highs, colours, linewidth=2)
    axes.scatter([100 * estimate.value for estimate in estimates], places, 28, colours, zorder=3)
    axes.set_ylim(len(estimates) - 0.5, -0.5)
