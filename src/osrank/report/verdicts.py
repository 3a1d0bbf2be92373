"""Which method leads, whether the intervals support calling it best, and the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from osrank.metrics import intervals
from osrank.metrics.intervals import Estimate
from osrank.report.measures import Metric
from osrank.report.study import Method, Setup, Study

_PLAIN_DECIDERS = ("max_score", "cosine", "fusion")


@dataclass(frozen=True, eq=False)
class Ranking:
    scores: dict[Method, Estimate]  # best first
    leads: dict[Method, Estimate]  # of the first over each of the others; positive is better
    level: list[Method]  # those that the first is not clearly ahead of

    @property
    def leader(self) -> Method:
        return next(iter(self.scores))

    @property
    def best(self) -> Method | None:
        """The leader, if it has rivals and its paired interval against each is above zero."""
        return self.leader if self.leads and not self.level else None


def rank(scores: Mapping[Method, Estimate], metric: Metric) -> Ranking:
    sign = 1 if metric.lower_is_better else -1
    ordered = dict(sorted(scores.items(), key=lambda item: round(sign * item[1].value, 12)))
    leads = {
        rival: advantage(next(iter(ordered.values())), ordered[rival], metric)
        for rival in list(ordered)[1:]
    }
    return Ranking(ordered, leads, [m for m, lead in leads.items() if lead.interval()[0] <= 0])


def overall(study: Study) -> Ranking:
    """By the mean over all setups, of the methods that have a result in each."""
    found = {m: study.estimate(study.setups, m, study.headline) for m in study.methods}
    return rank({method: mean for method, mean in found.items() if mean}, study.headline)


def advantage(first: Estimate, second: Estimate, metric: Metric) -> Estimate:
    pair = (second, first) if metric.lower_is_better else (first, second)
    return intervals.difference(*pair, smooth=metric.smooth)


@dataclass(frozen=True, eq=False)
class Reference:
    """What paired differences are taken against."""

    methods: list[Method]  # the one chosen for each setup and seed
    estimate: Estimate

    def change(self, method: Method, score: Estimate) -> Estimate | None:
        """None for the reference itself."""
        is_itself = set(self.methods) == {method}
        return None if is_itself else intervals.difference(score, self.estimate)


def reference(study: Study, setups: Sequence[Setup]) -> Reference | None:
    """Chosen without a look at the test searches."""
    chosen = [_chosen(study, setup) for setup in setups]
    if not all(chosen):
        return None
    return Reference(
        [method for seeds in chosen for method, _ in seeds],
        intervals.mean([intervals.mean([estimate for _, estimate in seeds]) for seeds in chosen]),
    )


def _chosen(study: Study, setup: Setup) -> list[tuple[Method, Estimate]]:
    if study.protocol == "inout":
        return _best_on_training_rows(study, setup)
    for decider in _PLAIN_DECIDERS:
        for method in study.methods:
            untuned = dict(method.levels).get("finetune", "none") == "none"
            seeds = study.by_seed(setup, method, study.headline)
            if method.decider == decider and untuned and seeds:
                return [(method, estimate) for estimate in seeds]
    return []


def _best_on_training_rows(study: Study, setup: Setup) -> list[tuple[Method, Estimate]]:
    """For each seed apart, since one seed's training subjects are another's test subjects."""
    best: dict[str, tuple[float, Method, Estimate]] = {}
    for method in (method for method in study.methods if method.decider.endswith("_tuned")):
        for cell in study.runs.get((setup, method), []):
            trained = cell.result.metrics[method.decider].get("train_accuracy") or 0
            estimate = cell.measured[method.decider].estimates.get(study.headline)
            seed = cell.words["seed"]
            if estimate and (seed not in best or trained > best[seed][0]):
                best[seed] = trained, method, estimate
    return [(method, estimate) for _, method, estimate in best.values()]
