"""A sweep from start to report. A single run is a sweep of one cell."""

import datetime
import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from osrank.core.errors import OsrankError
from osrank.core.options import Options
from osrank.core.terminal import prepare_process
from osrank.experiment import prefill
from osrank.experiment.inputs import Inputs
from osrank.experiment.settings import RunSettings, cell_code
from osrank.files.atomic import write_atomically
from osrank.report.build import write_report
from osrank.results.records import LABELS, Plan, PlannedCell
from osrank.results.store import DamagedResultError, Sweep, SweepFolder
from osrank.results.table import Results, load_results, results_csv, varied_settings
from osrank.sweep.grids import MAX_CELLS, Grid, expand, launcher_folder, split_request
from osrank.sweep.hydra_app import HydraApp, hydra_errors
from osrank.sweep.job import Job, inputs_for
from osrank.tracking.address import absolute_uri, sqlite_file
from osrank.tracking.runs import SweepTracking
from osrank.tracking.store import TrackingError, open_experiment

log = logging.getLogger(__name__)

SEARCH_RESULT = "optimization_results.yaml"  # which Hydra's sweepers write


def run(*overrides: str, config_dir: str | os.PathLike[str] | None = None) -> Results:
    """Run a cell or a sweep, as `osrank run -m` would with these overrides."""
    app = HydraApp(Options.at(config_dir))
    with hydra_errors():
        name, requested = split_request(
            [each for each in overrides if each not in ("-m", "--multirun")]
        )
        folder = run_sweep(app, name, expand(app, requested, multirun=True))
    return load_results(folder)


def run_sweep(
    app: HydraApp,
    name: str | None,
    grids: Sequence[Grid],
    announce: Callable[[Sweep, Path, str], None] | None = None,
) -> Path:
    """Gives the results folder. Raises OsrankError unless every cell finished and was tracked.

    `announce` is given the results, their folder and the tracking URI before that is raised.
    """
    planned = [
        [(settings.planned(), settings, job) for settings, job in grid.cells] for grid in grids
    ]
    cells = {cell.id: settings for grid in planned for cell, settings, _ in grid}
    shared, adaptive = _shared_settings(grids), grids[0].adaptive
    assert shared.tracking is not None
    out = shared.out or Path("outputs", f"{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    folder, uri = SweepFolder(out.absolute()), absolute_uri(shared.tracking.uri)
    known = {} if adaptive else {cell.id: cell for grid in planned for cell, *_ in grid}
    plan = Plan(name=name or folder.path.name, cells=list(known.values()))
    inputs = inputs_for(launch := uuid.uuid4().hex)
    _check_ahead(cells, inputs)
    if adaptive:
        _check_objective(shared, inputs)

    with _claimed(folder):
        experiment = open_experiment(uri, shared.tracking.experiment)
        varied = _searched(app, grids) if adaptive else _varied(plan.cells)
        tracking = SweepTracking(
            uri, experiment, plan.name, folder.path, varied, shared.tracking.tags
        )
        tracking.claim_moved_runs()
        tracking.close_abandoned()
        waiting = _start(folder, plan, {id_: cells[id_] for id_ in known}, inputs, varied)
        if waiting:  # now as well, in case the sweep never comes to its end
            tracking.supersede(folder.load())
        modules = frozenset().union(*(settings.outside_modules for settings in cells.values()))
        places = {id_: at for at, id_ in enumerate(known, start=1)}
        job = Job(launch, app.options, modules, folder, tracking, places)
        job, files = replace(job, code=job.own_code()), launcher_folder(folder.path / ".hydra")
        try:
            for grid, own in zip(grids, planned, strict=True):
                if adaptive:
                    _search(app, grid, job, files)
                elif jobs := {c.id: overrides for c, _, overrides in own if c.id in waiting}:
                    waiting -= jobs.keys()
                    app.launch(
                        [*grid.overrides, files], list(map(_task_overrides, jobs.values())), job
                    )
        except BaseException:
            with suppress(TrackingError):
                tracking.close_abandoned(own_too=True)
            log.error("Stopped. Finished cells are kept: run again with out=%s for the rest", out)
            raise
        finally:
            inputs_for.cache_clear()
        _finish(folder.load(), tracking, out, announce)
    return folder.path


def _task_overrides(overrides: Sequence[str]) -> list[str]:
    """Without Hydra's own, which the launcher adds."""
    return [each for each in overrides if not re.match(r"[+~]*hydra[./]", each)]


def _shared_settings(grids: Sequence[Grid]) -> RunSettings:
    """Any cell's settings, for those that hold for the whole sweep."""
    first, *others = (settings for grid in grids for settings, _ in grid.cells)
    if any((each.out, each.tracking) != (first.out, first.tracking) for each in others):
        raise OsrankError(
            "the results folder and tracking must be the same for every cell; "
            "give each one value that depends on no swept setting"
        )
    if len(grids) > 1 and any(grid.adaptive for grid in grids):
        raise OsrankError("this sweeper chooses its own cells; give it one grid, not several")
    on_cluster = any("Slurm" in grid.hydra.launcher._target_ for grid in grids)
    if on_cluster and first.tracking and sqlite_file(first.tracking.uri):
        raise OsrankError(
            "many hosts must not write one SQLite file; with Slurm, start an MLflow server "
            "and set tracking.uri=http://HOST:PORT"
        )
    return first


def _check_ahead(cells: Mapping[str, RunSettings], inputs: Inputs) -> None:
    """Bad files stop the sweep. A cell that the data cannot give only stops it if all are so."""
    for settings in cells.values():
        inputs.check_files(settings)
    problems = []
    for settings in cells.values():
        try:
            inputs.check(settings)
        except OsrankError as error:
            problems.append(str(error))
    if len(problems) == len(cells):
        raise OsrankError(problems[0])
    for problem in dict.fromkeys(problems):
        log.error("%d of %d cells will fail: %s", problems.count(problem), len(cells), problem)


def _check_objective(settings: RunSettings, inputs: Inputs) -> None:
    if not settings.protocol.labelled:
        raise OsrankError(
            f"protocol={settings.protocol.label} has only test searches, which must not guide a "
            "search for settings; use protocol=inout"
        )
    names = list(inputs.deciders(settings))
    if settings.objective not in names and (settings.objective or len(names) > 1):
        raise OsrankError(
            f"say whose val_accuracy to optimise, with objective= one of {', '.join(names)}"
        )


def _varied(cells: Sequence[PlannedCell]) -> list[str]:
    """The labels and settings that tell a grid's cells apart, which its runs are named by."""
    labels = [name for name in LABELS if len({cell.labels[name] for cell in cells}) > 1]
    return [*labels, *varied_settings(cells)]


def _searched(app: HydraApp, grids: Sequence[Grid]) -> list[str]:
    """The settings that an adaptive sweeper varies, which its runs are named by."""
    swept = [
        each.key_or_group for each in app.parse(grids[0].overrides) if each.is_sweep_override()
    ]
    return [*swept, *(grids[0].hydra.sweeper.get("params") or ())]


def _search(app: HydraApp, grid: Grid, job: Job, files: str) -> None:
    overrides, sweeper = [*grid.overrides, files], grid.hydra.sweeper
    maximise = "direction" in sweeper and not any(
        "sweeper.direction=min" in each for each in overrides
    )
    if maximise:
        overrides.append("hydra.sweeper.direction=maximize")
    app.search(overrides, partial(job.objective, maximise))
    if (best := job.folder.path / ".hydra" / SEARCH_RESULT).exists():
        shutil.move(best, job.folder.path / SEARCH_RESULT)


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
    folder: SweepFolder,
    plan: Plan,
    cells: Mapping[str, RunSettings],
    inputs: Inputs,
    varied: Sequence[str],
) -> set[str]:
    """Withdraw whatever would pass for this sweep's results and is not. Gives the cells to do."""
    if aside := folder.set_aside(cell_code()):
        log.warning(
            "osrank or its libraries have changed, so every cell is done again. "
            "The earlier results are now in %s",
            aside,
        )
    folder.start(plan)
    (folder.path / SEARCH_RESULT).unlink(missing_ok=True)
    waiting = set()
    for place, cell in enumerate(plan.cells, start=1):
        try:
            saved = folder.cell(cell.id).load()
        except DamagedResultError as error:
            log.warning("%s", str(error).partition(";")[0] + "; doing that cell again")
            saved = None
        if saved and saved.inputs == inputs.digest(cells[cell.id]):
            log.info("[%d/%d] %s: already done", place, len(cells), cell.title(varied))
        else:
            folder.cell(cell.id).clear()
            waiting.add(cell.id)
    return waiting


def _finish(
    sweep: Sweep,
    tracking: SweepTracking,
    out: Path,
    announce: Callable[[Sweep, Path, str], None] | None,
) -> None:
    table, report = sweep.folder.table, sweep.folder.report
    if sweep.results:
        write_atomically(table, results_csv(sweep))
        write_report([sweep], report)
        if announce:
            announce(sweep, out, tracking.uri)
    try:
        tracking.close_abandoned(own_too=True, whole_sweep=True)
        tracking.log_missing(sweep)
        if sweep.results:
            tracking.log_summary(sweep, [table, report])
    except TrackingError as error:
        raise OsrankError(f"{error}. The results are kept: run again with out={out}") from error
    if sweep.unfinished:
        cause = sweep.folder.cell(sweep.unfinished[0].id).error or "it left no result"
        count = f"{len(sweep.unfinished)} of {len(sweep.plan.cells)} cells failed, the first"
        raise OsrankError(cause if len(sweep.plan.cells) == 1 else f"{count} because {cause}")


def fill_cache(overrides: Sequence[str], shards: int, options: Options) -> None:
    """Embed all that a sweep will need, in `shards` jobs of the launcher that it names."""
    if not 1 <= shards <= MAX_CELLS:
        raise OsrankError(f"--shards must be at least 1, and at most {MAX_CELLS:,}")
    with hydra_errors():
        app, (_, requested) = HydraApp(options), split_request(overrides)
        cells = [cell for grid in expand(app, requested, multirun=True) for cell, _ in grid.cells]
        inputs = Inputs()
        for cell in cells:
            prefill.photos_of(cell, inputs)
            inputs.check_files(cell)
            inputs.check(cell)
        cells += [cell.trained_on for cell in cells if cell.trained_on]
        files = (cells[0].out or Path("outputs")).absolute() / ".hydra" / uuid.uuid4().hex
        launcher = [each for each in requested[0] if each not in _task_overrides(requested[0])]
        for step in (prefill.locate_faces, prefill.embed):
            task = partial(_run_shard, step, cells, shards)
            jobs = [[f"+shard={shard}"] for shard in range(shards)]
            if lost := app.launch([*launcher, launcher_folder(files)], jobs, task):
                raise OsrankError(
                    f"{lost} of {shards} jobs were lost; run this again to do just their work"
                )


def _run_shard(
    step: Callable[..., None], cells: Sequence[RunSettings], shards: int, config: Any
) -> None:
    prepare_process()
    step(cells, Inputs(), config.shard, shards)
