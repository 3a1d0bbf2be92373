"""Photos in a folder for each subject, or named after their subjects."""

from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.assembly import BY_NAME, arrange
from osrank.datasets.labels import subjects_from_paths
from osrank.datasets.settings import SubjectRule
from osrank.files.discovery import list_files
from osrank.files.images import FileImage
from osrank.files.names import as_key


def read_folders(root: Path, name: str, subject_from: SubjectRule = "folder") -> Dataset:
    """Photos at any depth belong to the subject whose folder lies directly under `root`."""
    files, drops = list_files(root)
    if not files:
        raise OsrankError(f"{root} holds no images; give a folder with a folder for each subject")
    files.sort()  # of two names that differ only in Unicode form, always keep the same one
    keys, folder = [as_key(file) for file in files], root.absolute().as_posix()
    samples = []
    for file, key, subject in zip(
        files, keys, subjects_from_paths(keys, subject_from), strict=True
    ):
        if subject:
            samples.append(Sample(key, subject, FileImage(f"{folder}/{file}")))
        else:
            drops.append(Drop("file", key, "not in a subject's folder"))
    if not samples:
        raise OsrankError(
            f"{root} holds photos but no folder for each subject; move them into such folders, "
            "list them in a manifest, or set dataset.subject_from=first_underscore"
        )
    samples, repeats, _ = arrange(samples)
    return Dataset(name, samples, drops + repeats, [BY_NAME])
