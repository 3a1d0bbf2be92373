"""Settings of the deciders."""

from typing import Literal

from pydantic import Field, ValidationError, field_validator

from osrank.core.settings import Rate, Settings
from osrank.degrade.settings import SYNTHETIC, Condition, changes_pixels
from osrank.models.settings import MlpSettings

DeciderName = Literal[
    "rank_mlp",
    "mean",
    "median",
    "max_score",
    "fusion",
    "caface",
    "max_score_tuned",
    "fusion_tuned",
    "caface_tuned",
    "nac_tuned",
    "cosine",
    "nac",
    "adapted",
]


class NacSettings(Settings):
    k: int = Field(16, ge=1)


class AdaptedSettings(Settings):
    # Each is a kind at its default strength (`blur`), or with a strength of its own (`blur_3.5`).
    conditions: tuple[str, ...] = ("blur", "downsample")

    def copies(self) -> dict[str, Condition]:
        """The conditions under which every enrolled image is embedded again, by name."""
        return {name: _copy_named(name) for name in self.conditions}

    @field_validator("conditions")
    @classmethod
    def _name_different_conditions(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len({_copy_named(name) for name in names}) < len(names):
            raise ValueError("a condition is listed twice; list each once")
        return names


def _copy_named(name: str) -> Condition:
    kinds = {kind: default for kind, default in SYNTHETIC.items() if changes_pixels(default)}
    kind, separator, strength = name.partition("_")
    if kind not in kinds:
        raise ValueError(f"unknown condition {name!r}; use {', '.join(kinds)}, or one like blur_3")
    if not separator:
        return kinds[kind]
    model = type(kinds[kind])
    setting = next(field for field in model.model_fields if field != "kind")
    try:
        return model.model_validate({setting: strength})
    except ValidationError as error:
        raise ValueError(f"the {setting} in {name!r}: {error.errors()[0]['msg']}") from None


class DeciderSettings(Settings):
    false_match_rate: Rate = 1e-4
    mlp: MlpSettings = Field(default_factory=MlpSettings)
    nac: NacSettings = Field(default_factory=NacSettings)
    adapted: AdaptedSettings = Field(default_factory=AdaptedSettings)
