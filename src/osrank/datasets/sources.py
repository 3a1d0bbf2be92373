"""Whatever a user hands to `enrol` or `identify`: photos, folders, a manifest or saved vectors."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.folders import read_folders
from osrank.datasets.labels import clean_paths, read_landmarks
from osrank.datasets.manifest import images_at, read_manifest
from osrank.datasets.photos import path_of, with_files_found
from osrank.datasets.saved import read_saved
from osrank.datasets.settings import Embeddings
from osrank.datasets.vector_files import VECTOR_SUFFIXES
from osrank.datasets.vector_tables import find_vector_header
from osrank.files.discovery import FileLocator, find_images, list_files
from osrank.files.images import FileImage
from osrank.files.names import as_key
from osrank.files.tables import find_header, read_table

_TABLES = (".csv", ".tsv", ".txt")
_NOBODY = "?"


def read_source(path: Path, subject: str | None = None) -> Dataset:
    """Faces to enrol. `subject` names all of them, whatever their folders or labels say."""
    name = as_key(subject.strip()) if subject is not None else None
    if name == "":
        raise OsrankError("the subject's name is empty; give one after --subject")
    if _holds_vectors(path):
        return read_saved(Embeddings(path=path), name)
    if name is not None:
        photos = read_probes(path)
        samples = [replace(s, key=_key_under(name, s, path), subject=name) for s in photos.samples]
        return replace(photos, samples=samples)
    if _is_table(path):
        return with_files_found(read_manifest(path, "manifest"))
    if path.is_file() or not any("/" in file for file in list_files(path)[0]):
        _photos(path)  # an empty folder gets its own message
        raise OsrankError(
            f"{path} does not say whose face it holds; add --subject NAME, "
            "or give a folder with a folder for each subject"
        )
    return read_folders(path, "folders")


def read_probes(path: Path) -> Dataset:
    """Faces to identify, without subjects. A photo's key is its path, starting from `path`."""
    if _holds_vectors(path):
        saved = read_saved(Embeddings(path=path), _NOBODY)
        in_file_order = sorted(saved.samples, key=lambda sample: sample.row)
        return replace(saved, samples=[replace(s, subject="") for s in in_file_order], notes=())
    return _listed_photos(path) if _is_table(path) else _photos(path)


def _photos(path: Path) -> Dataset:
    files, drops = find_images(path) if path.is_dir() else ([path], [])
    if not files:
        raise OsrankError(f"{path} holds no images or saved vectors; check the path")
    samples = [Sample(as_key(str(file)), "", FileImage(file.absolute())) for file in files]
    return Dataset("photos", samples, drops)


def _listed_photos(path: Path) -> Dataset:
    """A missing file stays a sample here, so that it is reported when it cannot be read."""
    table, locator = read_table(path, ["path"]), FileLocator()
    keys, points = clean_paths(table["path"]), read_landmarks(table)
    samples, drops = {}, []
    for row, (key, image) in enumerate(zip(keys, images_at(keys, path.parent), strict=True)):
        if not key or key in samples:
            drops.append(Drop("row", table.where(row), "listed twice" if key else "no path"))
        else:
            found = FileImage(locator.locate(str(image.path)) or image.path)
            samples[key] = Sample(key, "", found, landmarks=points[row])
    return Dataset("manifest", list(samples.values()), drops)


def _key_under(subject: str, sample: Sample, source: Path) -> str:
    """The key that the photo would have in a folder for each subject."""
    if _is_table(source):
        return sample.key
    start = (source if source.is_dir() else source.parent).absolute()
    return as_key(f"{subject}/{Path(path_of(sample)).relative_to(start)}")


def _holds_vectors(path: Path) -> bool:
    if not path.exists():
        raise OsrankError(f"{path} does not exist; check the path")
    if path.is_dir():
        photos, others = list_files(path)
        return not photos and _any_vectors([drop.name for drop in others])
    if _is_table(path):
        is_csv = path.suffix.lower() in VECTOR_SUFFIXES
        return is_csv and (find_vector_header(path) is not None or _is_bare_numbers(path))
    return path.suffix.lower() in VECTOR_SUFFIXES


def _any_vectors(names: Sequence[str]) -> bool:
    return any(name.lower().endswith((".npy", ".npz")) for name in names)


def _is_bare_numbers(path: Path) -> bool:
    return find_header(path, ["path"]) is None and find_header(path, ["subject"]) is None


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _TABLES
