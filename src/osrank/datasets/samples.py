"""What every dataset's samples go through: unique keys, one order, groups and duplicates."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Drop, Sample
from osrank.files.names import natural

BY_NAME = "There are no dates: a subject's most recent image is the last by name, in natural order."

ALL = "all"

REPEATED = "duplicate within a subject"
SHARED = "duplicate under several subjects"


def arrange(
    samples: Sequence[Sample], ages: Sequence[Any] | None = None
) -> tuple[list[Sample], list[Drop], list[str]]:
    """Samples in a dataset's order, with what was dropped and notes.

    `ages` sort each subject's samples from oldest to most recent; their keys break ties.
    """
    owners: dict[str, int] = {}
    contested: set[str] = set()
    for index, sample in enumerate(samples):
        if samples[owners.setdefault(sample.key, index)].subject != sample.subject:
            contested.add(sample.key)
    drops = []
    subjects: defaultdict[str, list[int]] = defaultdict(list)
    for index, sample in enumerate(samples):
        if sample.key in contested:
            drops.append(Drop("row", sample.key, "listed under several subjects"))
        elif owners[sample.key] != index:
            drops.append(Drop("row", sample.key, "listed twice"))
        else:
            subjects[sample.subject].append(index)

    def age(index: int) -> tuple[Any, ...]:
        return (ages[index] if ages else 0, *natural(samples[index].key))

    ordered = [
        samples[index]
        for subject in sorted(subjects, key=natural)
        for index in sorted(subjects[subject], key=age)
    ]
    ordered, ties, notes = _one_group_each(ordered)
    return ordered, drops + ties, notes


def _one_group_each(samples: list[Sample]) -> tuple[list[Sample], list[Drop], list[str]]:
    """Give each subject the group that most of their samples have, and drop those with a tie."""
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (subject, voted), count in Counter(
        (s.subject, s.group) for s in samples if s.group
    ).items():
        votes[subject][voted] = count
    groups = {subject: _majority(counted) for subject, counted in votes.items()}
    if not groups:
        return samples, [], []
    kept, outvoted = [], set()
    for sample in samples:
        group = groups.get(sample.subject, "")
        if group == sample.group:
            kept.append(sample)
        elif group is not None:
            kept.append(replace(sample, group=group))
            if sample.group:
                outvoted.add(sample.subject)
    ties = [
        Drop("subject", subject, "rows are split evenly between groups")
        for subject, group in groups.items()
        if group is None
    ]
    note = f"Subjects whose rows disagree on the group, where the majority won: {len(outvoted)}."
    return kept, ties, [note] if outvoted else []


def _majority(votes: Counter[str]) -> str | None:
    """The commonest, or None for a tie."""
    (group, most), *runner_up = votes.most_common(2)
    return None if runner_up and runner_up[0][1] == most else group


def relative_keys(paths: Sequence[str], subjects: Iterable[str] = ()) -> list[str]:
    """Paths without the folders that they all share, so that keys do not depend on the reader.

    A shared folder that bears a subject's name stays, as it would under `dataset=folders`.
    """
    files = [path for path in paths if "/" in path or "." in path]  # not a row of totals
    first, last = (bound(files, default="").split("/")[:-1] for bound in (min, max))
    shared = []
    for one, other in zip(first, last, strict=False):
        if one != other:
            break
        shared.append(one)
    if shared and shared[-1] in subjects:
        shared.pop()
    start = "".join(f"{folder}/" for folder in shared)
    return [path.removeprefix(start) for path in paths]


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
