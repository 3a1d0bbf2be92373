"""Which decider is best here, and by how much."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from osrank.metrics.intervals import Estimate, difference
from osrank.report import charts
from osrank.report.blocks import (
    CLEAR_CHANGE,
    Chart,
    Panel,
    Row,
    Section,
    Table,
    change_entry,
    rate_entry,
)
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
from osrank.report.wording import (
    capital,
    counted,
    levels_text,
    listed,
    matcher_name,
    percent,
    some_of,
    span,
)

_MOST_DRAWN = 16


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
        return f"The reference is the plain score, {listed(names)}."
    if len(names) == 1:
        return f"The reference is {listed(names)}, the tuned threshold that did best in training."
    chosen = [f"{name} {count}" for name, count in names.most_common()]
    chosen[0] += f" of {names.total()} times"
    return (
        "The reference is whichever tuned threshold did best in training, for each setup and seed: "
        f"{listed(chosen)}."
    )


def _on_the_rank_mlp(study: Study, ranking: Ranking, base: Reference) -> str:
    """Where the paper's classifier clearly loses, how the best fair one does."""
    mlps = [method for method in study.methods if method.decider in RANK_MLPS]
    gaps = (difference(ranking.scores[m], base.estimate) for m in mlps if m in ranking.scores)
    if not any(gap.interval()[1] < 0 for gap in gaps) or not (best := best_rank_mlp(study)):
        return ""
    if [method.decider for method in mlps] == ["rank_mlp"]:
        if any("rank_mlp_tuned" in cell.result.traits.deciders for cell in study.cells):
            return ""  # It ran, and the reader has left it out.
        return (
            "The rank MLP may be undertrained, since twenty epochs are few steps on a small "
            "gallery. Add rank_mlp_tuned to the deciders, and validation will choose its training."
        )
    gap = difference(best.estimate, base.estimate)
    return (
        "The best fair rank MLP, chosen by validation accuracy for each setup and seed, has an "
        f"accuracy of {percent(best.estimate.value)}%. That differs from the reference by "
        f"{percent(gap.value, signed=True)} points (95% interval {span(gap)})."
    )


def _finding(study: Study, ranking: Ranking) -> str:
    metric, several = study.headline.name, len(study.setups) > 1
    if not ranking.scores:
        where = "in every setup" if several else "from these searches"
        return f"No decider can be ranked, because {metric} could not be measured {where}."
    leader, estimate = ranking.leader.name, ranking.scores[ranking.leader]
    score = f"{metric} {'averages' if several else 'is'} {percent(estimate.value)}%"
    if not ranking.leads:
        return f"With {leader}, {score} (95% interval {span(estimate)})."
    second, lead = next(iter(ranking.leads.items()))
    margin = f"{percent(lead.value)} points better than {second.name}"
    if ranking.best:
        verdict = f"{leader} is best{' overall' if several else ''}"
        if len(ranking.scores) < len(study.methods):
            verdict += " among those that could be ranked"
        return f"{verdict}. Its {score}, {margin} (95% interval {span(lead)})."
    if percent(lead.value) == percent(0):
        margin = f"level with {second.name}"
    finding = (
        f"No decider is clearly best. {leader} leads: its {score}, {margin} "
        f"(95% interval {span(lead)})."
    )
    others = listed((method.name for method in ranking.tied), 3, "or")
    return finding + ("" if ranking.tied == [second] else f" It is not clearly ahead of {others}.")


def _scope(study: Study, ranking: Ranking) -> str:
    metric = study.headline
    seeds = sorted({len(cells) for cells in study.runs.values()})
    over = counted(seeds[-1], "seed") if len(seeds) == 1 else f"{seeds[0]} to {seeds[-1]} seeds"
    sentences = [f"{capital(metric.name)} is {metric.meaning}."]
    if len(study.setups) > 1:
        varied = [f"{factor} ({_values(study, factor)})" for factor in study.setup_factors]
        sentences.append(
            f"The overall figures are means over {len(study.setups)} setups, which differ in "
            f"{listed(varied, 8)}, with {over} each."
        )
    else:
        sentences.append(f"The figures come from {over}.")
    sentences += _circumstances(study)
    absent = [method.name for method in study.methods if method not in ranking.scores]
    if absent and ranking.scores:
        sentences.append(
            f"{listed(absent)} could not be ranked, because {metric.name} could not be measured"
            f"{' in every setup' if len(study.setups) > 1 else ''}."
        )
    return " ".join(sentences)


def _circumstances(study: Study) -> Iterator[str]:
    """A sentence for each that holds throughout, unless it goes without saying."""
    cell = study.cells[0]
    fixed = {label: word for label, word in cell.words.items() if label not in study.factors}
    if fixed.get("matcher") == "saved":
        held = "scores" if cell.result.settings.get("dataset.kind") == "scores" else "face vectors"
        yield f"The {held} were computed beforehand and read from a file."
    elif "matcher" in fixed:
        yield f"The matcher is {matcher_name(fixed['matcher'])}."
    if fixed.get("finetune", "none") != "none":
        yield f"The matcher was fine-tuned on the gallery, with finetune={fixed['finetune']}."
    if fixed.get("group", "all").lower() != "all":
        yield f"All subjects belong to the group “{fixed['group']}”."
    if fixed.get("condition", "original") != "original":
        yield f"All probes were searched under the condition “{fixed['condition']}”."


def _values(study: Study, factor: str) -> str:
    return listed((cell.words[factor] for cell in study.cells if factor in cell.words), 6)


def _setup_by_setup(study: Study) -> str:
    won: dict[Method | None, list[Setup]] = defaultdict(list)
    for setup in study.setups:
        won[rank(study.scores(setup, study.headline), study.headline).best].append(setup)
    unclear = won.pop(None, [])
    if not won:
        return "No decider is clearly best in any single setup."

    def where(setups: list[Setup]) -> str:
        if len(study.setups) > 6 or any(len(setup) != 1 for setup in setups):
            return f"in {some_of(len(setups), len(study.setups), 'setup')}"
        return f"for {listed((f'“{levels_text(setup)}”' for setup in setups), 6)}"

    (first, setups), *others = ((method, won[method]) for method in study.methods if method in won)
    wins = [f"{first.name} is clearly best {where(setups)}"]
    wins += [f"{method.name} {where(setups)}" for method, setups in others]
    return f"{listed(wins)}." + (
        f" No decider is clearly best {where(unclear)}." if unclear else ""
    )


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
        f"Rates are in per cent{_over(study)}. FPIR ({FPIR.meaning}) and FNIR ({FNIR.meaning}) "
        "are at each decider's own threshold."
    ) + (f" {reference_text(study, base)} {CLEAR_CHANGE}" if base else "")
    rows = [row(method, score) for method, score in ranking.scores.items()]
    return Table("ranking", "The deciders, ranked", caption, ["Decider"], heads, rows)


def _over(study: Study) -> str:
    return f", averaged over {len(study.setups)} setups" if len(study.setups) > 1 else ""


def _chart(study: Study, ranking: Ranking, base: Reference | None) -> Chart:
    metric = study.headline
    scores = dict(list(ranking.scores.items())[:_MOST_DRAWN])
    names = [method.name for method in scores]
    filled = [method in (ranking.leader, *ranking.tied) for method in scores]
    better = "lower" if metric.lower_is_better else "higher"
    label = f"{capital(metric.name)} (%, {better} is better)"
    panels = [Panel("", label, "", partial(_dots, list(scores.values()), filled), names)]
    if base:
        changes = [base.change(method, score) for method, score in scores.items()]
        label = "Difference from the reference (points)"
        panels.append(Panel("", label, "", partial(_dots, changes, filled, zero=True), names))
    caption = (
        "Filled dots mark the leader and those that it is not clearly ahead of. Bars are 95% "
        "intervals. A lead is tested on paired searches, so it can be clear where bars overlap."
    )
    if len(ranking.scores) > len(scores):
        caption += f" The first {len(scores)} of {len(ranking.scores)} deciders are drawn."
    return Chart("ranking", f"{capital(metric.name)} of each decider", caption, panels)


def _dots(
    estimates: Sequence[Estimate | None], filled: list[bool], axes: Axes, *, zero: bool = False
) -> None:
    """The reference has no difference from itself, and is drawn as a dot at zero."""
    places = np.arange(len(estimates))
    values = [100 * estimate.value if estimate else 0 for estimate in estimates]
    lows, highs = 100 * np.array([e.interval() if e else (0, 0) for e in estimates]).T
    edges = [charts.ACCENT if each else charts.MUTED for each in filled]
    faces = [charts.ACCENT if each else "white" for each in filled]
    axes.hlines(places, lows, highs, edges, linewidth=1.6)
    axes.scatter(values, places, 22, faces, edgecolors=edges, linewidths=1, zorder=3)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if zero:
        axes.axvline(0, color=charts.INK, linewidth=0.8)
