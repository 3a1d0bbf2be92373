"""What a dataset's reader is, and the settings that several readers share."""

from abc import abstractmethod
from itertools import groupby
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from osrank.core.errors import OsrankError
from osrank.core.parts import Part, Settings
from osrank.core.records import Dataset, count_drops

DateOrder = Literal["auto", "dmy", "mdy", "ymd"]
SubjectRule = Literal["auto", "folder", "first_underscore", "last_underscore", "whole_name"]
Label = Literal["path", "subject", "group", "date", "order", "condition", "role"]
Point = Literal["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4", "x5", "y5"]


class Reader(Part):
    """Subclass this and write `read`."""

    config_group = "dataset"

    @abstractmethod
    def read(self) -> Dataset:
        """The samples, each subject's together and from oldest to latest. No image is opened."""


class Source(Settings):
    """A path for `enrol` or `identify`, with the `dataset.` settings that say how to read it."""

    path: Path
    root: Path | None = None
    columns: dict[Label | Point, str] = Field(default_factory=dict)
    labels: Path | None = None
    array: str | None = None
    add_flipped: bool = False
    subject_from: SubjectRule | None = None
    date_order: DateOrder = "auto"

    @field_validator("path", "root", "labels")
    @classmethod
    def _from_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    def __fspath__(self) -> str:
        return str(self.path)


def read_dataset(reader: Reader) -> Dataset:
    """Refuses a dataset that is empty, or that would be split wrongly."""
    dataset = reader.read()
    if not dataset.samples:
        dropped = ", ".join(f"{n:,} × {why}" for why, n in count_drops(dataset.drops).items())
        raise OsrankError(
            f"dataset {dataset.name} has no usable rows ({dropped or 'it lists none'}); "
            "give it a row for each image"
        )
    runs = [subject for subject, _ in groupby(sample.subject for sample in dataset.samples)]
    if len(set(runs)) < len(runs) or len({s.key for s in dataset.samples}) < len(dataset.samples):
        raise OsrankError(
            f"dataset {dataset.name} repeats a key, or lists a subject's samples apart; "
            "pass them through osrank.datasets.arrange in its reader"
        )
    return dataset
