"""Settings of paper 1's classifier."""

from typing import Literal

from pydantic import Field

from osrank.core.settings import Settings


class MlpSettings(Settings):
    hidden: int = Field(16, ge=2, le=4096)
    dropout: float = Field(0.1, ge=0, lt=1)
    features: Literal["raw", "log"] = "raw"
    permute: bool = True
    learning_rate: float = Field(1e-3, gt=0)
    batch_size: int = Field(32, ge=1)
    epochs: int = Field(20, ge=1)
    folds: int = Field(10, ge=2, le=1000)
    subsamples: int = Field(16, ge=1, le=1000)
