"""A sweep from start to report. A single run is a sweep of one cell."""

import datetime
import logging
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from hydra._internal.hydra import Hydra

from osrank.cli.config import CONFIG_NAME
from osrank.cli.grids import Grid, launcher_folder
from osrank.cli.job import Job, inputs_for
from osrank.cli.printing import show
from osrank.cli.terminal import closing_lines
from osrank.core.errors import OsrankError
from osrank.experiments.checks import check_cell, check_files
from osrank.experiments.identity import cell_code, digest_inputs, plan_cell
from osrank.experiments.inputs import Inputs
from osrank.experiments.settings import RunSettings
from osrank.files.atomic import write_atomically
from osrank.report.build import write_report
from osrank.results.records import Plan
from osrank.results.store import DamagedResultError, Sweep, SweepFolder
from osrank.results.table import results_csv, varied_settings
from osrank.tracking.address import absolute_uri, sqlite_file
from osrank.tracking.runs import SweepTracking
from osrank.tracking.store import TrackingError, open_experiment

log = logging.getLogger(__name__)


def run_sweep(hydra: Hydra, name: str | None, grids: Sequence[Grid]) -> None:
    """Raises OsrankError unless every cell finished and was tracked."""
    planned = [(plan_cell(settings), settings) for grid in grids for settings in grid.cells]
    cells = {cell.id: settings for cell, settings in planned}
    shared = _shared_settings(grids)
    out = shared.out or Path("outputs", f"{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    folder = SweepFolder(out.absolute())
    plan = Plan(name=name or folder.path.name, cells=list({c.id: c for c, _ in planned}.values()))
    uri = absolute_uri(shared.tracking.uri)
    launch = uuid.uuid4().hex
    _check_ahead(cells, inputs_for(launch))

    with _claimed(folder):
        experiment = open_experiment(uri, shared.tracking.experiment)
        varied = varied_settings(plan.cells)
        tracking = SweepTracking(uri, experiment, plan.name, folder.path, varied)
        tracking.close_abandoned()
        _start(folder, plan, cells, inputs_for(launch))

        places = {id_: at for at, id_ in enumerate(cells, start=1)}
        job = Job(launch, cell_code(), folder, tracking, places)
        launcher_files = launcher_folder(folder.path / ".hydra")
        try:
            for grid in grids:
                hydra.multirun(CONFIG_NAME, job, [*grid.overrides, launcher_files])
        except BaseException:
            with suppress(TrackingError):
                tracking.close_abandoned(own_too=True)
            log.error("Stopped. Finished cells are kept: run again with out=%s for the rest", out)
            raise
        _finish(folder.load(), tracking, out)


def _shared_settings(grids: Sequence[Grid]) -> RunSettings:
    """Any cell's settings, for those that hold for the whole sweep."""
    cells = [settings for grid in grids for settings in grid.cells]
    if len({(settings.out, settings.tracking) for settings in cells}) > 1:
        raise OsrankError(
            "the results folder and tracking must be the same for every cell; "
            "give each one value that depends on no swept setting"
        )
    on_cluster = any("Slurm" in grid.hydra.launcher._target_ for grid in grids)
    if on_cluster and sqlite_file(cells[0].tracking.uri):
        raise OsrankError(
            "many hosts must not write one SQLite file; with Slurm, start an MLflow server "
            "and set tracking.uri=http://HOST:PORT"
        )
    return cells[0]


def _check_ahead(cells: Mapping[str, RunSettings], inputs: Inputs) -> None:
    """Bad files stop the sweep. A cell that the data cannot give only stops it if all are so."""
    for settings in cells.values():
        check_files(settings, inputs)
    problems = []
    for settings in cells.values():
        try:
            check_cell(settings, inputs)
        except OsrankError as error:
            problems.append(str(error))
    if len(problems) == len(cells):
        raise OsrankError(problems[0])
    for problem in dict.fromkeys(problems):
        log.error("%d of %d cells will fail: %s", problems.count(problem), len(cells), problem)


@contextmanager
def _claimed(folder: SweepFolder) -> Iterator[None]:
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.path / ".lock").acquire(timeout=0)
    except Timeout:
        raise OsrankError(
            f"another run is using {folder.path}; wait, or set another out="
        ) from None
    except OSError as error:
        raise OsrankError(
            f"cannot write {folder.path}: {error.strerror}; set another out="
        ) from None
    with lock:
        yield


def _start(
    folder: SweepFolder, plan: Plan, cells: Mapping[str, RunSettings], inputs: Inputs
) -> None:
    """Withdraw whatever in the folder would pass for this sweep's results and is not."""
    if aside := folder.set_aside(cell_code()):
        log.warning(
            "osrank or its libraries have changed, so every cell is done again. "
            "The earlier results are now in %s",
            aside,
        )
    folder.start(plan)
    for cell_id, settings in cells.items():
        cell = folder.cell(cell_id)
        try:
            saved = cell.load()
        except DamagedResultError as error:
            log.warning("%s", str(error).partition(";")[0] + "; doing that cell again")
            saved = None
        if not saved or saved.inputs != digest_inputs(settings, inputs):
            cell.clear()


def _finish(sweep: Sweep, tracking: SweepTracking, out: Path) -> None:
    table, report = sweep.folder.table, sweep.folder.report
    if sweep.results:
        write_atomically(table, results_csv(sweep))
        write_report([sweep.folder.path], report)
        show(closing_lines(sweep, out, tracking.uri))
    try:
        tracking.close_abandoned(own_too=True)
        tracking.log_missing(sweep)
        tracking.mark_superseded(sweep)
        if sweep.results:
            tracking.log_summary(sweep, [table, report])
    except TrackingError as error:
        raise OsrankError(f"{error}. The results are kept: run again with out={out}") from error
    if sweep.unfinished:
        cause = sweep.folder.cell(sweep.unfinished[0].id).error or "it left no result"
        count = f"{len(sweep.unfinished)} of {len(sweep.plan.cells)} cells failed, the first"
        raise OsrankError(cause if len(sweep.plan.cells) == 1 else f"{count} because {cause}")
