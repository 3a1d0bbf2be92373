"""The same photo filed twice must not become both probe and gallery image."""

from collections.abc import Sequence

from osrank.core.records import Drop, Sample

REPEATED = "duplicate within a subject"
SHARED = "duplicate under several subjects"


def is_duplicate(drop: Drop) -> bool:
    return drop.reason in (REPEATED, SHARED)


def drop_duplicates(
    samples: Sequence[Sample], digests: Sequence[str]
) -> tuple[list[Sample], list[Drop]]:
    """Keep a subject's oldest copy; drop a photo of several subjects from all of them.

    `samples` are in a dataset's order, and `digests` are of their content.
    """
    first: dict[str, Sample] = {}
    shared: set[str] = set()
    for sample, digest in zip(samples, digests, strict=True):
        if first.setdefault(digest, sample).subject != sample.subject:
            shared.add(digest)
    kept: list[Sample] = []
    drops: list[Drop] = []
    for sample, digest in zip(samples, digests, strict=True):
        if digest in shared:
            drops.append(Drop("image", sample.key, SHARED))
        elif first[digest] is not sample:
            drops.append(Drop("image", sample.key, REPEATED))
        else:
            kept.append(sample)
    return kept, drops
