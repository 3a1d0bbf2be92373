"""Deciders' answers on one trial, as metrics and as the rows of searches.csv."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import Ints, Mask
from osrank.deciders import Decider, FitData, FittedDecider
from osrank.files.spreadsheet import csv_text
from osrank.metrics.clusters import cluster_metrics
from osrank.metrics.differentials import group_differentials
from osrank.metrics.rates import Outcomes, dir_far_auc
from osrank.metrics.summary import in_out_accuracy, summarise
from osrank.metrics.thresholds import just_above
from osrank.protocols import Trial
from osrank.search import NOBODY, Searches
from osrank.search.neighbours import nac

Metrics = dict[str, int | float | None]


@dataclass(frozen=True, eq=False)
class Answers:
    """One decider's answer to every search of a trial."""

    candidate: Ints
    outcomes: Outcomes
    accepted: Mask | None  # None if it could set no threshold at all
    undecided: Mask  # made, but with no threshold; the rates count them as not accepted

    def select(self, rows: Mask) -> tuple[Outcomes, Mask | None]:
        return self.outcomes.select(rows), None if self.accepted is None else self.accepted[rows]


@dataclass(frozen=True, eq=False)
class Evaluation:
    trial: Trial
    answers: Mapping[str, Answers]
    metrics: Mapping[str, Metrics]
    ranks: Ints | None  # of the top subject's other images, under a labelled protocol
    depth: int | None = None  # of score lists: a rank beyond it is censored


def answer(decider: FittedDecider, trial: Trial, searches: Searches) -> Answers:
    """A probe with no face names nobody: a miss if it is mated, and never a false positive."""
    made = trial.has_face
    decisions = decider.decide(searches.select(made))

    def everywhere(values: np.ndarray, elsewhere: float) -> np.ndarray:
        spread = np.full(len(made), elsewhere, values.dtype)
        spread[made] = values
        return spread

    hits = decisions.hits
    outcomes = Outcomes(trial.mated, everywhere(hits.score, -np.inf), everywhere(hits.mate_rank, 0))
    undecided = np.isnan(decisions.threshold)
    accepted = None if undecided.all() else everywhere(decisions.accepted, 0)
    return Answers(everywhere(hits.subject, NOBODY), outcomes, accepted, everywhere(undecided, 0))


def measure(answers: Answers, trial: Trial) -> Metrics:
    """The test searches' metrics. Only `training_metrics` looks at the others."""
    outcomes, accepted = answers.select(trial.is_test)
    metrics: Metrics = dict(summarise(outcomes, accepted))
    if len(groups := trial.tested_groups) > 1:
        metrics |= group_differentials(outcomes, groups.values())
    undecided = answers.undecided & trial.is_test
    metrics["n_undecided"] = int(np.count_nonzero(undecided))
    metrics["n_nonmated_undecided"] = int(np.count_nonzero(undecided & ~trial.mated))
    faceless = ~trial.has_face
    metrics["n_mated_no_face"] = int(np.count_nonzero(faceless & trial.mated))
    metrics["n_nonmated_no_face"] = int(np.count_nonzero(faceless & ~trial.mated))
    metrics["gallery_subjects"] = len(trial.gallery)
    metrics["gallery_images"] = sum(map(len, trial.gallery))
    return metrics


def accepted_elsewhere(fitted: FittedDecider, data: FitData, searches: Searches) -> Mask | None:
    """The decisions on another cell's training searches; None if it cannot decide them."""
    if not fitted.portable and searches.gallery.names != data.gallery.names:
        return None
    decisions = fitted.decide(searches)
    return None if np.isnan(decisions.threshold).all() else decisions.accepted


def training_metrics(
    decider: Decider,
    fitted: FittedDecider,
    data: FitData,
    searches: Searches,
    accepted: Mask | None,
) -> Metrics:
    """The accuracy on the training searches: as they were `accepted`, and by cross-validation."""
    if accepted is None:
        return {"train_accuracy": None, "val_accuracy": None}
    accuracy = in_out_accuracy(searches.mated, accepted)
    validated = fitted.scorer.val_accuracy if fitted.threshold == just_above(0) else None
    if validated is None:
        accepted = decider.cross_validate(fitted, data, searches)
        validated = accuracy if accepted is None else in_out_accuracy(searches.mated, accepted)
    return {"train_accuracy": accuracy, "val_accuracy": validated}


def combine(trials: Sequence[Metrics]) -> Metrics:
    """Counts add up over trials; rates are averaged, and kept to six decimals."""
    combined: Metrics = {}
    for name in trials[0]:
        values = [value for metrics in trials if (value := metrics.get(name)) is not None]
        if len(values) < len(trials):
            combined[name] = None
        elif name == "threshold":  # rounding could move it past a score
            combined[name] = sum(values) / len(values)
        elif isinstance(values[0], int):
            combined[name] = sum(values)
        else:
            combined[name] = round(sum(values) / len(values), 6)
    return combined


def searches_csv(evaluations: Sequence[Evaluation]) -> str:
    tables = [_columns(evaluation) for evaluation in evaluations]
    rows = (row for table in tables for row in zip(*table.values(), strict=True))
    return csv_text(list(tables[0]), rows)


def _columns(evaluation: Evaluation) -> dict[str, Sequence[object]]:
    trial = evaluation.trial
    probes = [trial.probes[index] for index in trial.probe]
    columns: dict[str, Sequence[object]] = {
        "probe": [probe.key for probe in probes],
        "subject": [probe.subject for probe in probes],
        "group": [probe.group for probe in probes],
        "trial": [trial.name] * len(probes),
        "split": np.where(trial.is_test, "test", "train").tolist(),
        "mated": trial.mated.astype(int).tolist(),
    }
    if evaluation.ranks is not None:
        censored = evaluation.ranks > (evaluation.depth or np.inf)
        for place, ranks in enumerate((evaluation.ranks * ~censored).T.tolist(), start=1):
            columns[f"rank_{place}"] = [rank or None for rank in ranks]
        if evaluation.depth:
            columns["censored"] = censored.sum(axis=1).tolist()
    names = [*trial.subjects, ""]  # NOBODY is the last
    for decider, answers in evaluation.answers.items():
        accepted = answers.accepted
        columns |= {
            f"{decider}.candidate": [names[index] for index in answers.candidate.tolist()],
            f"{decider}.score": answers.outcomes.score.tolist(),
            f"{decider}.accepted": (
                [None] * len(probes) if accepted is None else accepted.astype(int).tolist()
            ),
            f"{decider}.undecided": answers.undecided.astype(int).tolist(),
            f"{decider}.mate_rank": answers.outcomes.mate_rank.tolist(),
        }
    return columns


def describe_geometry(searches: Searches, k: int) -> Metrics:
    """Park et al.'s account of why a matcher does well: how its vectors lie."""
    probe, mated = searches.probe, searches.mated
    neighbours = searches.probes.by_prototype(k)
    hits = neighbours.hits(probe, mated)
    cosine_auc, nac_auc = (
        dir_far_auc(Outcomes(mated, score, hits.mate_rank))
        for score in (hits.score, nac(neighbours.top_scores(probe, mated)))
    )
    first, second = searches.probes.by_prototype(max(k, 2)).top_scores(probe, mated).T[:2]
    gaps = {"top2_gap_known": (first - second)[mated], "top2_gap_unknown": (first - second)[~mated]}
    return {
        "nac_auc_gain": None if cosine_auc is None or nac_auc is None else nac_auc - cosine_auc,
        **{name: float(np.mean(gap)) if len(gap) else None for name, gap in gaps.items()},
        **cluster_metrics(searches.gallery.vectors, searches.gallery.subject_of),
    }
