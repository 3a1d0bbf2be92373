"""Base classes of typed settings."""

from functools import cache
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from osrank.core.options import Config, Options

Rate = Annotated[float, Field(gt=0, lt=1)]
IN_CONF: Any = ...  # stands for a default that is written in conf/, and nowhere else


class Settings(BaseModel):
    """Checked when built, and unchangeable afterwards."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class Configured(Settings):
    """Settings that take their defaults from `conf/`, so that Python callers get the same."""

    config_key: ClassVar[str] = ""  # where they stand in config.yaml; empty for its top

    @classmethod
    def defaults(cls) -> Config:
        listed = Options().read("", "config")
        listed = listed[cls.config_key] if cls.config_key else listed
        return {key: value for key, value in listed.items() if key in cls.model_fields}

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, values: Any) -> Any:
        return _defaults_of(cls) | values if isinstance(values, dict) else values


@cache
def _defaults_of(settings: type[Configured]) -> Config:
    return settings.defaults()


class Choice(Settings):
    """One option of a config group. Subclasses narrow `kind` to a literal."""

    kind: str

    @property
    def label(self) -> str:
        """What results call this option: its `name` setting if it has one, else its kind."""
        return getattr(self, "name", None) or self.kind
