"""The steps that every reader ends with: one group a subject, unique keys, and one order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from osrank.core.records import Drop, Sample
from osrank.datasets.groups import majority_groups
from osrank.files.names import natural

BY_NAME = "There are no dates: a subject's most recent image is the last by name, in natural order."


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
    groups = majority_groups((sample.subject, sample.group) for sample in samples if sample.group)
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
