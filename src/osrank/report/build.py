"""From saved sweeps to a report. Which sections it has follows from what the cells varied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import no_garbage_collection
from osrank.files.atomic import write_atomically
from osrank.report.blocks import Chapter, Section
from osrank.report.exports import exports
from osrank.report.page import page
from osrank.report.sections import answer, bhatta, errors, evaluators, park, record, results, swept
from osrank.report.study import Study, studies_of
from osrank.report.wording import (
    OWN_TRAINING_SET,
    Wording,
    capital,
    is_own_training_set,
    listed,
    plain,
    sweep_title,
)
from osrank.results.records import CellResult
from osrank.results.store import Sweep, SweepFolder

_DETAILS = (
    bhatta.tables,
    results.in_full,
    park.detection,
    evaluators.rates,
    park.geometry,
    errors.by_group,
    evaluators.differentials,
    errors.undecided,
    errors.curves,
    bhatta.rank_patterns,
)


@dataclass(frozen=True)
class Report:
    title: str
    warnings: list[str]
    chapters: list[Chapter]

    @no_garbage_collection()
    def write(self, destination: Path) -> None:
        write_atomically(destination, page(self.title, self.warnings, self.chapters))

    def export(self, folder: Path, *, intervals: bool = True) -> None:
        """Without `intervals`, the Markdown and LaTeX tables leave them out."""
        for name, content in exports(self.chapters, intervals):
            write_atomically(folder / name, content)


def write_report(sweeps: Sequence[Path | Sweep], destination: Path) -> None:
    """Write the report on these sweeps, or on the sweeps in these folders, as one HTML file."""
    build_report(sweeps).write(destination)


@no_garbage_collection()
def build_report(sweeps: Sequence[Path | Sweep], deciders: Sequence[str] = ()) -> Report:
    """Given `deciders`, it holds only those, in that order."""
    loaded = [each if isinstance(each, Sweep) else SweepFolder(each).load() for each in sweeps]
    loaded, warnings = _narrowed(loaded, deciders) if deciders else (loaded, [])
    names = [sweep_title(sweep.plan.name) for sweep in loaded]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, start=1)]
    named = list(zip(names, loaded, strict=True))
    wording = Wording([result for sweep in loaded for result in sweep.results])
    studies = [study for name, sweep in named for study in studies_of(sweep, name, wording)]

    def within(name: str, text: str) -> str:
        return f"{name}: {text}" if len(named) > 1 else text

    answers, compared, details, records = [], [], [], []
    for number, study in enumerate(studies, start=1):
        name = f"{number} {study.protocol} {dict(study.about)['dataset'][:40]}"
        name = name if len(studies) > 1 else ""
        title = within(study.sweep_name, f"{capital(study.protocol_title)} on {study.dataset}")
        answers.append(Chapter(name, "The answer", _marks(study), [answer.section(study, title)]))
        sections: list[Section | None] = [*swept.sections(study), *(f(study) for f in _DETAILS)]
        details.append(Chapter(name, title, _marks(study), [*filter(None, sections)]))
    for number, pair in enumerate(results.comparable(studies), start=1):
        comparison = [results.comparison(*pair)]
        compared.append(Chapter(f"pair {number}", "Sweeps compared", _marks(*pair), comparison))
    for number, (name, sweep) in enumerate(named, start=1):
        found = _warnings(sweep, sweep.results)
        prefix, title = f"sweep {number}" if len(named) > 1 else "", within(name, "About the sweep")
        records.append(Chapter(prefix, title, list(found), record.sections(sweep, wording)))
        warnings += [within(name, text) for text in found.values()]
    return Report(listed(names), warnings, [*answers, *compared, *details, *records])


def _narrowed(sweeps: Sequence[Sweep], deciders: Sequence[str]) -> tuple[list[Sweep], list[str]]:
    """The sweeps with these deciders alone, and a warning if that leaves any out."""
    ran = dict.fromkeys(name for sweep in sweeps for r in sweep.results for name in r.metrics)
    if unknown := [name for name in deciders if name not in ran]:
        choices = f"choose among {', '.join(map(plain, ran))}" if ran else "no cell has finished"
        raise OsrankError(f"there are no results for the decider {unknown[0]!r}; {choices}")

    def narrowed(result: CellResult) -> CellResult:
        metrics = {name: result.metrics[name] for name in deciders if name in result.metrics}
        return result.model_copy(update={"metrics": metrics})

    count = len(set(deciders))
    warning = (
        f"This report covers {count} of the {len(ran)} deciders that were run. "
        "The best one and the reference are chosen among these alone."
    )
    narrower = [replace(sweep, results=[*map(narrowed, sweep.results)]) for sweep in sweeps]
    return narrower, [warning] if count < len(ran) else []


def _marks(*studies: Study) -> list[str]:
    each = (_warnings(study.sweep, [cell.result for cell in study.cells]) for study in studies)
    return list(dict.fromkeys(mark for found in each for mark in found))


def _warnings(sweep: Sweep, cells: Sequence[CellResult]) -> dict[str, str]:
    """Each is a brief mark for the tables and figures of `cells`, and its text atop the page."""
    found = {}
    if any(cell.simulated for cell in cells):
        found["Simulated data."] = (
            "Simulated data: random vectors stand in for faces and matchers. These results show "
            "how osrank works, and say nothing about any real matcher or group of people."
        )
    if sweep.unfinished:
        count = f"{len(sweep.results)} of {len(sweep.plan.cells)} cells"
        found[f"Partial sweep: {count}."] = (
            f"Partial sweep: only {count} finished. "
            "Every figure here may change once the rest have run."
        )
    flattered = (cell.labels for cell in cells if is_own_training_set(cell))
    if own := listed(plain(f"{labels['matcher']} on {labels['dataset']}") for labels in flattered):
        found[f"{OWN_TRAINING_SET} Tested on its own training set: {own}."] = (
            f"{OWN_TRAINING_SET} A matcher was tested on its own training set, which flatters it: "
            f"{own}."
        )
    return found
