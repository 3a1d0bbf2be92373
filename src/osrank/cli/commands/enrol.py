"""Add faces to a gallery, making it if need be. All of an enrolment is kept, or none of it."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from osrank.cli.galleries.arguments import (
    add_face_option,
    as_strangers,
    open_gallery,
    split_overrides,
    with_settings,
)
from osrank.cli.printing import show
from osrank.core.errors import OsrankError


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "osrank enrol",
        description=__doc__,
        epilog="example: osrank enrol staff photos/ matcher=onnx matcher.weights=model.onnx",
    )
    parser.add_argument("gallery", type=Path, metavar="GALLERY", help="the gallery's folder")
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a folder per subject, a manifest, photos or saved embeddings; "
        "and overrides of matcher and align, which the gallery remembers, or of device",
    )
    parser.add_argument("--subject", metavar="NAME", help="whom all the sources show")
    add_face_option(parser)
    parser.add_argument(
        "--strangers",
        nargs="+",  # or the rest of a shell's *.jpg would be enrolled under --subject
        action="extend",
        default=[],
        metavar="PATH",
        help="faces of other people, stored only to calibrate",
    )
    parser.add_argument(
        "--no-crops", action="store_true", help="keep no pictures; the gallery cannot be tuned"
    )
    parser.add_argument("--json", action="store_true", help="print the outcome as one object")
    arguments = parser.parse_intermixed_args(argv)
    sources, overrides = split_overrides(arguments.sources)
    strangers, more_overrides = split_overrides(arguments.strangers)
    if not sources and not strangers:
        parser.error("give at least one SOURCE")

    from osrank.align.aligners import Aligner
    from osrank.cli.galleries.text import enrolment_lines

    overrides += more_overrides
    done = open_gallery(arguments.gallery, overrides).enrol(
        *with_settings(sources, overrides),
        subject=arguments.subject,
        strangers=as_strangers(strangers, overrides),
        face=arguments.face,
        keep_crops=not arguments.no_crops,
    )
    show([json.dumps(asdict(done))] if arguments.json else enrolment_lines(done))
    if not (done.added or done.strangers or done.already):
        faceless = any(drop.reason == Aligner.failure for drop in done.left_out)
        advice = "; ready crops need align=none" * faceless
        raise OsrankError(f"nothing could be enrolled, for the reasons above{advice}")
    return 0
