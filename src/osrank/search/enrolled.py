"""A gallery as arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Ints, Mask, Vectors, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.records import NOBODY, ORIGINAL

__all__ = ["NOBODY", "NO_VECTORS", "Enrolled", "LazyCopies"]

NO_VECTORS = (
    "this needs face vectors, and score lists hold none; use photos or saved vectors, "
    "or a decider that needs only ranks and scores"
)


@dataclass(frozen=True, eq=False)
class Enrolled:
    """Unit vectors, with each subject's images side by side. Their order breaks ties."""

    vectors: Vectors
    sizes: Ints  # images of each subject
    groups: Sequence[str] = ()  # of each subject, where known
    copies: Mapping[str, Vectors] = field(default_factory=dict)  # `vectors` under other conditions
    fused: Vectors | None = None  # CAFace's unit vector of each subject
    device: Device = "cpu"
    # Of the vectors before they were normalised, by condition. They may be absent or NaN.
    lengths: Mapping[str, Vectors] = field(default_factory=dict)
    names: Sequence[str] = ()  # of the subjects, where known
    maps: Vectors | None = None  # each image's `crop_map`, or a row of NaN

    @classmethod
    def of(cls, vectors: npt.ArrayLike, subjects: Sequence[object]) -> "Enrolled":
        """From (N, D) vectors and the subject of each. `names` then lists the subjects."""
        names, subject_of = np.unique(np.asarray(subjects, str), return_inverse=True)
        ordered = np.asarray(vectors)[np.argsort(subject_of, kind="stable")]
        return cls(unit(ordered), np.bincount(subject_of), names=names.tolist())

    @property
    def has_vectors(self) -> bool:
        """False for the gallery behind score lists, whose vectors have no width."""
        return bool(self.vectors.shape[1])

    def require_vectors(self) -> None:
        if not self.has_vectors:
            raise OsrankError(NO_VECTORS)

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
        self.require_vectors()
        return unit(self.subject_means(self.vectors))

    def view(self, condition: str) -> Vectors:
        return self.vectors if condition == ORIGINAL else self.copies[condition]

    def images_of(self, subject: int) -> slice:
        return slice(self.bounds[subject], self.bounds[subject + 1])

    def kept_without(self, images: Ints) -> Mask:
        """All but `images`, except that a subject who would be left with none keeps them all."""
        kept = np.ones(len(self.vectors), bool)
        kept[images] = False
        lost = np.bincount(self.subject_of[images], minlength=len(self.sizes))
        kept[(lost == self.sizes)[self.subject_of]] = True
        return kept

    def without(self, images: Ints) -> "Enrolled":
        """The same subjects, with the images that `kept_without` leaves."""
        if not len(images):
            return self
        kept, copies = self.kept_without(images), self.copies
        return replace(
            self,
            vectors=self.vectors[kept],
            sizes=np.bincount(self.subject_of[kept]),
            copies=LazyCopies(list(copies), lambda name: copies[name][kept]),
            lengths={name: each[kept] for name, each in self.lengths.items()},
            maps=None if self.maps is None else self.maps[kept],
        )

    def means_without(self, subjects: Ints, unwanted: Mask) -> Vectors:
        """A few subjects' mean vectors, without the `unwanted` images unless that is all."""
        means = np.empty((len(subjects), self.vectors.shape[1]), np.float32)
        for mean, images in zip(means, map(self.images_of, subjects), strict=True):
            wanted = ~unwanted[images] | unwanted[images].all()
            mean[:] = self.vectors[images][wanted].mean(axis=0)
        return means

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


@dataclass(frozen=True, eq=False)
class LazyCopies(Mapping[str, Vectors]):
    """A gallery's degraded copies, each made only when it is asked for."""

    conditions: Sequence[str]
    make: Callable[[str], Vectors]

    def __getitem__(self, name: str) -> Vectors:
        if name not in self:
            raise KeyError(name)
        return self.make(name)

    def __contains__(self, name: object) -> bool:
        return name in self.conditions

    def __iter__(self) -> Iterator[str]:
        return iter(self.conditions)

    def __len__(self) -> int:
        return len(self.conditions)
