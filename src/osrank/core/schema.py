"""The settings in config.yaml that belong to no part. Checking them imports no heavy library."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from osrank.core.hardware import DeviceChoice
from osrank.core.parts import IN_CONF, Configured, Rate, Settings

_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
OWN_TAGS = (
    "kind",
    "cell",
    "inputs",
    "simulated",
    "sweep",
    "sweep_id",
    "host",
    "process",
    "mlflow.runName",
)


class MlpSettings(Configured):
    config_key = "mlp"

    hidden: int = Field(default=IN_CONF, ge=2, le=4096)
    dropout: float = Field(default=IN_CONF, ge=0, lt=1)
    features: Literal["raw", "log"] = IN_CONF
    permute: bool = IN_CONF
    learning_rate: float = Field(default=IN_CONF, gt=0)
    batch_size: int = Field(default=IN_CONF, ge=1)
    epochs: int = Field(default=IN_CONF, ge=1)
    steps: int | None = Field(default=IN_CONF, ge=1)
    folds: int = Field(default=IN_CONF, ge=2, le=1000)
    subsamples: int = Field(default=IN_CONF, ge=1, le=1000)


class NacSettings(Configured):
    config_key = "nac"

    k: int = Field(default=IN_CONF, ge=1)


class AdaptedSettings(Configured):
    config_key = "adapted"

    conditions: Annotated[tuple[str, ...], _ONE_OR_MANY] = IN_CONF


class DeciderSettings(Configured):
    """What the deciders' config files may refer to, in a sweep and in a gallery alike."""

    false_match_rate: Rate = IN_CONF
    mlp: MlpSettings = IN_CONF
    nac: NacSettings = IN_CONF
    adapted: AdaptedSettings = IN_CONF


class TrackingSettings(Settings):
    uri: str = Field(pattern=r"^(sqlite:///|https?://).+")
    experiment: str = Field(min_length=1, max_length=250)
    tags: dict[str, Annotated[str, BeforeValidator(str)]]

    @field_validator("tags")
    @classmethod
    def _are_free(cls, tags: dict[str, str]) -> dict[str, str]:
        for name in tags:
            if name in OWN_TAGS:
                raise ValueError(f"osrank sets the tag {name} itself; choose another name")
            if not re.fullmatch(r"(?=.{1,250}$)\w[\w.\- ]*(/\w[\w.\- ]*)*", name):
                raise ValueError(f"{name} is no MLflow tag name; use letters, digits, _, - and .")
        return tags


class GeneralSettings(DeciderSettings):
    group: Annotated[str, AfterValidator(str.lower)] = IN_CONF
    seed: int = Field(default=IN_CONF, ge=0)
    device: DeviceChoice = IN_CONF
    as_gallery: bool = IN_CONF
    out: Path | None = IN_CONF
    objective: str | None = IN_CONF
    tracking: TrackingSettings | None = None  # None outside a sweep
