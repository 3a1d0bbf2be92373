"""Settings of the rank MLP, of fine-tuning, and of the Trainer that runs both."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from osrank.core.settings import Choice, Settings


class TrainerSettings(Settings):
    """The `trainer` and `callbacks` config groups, as `_target_` configs."""

    trainer: dict[str, Any] = Field(default_factory=dict)
    callbacks: dict[str, Any] = Field(default_factory=dict)


class MlpSettings(Settings):
    """The rank classifier of Bhatta et al."""

    hidden: int = Field(16, ge=2, le=4096)
    dropout: float = Field(0.1, ge=0, lt=1)
    features: Literal["raw", "log"] = "raw"
    permute: bool = True
    learning_rate: float = Field(1e-3, gt=0)
    batch_size: int = Field(32, ge=1)
    epochs: int = Field(20, ge=1)
    folds: int = Field(10, ge=2, le=1000)
    subsamples: int = Field(16, ge=1, le=1000)


class NoTuning(Choice):
    """The matcher as it was released."""

    kind: Literal["none"] = "none"


class Tuning(Choice):
    """What every choice of layers has."""

    init: Literal["imprint", "random", "linear_probe"] = "imprint"
    imprint_from: Literal["unit", "raw"] = "unit"
    probe_epochs: int = Field(1000, ge=1)
    loss: Literal["cosface", "arcface", "softmax"] = "cosface"
    scale: float = Field(32.0, gt=0, le=1000)
    margin: float = Field(0.4, ge=0, le=1)
    epochs: int = Field(20, ge=1, le=10_000)
    batch_size: int = Field(128, ge=1)
    micro_batch: int | None = Field(None, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(1e-3, ge=0)
    statistics: Literal["frozen", "batch"] = "frozen"
    min_crop_area: float = Field(0.7, gt=0, le=1)
    degraded: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _statistics_need_a_batch(self) -> Self:
        if self.statistics == "batch" and (self.micro_batch or self.batch_size < 2):
            raise ValueError(
                "statistics=batch needs whole batches of two images or more; "
                "set micro_batch=null and batch_size above 1, or statistics=frozen"
            )
        return self


class Full(Tuning):
    """Every weight."""

    kind: Literal["full"] = "full"
    learning_rate: float = Field(1e-4, gt=0)


class Partial(Tuning):
    """The last block of convolutions."""

    kind: Literal["partial"] = "partial"


class Adapter(Tuning):
    """A new 1 x 1 convolution beside each 3 x 3 one."""

    kind: Literal["adapter"] = "adapter"
    learning_rate: float = Field(1e-4, gt=0)


class BatchNorm(Tuning):
    """The gains and biases of BatchNorm layers."""

    kind: Literal["bn"] = "bn"
    head_bn: bool = False


LayerTuning = Full | Partial | Adapter | BatchNorm
FinetuneSettings = Annotated[NoTuning | LayerTuning, Field(discriminator="kind")]
