"""A user's own photos: in a folder for each subject, named after them, or listed in a table."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from osrank.core.errors import OsrankError
from osrank.core.parts import IN_CONF
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.labels import clean_paths, clean_subjects, labelled_dataset
from osrank.datasets.photos import Photos, with_files_found
from osrank.datasets.samples import BY_NAME, arrange, relative_keys
from osrank.datasets.settings import DateOrder, Label, Point, SubjectRule
from osrank.datasets.subjects import goes_by_folder, require_subject_folders, subjects_from_paths
from osrank.files.discovery import list_files
from osrank.files.images import FileImage
from osrank.files.names import as_key
from osrank.files.tables import no_rows, read_table


class Folders(Photos):
    kind: str = "folders"
    root: Path
    name: str | None = IN_CONF
    subject_from: SubjectRule = IN_CONF

    def listed(self) -> Dataset:
        return read_folders(self.root, self.label, self.subject_from)


def read_folders(root: Path, name: str, subject_from: SubjectRule | None = None) -> Dataset:
    """Photos at any depth belong to the subject whose folder lies directly under `root`.

    `subject_from` is None for a dataset that has no such setting.
    """
    files, drops = list_files(root)
    if not files:
        raise OsrankError(f"{root} holds no images; give a folder with a folder for each subject")
    files.sort()  # of two names that differ only in Unicode form, always keep the same one
    keys, folder = [as_key(file) for file in files], root.absolute().as_posix()
    samples, rule = [], subject_from or "folder"
    if goes_by_folder(keys, rule):
        require_subject_folders(root, keys)
    for file, key, subject in zip(files, keys, subjects_from_paths(keys, rule), strict=True):
        if subject:
            samples.append(Sample(key, subject, FileImage(f"{folder}/{file}")))
        else:
            drops.append(Drop("file", key, "not in a subject's folder"))
    if not samples:
        raise OsrankError(
            f"{root} holds photos but no folder for each subject; move them into such folders"
            + (", or set dataset.subject_from=auto to go by their names" if subject_from else "")
        )
    samples, repeats, _ = arrange(samples)
    return Dataset(name, samples, drops + repeats, [BY_NAME])


class Manifest(Photos):
    kind: str = "manifest"
    path: Path
    name: str | None = IN_CONF
    root: Path | None = IN_CONF
    columns: dict[Label | Point, str | None] = IN_CONF
    date_order: DateOrder = IN_CONF

    def listed(self) -> Dataset:
        columns = {str(ours): theirs for ours, theirs in self.columns.items() if theirs}
        return read_manifest(self.path, self.label, self.root, columns, self.date_order)

    def found(self, dataset: Dataset) -> Dataset:
        return with_files_found(dataset)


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
