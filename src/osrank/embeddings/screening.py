"""The part of screening that photos and saved vectors share."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from osrank.core.records import Drop, Sample
from osrank.datasets.duplicates import drop_duplicates
from osrank.embeddings.contract import Screened

_labels = attrgetter(
    "key", "subject", "group", "date", "condition", "role", "landmarks", "template", "media"
)


def without_duplicates(
    samples: Sequence[Sample], contents: Sequence[str], drops: Sequence[Drop], context: str
) -> Screened:
    """Screen samples by their content digests. `context` is whatever else the digest must cover."""
    kept, duplicates = drop_duplicates(samples, contents)
    total = hashlib.sha256(repr((context, drops)).encode())
    for sample, content in zip(samples, contents, strict=True):
        total.update(f"{_labels(sample)!r}{content}".encode())
    copies: dict[str, set[str]] = {c: set() for c, count in Counter(contents).items() if count > 1}
    for sample, content in zip(samples, contents, strict=True):
        if content in copies:
            copies[content].add(sample.key)
    same = [frozenset(keys) for keys in copies.values()]
    return Screened(list(kept), [*drops, *duplicates], total.hexdigest(), same)
