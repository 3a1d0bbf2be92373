"""The commands on one finished cell: decide and export. Each imports its libraries late."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict, astuple, fields
from pathlib import Path

from osrank.cli import parser_for
from osrank.core.errors import OsrankError
from osrank.core.terminal import aligned, show
from osrank.files.spreadsheet import write_csv

_FOLDER = "a folder under a sweep's cells/, or the out= folder of a single run"


def decide(argv: Sequence[str]) -> int:
    """Apply a decider that a cell fitted on score lists to new, unlabelled lists."""
    parser = parser_for(decide, "example: osrank decide outputs/vendor today.csv --csv")
    parser.add_argument("cell", type=Path, metavar="CELL_FOLDER", help=_FOLDER)
    parser.add_argument("lists", type=Path, metavar="LISTS", help="in any layout of dataset=scores")
    parser.add_argument(
        "overrides", nargs="*", help="how to read them, such as dataset.subjects=FILE"
    )
    parser.add_argument("--decider", metavar="NAME", help="default: the best on validation")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print one object per list and line")
    output.add_argument("--csv", action="store_true", help="print one row per list")
    arguments = parser.parse_intermixed_args(argv)

    from osrank.core.options import nested
    from osrank.experiment.lists import ListDecision
    from osrank.experiment.saved import SavedCell

    settings = {}
    for override in arguments.overrides:
        if not (found := re.fullmatch(r"dataset\.([\w.]+)=(.*)", override)):
            raise OsrankError(f"cannot use {override!r}; give one file, then dataset.KEY=VALUE")
        settings[found[1]] = None if found[2] == "null" else found[2]
    cell = SavedCell.open(arguments.cell, arguments.config_dir)
    name = arguments.decider or cell.best_validated()
    answers = cell.decide(name, arguments.lists, nested(settings))
    if arguments.json:
        show(json.dumps(asdict(each) | {"decider": name}, allow_nan=False) for each in answers)
    elif arguments.csv:
        header = [*(field.name for field in fields(ListDecision)), "decider"]
        write_csv(sys.stdout, header, ((*astuple(each), name) for each in answers))
    else:
        rows = [
            [a.probe, a.decision, a.candidate or "", "" if a.score is None else f"{a.score:.4g}"]
            for a in answers
        ]
        show(aligned([["probe", "decision", "top subject", "score"], *rows], labels=3))
        rates = (cell.result.metrics[name][key] for key in ("fpir", "fnir"))
        fpir, fnir = ("an unknown share" if r is None else f"{r:.1%}" for r in rates)
        show(["", f"In its test, {name} accepted {fpir} of strangers and missed {fnir} of mates."])
    return 0


def export(argv: Sequence[str]) -> int:
    """Save a cell's searches as a score file, or its vectors as an .npz.

    Results keep neither, so they are made again from the cell's data.
    """
    parser = parser_for(export, "example: osrank export outputs/mine scores-eval.csv")
    parser.add_argument("cell", type=Path, metavar="CELL_FOLDER", help=_FOLDER)
    parser.add_argument("out", type=Path, metavar="FILE", help="a .csv of scores, or an .npz")
    parser.add_argument(
        "--format",
        choices=("bob", "lists", "vectors"),
        help="bob.bio's score file (the default for .csv), candidate lists, or vectors (.npz)",
    )
    parser.add_argument("--top", type=int, metavar="K", help="for lists: cut each at K images")
    parser.add_argument(
        "--fused", action="store_true", help="for bob: score subjects by their mean vectors"
    )
    parser.add_argument("--trial", help="where there are several, such as IJB-C's G1 and G2")
    arguments = parser.parse_intermixed_args(argv)
    out = arguments.out.expanduser()
    kind = arguments.format or ("vectors" if out.suffix.lower() == ".npz" else "bob")
    if out.suffix.lower() != (suffix := ".npz" if kind == "vectors" else ".csv"):
        raise OsrankError(f"cannot write {kind} into {out}; end its name with {suffix}")
    if arguments.top is not None and (kind != "lists" or arguments.top < 1):
        raise OsrankError("--top cuts candidate lists; give it 1 or more, with --format lists")
    if arguments.fused and kind != "bob":
        raise OsrankError("--fused scores bob.bio's files only; leave it out")

    from osrank.experiment.export import export_bob, export_lists, export_vectors
    from osrank.experiment.saved import SavedCell

    trial, searches = SavedCell.open(arguments.cell, arguments.config_dir).searches(arguments.trial)
    if kind == "bob":
        written = f"{export_bob(trial, searches, out, arguments.fused):,} test searches"
    elif kind == "lists":
        written = f"{export_lists(trial, searches, out, arguments.top):,} lists"
    else:
        written = f"{export_vectors(trial, searches, out):,} vectors"
    show([f"Wrote {written} into {out}"])
    return 0
