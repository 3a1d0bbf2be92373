"""Settings of the `dataset` config group."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from osrank.core.settings import Choice, Settings

DateOrder = Literal["auto", "dmy", "mdy", "ymd"]
SubjectRule = Literal["auto", "folder", "first_underscore", "last_underscore", "whole_name"]
Label = Literal["path", "subject", "group", "date", "order", "condition", "role"]
Point = Literal["x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4", "x5", "y5"]
GroupSizes = Annotated[dict[str, Annotated[int, Field(ge=1, le=2_000_000)]], Field(min_length=1)]


class Photos(Choice):
    """A set of image files, which another tool may have aligned or marked already."""

    crops: Path | None = None
    landmarks: Path | None = None


class Folders(Photos):
    kind: Literal["folders"] = "folders"
    root: Path
    name: str = "folders"
    subject_from: SubjectRule = "folder"


class ListedPhotos(Photos):
    """Photos that a manifest lists."""

    path: Path
    root: Path | None = None
    columns: dict[Label | Point, str | None] = Field(default=dict.fromkeys(get_args(Label)))
    date_order: DateOrder = "auto"


class Manifest(ListedPhotos):
    kind: Literal["manifest"] = "manifest"
    name: str = "manifest"


class Mfad(ListedPhotos):
    kind: Literal["mfad"] = "mfad"


class Morph(Photos):
    kind: Literal["morph"] = "morph"
    root: Path
    table: Path | None = None
    date_order: DateOrder = "auto"


class Casia(Photos):
    kind: Literal["casia"] = "casia"
    root: Path


class Ijbc(Choice):
    kind: Literal["ijbc"] = "ijbc"
    root: Path


class Lfw(Photos):
    kind: Literal["lfw"] = "lfw"
    root: Path | None = None
    url: str = "https://ndownloader.figshare.com/files/5976018"
    sha256: str = Field(
        default="055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
        pattern="^[0-9a-f]{64}$",
    )


class Embeddings(Choice):
    kind: Literal["embeddings"] = "embeddings"
    path: Path
    name: str = "embeddings"
    labels: Path | None = None
    array: str | None = None
    add_flipped: bool = False
    subject_from: SubjectRule = "auto"
    date_order: DateOrder = "auto"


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


class Simulation(Choice):
    """Vectors drawn at random; there are no faces behind them."""

    subjects: GroupSizes
    scale: float = Field(default=1.0, gt=0, le=1000)
    images: int = Field(default=5, ge=1, le=1000)
    dimension: int = Field(default=128, ge=16, le=4096)
    seed: int = Field(default=0, ge=0)


class Simulated(Simulation):
    kind: Literal["simulated"] = "simulated"
    subjects: GroupSizes = Field(default={"aam": 4500, "cm": 2000, "aaf": 1500, "cf": 1000})


class SimulatedMfad(Simulation):
    kind: Literal["simulated_mfad"] = "simulated_mfad"
    subjects: GroupSizes = Field(default={"cm": 500, "cf": 500})


DatasetSettings = Annotated[
    Folders | Manifest | Mfad | Morph | Casia | Ijbc | Lfw | Embeddings | Simulated | SimulatedMfad,
    Field(discriminator="kind"),
]
