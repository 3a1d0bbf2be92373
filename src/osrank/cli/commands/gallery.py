"""List, check, remove, describe or tune a gallery's subjects."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from osrank.cli.galleries.arguments import PARTS, compose, group_of, open_gallery
from osrank.cli.printing import show
from osrank.core.errors import OsrankError


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("osrank gallery", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="list|check|remove|info|tune")
    parsers = {}
    runs = {"list": _list, "check": _check, "remove": _remove, "info": _info, "tune": _tune}
    for name, run in runs.items():
        parsers[name] = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        parsers[name].add_argument("gallery", type=Path, metavar="GALLERY")
        parsers[name].set_defaults(run=run)
    listing, check, remove, info, tune = parsers.values()
    listing.add_argument("--json", action="store_true", help="print one object per subject")
    check.add_argument("overrides", nargs="*", help="matcher.weights=FILE, if that has moved")
    check.add_argument("--json", action="store_true", help="print one object")
    remove.add_argument("subjects", nargs="*", metavar="SUBJECT")
    remove.add_argument(
        "--image",
        action="append",
        default=[],
        metavar="NAME_OR_ID",
        help="erase one photo; may be repeated",
    )
    remove.add_argument("--strangers", action="store_true", help="erase the stored strangers")
    info.add_argument("--verify", action="store_true", help="check every file's checksum first")
    info.add_argument("--json", action="store_true", help="print one object")
    tune.add_argument("overrides", nargs="*", help="such as finetune=adapter finetune.epochs=10")
    tune.add_argument(
        "--hold-out",
        type=float,
        metavar="SHARE",
        help="subjects kept out of tuning, to calibrate on "
        "(default: 0.25, or none if 200 strangers are stored)",
    )
    tune.add_argument("--undo", action="store_true", help="go back to the untuned matcher")
    named = parsers.get(argv[0]) if argv else None  # subparsers cannot intermix their arguments
    arguments = named.parse_intermixed_args(argv[1:]) if named else parser.parse_args(argv)
    arguments.run(arguments)
    return 0


def _list(arguments: argparse.Namespace) -> None:
    """Show each subject, and how many images they have."""
    from osrank.cli.galleries.text import subject_lines

    subjects = open_gallery(arguments.gallery, []).subjects()
    show([json.dumps(asdict(s)) for s in subjects] if arguments.json else subject_lines(subjects))


def _check(arguments: argparse.Namespace) -> None:
    """List suspect photos and subjects, and the share of its own photos that it recognises."""
    from osrank.cli.galleries.text import check_lines

    check = open_gallery(arguments.gallery, arguments.overrides).check()
    show([json.dumps(asdict(check))] if arguments.json else check_lines(check))


def _remove(arguments: argparse.Namespace) -> None:
    """Erase subjects or single photos from every file of the gallery."""
    from osrank.cli.galleries.text import counted

    if not (arguments.subjects or arguments.image or arguments.strangers):
        raise OsrankError(
            "there is nobody to remove; name a SUBJECT, or give --image NAME_OR_ID or --strangers"
        )
    gallery = open_gallery(arguments.gallery, [])
    done = gallery.remove(
        *arguments.subjects, images=arguments.image, strangers=arguments.strangers
    )
    if done.resumed:
        print("Finished a removal that had been interrupted.")
    print(f"Erased {counted(done.images, 'image')}.")
    if done.tuning_undone:
        print("The tuned weights had learnt from them, so those are erased too; tune again.")


def _info(arguments: argparse.Namespace) -> None:
    """Show the gallery's size, its matcher, and the lowest false-match rate that it supports."""
    from osrank.cli.galleries.text import info_lines

    info = open_gallery(arguments.gallery, []).info(verify=arguments.verify)
    show([json.dumps(asdict(info))] if arguments.json else info_lines(info))


def _tune(arguments: argparse.Namespace) -> None:
    """Fine-tune the gallery's matcher on its stored crops."""
    from osrank.cli.galleries.text import info_lines

    parts = [override for override in arguments.overrides if group_of(override) in PARTS]
    rest = [override for override in arguments.overrides if override not in parts]
    gallery = open_gallery(arguments.gallery, parts)
    if not arguments.undo:
        settings = compose(rest, ("finetune", "seed", *PARTS), finetune="bn")
        gallery.tune(settings.finetune, hold_out=arguments.hold_out, seed=settings.seed)
    elif arguments.overrides or arguments.hold_out is not None:
        raise OsrankError("--undo takes no settings; leave them out")
    else:
        gallery.undo_tuning()
    show(info_lines(gallery.info()))
