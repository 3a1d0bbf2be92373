"""Probe conditions. Lengths are in pixels of the 224 x 224 crop."""

from typing import Annotated, Literal

from pydantic import Field

from osrank.core.settings import Choice

SIDE = 224  # of the square that conditions act on


class Original(Choice):
    """The face as photographed."""

    kind: Literal["original"] = "original"


class Blur(Choice):
    """Gaussian blur, cut off at four sigma."""

    kind: Literal["blur"] = "blur"
    sigma: float = Field(5.0, gt=0, le=50)


class Downsample(Choice):
    """Bicubic reduction to `size` x `size`, and bicubic enlargement back."""

    kind: Literal["downsample"] = "downsample"
    size: int = Field(28, ge=2, le=SIDE)
    antialias: bool = True


class Turbulence(Choice):
    """Atmospheric blur and warp."""

    kind: Literal["turbulence"] = "turbulence"
    d_over_r0: float = Field(1.5, ge=0, le=10)
    sampling: float = Field(3.5, ge=2, le=8)  # pixels per wavelength / aperture


class Jpeg(Choice):
    """JPEG compression."""

    kind: Literal["jpeg"] = "jpeg"
    quality: int = Field(10, ge=1, le=100)


class Motion(Choice):
    """A straight smear in a random direction."""

    kind: Literal["motion"] = "motion"
    length: int = Field(15, ge=2, le=SIDE // 2)


class Noise(Choice):
    """Gaussian noise, independent in each pixel and channel."""

    kind: Literal["noise"] = "noise"
    sigma: float = Field(40.0, gt=0, le=255)  # grey levels


class Captured(Choice):
    """Real photos that the dataset labels `name`, such as sunglasses. Pixels are left alone."""

    kind: Literal["captured"] = "captured"
    name: str = Field(min_length=1)


Condition = Annotated[
    Original | Blur | Downsample | Turbulence | Jpeg | Motion | Noise | Captured,
    Field(discriminator="kind"),
]

# Every condition that osrank can make from any photo, at its default strength.
SYNTHETIC: dict[str, Condition] = {
    condition.kind: condition
    for condition in (Original(), Blur(), Downsample(), Turbulence(), Jpeg(), Motion(), Noise())
}


def condition_named(name: str) -> Condition:
    """That condition at its default strength; an unknown name is one that was photographed."""
    return SYNTHETIC[name] if name in SYNTHETIC else Captured(name=name)


def has_default_strength(condition: Condition) -> bool:
    return isinstance(condition, Captured) or condition == SYNTHETIC[condition.kind]


def changes_pixels(condition: Condition) -> bool:
    return not isinstance(condition, Original | Captured)


def is_random(condition: Condition) -> bool:
    """Whether the outcome depends on the seed."""
    return isinstance(condition, Turbulence | Motion | Noise)


def strength(condition: Condition) -> str:
    """Its settings as text, such as `sigma=5`; empty if it has none."""
    values = condition.model_dump(exclude={"kind", "name"})
    return " ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={str(value).lower()}"
        for name, value in values.items()
    )
