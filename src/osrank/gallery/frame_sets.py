"""Sets of frames that each show one person: from whatever a caller hands over to their vectors."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from osrank.core.arrays import Pixels, Vectors
from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.hardware import in_threads
from osrank.core.records import ORIGINAL, Dataset, Sample
from osrank.embedding import Embedder, FacePolicy
from osrank.embedding.embedder import NoFaceError
from osrank.files.frames import frame_numbers, split_frames
from osrank.files.images import BytesImage, thumbnail
from osrank.files.names import as_key
from osrank.gallery.answers import Frame
from osrank.gallery.intake import TINY, is_tiny, read_unlabelled, saved_views

MOST_FRAMES = 1000  # in one set


@dataclass(frozen=True)
class FrameSet:
    name: str
    datasets: list[Dataset]

    @classmethod
    def read(cls, source: Any, index: int) -> "FrameSet":
        """From an `Input`, a list of them, or uint8 RGB pixels (N, H, W, 3).

        A set with too many frames is refused before any is decoded.
        """
        if isinstance(source, str | os.PathLike):
            made = cls(as_key(os.fspath(source)), read_unlabelled([source]))
        else:
            several = isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 4
            made = cls(f"set {index}", read_unlabelled(source if several else [source]))
        if not made.samples:
            raise OsrankError(f"{made.name} has no frames; give at least one")
        if len(made.samples) > MOST_FRAMES or sum(map(len, made._numbers)) > MOST_FRAMES:
            raise OsrankError(
                f"{made.name} has over {MOST_FRAMES:,} frames; give a PATH for each person, "
                "and thin out a long recording"
            )
        return made

    @cached_property
    def samples(self) -> list[Sample]:
        return [sample for each in self.datasets for sample in each.samples]

    def saved(self) -> tuple[list[Frame], Vectors]:
        """The frames of saved vectors, and those vectors."""
        vectors = (saved_views(d)[ORIGINAL][[s.row for s in d.samples]] for d in self.datasets)
        return [Frame(sample.key) for sample in self.samples], np.vstack(list(vectors))

    def embedded(
        self, embedder: Embedder, face: FacePolicy, done: Callable[[int], object]
    ) -> tuple[list[Frame], Vectors, list[Pixels]]:
        """Every frame, and a vector and a crop for each that is not set aside."""
        seen = list(in_threads(partial(_crop_face, embedder, face), self._stills(done)))
        crops = [crop for _, crop in seen if crop is not None]
        return [frame for frame, _ in seen], embedder.embed_clean(crops), crops

    @cached_property
    def _numbers(self) -> list[Sequence[int]]:
        """The frames of each sample."""
        return [frame_numbers(_content(sample), MOST_FRAMES + 1) for sample in self.samples]

    def _stills(self, done: Callable[[int], object]) -> Iterator[Sample | Frame]:
        """A sample for each frame; or its final record, if it cannot be decoded."""
        for sample, numbers in zip(self.samples, self._numbers, strict=True):
            if len(numbers) == 1:
                yield sample
            else:
                for number, still in enumerate(split_frames(_content(sample), numbers), start=1):
                    name = f"{sample.key} (frame {number})"
                    if isinstance(still, bytes):
                        yield replace(sample, key=name, image=BytesImage(still))
                    else:
                        yield Frame(name, set_aside="unreadable", reason=still.reason)
            done(1)


def _content(sample: Sample) -> bytes:
    try:
        return sample.image.read() if sample.image else b""
    except UnusableImageError:  # which is reported when its face is looked for
        return b""


def _crop_face(
    embedder: Embedder, policy: FacePolicy, still: Sample | Frame
) -> tuple[Frame, Pixels | None]:
    if isinstance(still, Frame):
        return still, None
    try:
        (_, (face,), _), (crop,) = embedder.crops(still, policy)
    except NoFaceError as error:
        return Frame(still.key, set_aside="no_face", reason=error.reason), None
    except UnusableImageError as error:
        return Frame(still.key, set_aside="unreadable", reason=error.reason), None
    frame = Frame(still.key, box=tuple(map(round, face.box)), picture=thumbnail(crop))
    if is_tiny(face):
        return replace(frame, set_aside="too_poor", reason=TINY), None
    return frame, crop
