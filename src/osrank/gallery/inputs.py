"""Whatever a caller hands to a gallery, as datasets."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL, Dataset, Drop, Sample, count_drops
from osrank.datasets.sources import read_probes, read_source
from osrank.files.images import BytesImage
from osrank.gallery.photos import encode_png

log = logging.getLogger(__name__)

# A path; an encoded photo; RGB pixels (H, W, 3) of uint8; or vectors (D,) or (N, D) of floats.
Source = str | os.PathLike[str] | bytes | npt.NDArray[Any] | Dataset


def read_labelled(sources: Sequence[Source], subject: str | None) -> list[Dataset]:
    """Faces to enrol. Those in memory need a `subject`."""
    if subject is None and any(isinstance(source, bytes | np.ndarray) for source in sources):
        raise OsrankError("a photo or vector in memory has no name; give it a subject")
    return [
        read_source(source, subject)
        if isinstance(source, str | os.PathLike)
        else _in_memory(source, index, subject or "")
        for index, source in enumerate(sources)
    ]


def read_unlabelled(sources: Sequence[Source]) -> list[Dataset]:
    """Probes or strangers."""
    return [
        read_probes(source)
        if isinstance(source, str | os.PathLike)
        else _in_memory(source, index, "")
        for index, source in enumerate(sources)
    ]


def log_drops(drops: Iterable[Drop]) -> None:
    for reason, count in count_drops(drops).items():
        log.warning("Passed over %d (%s)", count, reason)


def saved_views(dataset: Dataset) -> dict[str, Vectors]:
    """A dataset's vectors by condition. A lone set counts as the original."""
    if len(dataset.vectors) == 1:
        return {ORIGINAL: next(iter(dataset.vectors.values()))}
    if ORIGINAL not in dataset.vectors:
        raise OsrankError(
            f"the saved vectors are for {', '.join(dataset.vectors)}, and none is the original; "
            "name one file, or add original.npz"
        )
    return dict(dataset.vectors)


def _in_memory(source: bytes | npt.NDArray[Any] | Dataset, index: int, subject: str) -> Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, np.ndarray) and source.dtype.kind == "f" and source.ndim in (1, 2):
        vectors = np.atleast_2d(source).astype(np.float32)
        if not (vectors.size and np.isfinite(vectors).all() and vectors.any(axis=1).all()):
            raise OsrankError("a vector is empty, zero, NaN or infinite; leave it out")
        samples = [Sample(f"vector {index}.{row}", subject, row=row) for row in range(len(vectors))]
        return Dataset("memory", samples, vectors={ORIGINAL: vectors})
    if isinstance(source, np.ndarray) and source.dtype == np.uint8 and source.shape[2:] == (3,):
        source = encode_png(source) if source.size else b""
    if not isinstance(source, bytes):
        raise OsrankError(
            "a source must be a path, an encoded photo, uint8 RGB pixels (H, W, 3) "
            "or float vectors (N, D); pass several as separate arguments"
        )
    return Dataset("memory", [Sample(f"photo {index}", subject, BytesImage(source))])
