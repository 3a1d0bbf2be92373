"""Demographic groups."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Sample

ALL = "all"


def select_group(dataset: Dataset, group: str) -> list[Sample]:
    """The samples of one group, in any letter case, or of `all`."""
    wanted = group_name(group)
    if wanted == ALL:
        return list(dataset.samples)
    samples = [sample for sample in dataset.samples if sample.group == wanted]
    if not samples or not wanted:
        known = sorted({sample.group for sample in dataset.samples} - {""})
        raise OsrankError(
            f"dataset {dataset.name} has no group {group!r}; "
            + (f"choose from {', '.join([*known[:30], ALL])}" if known else f"use group={ALL}")
        )
    return samples


def group_name(text: str) -> str:
    """One spelling for a group's code."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split()).rstrip(".")


def majority_groups(labels: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    """Each subject's commonest group among (subject, group) pairs, or None for a tie."""
    votes: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for (subject, group), count in Counter(labels).items():
        if group:
            votes[subject].append((count, group))
    winners: dict[str, str | None] = {}
    for subject, counted in votes.items():
        (most, group), *others = sorted(counted, reverse=True)
        winners[subject] = None if others and others[0][0] == most else group
    return winners
