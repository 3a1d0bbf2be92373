"""Settings of the evaluation protocols."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from osrank.core.settings import Choice, Rate


class _Protocol(Choice):
    fpir: Rate = 0.01

    @property
    def is_given(self) -> bool:
        """Whether lists say who is enrolled and searched for. They are followed to the letter."""
        return False


class Enrolling(_Protocol):
    """What the protocols that draw their own gallery share."""

    enrolled: int = Field(4, ge=1)
    min_images: int | None = Field(None, ge=2)
    uneven: bool = False

    @property
    def images_needed(self) -> int:
        """The images that a subject must have to be enrolled."""
        return max(self.enrolled + 1, self.min_images or 0)


class InOut(Enrolling):
    kind: Literal["inout"] = "inout"
    test_share: Rate = 0.2
    split: Literal["subject", "row"] = "subject"
    subject_share: float = Field(1, gt=0, le=1)
    train_condition: str | None = None
    train_group: str | None = None


class OpenSet(Enrolling):
    kind: Literal["openset"] = "openset"
    known_share: float = Field(0.5, gt=0, le=1)
    roles: Path | None = None

    @property
    def is_given(self) -> bool:
        return self.roles is not None


class FewShot(Enrolling):
    kind: Literal["fewshot"] = "fewshot"
    enrolled: int = Field(3, ge=1)
    min_images: int | None = Field(11, ge=2)
    known_share: Rate = 0.5
    max_probes: int | None = Field(None, ge=1)


class Ijbc(_Protocol):
    kind: Literal["ijbc"] = "ijbc"

    @property
    def is_given(self) -> bool:
        return True

    @property
    def images_needed(self) -> int:
        return 1


ProtocolSettings = Annotated[InOut | OpenSet | FewShot | Ijbc, Field(discriminator="kind")]
