"""From saved sweeps to a report. Which sections it has follows from what the cells varied."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from osrank.files.atomic import write_atomically
from osrank.report.blocks import Chapter, Section
from osrank.report.export import exports
from osrank.report.factors import Wording, plain
from osrank.report.marks import marks, warnings
from osrank.report.page import page
from osrank.report.sections.answer import answer
from osrank.report.sections.comparison import comparison, comparisons
from osrank.report.sections.curves import curves
from osrank.report.sections.groups import groups
from osrank.report.sections.paper1 import paper_1
from osrank.report.sections.paper2 import detection, geometry
from osrank.report.sections.ranks import rank_patterns
from osrank.report.sections.record import record
from osrank.report.sections.results import results
from osrank.report.sections.swept import swept
from osrank.report.sections.undecided import undecided
from osrank.report.study import Study, studies_of
from osrank.report.words import listed, study_title
from osrank.results.store import Sweep, SweepFolder


@dataclass(frozen=True)
class Report:
    title: str
    warnings: list[str]
    chapters: list[Chapter]

    def write(self, destination: Path) -> None:
        write_atomically(destination, page(self.title, self.warnings, self.chapters))

    def export(self, folder: Path) -> None:
        for name, content in exports(self.chapters):
            write_atomically(folder / name, content)


def write_report(folders: Sequence[Path], destination: Path) -> None:
    """Write the report on the sweeps in `folders`, as one HTML file."""
    build_report(folders).write(destination)


def build_report(folders: Sequence[Path]) -> Report:
    sweeps, wording = _named([SweepFolder(folder).load() for folder in folders]), Wording()
    studies = [
        study for name, sweep in sweeps.items() for study in studies_of(sweep, name, wording)
    ]

    def within(name: str, text: str) -> str:
        return f"{name}: {text}" if len(sweeps) > 1 else text

    answers, details = [], []
    for number, study in enumerate(studies, start=1):
        name = f"{number} {study.protocol} {dict(study.about)['dataset'][:40]}"
        name = name if len(studies) > 1 else ""
        title, stamps = within(study.sweep_name, study_title(study)), _marks(study)
        answers.append(Chapter(name, "The answer", stamps, [answer(study, title)]))
        details.append(Chapter(name, title, stamps, _details(study)))
    compared = [
        Chapter(f"pair {number}", "Sweeps compared", _marks(*pair), [comparison(*pair)])
        for number, pair in enumerate(comparisons(studies), start=1)
    ]
    records = [
        Chapter(
            f"sweep {number}" if len(sweeps) > 1 else "",
            within(name, "The record"),
            marks(sweep, sweep.results),
            record(sweep, wording),
        )
        for number, (name, sweep) in enumerate(sweeps.items(), start=1)
    ]
    return Report(
        listed(sweeps),
        [within(name, warning) for name, sweep in sweeps.items() for warning in warnings(sweep)],
        [*answers, *compared, *details, *records],
    )


def _details(study: Study) -> list[Section]:
    sections = [
        *swept(study),
        paper_1(study),
        results(study),
        detection(study),
        geometry(study),
        groups(study),
        undecided(study),
        curves(study),
        rank_patterns(study),
    ]
    return [section for section in sections if section]


def _marks(*studies: Study) -> list[str]:
    each = (marks(study.sweep, [cell.result for cell in study.cells]) for study in studies)
    return list(dict.fromkeys(mark for found in each for mark in found))


def _named(sweeps: list[Sweep]) -> dict[str, Sweep]:
    """Sweeps that share a name are numbered in the order given."""
    names = [plain(sweep.plan.name) for sweep in sweeps]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, start=1)]
    return dict(zip(names, sweeps, strict=True))
