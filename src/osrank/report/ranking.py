"""Which method leads, what it is compared with, and which methods and setups are drawn."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes

from osrank.metrics import intervals
from osrank.metrics.intervals import Estimate
from osrank.report.blocks import Entry, Look, Panel, rate_entry
from osrank.report.charts import look
from osrank.report.layout import even_size
from osrank.report.measures import Metric
from osrank.report.study import Method, Setup, Study
from osrank.report.wording import levels_text
from osrank.results.records import DeciderTraits

MOST_PANELS = 20
MOST_SERIES = 9
RANK_MLPS = ("rank_mlp", "rank_mlp_tuned")


@dataclass(frozen=True, eq=False)
class Ranking:
    scores: dict[Method, Estimate]  # The best comes first.
    leads: dict[Method, Estimate]  # The leader's paired lead over each of the others.
    tied: list[Method]  # The leader is not clearly ahead of these.

    @property
    def leader(self) -> Method:
        return next(iter(self.scores))

    @property
    def best(self) -> Method | None:
        """The leader, if it has rivals and its paired interval against each is above zero."""
        return self.leader if self.leads and not self.tied else None


def rank(scores: Mapping[Method, Estimate], metric: Metric) -> Ranking:
    sign = 1 if metric.lower_is_better else -1
    ordered = dict(sorted(scores.items(), key=lambda item: round(sign * item[1].value, 12)))
    leads = {}
    for rival in list(ordered)[1:]:
        pair = [next(iter(ordered.values())), ordered[rival]][::-sign]
        leads[rival] = intervals.difference(*pair, smooth=metric.smooth)
    return Ranking(ordered, leads, [m for m, lead in leads.items() if lead.interval()[0] <= 0])


def rate_entries(study: Study, setup: Setup, metric: Metric) -> dict[Method, Entry]:
    """A table's entry for each method that ran in the setup, with any clear best marked."""
    scores = study.scores(setup, metric)
    best = rank(scores, metric).best
    methods = study.methods_in(setup)
    return {m: rate_entry(scores.get(m), metric.places, best=m == best) for m in methods}


def overall(study: Study) -> Ranking:
    """By the mean over all setups, of the methods that have a result in each."""
    found = {m: study.estimate(study.setups, m, study.headline) for m in study.methods}
    return rank({method: mean for method, mean in found.items() if mean}, study.headline)


@dataclass(frozen=True, eq=False)
class Reference:
    """What paired differences are taken against."""

    methods: list[Method]  # One is chosen for each setup and seed.
    estimate: Estimate

    def change(self, method: Method, score: Estimate) -> Estimate | None:
        """None for the reference itself."""
        is_itself = set(self.methods) == {method}
        return None if is_itself else intervals.difference(score, self.estimate)


def reference(study: Study, setups: Sequence[Setup]) -> Reference | None:
    """Chosen without a look at the test searches."""
    return _joined([_chosen(study, setup) for setup in setups])


def best_rank_mlp(study: Study) -> Reference | None:
    """Of all the ways in which the rank MLP was trained, the one that validated best."""
    methods = [method for method in study.methods if method.decider in RANK_MLPS]
    return _joined([_best_by(study, setup, methods, "val_accuracy") for setup in study.setups])


def _joined(chosen: Sequence[list[tuple[Method, Estimate]]]) -> Reference | None:
    if not all(chosen):
        return None
    return Reference(
        [method for seeds in chosen for method, _ in seeds],
        intervals.mean([intervals.mean([estimate for _, estimate in seeds]) for seeds in chosen]),
    )


def _chosen(study: Study, setup: Setup) -> list[tuple[Method, Estimate]]:
    if study.traits.labelled:
        tuned = [m for m in study.methods_in(setup) if _traits(study, setup, m).tuned]
        return _best_by(study, setup, tuned, "train_accuracy")
    for decider in study.traits.baselines:
        for method in study.methods:
            untuned = dict(method.levels).get("finetune", "none") == "none"
            seeds = study.by_seed(setup, method, study.headline)
            if method.decider == decider and untuned and seeds:
                return [(method, estimate) for estimate in seeds]
    return []


def _traits(study: Study, setup: Setup, method: Method) -> DeciderTraits:
    return study.runs[setup, method][0].result.traits.deciders[method.decider]


def _best_by(
    study: Study, setup: Setup, methods: Sequence[Method], column: str
) -> list[tuple[Method, Estimate]]:
    """For each seed apart, since one seed's training subjects are another's test subjects."""
    best: dict[str, tuple[float, Method, Estimate]] = {}
    for method in methods:
        for cell in study.runs.get((setup, method), []):
            trained = cell.result.metrics[method.decider].get(column) or 0
            estimate = cell.measured[method.decider].estimates.get(study.headline)
            seed = cell.words["seed"]
            if estimate and (seed not in best or trained > best[seed][0]):
                best[seed] = trained, method, estimate
    return [(method, estimate) for _, method, estimate in best.values()]


@dataclass(frozen=True)
class Shown:
    """The setups that a chart has a panel for."""

    setups: list[Setup]
    remark: str  # It says what was left out.

    @property
    def across(self) -> int:
        """Where that fits, a column of panels keeps one value of the last factor that changes."""
        counts = Counter(factor for factor, _ in {level for s in self.setups for level in s})
        changing = [counts[factor] for factor, _ in self.setups[0] if counts[factor] > 1]
        if changing and changing[-1] <= 5:
            return changing[-1]
        return max(2, even_size(len(self.setups), 4))

    def panels(
        self,
        x_label: str,
        y_label: str,
        draw: Callable[[Setup, Axes], None],
        columns: Sequence[str] = (),
    ) -> list[Panel]:
        return [
            Panel(levels_text(setup), x_label, y_label, partial(draw, setup), columns=columns)
            for setup in self.setups
        ]


def choose_panels(study: Study, setups: Sequence[Setup]) -> Shown:
    """All of them, or else those of the largest group, and of those the first."""
    chosen = list(setups)
    if len(chosen) > MOST_PANELS and "group" in study.setup_factors:
        largest = max(study.cells, key=lambda cell: cell.count("n_mated")).words["group"]
        chosen = [setup for setup in chosen if ("group", largest) in setup] or chosen
    chosen = chosen[:MOST_PANELS]
    remark = f" Only {len(chosen)} of the {len(setups)} setups are drawn."
    return Shown(chosen, remark if len(chosen) < len(setups) else "")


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
    remark = f" Only {len(chosen)} of the {len(methods)} lines are drawn."
    looks = {method: look(index) for index, method in enumerate(chosen)}
    return looks, remark if len(chosen) < len(methods) else ""
