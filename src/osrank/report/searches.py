"""Reads a cell's searches.csv, keeping no name of a subject or a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from osrank.core.arrays import Floats, Ints, Mask
from osrank.metrics.intervals import subject_keys
from osrank.metrics.rates import Outcomes
from osrank.results.store import DamagedResultError

_TEXT = pa.dictionary(pa.int32(), pa.string())
_ANSWERS = ("score", "accepted", "mate_rank")


@dataclass(frozen=True, eq=False)
class SavedSearches:
    subject: Ints  # keys for resampling
    mated: Mask
    tested: Mask
    trials: dict[str, Ints]  # the test rows of each
    groups: dict[str, Ints]  # likewise
    ranks: Floats  # a column for each of paper 1's ranks; NaN where there is none
    answers: dict[str, Floats]  # by "<decider>.<answer>"

    def outcomes(self, decider: str, rows: Ints) -> Outcomes:
        score, mate_rank = (self.answers[f"{decider}.{a}"][rows] for a in ("score", "mate_rank"))
        return Outcomes(self.mated[rows], score, np.nan_to_num(mate_rank).astype(np.int64))

    def accepted(self, decider: str) -> Mask | None:
        """None where the decider had no threshold."""
        accepted = self.answers[f"{decider}.accepted"]
        return None if np.isnan(accepted[self.tested]).all() else accepted == 1


def read_searches(path: Path, deciders: Sequence[str]) -> SavedSearches:
    answers = [f"{decider}.{answer}" for decider in deciders for answer in _ANSWERS]
    try:
        with path.open("rb") as file:
            ranks = re.findall(r"\brank_\d+\b", file.readline().decode())
            types = dict.fromkeys(["subject", "group", "trial", "split"], _TEXT)
            types |= dict.fromkeys(["mated", *ranks, *answers], pa.float64())
            file.seek(0)
            table = csv.read_csv(
                file,
                csv.ReadOptions(use_threads=False),
                csv.ParseOptions(newlines_in_values=True),
                csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DamagedResultError(f"{path} is damaged; run the sweep again to redo it") from error
    subjects, subject_of = _coded(table["subject"])
    splits, split_of = _coded(table["split"])
    tested = np.array([split == "test" for split in splits], bool)[split_of]
    return SavedSearches(
        subject=subject_keys(subjects)[subject_of],
        mated=table["mated"].to_numpy() == 1,
        tested=tested,
        trials=_rows_by(table["trial"], tested),
        groups=_rows_by(table["group"], tested),
        ranks=np.array([table[c].to_numpy() for c in ranks]).reshape(len(ranks), len(table)).T,
        answers={column: table[column].to_numpy() for column in answers},
    )


def _coded(column: pa.ChunkedArray) -> tuple[list[str], Ints]:
    coded = column.combine_chunks()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _rows_by(column: pa.ChunkedArray, chosen: Mask) -> dict[str, Ints]:
    names, codes = _coded(column)
    rows = np.flatnonzero(chosen)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    present, starts = np.unique(codes[rows], return_index=True)
    parts = zip(present, np.split(rows, starts[1:]), strict=False)
    return dict(sorted(((names[code], part) for code, part in parts), key=lambda item: item[0]))
