"""Photos that a table lists. `photos.with_files_found` then checks that they exist."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from osrank.core.records import Dataset
from osrank.datasets.assembly import relative_keys
from osrank.datasets.labels import clean_paths, clean_subjects, labelled_dataset
from osrank.files.images import FileImage
from osrank.files.tables import no_rows, read_table


def read_manifest(
    path: Path,
    name: str,
    root: Path | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: str = "auto",
) -> Dataset:
    table = read_table(path, ["path", "subject"], columns)
    if not len(table):
        raise no_rows(path)
    paths = clean_paths(table["path"])
    subjects = clean_subjects(table["subject"], paths)
    keys = relative_keys(paths, subjects)
    images = images_at(paths, root or path.parent)
    return labelled_dataset(name, table, keys, subjects, date_order, images)


def images_at(paths: Sequence[str], root: Path) -> list[FileImage]:
    """The files at these paths, which start from `root` unless they are absolute."""
    folder = root.absolute().as_posix()
    return [FileImage(path if _is_absolute(path) else f"{folder}/{path}") for path in paths]


def _is_absolute(path: str) -> bool:
    return posixpath.isabs(path) or (path[1:2] == ":" and PureWindowsPath(path).is_absolute())
