"""Ask whether each face is in a gallery, at a false-match rate that you choose."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from osrank.cli.galleries.arguments import (
    add_face_option,
    as_strangers,
    open_gallery,
    split_overrides,
    with_settings,
)
from osrank.cli.printing import printable, show
from osrank.core.errors import OsrankError


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args(argv)
    paths, overrides = split_overrides(arguments.paths)
    if not paths:
        parser.error("give at least one PATH")
    page = arguments.html and arguments.html.expanduser()
    if page and page.exists() and page.suffix.lower() not in (".html", ".htm"):
        raise OsrankError(f"--html would overwrite {page}; give it a name such as results.html")

    from osrank.cli.galleries import formats, text
    from osrank.files.atomic import write_atomically

    gallery = open_gallery(arguments.gallery, overrides)
    answers = gallery.identify(
        *with_settings(paths, overrides),
        fpir=arguments.fpir,
        top=arguments.top,
        decider=arguments.decider,
        strangers=as_strangers(arguments.strangers, overrides),
        face=arguments.face,
    )
    if arguments.json:
        show(formats.json_lines(answers))
    elif arguments.csv:
        print(formats.as_csv(answers), end="")
    elif page:
        crops = gallery.crops(each.image_id for answer in answers for each in answer.candidates)
        write_atomically(page, formats.as_page(answers, crops, arguments.fpir), private=True)
        show([*text.closing(answers, arguments.fpir), f"Wrote {page}"])
    else:
        show(text.identification_lines(answers, arguments.fpir))
    if unread := [answer for answer in answers if answer.decision == "unreadable"]:
        first = printable(f"{unread[0].probe} ({unread[0].reason})")
        raise OsrankError(f"{text.counted(len(unread), 'file')} could not be read, such as {first}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "osrank identify",
        description=__doc__,
        epilog="The exit status is 0 whenever every file could be read, whatever the decisions.",
    )
    parser.add_argument("gallery", type=Path, metavar="GALLERY", help="the gallery's folder")
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="photos, folders or saved embeddings; and matcher.weights=FILE if that has moved",
    )
    parser.add_argument(
        "--fpir",
        type=float,
        default=0.01,
        metavar="RATE",
        help="the share of strangers who may be wrongly matched (default: %(default)s)",
    )
    parser.add_argument("--top", type=int, default=5, metavar="N", help="candidates (default: 5)")
    parser.add_argument(
        "--decider",
        default="adapted",
        metavar="NAME",
        help="adapted (the default), rank_mlp, max_score, cosine or nac",
    )
    add_face_option(parser)
    parser.add_argument(
        "--strangers",
        action="append",
        default=[],
        metavar="PATH",
        help="faces of other people, to calibrate this search on; may be repeated",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one object per face and line")
    output.add_argument("--csv", action="store_true", help="print one row per face")
    output.add_argument("--html", type=Path, metavar="FILE", help="write a page with the pictures")
    return parser
