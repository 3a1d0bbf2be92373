"""The `finetune` config group, and the settings of the Trainer."""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from osrank.core.errors import OsrankError
from osrank.core.hashing import derive_seed
from osrank.core.options import BUILT_IN, Config
from osrank.core.parts import IN_CONF, Part, Settings, check_arguments
from osrank.matchers.contract import Layers

MAX_IMAGES = 20_000  # tuned on: 3 GB of crops


class TrainerSettings(Settings):
    """The `trainer` and `callbacks` config groups, as `_target_` configs."""

    trainer: dict[str, Any] = Field(default_factory=lambda: BUILT_IN.read("trainer", "default"))
    callbacks: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def build(cls, config: Config) -> Self:
        """From a composed config. A mistyped argument is refused before any embedding."""
        settings = cls(trainer=config["trainer"], callbacks=config["callbacks"])
        if settings.trainer.keys() != cls().trainer.keys():  # which spares importing Lightning
            check_arguments(settings.trainer, "trainer")
        for name, callback in settings.callbacks.items():
            check_arguments(callback, f"callbacks.{name}")
        return settings


class Finetuning(Part):
    """Which of the matcher's layers learn from the gallery, and how."""

    config_group = "finetune"
    layers: ClassVar[Layers | None] = None


class NoTuning(Finetuning):
    """The matcher as it was released."""

    kind: str = "none"


class Tuning(Finetuning):
    """What every choice of layers has."""

    common = "finetune"
    layers: ClassVar[Layers]

    init: Literal["imprint", "random", "linear_probe"] = IN_CONF
    imprint_from: Literal["unit", "raw"] = IN_CONF
    probe_epochs: int = Field(default=IN_CONF, ge=1)
    loss: Literal["cosface", "arcface", "softmax"] = IN_CONF
    scale: float = Field(default=IN_CONF, gt=0, le=1000)
    margin: float = Field(default=IN_CONF, ge=0, le=1)
    epochs: int = Field(default=IN_CONF, ge=1, le=10_000)
    batch_size: int = Field(default=IN_CONF, ge=1)
    micro_batch: int | None = Field(default=IN_CONF, ge=1)
    learning_rate: float = Field(default=IN_CONF, gt=0)
    weight_decay: float = Field(default=IN_CONF, ge=0)
    statistics: Literal["frozen", "batch"] = IN_CONF
    min_crop_area: float = Field(default=IN_CONF, gt=0, le=1)
    degraded: tuple[str, ...] = IN_CONF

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

    layers = "full"
    kind: str = "full"


class Partial(Tuning):
    """The last block of convolutions."""

    layers = "partial"
    kind: str = "partial"


class Adapter(Tuning):
    """A new 1 x 1 convolution beside each 3 x 3 one."""

    layers = "adapter"
    kind: str = "adapter"


class BatchNorm(Tuning):
    """The gains and biases of BatchNorm layers."""

    layers = "bn"
    kind: str = "bn"
    head_bn: bool = IN_CONF


class Distil(Finetuning):
    """A student for damaged faces, beside the matcher. It needs no labels."""

    layers: ClassVar[Layers] = "distil"
    kind: str = "distil"

    photos: Path | None = IN_CONF
    degraded: tuple[str, ...] = Field(default=IN_CONF, min_length=1)
    hold_out: float = Field(default=IN_CONF, ge=0, lt=1)
    mixed: float = Field(default=IN_CONF, ge=0, le=1)
    max_weights: int = Field(default=IN_CONF, ge=1)
    epochs: int = Field(default=IN_CONF, ge=1, le=10_000)
    epoch_images: int = Field(default=IN_CONF, ge=4, le=1_000_000)
    batch_size: int = Field(default=IN_CONF, ge=1)
    learning_rate: float = Field(default=IN_CONF, gt=0)
    bfloat16: bool = IN_CONF


def learning(settings: Finetuning) -> Tuning | Distil:
    """The same settings, unless they train nothing."""
    if not isinstance(settings, Tuning | Distil):
        raise OsrankError(
            "finetune=none tunes nothing; choose distil, bn, partial, adapter or full"
        )
    return settings


def subjects_to_tune_on(sizes: Mapping[str, int], hold_out: float, seed: int) -> list[str]:
    """Of subjects with these numbers of images. A smaller choice starts every larger one."""
    order = sorted(sizes, key=lambda name: derive_seed(seed, "hold out", name))
    fitting = sum(total <= MAX_IMAGES for total in accumulate(sizes[name] for name in order))
    return order[: min(int(round(len(order) * (1 - hold_out), 6)), fitting)]
