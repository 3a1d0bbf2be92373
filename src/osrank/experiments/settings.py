"""Everything that a run can be told."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from osrank.align.settings import AlignSettings
from osrank.core.hardware import DeviceChoice
from osrank.core.settings import Settings
from osrank.datasets.settings import DatasetSettings
from osrank.deciders.settings import DeciderName, DeciderSettings
from osrank.degrade.settings import Condition, condition_named
from osrank.finetune.settings import FinetuneSettings
from osrank.matchers.settings import MatcherSettings
from osrank.protocols.settings import InOut, ProtocolSettings

_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class TrackingSettings(Settings):
    uri: str = Field("sqlite:///outputs/mlflow.db", pattern=r"^(sqlite:///|https?://).+")
    experiment: str = Field("osrank", min_length=1, max_length=250)


class RunSettings(DeciderSettings):
    dataset: DatasetSettings
    group: Annotated[str, AfterValidator(str.lower)] = "all"
    condition: Condition
    matcher: MatcherSettings
    align: AlignSettings
    protocol: ProtocolSettings
    finetune: FinetuneSettings
    decider: Annotated[tuple[DeciderName, ...], _ONE_OR_MANY] = ()  # none named: all that fit
    seed: int = Field(0, ge=0)
    device: DeviceChoice = "auto"
    out: Path | None = None
    tracking: TrackingSettings = Field(default_factory=TrackingSettings)

    @property
    def trained_on(self) -> "RunSettings | None":
        """The cell that gives the training searches, where that is another one."""
        protocol = self.protocol
        if not isinstance(protocol, InOut):
            return None
        condition, group = protocol.train_condition, protocol.train_group
        changes = {
            "condition": condition_named(condition) if condition else self.condition,
            "group": group or self.group,
            "protocol": protocol.model_copy(update={"train_condition": None, "train_group": None}),
        }
        return self.model_copy(update=changes) if condition or group else None
