"""How a photo becomes a face crop."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from osrank.core.settings import Choice, Rate


class Detecting(Choice):
    """What the options that run YuNet share."""

    weights: Path | None = None  # None fetches it from the hub
    threshold: Rate = 0.6
    max_side: int = Field(640, ge=64, le=4096)  # larger photos are shrunk for detection


class Yunet(Detecting):
    """Detect five landmarks, and warp them to the ArcFace template."""

    kind: Literal["yunet"] = "yunet"


class Box(Detecting):
    """Cut out the detector's box, turning it only for a face that is far from upright."""

    kind: Literal["box"] = "box"
    margin: float = Field(0.1, ge=0, le=1)  # added on every side, as a share of the box


class Landmarks(Choice):
    """Warp the dataset's own five landmarks to the ArcFace template."""

    kind: Literal["landmarks"] = "landmarks"


class NoAlign(Choice):
    """The images are ready crops."""

    kind: Literal["none"] = "none"


AlignSettings = Annotated[Yunet | Box | Landmarks | NoAlign, Field(discriminator="kind")]
