"""Which decider is best here, and by how much."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osrank.metrics.intervals import Estimate, difference
from osrank.report import charts
from osrank.report.blocks import Chart, Row, Section, Table, change_entry, rate_entry
from osrank.report.measures import FNIR, FPIR
from osrank.report.ranking import (
    RANK_MLPS,
    Ranking,
    Reference,
    best_rank_mlp,
    overall,
    rank,
    reference,
)
from osrank.report.sections.errors import undecided_text
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import capital, counted, levels_text, listed, percent, span

_MOST_DRAWN = 16
_ALWAYS_STATED = {
    "matcher": "the matcher",
    "finetune": "its fine-tuning",
    "group": "the group",
    "condition": "the condition",
}


def section(study: Study, title: str) -> Section:
    ranking, base = overall(study), reference(study, study.setups)
    blocks: list[str | Table | Chart] = [_scope(study, ranking)]
    if len(study.setups) > 1 and len(study.methods) > 1:
        blocks.append(_setup_by_setup(study))
    if len(ranking.scores) > 1:
        blocks.append(_chart(study, ranking, base))
    if ranking.scores:
        blocks.append(_table(study, ranking, base))
    if base and study.traits.labelled and (text := _on_the_rank_mlp(study, ranking, base)):
        blocks.append(text)
    if text := undecided_text(study, list(ranking.scores)):
        blocks.append(text)
    return Section(title, blocks, lead=_finding(study, ranking))


def reference_text(study: Study, base: Reference) -> str:
    names = Counter(method.name for method in base.methods)
    if not study.traits.labelled:
        return f"The reference is the plain score: {listed(names)}."
    chosen = [f"{name} ({count} of {names.total()})" for name, count in names.most_common()]
    return (
        "The reference is the tuned threshold that was most accurate on the training rows of each "
        f"setup and seed: {listed(chosen if len(names) > 1 else names)}."
    )


def _on_the_rank_mlp(study: Study, ranking: Ranking, base: Reference) -> str:
    """Where the paper's classifier clearly loses, how the best fair one does."""
    mlps = [method for method in study.methods if method.decider in RANK_MLPS]
    gaps = (difference(ranking.scores[m], base.estimate) for m in mlps if m in ranking.scores)
    if not any(gap.interval()[1] < 0 for gap in gaps) or not (best := best_rank_mlp(study)):
        return ""
    if [method.decider for method in mlps] == ["rank_mlp"]:
        return (
            "The rank MLP was trained in one way only, and twenty epochs are few steps on a small "
            "gallery. Add rank_mlp_tuned to the deciders for the best one that validation finds."
        )
    gap = difference(best.estimate, base.estimate)
    return (
        "The best fair rank MLP, chosen by validation accuracy for each setup and seed, has an "
        f"accuracy of {percent(best.estimate.value)}%: {percent(gap.value, signed=True)} points "
        f"against the reference (95% interval {span(gap)})."
    )


def _finding(study: Study, ranking: Ranking) -> str:
    metric, several = study.headline.name, len(study.setups) > 1
    if not ranking.scores:
        where = "in every setup" if several else "from these searches"
        return f"No decider can be ranked: none has a figure for {metric} {where}."
    leader, estimate = ranking.leader.name, ranking.scores[ranking.leader]
    score = f"{metric} {'averages' if several else 'is'} {percent(estimate.value)}%"
    if not ranking.leads:
        return f"{leader}: {score} (95% interval {span(estimate)})."
    second, lead = next(iter(ranking.leads.items()))
    margin = f"{percent(lead.value)} points better than {second.name}"
    if ranking.best:
        verdict = f"{leader} is best{' overall' if several else ''}"
        if len(ranking.scores) < len(study.methods):
            verdict += ", of those that could be ranked"
        return f"{verdict}. Its {score}, {margin} (95% interval {span(lead)})."
    if percent(lead.value) == percent(0):
        margin = f"level with {second.name}"
    finding = (
        f"No decider is clearly best. {leader} leads: its {score}, {margin} "
        f"(95% interval of the lead {span(lead)})."
    )
    others = listed((method.name for method in ranking.tied), 3)
    return finding + ("" if ranking.tied == [second] else f" It cannot be told from {others}.")


def _scope(study: Study, ranking: Ranking) -> str:
    metric = study.headline
    seeds = sorted({len(cells) for cells in study.runs.values()})
    over = counted(seeds[-1], "seed") if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]} seeds"
    fixed = [
        f"{name} is {_values(study, label)}"
        for label, name in _ALWAYS_STATED.items()
        if label not in study.factors and _values(study, label) != "none"
    ]
    text = f"{capital(metric.name)} is {metric.meaning}. "
    if len(study.setups) > 1:
        varied = [f"{factor} ({_values(study, factor)})" for factor in study.setup_factors]
        text += (
            f"The overall figures are plain means over {len(study.setups)} setups, which differ "
            f"in {listed(varied, 8)}, with {over} each. "
        )
    else:
        text += f"The figures come from {over}. "
    if fixed:
        text += f"Throughout, {listed(fixed)}. "
    absent = [method.name for method in study.methods if method not in ranking.scores]
    if absent and ranking.scores:
        text += f"Not ranked, for want of a figure in some setup: {listed(absent)}."
    return text.strip()


def _values(study: Study, factor: str) -> str:
    return listed((cell.words[factor] for cell in study.cells if factor in cell.words), 6)


def _setup_by_setup(study: Study) -> str:
    won: dict[Method | None, list[Setup]] = defaultdict(list)
    for setup in study.setups:
        won[rank(study.scores(setup, study.headline), study.headline).best].append(setup)
    unclear = won.pop(None, [])
    if not won:
        return "Setup by setup, no decider is clearly best in any."

    def where(setups: list[Setup]) -> str:
        if len(study.setups) > 6 or any(len(setup) != 1 for setup in setups):
            return f"in {len(setups)} of {len(study.setups)}"
        return f"for {listed(map(levels_text, setups), 6)}"

    wins = [f"{method.name} {where(won[method])}" for method in study.methods if method in won]
    rest = f"; there is none {where(unclear)}" if unclear else ""
    return f"Setup by setup, the clear best is {listed(wins)}{rest}."


def _table(study: Study, ranking: Ranking, base: Reference | None) -> Table:
    metric = study.headline

    def row(method: Method, score: Estimate) -> Row:
        entries = [rate_entry(score, best=method == ranking.best)]
        if base:
            entries.append(change_entry(base.change(method, score), metric.lower_is_better))
        entries += [rate_entry(study.estimate(study.setups, method, m)) for m in (FPIR, FNIR)]
        return Row([method.name], entries)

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
    names = [charts.shorten(method.name, 56) for method in scores]
    colours = [
        charts.ACCENT if method in (ranking.leader, *ranking.tied) else charts.MUTED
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
        axes.set_xlabel(f"{capital(metric.name)} (%, {better} is better)")
        if base:
            axes = charts.place(figure, left + width, 0.65, width - 0.3, height)
            _dots(axes, [base.change(method, score) for method, score in scores.items()], colours)
            axes.axvline(0, color=charts.INK, linewidth=0.8)
            axes.set_yticks(range(len(names)), [""] * len(names))
            axes.set_xlabel("Paired difference from the reference, points")
        return figure

    caption = (
        f"Bars are 95% intervals{_over(study)}. Blue marks the leader and those that cannot be "
        "told from it. A lead is tested on paired searches, so it can be clear where bars overlap."
    )
    if len(ranking.scores) > len(scores):
        caption += f" The first {len(scores)} of {len(ranking.scores)} are drawn."
    return Chart("ranking", f"{capital(metric.name)} of each decider", caption, draw)


def _dots(axes: Axes, estimates: Sequence[Estimate | None], colours: list[str]) -> None:
    """The reference has no difference from itself, and is drawn as a dot at zero."""
    places = np.arange(len(estimates))
    lows, highs = 100 * np.array([e.interval() if e else (0, 0) for e in estimates]).T
    axes.hlines(places, lows, highs, colours, linewidth=2)
    axes.scatter([100 * e.value if e else 0 for e in estimates], places, 28, colours, zorder=3)
    axes.set_ylim(len(estimates) - 0.5, -0.5)
