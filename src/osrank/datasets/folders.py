"""Photos in a folder for each subject, or named after their subjects."""

from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.assembly import BY_NAME, arrange
from osrank.datasets.settings import SubjectRule
from osrank.datasets.subjects import goes_by_folder, require_subject_folders, subjects_from_paths
from osrank.files.discovery import list_files
from osrank.files.images import FileImage
from osrank.files.names import as_key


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
