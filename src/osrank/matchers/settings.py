"""The `matcher` config group."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from osrank.core.settings import Choice

_UPPER_CASE = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)

ChannelOrder = Annotated[Literal["RGB", "BGR"], _UPPER_CASE]
Depth = Literal[18, 34, 50, 100, 101]  # 100 and 101 are two names for one network
Name = Annotated[str, Field(min_length=1)]


class Saved(Choice):
    """Whatever made a dataset's saved vectors."""

    kind: Literal["saved"] = "saved"
    name: Name = "saved"


class Simulated(Choice):
    """How well the simulator's vectors tell subjects apart."""

    kind: Literal["simulated"] = "simulated"
    name: Name = "sim_good"
    quality: float = Field(0.7, gt=0, le=1)

    @field_validator("name")
    @classmethod
    def _says_simulated(cls, name: str) -> str:
        if not name.startswith("sim"):
            raise ValueError("must start with 'sim', so that nobody takes it for a real matcher")
        return name


class NetworkSettings(Choice):
    """What every matcher that embeds photos has."""

    name: Name | None = None
    weights: Path | None = None
    mirror: bool = False


class Onnx(NetworkSettings):
    """Any ONNX face model. Without `mean` and `std`, its graph decides the scaling."""

    kind: Literal["onnx"] = "onnx"
    weights: Path
    channel_order: ChannelOrder = "RGB"
    mean: float | None = None
    std: float | None = Field(None, gt=0)
    crop: Literal["template", "box"] = "template"
    training_set: Name | None = None


class Sface(NetworkSettings):
    kind: Literal["sface"] = "sface"


class TorchSettings(NetworkSettings):
    """What every matcher that runs in PyTorch has."""

    half: bool = False
    tuned: Path | None = None
    training_set: Name | None = None

    @property
    def label(self) -> str:
        """Such as `adaface`, `adaface_18` or `adaface+tuned`. The largest size has no suffix."""
        size = getattr(self, "size", None)
        sized = self.kind if size in (None, 100, 101, "L") else f"{self.kind}_{size}".lower()
        return (self.name or sized) + ("+tuned" if self.tuned else "")


class Facenet(TorchSettings):
    kind: Literal["facenet"] = "facenet"
    input_size: int = Field(160, ge=75, le=512)  # below 75 its last feature map is empty


class IrSettings(TorchSettings):
    """Networks with releases of several depths, and in either channel order."""

    size: Depth | None = None
    channel_order: ChannelOrder | None = None


class Arcface(IrSettings):
    kind: Literal["arcface"] = "arcface"


class Adaface(IrSettings):
    kind: Literal["adaface"] = "adaface"


class Transface(TorchSettings):
    kind: Literal["transface"] = "transface"
    size: Annotated[Literal["S", "B", "L"], _UPPER_CASE] | None = None


class Resnet50(TorchSettings):
    kind: Literal["resnet50"] = "resnet50"


class Vgg19(TorchSettings):
    kind: Literal["vgg19"] = "vgg19"


class Mobilefacenet(TorchSettings):
    kind: Literal["mobilefacenet"] = "mobilefacenet"


class Caface(TorchSettings):
    kind: Literal["caface"] = "caface"


MatcherSettings = Annotated[
    Saved
    | Simulated
    | Onnx
    | Sface
    | Facenet
    | Arcface
    | Adaface
    | Transface
    | Resnet50
    | Vgg19
    | Mobilefacenet
    | Caface,
    Field(discriminator="kind"),
]
