"""Base classes of the typed settings that each package keeps in its `settings.py`."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Rate = Annotated[float, Field(gt=0, lt=1)]


class Settings(BaseModel):
    """Checked when built, and unchangeable afterwards."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class Choice(Settings):
    """One option of a config group. Subclasses narrow `kind` to a literal."""

    kind: str

    @property
    def label(self) -> str:
        """What results call this option: its `name` setting if it has one, else its kind."""
        return getattr(self, "name", None) or self.kind
