"""Reads a cell's searches.csv into estimates and curves, which name no subject or file."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from osrank.core.arrays import Floats, Ints, Mask
from osrank.metrics import intervals, rates
from osrank.metrics.differentials import shared_threshold
from osrank.metrics.intervals import Estimate, Resampled
from osrank.metrics.rates import Outcomes
from osrank.metrics.thresholds import allowed_errors
from osrank.results.records import CellResult, Traits
from osrank.results.store import DamagedResultError


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    meaning: str
    lower_is_better: bool = False
    smooth: bool = False  # It counts no rare events; see `intervals.difference`.
    places: int = 1  # Decimals in a table.


ACCURACY = Metric("accuracy", "the share of searches rightly called in or out of the gallery")
FPIR = Metric("FPIR", "the share of strangers who are accepted", lower_is_better=True)
FNIR = Metric("FNIR", "the share of enrolled people rejected or misnamed", lower_is_better=True)
FNIR_AT_1 = Metric(
    "FNIR at FPIR 1%", f"{FNIR.meaning} when 1% of strangers are accepted", lower_is_better=True
)
DIR = {
    far: Metric(
        f"DIR at FAR {100 * far:g}%",
        f"the share of enrolled people named rightly when {100 * far:g}% of strangers are accepted",
    )
    for far in (0.001, 0.01, 0.1, 1)
}
FRTE_FNIR = Metric(f"FNIR at FPIR {100 * rates.FRTE_FPIR:g}%", FNIR.meaning, lower_is_better=True)
MISSED = {
    rank: Metric(f"Missed at rank {rank}", "the share not listed that high", lower_is_better=True)
    for rank in rates.INVESTIGATION_RANKS
}
AUC = Metric("AUC", "the area under DIR against FAR", smooth=True, places=2)
# For each kind of headline, the first metric that the searches can support leads the report.
HEADLINES = {
    "accuracy": (ACCURACY,),
    "fnir": (FNIR_AT_1, DIR[0.1], DIR[1]),
    "dir": (DIR[0.01], DIR[0.1], DIR[1]),
}

FPIR_GRID = (*(float(f"{m}e{e}") for e in range(-5, 0) for m in (1, 1.5, 2, 3, 4, 5, 6, 8)), 1.0)
CMC_RANKS = range(1, 21)
DEEPEST_RANK = 50  # Bhatta et al.'s Figure 5 stops here too.
_ANSWERS = ("score", "accepted", "mate_rank")


@dataclass(frozen=True, eq=False)
class Errors:
    """One kind of error at the decider's own threshold."""

    rate: Estimate
    errors: int
    searches: int


@dataclass(frozen=True, eq=False)
class Measured:
    """One decider in one cell. A metric that its searches cannot support is absent."""

    estimates: dict[Metric, Estimate]
    by_group: dict[str, dict[Metric, Errors]]  # FPIR and FNIR.
    # The same at one threshold for all groups, which gives `shared_fpir` over everyone.
    shared_by_group: dict[str, dict[Metric, Errors]]
    shared_fpir: float | None
    fnir_curve: Floats  # At FPIR_GRID, and NaN where there are too few non-mated searches.
    cmc: Floats  # At CMC_RANKS.


def measure_cell(path: Path, result: CellResult) -> tuple[dict[str, Measured], Ints]:
    """Each decider's measures, and the cell's rank histograms.

    Trials, such as IJB-C's two galleries, are measured apart and averaged.
    """
    numbers, texts = _read(path, [f"{name}.{a}" for name in result.metrics for a in _ANSWERS])
    splits, split_of = texts["split"]
    tested = np.array([split == "test" for split in splits], bool)[split_of]
    mated = numbers["mated"] == 1
    keys = intervals.subject_keys(texts["subject"][0])[texts["subject"][1]]
    trials = [_Searches(rows, mated, keys) for rows in _rows_by(*texts["trial"], tested).values()]
    by_group = _rows_by(*texts["group"], tested)
    groups = {
        name: trials[0] if len(trials) == len(by_group) == 1 else _Searches(rows, mated, keys)
        for name, rows in by_group.items()
    }
    named = {name: part for name, part in groups.items() if name}

    def measured(decider: str) -> Measured:
        score, decisions, mate_rank = (numbers[f"{decider}.{answer}"] for answer in _ANSWERS)
        accepted = None if np.isnan(decisions[tested]).all() else decisions == 1
        outcomes = {part: part.outcomes(score, mate_rank) for part in {*trials, *groups.values()}}
        errors = {part: part.errors(found, accepted) for part, found in outcomes.items()}
        each = [t.estimates(outcomes[t], accepted, errors[t], result.traits) for t in trials]
        shared = (metric for metric in each[0] if all(metric in found for found in each))
        row = result.metrics[decider]  # It leaves a rank empty that short lists cannot show.
        unknown = [m for r, m in MISSED.items() if row.get(f"miss_at_rank_{r}", 0) is None]
        shared = (metric for metric in shared if metric not in unknown)
        fpir, passed = None, np.zeros(len(score), bool)
        for trial in trials if len(named) > 1 else ():
            fpir, threshold = shared_threshold(outcomes[trial]) or (None, np.inf)
            passed[trial.rows] = outcomes[trial].score >= threshold
        return Measured(
            {metric: intervals.mean([found[metric] for found in each]) for metric in shared},
            {name: errors[part] for name, part in groups.items()},
            {name: part.errors(outcomes[part], passed) for name, part in named.items() if fpir},
            fpir,
            np.mean([fnir_curve(outcomes[trial]) for trial in trials], axis=0),
            np.mean([cmc_curve(outcomes[trial]) for trial in trials], axis=0),
        )

    # Training searches are left out of the histograms where they come from other circumstances.
    transfers = any(result.settings.get(f"protocol.train_{on}") for on in ("condition", "group"))
    ranks = [column for name, column in numbers.items() if re.fullmatch(r"rank_\d+", name)]
    # A rank beyond a score list is counted with the deepest.
    censored = numbers.get("censored", 0)
    ranks += [np.where(censored > place, np.inf, np.nan) for place in range(int(np.max(censored)))]
    rows = tested | (not transfers)
    counts = np.array([_histogram([r[rows & kind] for r in ranks]) for kind in (~mated, mated)])
    return {decider: measured(decider) for decider in result.metrics if trials}, counts


def fnir_curve(outcomes: Outcomes) -> Floats:
    """1 - `rates.dir_at_far` at every FPIR of the grid, from one sort."""
    non_mated = np.sort(outcomes.score[~outcomes.mated])[::-1]
    allowed = _allowed_on_grid(len(non_mated))
    right = np.sort(outcomes.score[outcomes.named_rightly])
    rejected = np.searchsorted(right, np.append(non_mated, -np.inf)[allowed], side="right")
    detected = (len(right) - rejected) / (np.count_nonzero(outcomes.mated) or np.nan)
    return np.where(allowed > 0, 1 - detected, np.nan)


def cmc_curve(outcomes: Outcomes) -> Floats:
    """`rates.cmc` at every rank of CMC_RANKS, from one count."""
    ranks = outcomes.mate_rank[outcomes.mated]
    counts = np.bincount(ranks, minlength=CMC_RANKS.stop)[1 : CMC_RANKS.stop]
    return np.cumsum(counts) / (len(ranks) or np.nan)


class _Searches:
    """Some rows of the test searches, ready for resampling."""

    def __init__(self, rows: Ints, mated: Mask, subject_keys: Ints) -> None:
        self.rows, self.is_mated = rows, mated[rows]
        self.mated = Resampled.of(subject_keys[rows][self.is_mated])
        self.non_mated = Resampled.of(subject_keys[rows][~self.is_mated])

    def outcomes(self, score: Floats, mate_rank: Floats) -> Outcomes:
        ranks = np.fmax(mate_rank[self.rows], 0).astype(np.int64)  # An empty rank becomes 0.
        return Outcomes(self.is_mated, score[self.rows], ranks)

    def errors(self, outcomes: Outcomes, accepted: Mask | None) -> dict[Metric, Errors]:
        """`accepted` is None where the decider had no threshold."""
        if accepted is None:
            return {}
        passed = accepted[self.rows]
        kinds = (
            (FPIR, self.non_mated, passed[~self.is_mated]),
            (FNIR, self.mated, ~(passed & outcomes.named_rightly)[self.is_mated]),
        )
        return {
            metric: Errors(searches.share(wrong), int(wrong.sum()), len(wrong))
            for metric, searches, wrong in kinds
            if len(wrong)
        }

    def estimates(
        self,
        outcomes: Outcomes,
        accepted: Mask | None,
        errors: dict[Metric, Errors],
        traits: Traits,
    ) -> dict[Metric, Estimate]:
        found = {metric: each.rate for metric, each in errors.items()}
        for rank, metric in MISSED.items() if self.is_mated.any() else ():
            found[metric] = self.mated.share(~rates.found_within(outcomes, rank))
        if self.is_mated.all() or not self.is_mated.any():
            return found
        if rates.can_measure(outcomes, rates.FRTE_FPIR):
            detected = intervals.dir_at_far(outcomes, self.mated, self.non_mated, rates.FRTE_FPIR)
            found[FRTE_FNIR] = detected.complement()
        if accepted is not None and (traits.labelled or traits.headline == "accuracy"):
            passed = self.mated.share(accepted[self.rows][self.is_mated])
            found[ACCURACY] = intervals.accuracy(passed, found[FPIR])
        if traits.headline != "accuracy":
            for far, metric in DIR.items():
                if rates.can_measure(outcomes, far):
                    found[metric] = intervals.dir_at_far(outcomes, self.mated, self.non_mated, far)
            if DIR[0.01] in found:
                found[FNIR_AT_1] = found[DIR[0.01]].complement()
            found[AUC] = intervals.dir_far_auc(outcomes, self.mated, self.non_mated)
        return found


def _read(
    path: Path, answers: list[str]
) -> tuple[dict[str, Floats], dict[str, tuple[list[str], Ints]]]:
    """The numeric columns, and each text column as its distinct values with a code for each row."""
    texts = ["subject", "group", "trial", "split"]
    try:
        with path.open("rb") as file:
            ranks = re.findall(
                r"(?<![^,])(?:rank_\d+|censored)(?![^,\n])", file.readline().decode()
            )
            numbers = ["mated", *ranks, *answers]
            types = dict.fromkeys(texts, pa.dictionary(pa.int32(), pa.string()))
            types |= dict.fromkeys(numbers, pa.float64())
            file.seek(0)
            table = csv.read_csv(
                file,
                csv.ReadOptions(use_threads=False),
                csv.ParseOptions(newlines_in_values=True),
                csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DamagedResultError(f"{path} is damaged; run the sweep again to redo it") from error
    coded = {name: table[name].combine_chunks() for name in texts}
    return (
        {name: table[name].to_numpy() for name in numbers},
        {name: (c.dictionary.to_pylist(), c.indices.to_numpy()) for name, c in coded.items()},
    )


def _rows_by(names: list[str], codes: Ints, chosen: Mask) -> dict[str, Ints]:
    """The chosen rows of each name that has any, in the order of the names."""
    rows = {name: np.flatnonzero(chosen & (codes == code)) for code, name in enumerate(names)}
    return {name: rows[name] for name in sorted(rows) if len(rows[name])}


def _histogram(columns: list[Floats]) -> Ints:
    """How often each rank from 2 on occurs. The last bin holds all beyond DEEPEST_RANK."""
    ranks = np.ravel(columns)
    ranks = np.minimum(ranks[ranks >= 2], DEEPEST_RANK + 1).astype(np.int64)
    return np.bincount(ranks, minlength=DEEPEST_RANK + 2)


@lru_cache
def _allowed_on_grid(non_mated: int) -> Ints:
    return np.array([allowed_errors(fpir, non_mated) for fpir in FPIR_GRID])
