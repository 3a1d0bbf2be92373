"""Settings of the deciders."""

from typing import Literal

from pydantic import Field

from osrank.core.settings import Rate, Settings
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
    conditions: tuple[str, ...] = ("blur", "downsample")


class DeciderSettings(Settings):
    false_match_rate: Rate = 1e-4
    mlp: MlpSettings = Field(default_factory=MlpSettings)
    nac: NacSettings = Field(default_factory=NacSettings)
    adapted: AdaptedSettings = Field(default_factory=AdaptedSettings)
