"""Ties samples to the files on disk: the photos themselves, or another tool's crops and points."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.parts import IN_CONF
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.labels import POINTS, clean_paths, read_landmarks
from osrank.datasets.settings import Reader
from osrank.files.discovery import FileLocator, list_files, without_extension
from osrank.files.images import FileImage
from osrank.files.names import as_key, base_name
from osrank.files.tables import read_table_or_list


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


class NameIndex:
    """Finds a path by its ending, whatever its extension, letter case or first folders."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._endings: dict[str, int | None] = {}
        for index, path in enumerate(paths):
            for ending in _endings(path):
                self._endings[ending] = None if ending in self._endings else index

    def find(self, path: str, *, shortest: int = 1) -> int | None:
        """The one path that ends like this, in `shortest` parts or more."""
        endings = [e for e in _endings(path) if e.count("/") + 1 >= shortest]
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
        path, shortest = path_of(sample), 2 if "/" in sample.key else 1
        found = index.find(path, shortest=shortest)
        if found is None:
            found = index.find(f"{without_extension(path)}_0", shortest=shortest)
        return None if found is None else f"{root}/{names[found]}"

    return replace(relocated(dataset, crop, "no crop"), aligned=True)


def with_landmarks(dataset: Dataset, path: Path) -> Dataset:
    """Give samples the points in a table of a path and ten coordinates; a header is optional."""
    table = read_table_or_list(path, ["path", *POINTS])
    points, names = read_landmarks(table), clean_paths(table["path"])
    index, bare = NameIndex(names), all(name == base_name(name) for name in names)
    samples = []
    for sample in dataset.samples:
        row = index.find(path_of(sample), shortest=1 if bare or "/" not in sample.key else 2)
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
