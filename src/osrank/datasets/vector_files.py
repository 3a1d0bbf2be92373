"""The file formats of saved vectors. None of them may run pickled code."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from osrank.core.arrays import Mask, Vectors
from osrank.core.errors import OsrankError
from osrank.datasets.vector_tables import VECTOR_NAMES, read_parquet_arrays, read_table_arrays
from osrank.files.discovery import require_file
from osrank.files.rows import WORKBOOK_SUFFIXES
from osrank.files.tables import Table, column_name

# What other tools call the label columns, the likeliest first.
LABEL_NAMES = {
    "key": ("key", "keys"),
    "path": (
        *("path", "paths", "identity", "file", "files", "filename", "filenames", "file_name"),
        *("image", "images", "image_path", "img_path", "photo"),
    ),
    "subject": ("subject", "subjects", "subject_id", "label", "labels", "person", "person_id"),
    "name": ("name", "names", "id", "ids"),
    "group": ("group", "groups"),
    "date": ("date", "dates"),
    "order": ("order",),
    "condition": ("condition",),
    "role": ("role",),
}
_FLIPPED, _PRESENT = "embs_f", "has_embedding"
UNNAMED = "unnamed"  # text given to `np.savez` without a name; it labels if nothing else does
_SCORE_NAMES = re.compile(r"(.*_)?(scores?|sims?|similarit(y|ies)|dists?|distances?)(_matrix)?")
_USUAL_WIDTHS = (64, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096)
PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


@dataclass(frozen=True)
class VectorFile:
    vectors: Vectors
    labels: Table
    absent: Mask  # the rows in which the tool that wrote it found no face
    notes: list[str] = field(default_factory=list)


def read_vector_file(path: Path, array: str | None, add_flipped: bool) -> VectorFile:
    """The matrix in a file, with whatever labels lie beside it there."""
    require_file(path)
    if path.suffix.lower() in PICKLE_SUFFIXES:
        raise pickle_refusal(path)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise OsrankError(f"{path} is no known form of vectors; use one of {', '.join(_READERS)}")
    with reading(path):
        arrays = reader(path)
        names = {column_name(name): name for name in arrays}
        chosen = _matrix_name(path, arrays, names, array)
        vectors = as_matrix(arrays[chosen], path)
        if array is None:
            _refuse_scores(path, chosen, vectors, alone=len(arrays) == 1)
        flipped = as_matrix(arrays[names[_FLIPPED]], path) if _FLIPPED in names else None
        columns = {ours: arrays[names[theirs]] for ours, theirs in label_columns(names).items()}
        present = as_texts(arrays[names[_PRESENT]]) if _PRESENT in names else ["1"] * len(vectors)
    unnamed = [a for name, a in arrays.items() if name.startswith("arr_") and a.dtype.kind in "US"]
    if len(unnamed) == 1 and unnamed[0].size == len(vectors):
        columns[UNNAMED] = unnamed[0]
    for name, column in {**columns, _PRESENT: np.array(present)}.items():
        if column.size != len(vectors):
            raise OsrankError(
                f"{path} has {len(vectors):,} vectors but {column.size:,} values of {name}; "
                "save one for each row"
            )
    texts = {name: as_texts(column) for name, column in columns.items()}
    labels = Table(path, texts, range(1, len(vectors) + 1), unit="row")
    absent = np.array([text.lower() in ("false", "0") for text in present], bool)
    vectors, notes = with_flip(vectors, flipped, add_flipped, path)
    return VectorFile(vectors, labels, absent, notes)


def pickle_refusal(path: Path) -> OsrankError:
    return OsrankError(
        f"{path} is a pickle, which osrank never opens because that could run code; load it in "
        "Python and save it with numpy.savez('faces.npz', embedding=vectors, subject=names)"
    )


def _refuse_scores(path: Path, name: str, matrix: Vectors, alone: bool) -> None:
    """Rows of scores are numbers like any vectors, and would give a report that means nothing."""
    rows, width = matrix.shape
    if _SCORE_NAMES.fullmatch(column_name(name)):
        sign = f"its matrix is named {name!r}"
    elif rows != width or rows < 3:
        return
    elif _compares_row_with_column(matrix):
        sign = "its square matrix is symmetric, or stands out along the diagonal"
    elif alone and width not in _USUAL_WIDTHS:
        sign = f"its matrix is {rows:,} by {width:,}"
    else:
        return
    raise OsrankError(
        f"{path} seems to hold scores, not vectors: {sign}; give the vectors that were compared, "
        "evaluate the scores with dataset=scores, "
        f"or, if these are vectors, add dataset.array={column_name(name)}"
    )


def _compares_row_with_column(matrix: Vectors) -> bool:
    """All against all is symmetric, and a probe is most like the gallery image of its number."""
    some = matrix[:256]
    corner = some[:, : len(some)]
    if np.allclose(corner, corner.T, rtol=1e-2, atol=1e-3, equal_nan=True):
        return True
    own = np.arange(len(some))
    share = max(np.mean(some.argmax(axis=1) == own), np.mean(some.argmin(axis=1) == own))
    return bool(share * len(some) >= max(6, len(some) / 4))


def label_columns(names: Mapping[str, Any]) -> dict[str, str]:
    """Which of these columns holds each kind of label."""
    found = {ours: [n for n in theirs if n in names] for ours, theirs in LABEL_NAMES.items()}
    return {ours: theirs[0] for ours, theirs in found.items() if theirs}


def with_flip(
    vectors: Vectors, flipped: Vectors | None, add: bool, path: Path
) -> tuple[Vectors, list[str]]:
    """Add the mirror images' vectors if asked to; otherwise point out that there may be some."""
    half = vectors.shape[1] // 2
    if not add:
        hint = "The file may hold mirror images' vectors too; dataset.add_flipped=true adds them."
        return vectors, [hint] if flipped is not None or vectors.shape[1] == 1024 else []
    if flipped is None:
        vectors, flipped = vectors[:, :half], vectors[:, half:]
    if flipped.shape != vectors.shape:
        raise OsrankError(f"{path} has no mirror vector for each one; unset dataset.add_flipped")
    return vectors + flipped, ["Each vector is the sum of the image's and its mirror image's."]


def as_matrix(array: np.ndarray, path: Path) -> Vectors:
    """(N, D) float32, from (D,), (N, D) or (N, 1, D)."""
    if not _is_numeric(array) or array.ndim == 0 or array.shape[1:-1] not in ((), (1,)):
        raise OsrankError(
            f"{path} holds {array.dtype} in the shape {array.shape}; save a matrix of numbers "
            "with a row for each image"
        )
    if array.size == 0 or array.shape[-1] < 2:
        raise OsrankError(f"{path} holds no vectors; save a matrix with a row for each image")
    with np.errstate(over="ignore"):  # what overflows is refused later, as infinite
        return array.reshape(-1, array.shape[-1]).astype(np.float32, copy=False)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file makes a library raise into one line."""
    try:
        yield
    except OsrankError:
        raise
    except Exception as error:
        cause = next(iter(str(error).splitlines()), type(error).__name__)[:120]
        if "pickle" in str(error).lower() or "weights_only" in str(error):
            cause = "it is damaged, or holds Python objects, which could run code when loaded"
        raise OsrankError(
            f"cannot read {path} ({cause}); save it again as plain arrays of numbers and text"
        ) from error


def _matrix_name(
    path: Path, arrays: Mapping[str, np.ndarray], names: Mapping[str, str], chosen: str | None
) -> str:
    if chosen:
        fitting = [name for plain, name in names.items() if plain == column_name(chosen)]
    else:
        fitting = [names[plain] for plain in VECTOR_NAMES if plain in names]
        fitting = fitting or [n for n in arrays if arrays[n].ndim > 1 and _is_numeric(arrays[n])]
    if not chosen and not fitting:
        raise OsrankError(
            f"{path} holds no matrix, only {', '.join(list(arrays)[:20]) or 'Python objects'}; "
            "save the vectors as one matrix of numbers named 'embedding', with a row for each image"
        )
    if len(fitting) != 1:
        raise OsrankError(
            f"cannot tell which of {', '.join(list(arrays)[:20]) or 'nothing'} in {path} holds "
            "the vectors; name it with dataset.array=NAME, or save it alone as 'embedding'"
        )
    return fitting[0]


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "fiu"


def as_texts(column: np.ndarray) -> list[str]:
    if column.dtype.kind == "M":
        column = np.datetime_as_string(column, unit="s")
    return [_text(value) for value in column.reshape(-1).tolist()]


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float):  # whole numbers become floats in a column with a gap
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _read_numpy(path: Path) -> Mapping[str, np.ndarray]:
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"embedding": loaded}
    wanted = {name for names in LABEL_NAMES.values() for name in names} | set(VECTOR_NAMES)
    arrays = {}
    with loaded:
        for name in loaded:
            try:
                arrays[name] = loaded[name]
            except ValueError:  # Python objects, which matter only if the array is needed
                if column_name(name) in wanted:
                    raise
    return _by_name(arrays, path)


def _read_torch(path: Path) -> Mapping[str, np.ndarray]:
    """A tensor, a dict of a matrix and its labels, or a dict of a vector for each name."""
    import torch

    def plain(value: Any) -> np.ndarray:
        if not isinstance(value, torch.Tensor):
            return np.array(value, dtype=object)
        return (value.float() if value.is_floating_point() else value).detach().numpy()

    loaded = torch.load(path, map_location="cpu", weights_only=True)
    if not isinstance(loaded, dict):
        return {"embedding": plain(loaded)}
    return _by_name({str(name): plain(value) for name, value in loaded.items()}, path)


def _by_name(arrays: Mapping[str, np.ndarray], path: Path) -> Mapping[str, np.ndarray]:
    """A vector under each image's name becomes a matrix and its paths; any other file stays."""
    named = any(column_name(name) in VECTOR_NAMES for name in arrays)
    each = all(a.dtype.kind == "f" and a.squeeze().ndim == 1 for a in arrays.values())
    if named or not each or not arrays:
        return arrays
    if all(name.startswith("arr_") for name in arrays):
        return {"embedding": stacked(arrays, path)}
    return {"embedding": stacked(arrays, path), "path": np.array(list(arrays))}


def stacked(vectors: Mapping[str, np.ndarray], path: Path) -> np.ndarray:
    """One matrix of named vectors, each (D,) or (1, D)."""
    width = next((vector.shape[-1:] for vector in vectors.values()), ())
    for name, vector in vectors.items():
        if not width or vector.shape not in (width, (1, *width)):
            raise OsrankError(
                f"{path}: {name} has the shape {vector.shape}, where the first is {width}; "
                "save one vector for each image, all from one matcher"
            )
    return np.stack([vector.reshape(-1) for vector in vectors.values()])


_READERS: dict[str, Callable[[Path], Mapping[str, np.ndarray]]] = {
    ".npz": _read_numpy,
    ".npy": _read_numpy,
    ".pt": _read_torch,
    ".pth": _read_torch,
    **dict.fromkeys((".csv", ".tsv", *WORKBOOK_SUFFIXES), read_table_arrays),
    ".parquet": read_parquet_arrays,
}
VECTOR_SUFFIXES = frozenset(_READERS)
