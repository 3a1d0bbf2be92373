"""Check a matcher and its alignment by ten-fold 1:1 verification."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from osrank.core.errors import OsrankError

if TYPE_CHECKING:
    from osrank.datasets.pairs import Pairs
    from osrank.experiments.settings import RunSettings


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "osrank verify",
        description=__doc__,
        epilog="example: osrank verify pairs.txt --root lfw matcher=onnx matcher.weights=FILE",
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

    from osrank.cli.config import load_parts

    settings = load_parts(arguments.overrides, matcher="adaface")

    from osrank.datasets.pairs import read_pairs

    pairs = read_pairs(arguments.pairs, arguments.root, arguments.swap_channels)
    print("\n".join(_verify(arguments.pairs.name, pairs, settings)))
    return 0


def _verify(name: str, pairs: "Pairs", settings: "RunSettings") -> list[str]:
    """The lines to print."""
    import numpy as np

    from osrank.core.hardware import resolve_device
    from osrank.core.records import Dataset, count_drops
    from osrank.degrade.settings import strength
    from osrank.embeddings.pairs import score_pairs
    from osrank.embeddings.sources import open_photos
    from osrank.metrics.verification import verify

    dataset = Dataset(name, pairs.samples, aligned=pairs.aligned)
    source = open_photos(dataset, settings.matcher, settings.align, resolve_device(settings.device))
    condition = settings.condition
    if not source.supports(condition):
        raise OsrankError(f"{name} marks no photo as {condition.label}; choose another condition")
    source.check()
    scores, drops = score_pairs(pairs, source, condition, settings.seed)
    result = verify(scores, pairs.same, pairs.folds)
    facts = [
        ("Matcher", f"{source.matcher.name} ({source.matcher.channel_order})"),
        ("Alignment", "none" if pairs.aligned else settings.align.kind),
        ("Condition", f"{condition.label} {strength(condition)}".strip()),
        (
            "Pairs",
            f"{len(scores):,} in {len(result.accuracies)} folds, {pairs.same.sum():,} matched",
        ),
        ("Images", f"{len(pairs.samples):,}, of which {len(drops):,} unusable"),
        *(("", f"{count:,} {reason}") for reason, count in count_drops(drops).items()),
        ("Not compared", f"{np.isnan(scores).sum():,} pairs, answered as different people"),
        ("Threshold", f"cosine {result.thresholds.mean():.3f}, the mean over folds"),
        ("Accuracy", f"{result.accuracy:.2%} (standard error {result.standard_error:.2%})"),
    ]
    return [f"{label:<14}{text}" for label, text in facts]
