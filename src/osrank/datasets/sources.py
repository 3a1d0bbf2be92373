"""Whatever a user hands to `enrol` or `identify`: photos, folders, a manifest or saved vectors."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.labels import read_landmarks
from osrank.datasets.photos import Manifest, path_of, read_folders
from osrank.datasets.saved import Embeddings
from osrank.datasets.settings import Reader, Source
from osrank.datasets.vector_files import PICKLE_SUFFIXES, VECTOR_SUFFIXES, pickle_refusal
from osrank.datasets.vector_tables import holds_vectors
from osrank.files.discovery import FileLocator, find_images, list_files
from osrank.files.images import FileImage, decode_image
from osrank.files.names import as_key, suffix
from osrank.files.rows import WORKBOOK_SUFFIXES

_TABLES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")
_NOBODY = "?"

_Reader = TypeVar("_Reader", bound=Reader)


def read_source(given: os.PathLike[str] | str, subject: str | None = None) -> Dataset:
    """Faces to enrol. `subject` names all of them, whatever their folders or labels say."""
    source = as_source(given)
    path, name = source.path, as_key(subject.strip()) if subject is not None else None
    if name == "":
        raise OsrankError("the subject's name is empty; give one after --subject")
    if _holds_vectors(path):
        return _reader(Embeddings, source).read(name)
    if name is not None:
        photos = read_probes(source)
        samples = [replace(s, key=_key_under(name, s, path), subject=name) for s in photos.samples]
        return replace(photos, samples=samples)
    if _is_table(path):
        return _reader(Manifest, source).read()
    if path.is_file():
        _require_photo(path)
        raise OsrankError(f"{path} does not say whose face it holds; add --subject NAME")
    if not source.subject_from and not any("/" in file for file in list_files(path)[0]):
        _photos(path)  # an empty folder gets its own message
        raise OsrankError(
            f"{path} has no folder for each subject; add --subject NAME if its photos all show "
            "one person, or dataset.subject_from=auto if they are named after their subjects"
        )
    return read_folders(path, "folders", source.subject_from or "folder")


def read_probes(given: os.PathLike[str] | str) -> Dataset:
    """Faces to identify, without subjects. A photo's key is its path, starting from `given`."""
    source = as_source(given)
    if _holds_vectors(source.path):
        saved = _reader(Embeddings, source).read(_NOBODY)
        in_file_order = sorted(saved.samples, key=lambda sample: sample.row)
        return replace(saved, samples=[replace(s, subject="") for s in in_file_order], notes=())
    return _listed_photos(source) if _is_table(source.path) else _photos(source.path)


def as_source(given: os.PathLike[str] | str) -> Source:
    return given if isinstance(given, Source) else Source(path=Path(given))


def _reader(kind: type[_Reader], source: Source) -> _Reader:
    """A reader with those of the source's settings that it takes."""
    return kind(**source.model_dump(include=set(kind.model_fields), exclude_none=True))


def _require_photo(path: Path) -> None:
    try:
        decode_image(FileImage(path).read())
    except UnusableImageError as error:
        raise OsrankError(
            f"cannot use {path} ({error.reason}); give photos, a folder of them, a manifest "
            f"({', '.join(_TABLES)}) or saved vectors (.npz, .npy, .pt, .parquet)"
        ) from error


def _photos(path: Path) -> Dataset:
    files, drops = find_images(path) if path.is_dir() else ([path], [])
    if not files:
        for drop in drops:
            if suffix(drop.name) in PICKLE_SUFFIXES:
                raise pickle_refusal(path / drop.name)
            if suffix(drop.name) in VECTOR_SUFFIXES:
                raise OsrankError(
                    f"{path} holds no images; to read a file in it, such as {path / drop.name}, "
                    "give that file instead"
                )
        raise OsrankError(f"{path} holds no images or saved vectors; check the path")
    samples = [Sample(as_key(str(file)), "", FileImage(file.absolute())) for file in files]
    return Dataset("photos", samples, drops)


def _listed_photos(source: Source) -> Dataset:
    """A missing file stays a sample here, so that it is reported when it cannot be read."""
    table, keys, images = _reader(Manifest, source).read_table()
    points, locator = read_landmarks(table), FileLocator()
    samples, drops = {}, []
    for row, (key, image) in enumerate(zip(keys, images, strict=True)):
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
        return not photos and any(suffix(drop.name) in (".npy", ".npz") for drop in others)
    if _is_table(path):
        return path.suffix.lower() in VECTOR_SUFFIXES and holds_vectors(path)
    if path.suffix.lower() in _ARCHIVES:
        raise OsrankError(f"{path} is an archive; unpack it, and give the folder")
    return path.suffix.lower() in (*VECTOR_SUFFIXES, *PICKLE_SUFFIXES)


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _TABLES
