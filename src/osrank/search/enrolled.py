"""A gallery as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from osrank.core.arrays import Ints, Vectors, unit
from osrank.core.hardware import Device

NOBODY = -1  # the subject index of a probe whose subject is not enrolled


@dataclass(frozen=True, eq=False)
class Enrolled:
    """Unit vectors, with each subject's images side by side. Their order breaks ties."""

    vectors: Vectors
    sizes: Ints  # images of each subject
    groups: Sequence[str] = ()  # of each subject, where known
    copies: Mapping[str, Vectors] = field(default_factory=dict)  # `vectors` under other conditions
    fused: Vectors | None = None  # CAFace's unit vector of each subject
    device: Device = "cpu"

    @cached_property
    def bounds(self) -> Ints:
        """Subject s has the images from `bounds[s]` up to `bounds[s + 1]`."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @cached_property
    def subject_of(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def prototypes(self) -> Vectors:
        """The mean direction of each subject's images."""
        return unit(self.subject_means(self.vectors))

    def subject_means(self, values: Vectors) -> Vectors:
        """Average rows that are laid out like `vectors` within each subject."""
        means = np.empty((len(self.sizes), values.shape[1]), np.float32)
        for size in np.unique(self.sizes):  # np.add.reduceat is many times slower on wide rows
            subjects = np.flatnonzero(self.sizes == size)
            first = self.bounds[subjects]
            total = values[first]
            for offset in range(1, size):
                total += values[first + offset]
            means[subjects] = total / np.float32(size)
        return means
