"""Photos on disk: in folders, listed in a table, or cropped and marked by another tool."""

import posixpath
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from osrank.core.errors import OsrankError
from osrank.core.parts import IN_CONF
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.labels import (
    POINTS,
    clean_paths,
    clean_subjects,
    labelled_dataset,
    loose,
    read_landmarks,
)
from osrank.datasets.samples import BY_NAME, arrange, group_name, relative_keys
from osrank.datasets.settings import DateOrder, Label, Point, Reader, SubjectRule
from osrank.datasets.subjects import goes_by_folder, require_subject_folders, subjects_from_paths
from osrank.files.cells import is_missing
from osrank.files.discovery import FileLocator, list_files, without_extension
from osrank.files.images import FileImage
from osrank.files.names import as_key
from osrank.files.tables import Table, no_rows, read_table, read_table_or_list


class Photos(Reader):
    """A set of image files, which another tool may have aligned or marked already."""

    common = "photos"

    crops: Path | None = IN_CONF
    landmarks: Path | None = IN_CONF

    def read(self) -> Dataset:
        dataset = self.listed()
        if self.landmarks:
            dataset = with_landmarks(dataset, self.landmarks)
        return with_crops(dataset, self.crops) if self.crops else self.found(dataset)

    @abstractmethod
    def listed(self) -> Dataset:
        """The samples that its folders or its table name."""

    def found(self, dataset: Dataset) -> Dataset:
        """Those of them whose photos exist."""
        return dataset


class Folders(Photos):
    """Photos in a folder for each subject, or named after their subjects."""

    kind: str = "folders"
    root: Path
    name: str | None = IN_CONF
    subject_from: SubjectRule = IN_CONF
    groups: Path | None = IN_CONF

    def listed(self) -> Dataset:
        return with_groups(read_folders(self.root, self.label, self.subject_from), self.groups)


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
    """Photos that a table lists, with their subjects."""

    kind: str = "manifest"
    path: Path
    name: str | None = IN_CONF
    root: Path | None = IN_CONF
    columns: dict[Label | Point, str | None] = IN_CONF
    date_order: DateOrder = IN_CONF

    def listed(self) -> Dataset:
        table, paths, images = self.read_table("subject")
        subjects = clean_subjects(table["subject"], paths)
        keys = relative_keys(paths, subjects)
        return labelled_dataset(self.label, table, keys, subjects, self.date_order, images)

    def found(self, dataset: Dataset) -> Dataset:
        return with_files_found(dataset)

    def read_table(self, *required: str) -> tuple[Table, list[str], list[FileImage]]:
        """The table, each row's path, and the file there. `required` are columns beside `path`."""
        columns = {str(ours): theirs for ours, theirs in self.columns.items() if theirs}
        table = read_table(self.path, ["path", *required], columns)
        if not len(table):
            raise no_rows(self.path)
        paths = clean_paths(table["path"])
        return table, paths, images_at(paths, self.root or self.path.parent)


def images_at(paths: Sequence[str], root: Path) -> list[FileImage]:
    """The files at these paths, which start from `root` unless they are absolute."""
    folder = root.absolute().as_posix()
    return [FileImage(path if _is_absolute(path) else f"{folder}/{path}") for path in paths]


def _is_absolute(path: str) -> bool:
    return posixpath.isabs(path) or (path[1:2] == ":" and PureWindowsPath(path).is_absolute())


class NameIndex:
    """Finds a path by its ending, whatever its extension, letter case or first folders."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._endings: dict[str, int | None] = {}
        for index, path in enumerate(paths):
            for ending in _endings(path):
                self._endings[ending] = None if ending in self._endings else index

    def find(self, path: str, *, with_folder: bool = False) -> int | None:
        """The one path that ends like this; `with_folder`, in more than its file's name."""
        endings = [ending for ending in _endings(path) if "/" in ending or not with_folder]
        return next((self._endings[e] for e in endings if e in self._endings), None)


def _endings(path: str) -> list[str]:
    parts = without_extension(as_key(path)).casefold().split("/")[-4:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def path_of(sample: Sample) -> str:
    """Where a sample's photo is said to be."""
    return str(sample.image.path) if isinstance(sample.image, FileImage) else sample.key


def with_files_found(dataset: Dataset) -> Dataset:
    """Drop the samples whose file is missing; mend the case and Unicode form of the others."""
    locator = FileLocator()
    return relocated(dataset, lambda sample: locator.locate(path_of(sample)), "file not found")


def with_crops(dataset: Dataset, folder: Path) -> Dataset:
    """Use img2pose's `<folder>/<the photo's folder>/<its name>` in place of each photo.

    Of several faces, it numbers the most central `_0`.
    """
    names, _ = list_files(folder)
    index, root = NameIndex(names), folder.absolute().as_posix()

    def crop(sample: Sample) -> str | None:
        path, with_folder = path_of(sample), "/" in sample.key
        found = index.find(path, with_folder=with_folder)
        if found is None:
            found = index.find(f"{without_extension(path)}_0", with_folder=with_folder)
        return None if found is None else f"{root}/{names[found]}"

    return replace(relocated(dataset, crop, "no crop"), aligned=True)


def with_groups(dataset: Dataset, path: Path | None) -> Dataset:
    """Give subjects the groups in a table of `subject` and `group`."""
    if path is None:
        return dataset
    table = read_table(path, ["subject", "group"])
    group_of: dict[str, str] = {}
    for row, (subject, cell) in enumerate(zip(table["subject"], table["group"], strict=True)):
        group = group_name(cell)
        if subject and not is_missing(cell) and group_of.setdefault(loose(subject), group) != group:
            raise OsrankError(f"{table.where(row)}: {subject!r} has two groups; keep one")
    groups = {name: group_of.get(loose(name), "") for name in {s.subject for s in dataset.samples}}
    if not any(groups.values()):
        raise OsrankError(
            f"{path} names none of the subjects, such as {min(groups)!r}; check dataset.groups"
        )
    lacking = sum(not group for group in groups.values())
    notes = [f"Subjects to whom the table gives no group: {lacking}."] if lacking else []
    samples = [replace(sample, group=groups[sample.subject]) for sample in dataset.samples]
    return replace(dataset, samples=samples, notes=[*dataset.notes, *notes])


def with_landmarks(dataset: Dataset, path: Path) -> Dataset:
    """Give samples the points in a table of a path and ten coordinates; a header is optional."""
    table = read_table_or_list(path, ["path", *POINTS])
    points, names = read_landmarks(table), clean_paths(table["path"])
    index, has_folders = NameIndex(names), any("/" in name for name in names)
    samples = []
    for sample in dataset.samples:
        row = index.find(path_of(sample), with_folder=has_folders and "/" in sample.key)
        samples.append(replace(sample, landmarks=None if row is None else points[row]))
    lacking = sum(sample.landmarks is None for sample in samples)
    if samples and lacking == len(samples):
        raise OsrankError(
            f"{path} has landmarks for none of the photos, such as {samples[0].key}; "
            "check its first column"
        )
    notes = [f"Images that the landmark table lacks: {lacking}."] if lacking else []
    return replace(dataset, samples=samples, notes=[*dataset.notes, *notes])


def relocated(dataset: Dataset, locate: Callable[[Sample], str | None], reason: str) -> Dataset:
    """Move each sample to the file that `locate` finds, or drop it for this reason."""
    samples, drops = [], list(dataset.drops)
    for sample in dataset.samples:
        found = locate(sample)
        if found is None:
            drops.append(Drop("image", sample.key, reason))
        else:
            same = found == path_of(sample)
            samples.append(sample if same else replace(sample, image=FileImage(found)))
    if dataset.samples and not samples:
        raise OsrankError(
            f"{reason} for any of the {len(dataset.samples):,} images, such as "
            f"{path_of(dataset.samples[0])}; check the paths and the folder that they start from"
        )
    return replace(dataset, samples=samples, drops=drops)
