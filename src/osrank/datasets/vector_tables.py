"""Vectors in CSV, workbooks and Parquet: in numbered columns (`f0`, `f1` ...) or in one cell."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import dropwhile, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.files.cells import parse_numbers
from osrank.files.rows import (
    OPENING_ROWS,
    Row,
    Split,
    opening_rows,
    read_plain_rows,
    require_one_sheet,
    splits,
)
from osrank.files.tables import column_name, find_headers, no_rows, rows_below

VECTOR_NAMES = ("embedding", "embeddings", "embs", "features", "feats", "vectors", "vector")

_NUMBERED = re.compile(r"(\D*?)_?([0-9]{1,6})")
_VECTOR_PART = re.compile(r"([fevdx]|emb\w*?|feat\w*?|vec\w*?|dim)?_?[0-9]+")
_FEW_COLUMNS = 8  # fewer, such as `tag1` and `tag2`, are a manifest's unless named as a vector's
_NUMBER = re.compile(r"[-+−]?[0-9.,]+(e[-+]?[0-9]+)?", re.IGNORECASE)
_LIST = re.compile(r"(?:array\(|tensor\()?\[(.*)\].*", re.DOTALL)


def read_table_arrays(path: Path) -> dict[str, np.ndarray]:
    """The vectors as a matrix, and each other column as text. Rows are converted as they come."""
    found = _find_vector_header(path)
    if found is None:
        return _read_headless(path)
    split, header = found
    names = [column_name(heading) for heading in header[1]]
    wide = numbered_columns(names)
    others = sorted(set(range(len(names))) - set(wide))
    columns: list[list[Any]] = [[] for _ in others]
    vectors, lines = [], []
    for line, cells in rows_below(path, split, header):
        where = f"{path}, line {line}"
        lines.append(line)
        if wide:
            vectors.append(_vector([cells[index] for index in wide], where))
        for column, index in zip(columns, others, strict=True):
            listed = None if wide else _LIST.fullmatch(cells[index])
            column.append(_listed_vector(listed[1], where) if listed else cells[index])
    if not lines:
        raise no_rows(path)
    arrays = {"embedding": _matrix(vectors, path, lines)} if wide else {}
    for column, index in zip(columns, others, strict=True):
        is_vectors = any(isinstance(cell, np.ndarray) for cell in column)
        array = _matrix(column, path, lines) if is_vectors else np.array(column, dtype=object)
        arrays.setdefault(names[index], array)
    return arrays


def read_parquet_arrays(path: Path) -> dict[str, np.ndarray]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    if not len(table):
        raise no_rows(path)
    wide = numbered_columns([column_name(name) for name in table.column_names])
    arrays = {}
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            widths = pc.list_value_length(column).fill_null(0).to_numpy()
            if wide or not pa.types.is_floating(column.type.value_type):
                continue
            _require_one_width(widths.tolist(), lambda row: f"{path}, row {row + 1}")
            arrays[name] = pc.list_flatten(column).to_numpy().reshape(len(table), -1)
        elif index not in wide:
            arrays[name] = np.fromiter(column.to_pylist(), dtype=object)
    if wide:
        arrays["embedding"] = np.column_stack([table.column(index).to_numpy() for index in wide])
    return arrays


def numbered_columns(names: Sequence[str]) -> list[int]:
    """Where the longest run such as `f0 ... f511` is, in order of number; landmarks are none."""
    runs: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for index, name in enumerate(names):
        if numbered := _NUMBERED.fullmatch(name):
            runs[numbered[1]].append((int(numbered[2]), index))
    if len(runs.get("y", ())) > 1 and abs(len(runs.get("x", ())) - len(runs["y"])) <= 1:
        runs.pop("x", None)
        del runs["y"]
    longest = max(runs.values(), key=len, default=[])
    run = sorted(longest)
    numbers = [number for number, _ in run]
    whole = len(run) > 1 and numbers[0] < 2 and numbers == list(range(numbers[0], numbers[-1] + 1))
    return [index for _, index in run] if whole else []


def holds_vectors(path: Path) -> bool:
    """Whether a table is one of vectors, and not one that lists photos."""
    if found := _find_vector_header(path):
        names = [column_name(heading) for heading in found[1][1]]
        wide = [names[index] for index in numbered_columns(names)]
        return not wide or len(wide) >= _FEW_COLUMNS or bool(_VECTOR_PART.fullmatch(wide[0]))
    if any(find_headers(path, [name]) for name in ("path", "subject")) or len(splits(path)) == 0:
        return False
    return _vector_start(path) is not None


def _find_vector_header(path: Path) -> tuple[Split, Row] | None:
    """The row that numbers its columns, or the one above the first list in a cell."""
    candidates: list[tuple[Split, Row]] = []
    for split in splits(path):
        rows = [row for row in opening_rows(path, split) if len(row[1]) > 1]
        for row, (_, below) in pairwise([*rows, (0, [])]):
            if any(map(_LIST.fullmatch, row[1])):
                break
            names = [column_name(cell) for cell in row[1]]
            plain = not any(re.search(r"\d[.,]\d", cell) for cell in row[1])
            alone = len(rows) == 1 and any(name in VECTOR_NAMES for name in names)
            if (plain and numbered_columns(names)) or any(map(_LIST.fullmatch, below)) or alone:
                candidates.append((split, row))
                break
    require_one_sheet(path, (split for split, _ in candidates))
    return max(candidates, key=lambda found: len(found[1][1]), default=None)


def _read_headless(path: Path) -> dict[str, np.ndarray]:
    """Rows of numbers, each perhaps after a path, or a path and a subject."""
    texts: list[list[str]] = []
    vectors, lines, start = [], [], _vector_start(path)
    if start is None:
        raise OsrankError(
            f"{path}: no vector found; name its columns f0, f1 ... "
            'or put it in one cell as "[0.1, 0.2, ...]"'
        )
    for line, cells in dropwhile(lambda row: len(row[1]) == 1, read_plain_rows(path)):  # titles
        lines.append(line)
        texts.append(cells[:start])
        vectors.append(_vector(cells[start:], f"{path}, line {line}"))
    arrays = {"embedding": _matrix(vectors, path, lines)}
    labels = [np.array(column) for column in zip(*texts, strict=True)]
    names = ("path", "subject") if len(labels) == 2 else ("name",)
    return arrays | dict(zip(names, labels, strict=False))


def _vector_start(path: Path) -> int | None:
    """The first column of the vectors. One row cannot tell, as its first value may be 0 or NaN."""
    rows = [cells for _, cells in islice(read_plain_rows(path), OPENING_ROWS) if len(cells) > 1]
    for start in range(3):
        fractions = sum(len(cells) - start >= 2 and _is_fraction(cells[start]) for cells in rows)
        if 4 * fractions > len(rows):
            return start
    return None


def _is_fraction(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and not cell.isdigit()


def _listed_vector(text: str, where: str) -> Vectors:
    if "..." in text or "…" in text:
        raise OsrankError(
            f"{where}: the vector was cut short with '...' when it was printed; "
            "save it again with .tolist(), or as .npz"
        )
    return _vector(re.findall(r"[^\s,;\[\]]+", re.sub(r"np\.float\d+|[()]", "", text)), where)


def _vector(cells: Sequence[str], where: str) -> Vectors:
    with np.errstate(over="ignore"):
        return parse_numbers(cells, lambda _: where).astype(np.float32)


def _matrix(vectors: Sequence[Any], path: Path, lines: Sequence[int]) -> np.ndarray:
    widths = [len(vector) if isinstance(vector, np.ndarray) else 0 for vector in vectors]
    _require_one_width(widths, lambda row: f"{path}, line {lines[row]}")
    return np.stack(vectors)


def _require_one_width(widths: Sequence[int], where: Callable[[int], str]) -> None:
    usual = max(set(widths), key=widths.count)
    for row, width in enumerate(widths):
        if width != usual:
            raise OsrankError(
                f"{where(row)} has {width} values where the others have {usual}; "
                "remove the row or embed it again"
            )
