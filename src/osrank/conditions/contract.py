"""What a condition is, and the conditions that are made of other things."""

from collections.abc import Callable
from typing import Any, Self

import cv2
import numpy as np
import yaml
from pydantic import ConfigDict, Field, model_validator

from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError
from osrank.core.options import BUILT_IN, Config, Options, flattened
from osrank.core.parts import TARGET, Adopted, Part, instantiate
from osrank.core.records import ORIGINAL

SIDE = 224  # of the square that conditions act on


class Condition(Part):
    """Subclass this and write `transform`, or name an albumentations transform as `_target_`."""

    config_group = "condition"

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        """A damaged copy of a (224, 224, 3) uint8 RGB crop. Several threads may call it at once.

        Before `detect` in a chain, it is given a photo of any shape at the crop's scale.
        """
        raise NotImplementedError(f"{type(self).__name__} must define transform(crop, random)")

    @property
    def is_random(self) -> bool:
        """Whether the outcome depends on the seed. If it does not, seeds share their vectors."""
        return True

    @property
    def changes_pixels(self) -> bool:
        return True

    @property
    def photographed(self) -> str:
        """The dataset's label of the photos that serve as probes."""
        return ORIGINAL

    @property
    def detects(self) -> bool:
        """Whether it damages the whole photo, in which the face must then be found again."""
        return False

    def apply(self, crop: Pixels, seed: int) -> Pixels:
        """The crop under this condition. The same seed gives the same pixels in any process."""
        return self.apply_at_any_size(full_size(crop), seed) if self.changes_pixels else crop

    def apply_at_any_size(self, pixels: Pixels, seed: int) -> Pixels:
        if not self.changes_pixels:
            return pixels
        image = np.asarray(self.transform(pixels.copy(), np.random.default_rng(seed)))
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise OsrankError(
                f"condition {self.label} gave {image.dtype} pixels of shape {image.shape}; "
                "it must give uint8 RGB of shape (height, width, 3)"
            )
        return image

    @property
    def strength(self) -> str:
        """Its settings as text, such as `sigma=5`; empty if it has none."""
        return " ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={str(value).lower()}"
            for key, value in flattened(self.settings()).items()
            if key.rpartition(".")[2] not in ("kind", "name", TARGET)
        )

    @property
    def has_default_strength(self) -> bool:
        """Saved and simulated vectors stand for a condition at its default strength alone."""
        fields = {
            name: field.default
            for name, field in type(self).model_fields.items()
            if not field.is_required()
        }
        defaults = self.defaults() | fields
        return all(v == defaults.get(k) for k, v in self if k not in ("kind", "name"))

    @classmethod
    def adopt(cls, target: Callable[..., Any], config: Config, key: str) -> "Condition":
        if not hasattr(target, "set_random_seed"):
            return super().adopt(target, config, key)
        instantiate((condition := Albumentation.around(target, config, key)).config)
        return condition


class Deterministic(Condition):
    """A condition that gives the same pixels for every seed."""

    @property
    def is_random(self) -> bool:
        return False


class Original(Deterministic):
    """The face as photographed."""

    kind: str = "original"

    @property
    def changes_pixels(self) -> bool:
        return False


class Captured(Original):
    """Real photos that the dataset labels `name`, such as sunglasses."""

    kind: str = "captured"
    name: str = Field(min_length=1)

    @property
    def photographed(self) -> str:
        return self.name


class Detect(Deterministic):
    """The place in a chain where the face is sought: the steps before it damage the whole photo."""

    kind: str = "detect"

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        raise OsrankError(
            "detect serves only for the probes of a run, after another condition, as in "
            "condition=blur+detect; leave it out here"
        )


class Albumentation(Adopted, Condition):
    """Any albumentations transform, or a `Compose` of them."""

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        transform = instantiate(self.config)  # it holds a random state, which threads cannot share
        transform.set_random_seed(int(random.integers(2**31)))
        image: Pixels = transform(image=crop)["image"]
        return image


class Chain(Condition):
    """Conditions one after another, each under its own name: `condition=[blur,jpeg]`."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    def part_class(cls, name: str) -> type[Part]:
        return Condition

    @model_validator(mode="after")
    def _holds_conditions(self) -> Self:
        if not all(isinstance(step, Condition) for step in self.steps):
            raise ValueError("a chain has no settings of its own; name a step, as in blur.sigma")
        if len({step.photographed for step in self.steps} - {ORIGINAL}) > 1:
            raise ValueError("a photo is taken under one condition only; leave the others out")
        return self

    @property
    def has_default_strength(self) -> bool:
        return all(step.has_default_strength for step in self.steps)

    @property
    def steps(self) -> list[Condition]:
        return list((self.model_extra or {}).values())

    @property
    def is_random(self) -> bool:
        return any(step.is_random for step in self.steps)

    @property
    def photographed(self) -> str:
        return min({step.photographed for step in self.steps} - {ORIGINAL}, default=ORIGINAL)

    @property
    def detects(self) -> bool:
        return any(isinstance(step, Detect) for step in self.steps)

    def around_detection(self) -> tuple[list[Condition], list[Condition]]:
        """The steps before `detect`, and those after it."""
        at = [isinstance(step, Detect) for step in self.steps].index(True)
        return self.steps[:at], self.steps[at + 1 :]

    def transform(self, crop: Pixels, random: np.random.Generator) -> Pixels:
        for step in self.steps:
            crop = step.apply(crop, int(random.integers(2**63)))
        return crop


def condition_named(name: str, options: Options = BUILT_IN) -> Condition:
    """An option as it is written, or with its first setting changed, as in `blur_3.5`."""
    kind, _, strength = name.rpartition("_")
    if options.find("condition", name) or not options.find("condition", kind):
        return Condition.restore({"kind": name}, options)
    config = options.read("condition", kind)
    first = next((key for key in config if key not in (TARGET, "kind")), "strength")
    return Condition.build(config | {"kind": kind, first: yaml.safe_load(strength)}, name)


def full_size(crop: Pixels) -> Pixels:
    """The crop at 224 pixels, so that a strength means the same for crops of any size."""
    if crop.shape[:2] == (SIDE, SIDE):
        return crop
    method = cv2.INTER_AREA if len(crop) > SIDE else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(crop, (SIDE, SIDE), interpolation=method), np.uint8)
