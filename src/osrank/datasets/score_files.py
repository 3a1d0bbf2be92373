"""The layouts of a matcher's scores. Each becomes a row for each comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Literal

import numpy as np

from osrank.core.arrays import Floats
from osrank.core.errors import OsrankError
from osrank.datasets.vector_files import PICKLE_SUFFIXES, as_texts, reading
from osrank.files.cells import parse_numbers
from osrank.files.discovery import require_file
from osrank.files.long_tables import Coded, read_long_table, require_few_rows
from osrank.files.rows import likely_split, opening_rows
from osrank.files.tables import column_name, find_headers, locate_header, rows_below

Column = Literal[
    "probe",
    "probe_subject",
    "candidate",
    "candidate_subject",
    "score",
    "rank",
    "group",
    "condition",
]
Layout = Literal["table", "frte", "bob", "matrix"]

OF_PROBES = ("probe", "probe_subject", "group", "condition")
OF_CANDIDATES = ("candidate", "candidate_subject")

_FRTE = {"probe": "searchid", "candidate": "templateid", "score": "score"}
_BOB = {"probe": "probe_template_id", "candidate_subject": "bio_ref_subject_id", "score": "score"}
# Other headings of each column, where a file lacks ours; the likeliest first.
_SYNONYMS = {
    "probe": ("probe_id", "query"),
    "probe_subject": ("probe_subject_id",),
    "candidate": ("candidate_id", "bio_ref_template_id", "bio_ref_key"),
    "candidate_subject": ("candidate_subject_id",),
    "score": ("similarity", "distance"),
    "rank": ("candidaterank", "candidate_rank"),
    "group": ("probe_group",),
    "condition": ("probe_condition",),
}
_SCORES = ("score", *_SYNONYMS["score"])


@dataclass(frozen=True, eq=False)
class Comparisons:
    layout: Layout
    texts: dict[str, Coded]  # those of OF_PROBES and OF_CANDIDATES that the file has
    score: Floats  # NaN where the comparison failed
    where: Callable[[int], str]
    rank: Floats | None = None
    says_distance: bool = False


# The names along one edge of a matrix that has none, from their number and their side.
Names = Callable[[int, str], Sequence[str]]


def read_comparisons(path: Path, mapped: Mapping[str, str], names: Names) -> Comparisons:
    """`mapped` gives the file's own heading for a column."""
    require_file(path)
    if path.suffix.lower() in PICKLE_SUFFIXES:
        raise OsrankError(
            f"{path} is a pickle, which osrank never opens because that could run code; "
            "load it in Python and save it as a CSV or an .npz"
        )
    if path.suffix.lower() in (".npy", ".npz"):
        return _from_arrays(path, names)
    layouts: dict[Layout, dict[str, str]] = {"frte": _FRTE, "bob": _BOB}
    for layout, columns in layouts.items():
        if find_headers(path, (columns | dict(mapped)).values()):
            return _from_table(path, layout, columns | dict(mapped))
    headed = any(find_headers(path, [name]) for name in (*_SCORES, *OF_CANDIDATES))
    matrix = None if mapped or headed else _from_grid(path)
    return matrix or _from_table(path, "table", mapped)


def _from_table(path: Path, layout: Layout, mapped: Mapping[str, str]) -> Comparisons:
    anchor = find_headers(path, mapped.values()) if mapped else []
    anchor = anchor or [h for n in _SCORES for h in find_headers(path, [n])]
    present = set(map(column_name, anchor[0][1][1])) if anchor else set()
    for ours, theirs in _SYNONYMS.items():
        if ours not in present and (found := [name for name in theirs if name in present]):
            mapped = {ours: found[0], **mapped}
    # A list may name subjects alone.
    listed = "candidate_subject" if "candidate_subject" in {*present, *mapped} else "candidate"
    header = locate_header(path, ["probe", listed, "score"], mapped)
    flags = ["searchretcode", "isassigned"] * (layout == "frte")
    table = read_long_table(header, [*OF_PROBES, *OF_CANDIDATES], ["score", "rank", *flags])
    score = table.numbers["score"]
    for name, good in zip(flags, (0, 1), strict=False):
        score[table.numbers.get(name, np.array(good)) != good] = np.nan
    says_distance = column_name(mapped.get("score", "")) == "distance"
    rank = table.numbers.get("rank")
    return Comparisons(layout, table.texts, score, table.where, rank, says_distance)


def _from_grid(path: Path) -> Comparisons | None:
    """A table with the candidates' names above and the probes' beside; None if it is not one."""
    split = likely_split(path)
    opening = opening_rows(path, split)
    filled = [sum(map(bool, cells)) for _, cells in opening]
    # A title fills fewer cells than the header, whose corner may be empty, or left out as R does.
    grid = list(dropwhile(lambda row: sum(map(bool, row[1])) < max(filled) - 1, opening))
    if len(grid) < 2 or max(filled) < 3 or len({cells[0] for _, cells in grid}) < len(grid):
        return None
    line, headings = grid[0]
    corner, *headings = [""] * (len(grid[1][1]) > len(headings)) + headings
    probes: list[str] = []
    rows: list[Floats] = []
    for number, (probe, *cells) in rows_below(path, split, (line, [corner, *headings])):
        require_few_rows(path, (len(rows) + 1) * len(cells))
        probes.append(probe)
        rows.append(parse_numbers(cells, lambda at: f"{path}, line {number}, column {at + 2}"))  # noqa: B023
    matrix = np.array(rows)
    used = np.flatnonzero(np.array(list(map(bool, headings))) | ~np.isnan(matrix).all(axis=0))
    candidates = [headings[column] for column in used]
    return _from_matrix(path, matrix[:, used], {"probe": probes, "candidate": candidates})


def _from_arrays(path: Path, names: Names) -> Comparisons:
    with reading(path):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        arrays = {"score": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    arrays = {column_name(name).removesuffix("s"): array for name, array in arrays.items()}
    matrices = [name for name, a in arrays.items() if a.ndim == 2 and a.dtype.kind in "fiu"]
    matrices = [name for name in matrices if name in ("score", "distance")] or matrices
    if len(matrices) != 1 or not arrays[matrices[0]].size:
        raise OsrankError(
            f"{path} does not hold one matrix of scores; save one named 'scores', with a row for "
            "each probe and a column for each candidate"
        )
    matrix = arrays[matrices[0]]
    require_few_rows(path, matrix.size)
    labels: dict[str, Sequence[str]] = {}
    for side, count in zip((OF_PROBES, OF_CANDIDATES), matrix.shape, strict=True):
        for name in filter(arrays.__contains__, side):
            labels[name] = as_texts(arrays[name])
            if len(labels[name]) != count:
                raise OsrankError(
                    f"{path} has {len(labels[name]):,} values of {name} for a matrix of "
                    f"{matrix.shape[0]:,} probes by {matrix.shape[1]:,} candidates; save one each"
                )
        if side[0] not in labels:
            numbered = [f"{side[0]} {at + 1}" for at in range(count)]
            labels[side[0]] = numbered if side[1] in labels else names(count, side[0])
    return _from_matrix(path, matrix, labels, says_distance=matrices == ["distance"])


def _from_matrix(
    path: Path, matrix: np.ndarray, labels: Mapping[str, Sequence[str]], says_distance: bool = False
) -> Comparisons:
    height, width = matrix.shape
    row, column = (np.arange(count, dtype=np.int32) for count in matrix.shape)
    edges = np.repeat(row, width), np.tile(column, height)
    texts = {name: Coded.of(cells)[edges[name in OF_CANDIDATES]] for name, cells in labels.items()}

    def where(cell: int) -> str:
        return f"{path}, row {cell // width + 1} and column {cell % width + 1} of the scores"

    scores = np.array(matrix, np.float64).ravel()
    return Comparisons("matrix", texts, scores, where, says_distance=says_distance)
