"""Show what a dataset holds, and what a run would leave out, before any embedding."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from osrank.cli.printing import show

if TYPE_CHECKING:
    from osrank.core.records import Dataset, Drop, Sample

_EXAMPLES = 3


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "osrank inspect",
        description=__doc__,
        epilog="example: osrank inspect dataset=morph dataset.root=/data/morph",
    )
    parser.add_argument("overrides", nargs="*", help="dataset, group and protocol")
    parser.add_argument(
        "--quick", action="store_true", help="open no image, and so find no damage or duplicates"
    )
    parser.add_argument("--all", action="store_true", help="name everything that was dropped")
    arguments = parser.parse_intermixed_args(argv)

    from osrank.cli.config import load_settings
    from osrank.datasets.census import count_groups, usable_samples
    from osrank.datasets.duplicates import is_duplicate
    from osrank.datasets.groups import select_group
    from osrank.datasets.reading import read_dataset
    from osrank.experiments.cohort import left_out

    settings = load_settings(arguments.overrides)
    dataset = read_dataset(settings.dataset)
    samples = select_group(dataset, settings.group)
    faulty = [] if arguments.quick else usable_samples(dataset, samples)[1]
    unusable = left_out(faulty, settings.protocol)
    dropped = {drop.name for drop in unusable}
    samples = [sample for sample in samples if sample.key not in dropped]
    needed = settings.protocol.images_needed
    duplicates = "not sought" if arguments.quick else f"{sum(map(is_duplicate, faulty)):,}"
    if len(unusable) < len(faulty):
        duplicates += ", kept since the protocol lists them"
    lines = [
        f"Dataset {dataset.name}: {_contents(dataset)}",
        "",
        *_group_table(count_groups(samples, needed), dated=any(s.date for s in samples)),
        "",
        f"Eligible: {needed} or more usable images, all but one of the original condition.",
        *_labels(dataset, samples),
        f"Duplicates: {duplicates}",
        *_dropped([*dataset.drops, *unusable], None if arguments.all else _EXAMPLES),
        *(f"Note: {note}" for note in dataset.notes),
    ]
    show(lines)
    return 0


def _contents(dataset: "Dataset") -> str:
    if dataset.simulated:
        return "simulated vectors"
    if dataset.vectors:
        width = next(iter(dataset.vectors.values())).shape[1]
        return f"saved vectors of width {width}, for {', '.join(dataset.vectors)}"
    return "aligned crops" if dataset.aligned else "photos; faces are sought only in a run"


def _group_table(groups: Mapping[str, Counter[str]], dated: bool) -> Iterator[str]:
    from osrank.datasets.census import COUNTS

    headings = COUNTS if dated else COUNTS[:-1]
    rows = [(group or "(none)", counts) for group, counts in groups.items() if any(groups)]
    if len(rows) != 1:
        rows.append(("all", sum(groups.values(), Counter())))
    width = max(len("group"), *(len(name) for name, _ in rows))
    yield "  ".join(["group".ljust(width), *(heading.rjust(9) for heading in headings)])
    for name, counts in rows:
        cells = (f"{counts[heading]:,}".rjust(max(9, len(heading))) for heading in headings)
        yield "  ".join([name.ljust(width), *cells])


def _labels(dataset: "Dataset", samples: Sequence["Sample"]) -> Iterator[str]:
    conditions = Counter(sample.condition for sample in samples)
    tallies: dict[str, Mapping[str, int]] = {
        "Conditions": conditions if len(conditions) > 1 else {},
        "Roles": Counter(sample.role for sample in samples if sample.role),
        "Templates": {name: len(ids) for name, ids in dataset.template_lists.items()},
    }
    for title, tally in tallies.items():
        if tally:
            yield f"{title}: " + ", ".join(f"{name} {n:,}" for name, n in sorted(tally.items()))
    if marked := sum(sample.landmarks is not None for sample in samples):
        yield f"With landmarks: {marked:,}"


def _dropped(drops: Sequence["Drop"], most: int | None) -> Iterator[str]:
    names: defaultdict[str, list[str]] = defaultdict(list)
    for drop in drops:
        names[f"{drop.kind}: {drop.reason}"].append(drop.name)
    yield f"Dropped: {len(drops):,}"
    for reason, own in sorted(names.items()):
        yield f"  {len(own):,} x {reason}"
        yield from (f"      {name}" for name in own[:most])
        if most and len(own) > most:
            yield "      ... (--all names the rest)"
