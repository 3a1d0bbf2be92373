"""Saved embeddings as a dataset: the vectors, and who they belong to."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.parts import IN_CONF
from osrank.core.records import ORIGINAL, Dataset, Drop
from osrank.datasets.ijbc import read_meta
from osrank.datasets.labels import clean_paths, clean_subjects, labelled_dataset
from osrank.datasets.photos import NameIndex
from osrank.datasets.samples import relative_keys
from osrank.datasets.settings import DateOrder, Reader, SubjectRule
from osrank.datasets.subjects import is_subjects_own, subjects_from_paths
from osrank.datasets.vector_files import (
    LABEL_NAMES,
    UNNAMED,
    VectorFile,
    as_matrix,
    label_columns,
    read_vector_file,
    reading,
    stacked,
    with_flip,
)
from osrank.files.cells import plain_id
from osrank.files.discovery import IMAGE_SUFFIXES, is_litter, list_files, without_extension
from osrank.files.names import parent_name
from osrank.files.rows import likely_split, read_plain_rows
from osrank.files.tables import Table, find_headers, read_table, table_of

_EXTENSIONS = "|".join(re.escape(extension) for extension in sorted({*IMAGE_SUFFIXES, ".npy"}))
_PATH_AND_LABEL = re.compile(rf"(.*?(?:{_EXTENSIONS}))(?: (.*))?", re.IGNORECASE)


class Embeddings(Reader):
    kind: str = "embeddings"
    path: Path
    name: str | None = IN_CONF
    labels: Path | None = IN_CONF
    array: str | None = IN_CONF
    add_flipped: bool = IN_CONF
    subject_from: SubjectRule = IN_CONF
    date_order: DateOrder = IN_CONF

    def read(self, subject: str | None = None) -> Dataset:
        """Vectors stay as long as they were saved. `subject` replaces any labels of subjects."""
        files, drops = self._read_conditions()
        clean = files[ORIGINAL]
        if self.labels and self.labels.is_dir():
            dataset, rows = read_meta(self.labels, self.label)
            if rows != len(clean.vectors):
                raise OsrankError(
                    f"{self.path} has {len(clean.vectors):,} vectors but {self.labels} lists "
                    f"{rows:,} faces; save one vector for each, in that order"
                )
            keys = [f"row {row + 1}" for row in range(rows)]
        else:
            labels = with_label_file(clean.labels, self.labels, self.subject_from)
            keys, subjects = keys_and_subjects(labels, self.subject_from, subject)
            dataset = labelled_dataset(self.label, labels, keys, subjects, self.date_order)
        vectors, absent = {}, np.zeros(len(keys), bool)
        for condition, file in files.items():
            order = _same_rows(file, clean)
            vectors[condition] = file.vectors[order]
            absent |= file.absent[order]
            _require_usable(vectors[condition], file.absent[order], file.labels.path, keys)
        drops += [Drop("image", s.key, "no face found") for s in dataset.samples if absent[s.row]]
        return replace(
            dataset,
            samples=[sample for sample in dataset.samples if not absent[sample.row]],
            drops=[*dataset.drops, *drops],
            notes=[*dataset.notes, *clean.notes],
            vectors=vectors,
        )

    def _read_conditions(self) -> tuple[dict[str, VectorFile], list[Drop]]:
        path = self.path
        if not path.is_dir():
            return {ORIGINAL: read_vector_file(path, self.array, self.add_flipped)}, []
        archives = sorted(f for f in path.glob("*.[nN][pP][zZ]") if not is_litter(f.name))
        if not archives:
            file, drops = _read_file_per_image(path, self.add_flipped)
            return {ORIGINAL: file}, drops
        conditions = {archive.stem.lower(): archive for archive in archives}
        if ORIGINAL not in conditions:
            raise OsrankError(
                f"{path} has no {ORIGINAL}.npz; "
                "name each file after its condition, or give one file"
            )
        return {
            condition: read_vector_file(archive, self.array, self.add_flipped)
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


def with_label_file(own: Table, path: Path | None, rule: SubjectRule) -> Table:
    """A file's own labels, completed from `path` or else from a list of the same name."""
    own = _as_path_or_subject(own)
    if path is None and not {"key", "path", "subject"} & set(own.columns):
        beside = (own.path.with_suffix(suffix) for suffix in (".txt", ".csv", ".lst", ".xlsx"))
        path = next((file for file in beside if file != own.path and file.is_file()), None)
        if path is None and UNNAMED in own:
            return _as_path_or_subject(replace(own, columns={**own.columns, "name": own[UNNAMED]}))
    if path is None:
        return own
    given = _as_path_or_subject(read_label_list(path))
    names = _paths(own)
    if names is not None and _paths(given) is not None:
        return _joined(own, given, by_name=True)
    if _describes_subjects(given) and (names is not None or "subject" in own):
        subjects = own["subject"] if "subject" in own else subjects_in(names or [], rule)
        own = replace(own, columns={**own.columns, "subject": subjects})
        return _joined(own, given, by_name=False)
    if len(given) != len(own):
        raise OsrankError(
            f"{own.path} has {len(own):,} vectors but {path} has {len(given):,} rows; "
            "they are joined by position, so list each vector once, in the order saved"
        )
    return replace(given, columns={**own.columns, **given.columns})


def keys_and_subjects(
    labels: Table, rule: SubjectRule, subject: str | None
) -> tuple[list[str], list[str]]:
    """A column `key` is kept as it is; paths lose the folders that they all share."""
    names = _paths(labels)
    if subject is not None:
        subjects = [subject] * len(labels)
    elif "subject" in labels:
        subjects = clean_subjects(labels["subject"], names or [""] * len(labels))
    elif names is None:
        raise OsrankError(
            f"{labels.path} does not say whose vectors it holds; give a list with a line "
            f"'path subject' for each as dataset.labels=FILE, or save that list as "
            f"{labels.path.with_suffix('.txt')}"
        )
    else:
        subjects = subjects_in(names, rule)
    if names is None:
        return [f"{labels.path.stem}/{row + 1}" for row in range(len(labels))], subjects
    keys = names if "key" in labels else relative_keys(names, subjects)
    seen: dict[str, int] = {}
    for row, key in enumerate(keys):
        if key and seen.setdefault(key, row) != row:
            raise OsrankError(
                f"{labels.where(row)}: {key} is there already at {labels.unit} "
                f"{labels.lines[seen[key]]}; keep one vector for each image"
            )
    return keys, subjects


def read_label_list(path: Path) -> Table:
    """A table with a header, or lines of `path` or `path subject`."""
    for name in (n for ours in ("key", "path", "subject", "name") for n in LABEL_NAMES[ours]):
        if find_headers(path, [name], blanks=False):
            table = read_table(path, [name])
            named = label_columns(table.columns)
            return replace(table, columns={ours: table[theirs] for ours, theirs in named.items()})
    blanks = likely_split(path) == " "
    rows = [(line, _split(cells) if blanks else cells) for line, cells in read_plain_rows(path)]
    labelled = any(len(cells) > 1 for _, cells in rows)
    for line, cells in rows:
        if len(cells) != 1 + labelled:
            raise OsrankError(
                f"{path}, line {line} is not 'path{' subject' * labelled}' like the others; "
                "correct it, or give the columns the headings path and subject"
            )
    return table_of(path, ["path", "subject"] if labelled else ["name"], rows)


def _describes_subjects(table: Table) -> bool:
    """Whether a table has a row for each subject, to give their groups."""
    distinct = "subject" in table and len(set(table["subject"])) == len(table)
    return distinct and "group" in table and _paths(table) is None


def subjects_in(paths: list[str], rule: SubjectRule) -> list[str]:
    """One folder for all is a subject's own, unless the names in it start with their subjects."""
    keys = relative_keys(paths)
    flat = not any("/" in key for key in keys) and keys != paths
    if flat and (
        rule == "folder" or (rule == "auto" and is_subjects_own(parent_name(paths[0]), keys))
    ):
        return [parent_name(path) for path in paths]
    return subjects_from_paths(keys, rule)


def _split(words: list[str]) -> list[str]:
    """`Ann Lee/1.jpg Ann Lee` splits after the extension."""
    parts = _PATH_AND_LABEL.fullmatch(" ".join(words))
    return [part for part in parts.groups() if part] if parts else words


def _as_path_or_subject(labels: Table) -> Table:
    """`name`, `id` and `identity` hold paths in some tools' files and subjects in others'."""
    columns = dict(labels.columns)
    cells = columns.pop("name", None)
    if cells is None and "subject" not in columns and "key" not in columns:
        cells = columns.pop("path", None)
    if cells is not None:
        like_paths = any("/" in c or "\\" in c or without_extension(c) != c for c in cells)
        distinct = len(set(cells)) == len(cells)
        is_path = like_paths or (distinct and ("subject" in columns or "path" in labels))
        columns.setdefault("path" if is_path else "subject", cells)
    return replace(labels, columns=columns)


def _paths(labels: Table) -> list[str] | None:
    name = next((name for name in ("key", "path") if name in labels), None)
    return clean_paths(labels[name]) if name else None


def _joined(own: Table, given: Table, *, by_name: bool) -> Table:
    """Add the columns of a table that has a row for each image, or for each subject."""
    if by_name:
        ours, theirs = _paths(own) or [], _paths(given) or []
        index, has_folders = NameIndex(theirs), any("/" in name for name in theirs)
        rows = [index.find(name, with_folder=has_folders and "/" in name) for name in ours]
    else:
        subjects = {plain_id(subject): row for row, subject in enumerate(given["subject"])}
        rows = [subjects.get(plain_id(subject)) for subject in own["subject"]]
    if all(row is None for row in rows):
        raise OsrankError(f"{given.path} names nothing that is in {own.path}; check dataset.labels")
    columns = dict(own.columns)
    for name, column in given.columns.items():
        if name not in ("key", "path") and (by_name or name != "subject"):
            pairs = zip(rows, own.get(name), strict=True)
            columns[name] = [old if row is None else column[row] for row, old in pairs]
    return replace(own, columns=columns)
