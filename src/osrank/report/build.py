"""From saved sweeps to a report."""

from collections.abc import Sequence
from pathlib import Path

from osrank.files.atomic import write_atomically
from osrank.report.blocks import Chapter
from osrank.report.factors import Wording, plain
from osrank.report.page import page
from osrank.report.sections.answer import answer
from osrank.report.sections.results import results
from osrank.report.study import studies_of
from osrank.results.store import SweepFolder


def write_report(folders: Sequence[Path], destination: Path) -> None:
    """Write the report on the sweeps in `folders`, as one HTML file."""
    sweeps = [SweepFolder(folder).load() for folder in folders]
    wording = Wording()
    studies = [s for sweep in sweeps for s in studies_of(sweep, plain(sweep.plan.name), wording)]
    marks = ["Simulated data."] if any(sweep.simulated for sweep in sweeps) else []
    marks += ["Partial sweep."] if any(sweep.unfinished for sweep in sweeps) else []
    chapters = [
        Chapter("", "The answer", marks, [s for s in (answer(study), results(study)) if s])
        for study in studies
    ]
    write_atomically(destination, page("Report", marks, chapters))
