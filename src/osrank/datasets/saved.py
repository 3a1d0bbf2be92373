"""Saved embeddings as a dataset: the vectors, and who they belong to."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL, Dataset, Drop
from osrank.datasets.ijbc import read_meta
from osrank.datasets.labels import labelled_dataset
from osrank.datasets.settings import Embeddings
from osrank.datasets.vector_files import (
    UNNAMED,
    VectorFile,
    as_matrix,
    read_vector_file,
    reading,
    stacked,
    with_flip,
)
from osrank.datasets.vector_labels import keys_and_subjects, with_label_file
from osrank.files.discovery import is_litter, list_files, without_extension
from osrank.files.tables import Table


def read_saved(settings: Embeddings, subject: str | None = None) -> Dataset:
    """Vectors stay as long as they were saved. `subject` stands in for any labels of subjects."""
    files, drops = _read_conditions(settings)
    clean = files[ORIGINAL]
    if settings.labels and settings.labels.is_dir():
        dataset, rows = read_meta(settings.labels, settings.label)
        if rows != len(clean.vectors):
            raise OsrankError(
                f"{settings.path} has {len(clean.vectors):,} vectors but {settings.labels} lists "
                f"{rows:,} faces; save one vector for each, in that order"
            )
        keys = [f"row {row + 1}" for row in range(rows)]
    else:
        labels = with_label_file(clean.labels, settings.labels, settings.subject_from)
        keys, subjects = keys_and_subjects(labels, settings.subject_from, subject)
        dataset = labelled_dataset(settings.label, labels, keys, subjects, settings.date_order)
    vectors, absent = {}, np.zeros(len(keys), bool)
    for condition, file in files.items():
        rows_there = _same_rows(file, clean)
        vectors[condition] = file.vectors[rows_there]
        absent |= file.absent[rows_there]
        _require_usable(vectors[condition], file.absent[rows_there], file.labels.path, keys)
    drops += [Drop("image", s.key, "no face found") for s in dataset.samples if absent[s.row]]
    return replace(
        dataset,
        samples=[sample for sample in dataset.samples if not absent[sample.row]],
        drops=[*dataset.drops, *drops],
        notes=[*dataset.notes, *clean.notes],
        vectors=vectors,
    )


def _read_conditions(settings: Embeddings) -> tuple[dict[str, VectorFile], list[Drop]]:
    path = settings.path
    if not path.is_dir():
        return {ORIGINAL: read_vector_file(path, settings.array, settings.add_flipped)}, []
    archives = sorted(f for f in path.glob("*.[nN][pP][zZ]") if not is_litter(f.name))
    if not archives:
        file, drops = _read_file_per_image(path, settings.add_flipped)
        return {ORIGINAL: file}, drops
    conditions = {archive.stem.lower(): archive for archive in archives}
    if ORIGINAL not in conditions:
        raise OsrankError(
            f"{path} has no {ORIGINAL}.npz; name each file after its condition, or give one file"
        )
    return {
        condition: read_vector_file(archive, settings.array, settings.add_flipped)
        for condition, archive in ({ORIGINAL: conditions[ORIGINAL]} | conditions).items()
    }, []


def _read_file_per_image(folder: Path, add_flipped: bool) -> tuple[VectorFile, list[Drop]]:
    names, drops = list_files(folder, {".npy"})
    if not names:
        raise OsrankError(
            f"{folder} holds no vectors; give one file, a folder of <condition>.npz, "
            "or a folder with a .npy for each image"
        )
    arrays = {}
    for name in sorted(names):
        with reading(folder / name):
            arrays[name] = np.asarray(np.load(f"{folder}/{name}", allow_pickle=False))
    matrix = as_matrix(stacked(arrays, folder), folder)
    vectors, notes = with_flip(matrix, None, add_flipped, folder)
    keys = [without_extension(name) for name in arrays]
    labels = Table(folder, {"key": keys}, range(1, len(keys) + 1), unit="file")
    return VectorFile(vectors, labels, np.zeros(len(keys), bool), notes), drops


def _same_rows(file: VectorFile, clean: VectorFile) -> slice | list[int]:
    """Where each of the clean file's images is in another condition's file."""
    name = next((n for n in ("key", "path", "name", "subject", UNNAMED) if n in clean.labels), "")
    ours, theirs = clean.labels.get(name), file.labels.get(name)
    if file.vectors.shape == clean.vectors.shape:
        if ours == theirs or name not in file.labels:
            return slice(None)
        rows = {key: row for row, key in enumerate(theirs)}
        if len(rows) == len(ours) and rows.keys() == set(ours):
            return [rows[key] for key in ours]
    raise OsrankError(
        f"{file.labels.path} and {clean.labels.path} differ in their images or their width; "
        "save the same images from one matcher under every condition"
    )


def _require_usable(vectors: Vectors, absent: np.ndarray, path: Path, keys: list[str]) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.einsum("nd,nd->n", vectors, vectors)
    for row in np.flatnonzero(~(np.isfinite(squares) & (squares > 0)) & ~absent)[:1]:
        fault = "NaN" if np.isnan(squares[row]) else "infinite" if squares[row] else "zero"
        raise OsrankError(
            f"{path}, row {row + 1} ({keys[row]}): the vector is {fault}; "
            "remove that row or embed its image again"
        )
