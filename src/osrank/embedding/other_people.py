"""The faces in `finetune.photos`, which a matcher learns from without knowing whose they are."""

import hashlib
import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from osrank.align import Aligner
from osrank.conditions import full_size
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError, UnusableImageError
from osrank.core.hardware import in_threads
from osrank.core.records import Sample
from osrank.core.terminal import progress
from osrank.datasets.sources import read_probes
from osrank.embedding.embedder import find_faces

log = logging.getLogger(__name__)


def other_faces(photos: Path, aligner: Aligner, barred: Collection[str], most: int) -> Pixels:
    """The central face of `most` photos at most, but for those with a `barred` SHA-256.

    Its first 32 hexadecimal digits will do.
    """
    dataset, starts = read_probes(photos), {each[:32] for each in barred}
    if dataset.vectors:
        raise OsrankError(f"finetune.photos={photos} holds saved vectors; give a folder of photos")
    samples = dataset.samples[:: -(-len(dataset.samples) // most)]

    def crop(sample: Sample) -> Pixels | None:
        assert sample.image is not None
        with suppress(UnusableImageError):
            content = sample.image.read()
            if hashlib.sha256(content).hexdigest()[:32] not in starts:
                image, (face,), _ = find_faces(aligner, content, sample, "central")
                return full_size(aligner.crop(image, face))
        return None

    crops = []
    with progress("Finding faces", len(samples), "photo") as bar:
        for found in in_threads(crop, samples):
            crops += [] if found is None else [found]
            bar.update()
    if not crops:
        raise OsrankError(
            f"finetune.photos={photos} has no face to learn from, but for any that are enrolled "
            "or tested on; give photos of other people, and an align setting that finds their faces"
        )
    log.info("%d of the %d photos in %s can be learnt from", len(crops), len(samples), photos)
    return np.stack(crops)
