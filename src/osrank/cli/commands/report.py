"""Rebuild a sweep's report from its saved results, or compare several sweeps."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from osrank.core.errors import OsrankError

log = logging.getLogger(__name__)

_COMPARISON = Path("outputs/comparison.html")


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "osrank report",
        description=__doc__,
        epilog="example: osrank report outputs/lfw --export outputs/lfw/exhibits",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="a run's out= folder")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=f"an .html file (default: DIR/report.html, or {_COMPARISON} for several sweeps)",
    )
    parser.add_argument(
        "--export",
        type=Path,
        metavar="DIR",
        help="also save the tables as CSV, Markdown and LaTeX, and the figures as SVG and PDF",
    )
    arguments = parser.parse_intermixed_args(argv)
    folders = list(
        {path.resolve(): path for path in map(Path.expanduser, arguments.folders)}.values()
    )
    default = folders[0] / "report.html" if len(folders) == 1 else _COMPARISON
    out = (arguments.out or default).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise OsrankError(f"cannot write the report into {out}; end its name with .html")

    from osrank.report.build import build_report

    report = build_report(folders)
    for warning in report.warnings:
        log.warning(warning)
    report.write(out)
    print(f"Wrote {out}")
    if arguments.export:
        report.export(arguments.export.expanduser())
        print(f"Wrote its tables and figures into {arguments.export}")
    return 0
