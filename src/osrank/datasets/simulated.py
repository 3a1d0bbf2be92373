"""Simulated vectors, for a first run with no data and for sweeps at Bhatta et al.'s sizes.

A clean vector is its subject's direction plus noise of the photo's own, whose size varies:
the rare bad photos make the heavy tail of low mated scores. A condition adds more noise and a pull
towards a point that all degraded faces share. The constants of clean, blurred and downsampled
vectors were set to give a MobileFaceNet's scores on LFW; the other conditions' are assumed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Annotated

import numpy as np
from pydantic import Field

from osrank.core.arrays import Floats, Ints, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.core.parts import IN_CONF
from osrank.core.records import ORIGINAL, Dataset, Sample
from osrank.datasets.samples import group_name
from osrank.datasets.settings import Reader
from osrank.files.names import natural

MAX_SAMPLES = 20_000_000
MAX_VALUES = MAX_SAMPLES * 128  # images times their width
SUNGLASSES = "sunglasses"


@dataclass(frozen=True)
class _Damage:
    size: float  # beside a clean vector of length 1, at quality 0.5
    shared: float  # the part of its variance that is the same for every face


_DAMAGE = {
    ORIGINAL: _Damage(0.0, 0.0),
    "blur": _Damage(1.38, 0.18),
    "downsample": _Damage(1.0, 0.10),
    "turbulence": _Damage(1.2, 0.14),
    SUNGLASSES: _Damage(0.85, 0.15),
    "jpeg": _Damage(0.6, 0.06),
    "motion": _Damage(1.1, 0.13),
    "noise": _Damage(0.7, 0.08),
}
CONDITIONS = tuple(_DAMAGE)

_PHOTO_NOISE = 0.70  # the median, beside a subject's direction of length 1, at quality 0.5
_SUBJECT_SPREAD, _PHOTO_SPREAD, _DAMAGE_SPREAD = 0.17, 0.24, 0.22  # of the logarithms
_POOR_SHARE, _POOR_PHOTO = 0.01, 1.0  # a few photos are far worse, by this in the logarithm
_FACE_KINDS, _LIKENESS = 30, 0.22  # subjects of one kind share this much, and so look alike
_LENGTH = 13.3  # of a perfect photo's vector


@dataclass(frozen=True)
class _Draws:
    """All that is random in one group; every matcher and condition shares it."""

    identities: Vectors  # a row for each subject; the others have one for each photo
    photo_noise: Vectors
    damage_noise: Vectors
    photo_sizes: Floats
    damage_sizes: Floats


class Simulated(Reader):
    """Vectors drawn at random; there are no faces behind them."""

    kind: str = "simulated"
    subjects: dict[str, Annotated[int, Field(ge=1, le=2_000_000)]] = Field(
        default=IN_CONF, min_length=1
    )
    scale: float = Field(default=IN_CONF, gt=0, le=1000)
    images: int = Field(default=IN_CONF, ge=1, le=1000)
    sunglasses: bool = IN_CONF
    dimension: int = Field(default=IN_CONF, ge=16, le=4096)
    seed: int = Field(default=IN_CONF, ge=0)

    @property
    def photos_each(self) -> int:
        return self.images + self.sunglasses

    def read(self) -> Dataset:
        """The simulated subjects and their samples; `simulate` gives the vectors."""
        sizes = _group_sizes(self)
        images = sum(sizes.values()) * self.photos_each
        most = min(MAX_SAMPLES, MAX_VALUES // self.dimension)
        if images > most:
            raise OsrankError(
                f"that is {images:,} simulated images, and the limit at dataset.dimension="
                f"{self.dimension} is {most:,}; lower dataset.scale"
            )
        samples = _samples(tuple(sizes.items()), self.images, self.photos_each)
        return Dataset(self.label, samples, simulated=True, simulate=partial(simulate, self))


def simulate(
    settings: Simulated, samples: Sequence[Sample], quality: float, condition: str
) -> Vectors:
    """The samples' vectors, as a matcher of this quality would give them under a condition.

    A sample that was itself taken with sunglasses has them under `original` too.
    """
    if condition not in CONDITIONS:
        raise OsrankError(
            f"the simulator has no condition {condition!r}; choose from {', '.join(CONDITIONS)}"
        )
    alike: dict[tuple[str, str], list[int]] = {}
    for index, sample in enumerate(samples):
        alike.setdefault((sample.group, sample.condition), []).append(index)
    rows = np.array([sample.row for sample in samples], np.int64)
    vectors = np.empty((len(samples), settings.dimension), np.float32)
    for (group, captured), indices in alike.items():
        applied = captured if condition == ORIGINAL else condition
        vectors[indices] = _vectors(settings, group, rows[indices], quality, applied)
    return vectors


def _vectors(
    settings: Simulated, group: str, rows: Ints, quality: float, condition: str
) -> Vectors:
    each, width = settings.photos_each, settings.dimension
    subjects = _group_sizes(settings)[group]
    stream = "simulated_mfad" if settings.sunglasses else "simulated"
    draws = _draws(f"{stream} {settings.seed} {group}", subjects, each, width)
    noise = draws.photo_sizes[rows] * _PHOTO_NOISE * math.exp(1.1 * (0.5 - quality))
    fidelity = 1 / np.hypot(1, noise)
    damage = _DAMAGE[condition]
    harm = draws.damage_sizes[rows] * damage.size * math.exp(1.5 * (0.5 - quality))
    kept = 1 / np.hypot(1, harm)
    length = _LENGTH * fidelity * kept**0.4  # real matchers give poor faces short vectors

    def scaled(vectors: Vectors, weights: Floats) -> Vectors:
        return vectors * (weights * kept * length).astype(np.float32)[:, None]

    vectors = scaled(draws.identities[rows // each], fidelity)
    vectors += scaled(draws.photo_noise[rows], fidelity * noise)
    if condition != ORIGINAL:
        # Turning one draw's columns gives each condition noise of its own at no cost.
        own = np.roll(draws.damage_noise[rows], CONDITIONS.index(condition), axis=1)
        vectors += scaled(own, harm * math.sqrt(1 - damage.shared))
        vectors += scaled(_drift(settings, condition), harm * math.sqrt(damage.shared))
    vectors *= _axis_lengths(width)
    return vectors


@lru_cache(maxsize=8)
def _draws(stream: str, subjects: int, each: int, width: int) -> _Draws:
    def normal(purpose: str, *shape: int) -> Vectors:
        return generator(stream, purpose).standard_normal(shape, dtype=np.float32)

    photos = subjects * each
    hard_subjects = _SUBJECT_SPREAD * normal("subject size", subjects).repeat(each)
    hard_photos = _PHOTO_SPREAD * normal("photo size", photos)
    hard_photos += _POOR_PHOTO * (generator(stream, "poor").random(photos) < _POOR_SHARE)
    kinds = generator(stream, "kind").integers(_FACE_KINDS, size=subjects)
    likeness = normal("likeness", _FACE_KINDS, width)[kinds] * math.sqrt(_LIKENESS)
    return _Draws(
        identities=likeness + normal("identity", subjects, width) * math.sqrt(1 - _LIKENESS),
        photo_noise=normal("photo", photos, width),
        damage_noise=normal("damage", photos, width),
        photo_sizes=np.exp(hard_subjects + hard_photos, dtype=np.float64),
        damage_sizes=np.exp(_DAMAGE_SPREAD * normal("damage size", photos), dtype=np.float64),
    )


def _drift(settings: Simulated, condition: str) -> Vectors:
    """Where a condition pulls every face. Different conditions pull in similar directions."""
    common, own = (
        generator(settings.seed, "drift", name).standard_normal((1, settings.dimension))
        for name in ("any", condition)
    )
    return unit(common + own) * np.float32(math.sqrt(settings.dimension))


def _axis_lengths(width: int) -> Vectors:
    """Real vectors vary more along some axes, which widens the spread of non-mated scores."""
    return unit(np.exp(np.linspace(0, -0.55, width)))


def _group_sizes(settings: Simulated) -> dict[str, int]:
    sizes = {group_name(group): count for group, count in settings.subjects.items()}
    return {g: max(1, round(sizes[g] * settings.scale)) for g in sorted(sizes, key=natural)}


@lru_cache(maxsize=2)
def _samples(sizes: tuple[tuple[str, int], ...], clean: int, each: int) -> tuple[Sample, ...]:
    samples = []
    for group, count in sizes:
        for number in range(count):
            subject = f"simulated_{group}_{number + 1}"
            for photo in range(each):
                key, row = f"{subject}/{photo + 1}", number * each + photo
                samples.append(
                    Sample(key, subject, row=row, group=group)
                    if photo < clean
                    else Sample(key, subject, None, row, group, condition=SUNGLASSES, role="probe")
                )
    return tuple(samples)
