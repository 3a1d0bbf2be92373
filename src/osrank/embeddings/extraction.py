"""From crops to vectors, without the cache."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from osrank.core.arrays import Pixels, Vectors
from osrank.core.hashing import derive_seed
from osrank.core.progress import progress
from osrank.degrade.apply import degrade
from osrank.degrade.settings import Condition
from osrank.embeddings.threads import batches, in_threads
from osrank.matchers.contract import Matcher, MatcherInfo

log = logging.getLogger(__name__)

_CHUNK = 256  # degraded crops held at once


def image_seed(seed: int, content: str) -> int:
    """Seeds an image's random conditions by its digest, so its name and place do not matter."""
    return derive_seed(seed, "condition", content)


def embed_crops(
    matcher: Matcher,
    crops: Pixels | Sequence[Pixels],
    conditions: Sequence[Condition],
    seeds: Sequence[int],
) -> list[Vectors]:
    """Unnormalised vectors, without style columns: one (N, D) array for each condition.

    Crops may differ in size, and each has its own seed.
    """
    seeded = list(zip(crops, seeds, strict=True))
    with progress("Embedding", len(seeded) * len(conditions)) as bar:

        def embed(chunk: list[tuple[Pixels, int]], condition: Condition) -> Vectors:
            views = list(in_threads(lambda pair: degrade(pair[0], condition, pair[1]), chunk))
            rows = embed_mixed(matcher, views, _CHUNK)
            bar.update(len(chunk))
            return without_style(rows, matcher.info)

        chunks = list(batches(seeded, _CHUNK)) or [[]]
        return [np.concatenate([embed(chunk, each) for chunk in chunks]) for each in conditions]


def embed_mixed(matcher: Matcher, crops: Sequence[Pixels], batch: int) -> Vectors:
    """The matcher's rows for crops of mixed sizes, asking for at most `batch` at a time."""
    if not crops:
        return matcher.embed(np.zeros((0, 112, 112, 3), np.uint8))
    by_size = defaultdict(list)
    for index, crop in enumerate(crops):
        by_size[crop.shape].append(index)
    rows: dict[int, Vectors] = {}
    for same_size in by_size.values():
        for indices in batches(same_size, batch):
            rows.update(
                zip(indices, matcher.embed(np.stack([crops[i] for i in indices])), strict=True)
            )
    return np.stack([rows[index] for index in range(len(crops))])


def without_style(rows: Vectors, matcher: MatcherInfo) -> Vectors:
    return np.ascontiguousarray(rows[:, : rows.shape[1] - matcher.style_width])


@cache
def warn_of_crop_mismatch(matcher: MatcherInfo, style: str | None) -> None:
    """Warn, once in a process, if the matcher was trained on crops unlike an aligner's `style`."""
    if style not in (None, matcher.crop):
        log.warning(
            "Matcher %s was trained on %s crops but is given %s crops; expect better with align=%s",
            *(matcher.name, matcher.crop, style, "box" if matcher.crop == "box" else "yunet"),
        )
