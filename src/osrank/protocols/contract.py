"""What a protocol is."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, ValidationError, field_validator

from osrank.core.errors import OsrankError
from osrank.core.hashing import derive_seed
from osrank.core.parts import IN_CONF, Part, Rate, plain
from osrank.core.records import Sample
from osrank.protocols.trial import (
    Listed,
    Population,
    Split,
    Trial,
    choose_subjects,
    lowest,
    require_subjects,
)


class Protocol(Part):
    """Subclass this and write `draw`."""

    config_group = common = "protocol"
    title: ClassVar[str] = ""  # for the report; its name if this is empty
    # Whether some searches are for training. Otherwise thresholds come from the gallery alone.
    labelled: ClassVar[bool] = False
    headline: ClassVar[Literal["accuracy", "fnir", "dir"]] = "fnir"  # what leads the report
    measures_geometry: ClassVar[bool] = False  # adds Park et al.'s cluster metrics to the results
    # The deciders that a cell evaluates, where the data allows, unless others are named.
    deciders: ClassVar[tuple[str, ...]] = (
        "rank_mlp",
        "max_score",
        "fusion",
        "caface",
        "nac",
        "adapted",
    )

    fpir: Rate = IN_CONF

    @abstractmethod
    def draw(self, population: Population, seed: int) -> Split:
        """The trials, which must follow from these two alone, and all who are left out."""

    def draw_listed(self, listed: Listed, seed: int) -> Split:
        """The same for score lists, whose gallery and probes are given."""
        raise OsrankError(
            f"protocol={self.label} cannot use score lists; choose protocol=inout or openset"
        )

    def check(self, samples: Sequence[Sample]) -> None:
        """Refuse data that plainly cannot serve, before any photo is opened."""

    @property
    def is_given(self) -> bool:
        """Whether lists say who is enrolled and searched for. They are followed to the letter."""
        return False

    @property
    def images_needed(self) -> int:
        """The images that a subject must have to be enrolled."""
        return 1

    @property
    def gallery_sizes(self) -> range | None:
        """How many vectors a subject may be enrolled with; None if only `draw` can tell."""
        return None

    @property
    def transfer(self) -> tuple[str | None, str | None]:
        """The condition and the group of the training searches, where they are not the cell's."""
        return None, None

    @property
    def pools_probes(self) -> bool:
        """Whether a probe's samples are photos of one person, as `identify --together` takes."""
        return False

    @property
    def degradation(self) -> str | None:
        """The name of the condition of each trial's `degraded` images."""
        return None


class Enrolling(Protocol):
    """What the protocols that draw their own gallery share."""

    common = "enrolment"

    enrolled: int = Field(default=IN_CONF, ge=1)
    min_images: int | None = Field(default=IN_CONF, ge=2)
    uneven: bool = IN_CONF
    distractors: Annotated[int, Field(ge=0, strict=True)] | Literal["all"] = IN_CONF
    gallery_condition: str | None = IN_CONF
    gallery_condition_share: float = Field(default=IN_CONF, ge=0, le=1)
    probe_images: int = Field(default=IN_CONF, ge=1)

    @field_validator("distractors", mode="wrap")
    @classmethod
    def _is_a_count(cls, value: object, check: Callable[[object], object]) -> object:
        try:
            return check(plain(value))
        except ValidationError:
            raise ValueError("give a number of subjects, or all") from None

    @property
    def degradation(self) -> str | None:
        return self.gallery_condition

    @property
    def pools_probes(self) -> bool:
        return self.probe_images > 1

    @property
    def images_needed(self) -> int:
        return max(self.enrolled + self.probe_images, self.min_images or 0)

    @property
    def gallery_sizes(self) -> range:
        return range(1 if self.uneven else self.enrolled, self.enrolled + 1)

    def check(self, samples: Sequence[Sample]) -> None:
        sizes = Counter(sample.subject for sample in samples).values()
        self.require_eligible(sum(size >= self.images_needed for size in sizes))

    def has_enough(self, population: Population, samples: Sequence[Sample]) -> bool:
        """Whether one subject has the `images_needed`."""
        return population.countable(samples, self.probe_images) >= self.images_needed

    def choose_enrolled(self, images: Sequence[Sample], seed: int) -> list[Sample]:
        """Which of one subject's images to enrol. No other subject has a say in it."""
        subject, count = images[0].subject, self.enrolled
        if self.uneven:
            count = 1 + derive_seed(seed, "size", subject) % count
        return lowest(images, count, lambda at: derive_seed(seed, "enrol", subject, at))

    def choose_distractors(
        self, population: Population, others: Mapping[str, Sequence[Sample]], seed: int
    ) -> tuple[dict[str, list[Sample]], list[str]]:
        """The images of those `others` who are enrolled and never searched for, and any note."""
        if not self.distractors:
            return {}, []
        able = {name: own for name in others if (own := population.enrollable(others[name]))}
        if self.distractors == "all":
            names = [name for name in able if not self.has_enough(population, others[name])]
        else:
            names = choose_subjects(list(able), self.distractors, seed, "distractors")
        lacking = not names or (self.distractors != "all" and len(names) < self.distractors)
        note = f"Only {len(names)} subjects can be distractors, fewer than protocol.distractors."
        return {name: self.choose_enrolled(able[name], seed) for name in names}, [note] * lacking

    def with_degraded(self, trial: Trial, seed: int) -> Trial:
        """Mark a share of the enrolled images. A smaller share is part of every larger one."""
        if not self.gallery_condition:
            return trial
        keys = [sample.key for sample in trial.gallery_samples]
        count = round(self.gallery_condition_share * len(keys))
        chosen = lowest(keys, count, lambda at: derive_seed(seed, "degraded", keys[at]))
        return replace(trial, degraded=frozenset(chosen))

    def require_defaults(self, *others: str) -> None:
        """For score lists, refuse the settings of enrolment and these `others`."""
        defaults = self.defaults()
        for name in (*Enrolling.model_fields, *others):
            if name not in Protocol.model_fields and getattr(self, name) != defaults[name]:
                raise OsrankError(
                    f"score lists come with their gallery, so protocol.{name} cannot change it; "
                    "leave it out"
                )

    def require_eligible(self, count: int) -> None:
        """Refuse too few subjects with enough images, naming the setting that asks for them."""
        setting = "min_images" if self.images_needed == self.min_images else "enrolled"
        setting += " or protocol.probe_images" * self.pools_probes
        fix = f"add photos, choose a larger group or lower protocol.{setting}"
        require_subjects(count, f"have {self.images_needed} usable images or more", fix)
