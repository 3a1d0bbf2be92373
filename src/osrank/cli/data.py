"""The commands that look at data before a sweep: inspect, preview and verify."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from osrank.cli import parser_for
from osrank.core.errors import OsrankError
from osrank.core.options import Options
from osrank.core.terminal import aligned, show

if TYPE_CHECKING:
    from osrank.core.records import Dataset, Drop, Sample, ScoreLists

_EXAMPLES = 3
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".pdf": "PDF"}
_MAX_FACES = 100


def inspect(argv: Sequence[str]) -> int:
    """Show what a dataset holds, and what a run would leave out, before any embedding."""
    parser = parser_for(inspect, "example: osrank inspect dataset=morph dataset.root=/data/morph")
    parser.add_argument("overrides", nargs="*", help="dataset, group and protocol")
    parser.add_argument(
        "--quick", action="store_true", help="open no image, and so find no damage or duplicates"
    )
    parser.add_argument("--all", action="store_true", help="name everything that was dropped")
    arguments = parser.parse_intermixed_args(argv)

    from osrank.datasets import read_dataset
    from osrank.datasets.census import count_groups, usable_samples
    from osrank.datasets.samples import is_duplicate, select_group
    from osrank.experiment.inputs import left_out
    from osrank.sweep.composing import load_settings

    settings = load_settings(arguments.overrides, Options.at(arguments.config_dir))
    dataset = read_dataset(settings.dataset)
    samples = select_group(dataset, settings.group)
    if dataset.lists:
        show(_of_lists(dataset, dataset.lists, samples, None if arguments.all else _EXAMPLES))
        return 0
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


def _of_lists(
    dataset: "Dataset", lists: "ScoreLists", samples: Sequence["Sample"], most: int | None
) -> Iterator[str]:
    from osrank.core.records import NOBODY

    longest = lists.lengths.max()
    yield f"Dataset {dataset.name}: {len(lists.score):,} scores in lists of up to {longest:,}"
    yield f"Gallery: {len(lists.candidates):,} images of {len(lists.subjects):,} subjects are known"
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sample in samples:
        own = counts[sample.condition, sample.group or "(none)"]
        own["strangers" if lists.mate[sample.row] == NOBODY else "mated"] += 1
        own["failed"] += not lists.lengths[sample.row]
    headings = ("mated", "strangers", "failed")
    body = [
        [*key, *(f"{counts[key][heading]:,}" for heading in headings)] for key in sorted(counts)
    ]
    yield from ["", *aligned([["condition", "group", *headings], *body], labels=2), ""]
    yield from _dropped(dataset.drops, most)
    yield from (f"Note: {note}" for note in dataset.notes)


def _contents(dataset: "Dataset") -> str:
    if dataset.simulate:
        return dataset.holds
    if dataset.vectors:
        width = next(iter(dataset.vectors.values())).shape[1]
        return f"saved vectors of width {width}, for {', '.join(dataset.vectors)}"
    return "aligned crops" if dataset.aligned else "photos; faces are sought only in a run"


def _group_table(groups: Mapping[str, Counter[str]], dated: bool) -> list[str]:
    from osrank.datasets.census import COUNTS

    headings = COUNTS if dated else COUNTS[:-1]
    rows = [(group or "(none)", counts) for group, counts in groups.items() if any(groups)]
    if len(rows) != 1:
        rows.append(("all", sum(groups.values(), Counter())))
    body = [[name, *(f"{counts[heading]:,}" for heading in headings)] for name, counts in rows]
    return aligned([["group", *headings], *body], labels=1)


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


def preview(argv: Sequence[str]) -> int:
    """Draw a contact sheet of aligned faces under each condition."""
    parser = parser_for(
        preview,
        "example: osrank preview dataset=folders dataset.root=photos "
        "condition=blur condition.sigma=3",
    )
    parser.add_argument("overrides", nargs="*", help="dataset, group, align, condition and seed")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("outputs/preview.png"),
        metavar="FILE",
        help="a .png, .jpg or .pdf file (default: %(default)s)",
    )
    parser.add_argument("--faces", type=int, default=5, metavar="N", help="rows (default: 5)")
    arguments = parser.parse_intermixed_args(argv)
    out = arguments.out.expanduser()
    if out.suffix.lower() not in _FORMATS:
        raise OsrankError(f"cannot draw into {out}; end its name with .png, .jpg or .pdf")
    if not 1 <= arguments.faces <= _MAX_FACES:
        raise OsrankError(f"--faces {arguments.faces} is out of range; choose 1 to {_MAX_FACES}")

    from osrank.sweep.composing import load_settings

    settings = load_settings(arguments.overrides, Options.at(arguments.config_dir))

    from osrank.datasets import read_dataset
    from osrank.datasets.samples import select_group
    from osrank.embedding.photos import aligner_for
    from osrank.embedding.preview import preview_sheet
    from osrank.files.atomic import replacing

    dataset = read_dataset(settings.dataset)
    if dataset.holds != "photos":
        raise OsrankError(
            f"dataset {dataset.name} has no photos to show; "
            "name one that has, such as dataset=folders dataset.root=DIR"
        )
    aligner = aligner_for(dataset, settings.align)
    samples = select_group(dataset, settings.group)
    sheet = preview_sheet(samples, aligner, settings.condition, settings.seed, arguments.faces)
    with replacing(out, private=True) as draft:
        sheet.save(draft, _FORMATS[out.suffix.lower()], quality=95)
    print(f"Wrote {out}")
    return 0


def verify(argv: Sequence[str]) -> int:
    """Check a matcher and its alignment by ten-fold 1:1 verification."""
    parser = parser_for(
        verify, "example: osrank verify pairs.txt --root lfw matcher=onnx matcher.weights=FILE"
    )
    parser.add_argument("pairs", type=Path, help="LFW's pairs.txt, or an InsightFace .bin")
    parser.add_argument(
        "overrides", nargs="*", help="matcher, align, device, and a condition for each second photo"
    )
    parser.add_argument("--root", type=Path, metavar="DIR", help="the photos that pairs.txt names")
    parser.add_argument(
        "--swap-channels", action="store_true", help="for a .bin saved with red and blue swapped"
    )
    arguments = parser.parse_intermixed_args(argv)

    from osrank.sweep.composing import load_settings

    options = Options.at(arguments.config_dir)
    settings = load_settings(arguments.overrides, options, matcher="adaface")

    import numpy as np

    from osrank.core.hardware import resolve_device
    from osrank.core.records import Dataset, count_drops
    from osrank.datasets.pairs import read_pairs
    from osrank.embedding.photos import open_photos, score_pairs
    from osrank.metrics.verification import cross_validated

    name = arguments.pairs.name
    pairs = read_pairs(arguments.pairs, arguments.root, arguments.swap_channels)
    dataset = Dataset(name, pairs.samples, aligned=pairs.aligned)
    source = open_photos(dataset, settings.matcher, settings.align, resolve_device(settings.device))
    condition = settings.condition
    if not source.supports(condition):
        raise OsrankError(f"{name} marks no photo as {condition.label}; choose another condition")
    source.check()
    scores, drops = score_pairs(pairs, source, condition, settings.seed)
    result = cross_validated(scores, pairs.same, pairs.folds)
    folds = len(result.accuracies)
    facts = [
        ("Matcher", f"{source.matcher.name} ({source.matcher.channel_order})"),
        ("Alignment", "none" if pairs.aligned else settings.align.kind),
        ("Condition", f"{condition.label} {condition.strength}".strip()),
        ("Pairs", f"{len(scores):,} in {folds} folds, {pairs.same.sum():,} matched"),
        ("Images", f"{len(pairs.samples):,}, of which {len(drops):,} unusable"),
        *(("", f"{count:,} {reason}") for reason, count in count_drops(drops).items()),
        ("Not compared", f"{np.isnan(scores).sum():,} pairs, answered as different people"),
        ("Threshold", f"cosine {result.thresholds.mean():.3f}, the mean over folds"),
        ("Accuracy", f"{result.accuracy:.2%} (standard error {result.standard_error:.2%})"),
    ]
    show(f"{label:<14}{text}" for label, text in facts)
    return 0
