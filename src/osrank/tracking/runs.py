"""A sweep's MLflow runs: one for each cell, and a summary."""

import logging
import os
import shutil
import socket
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from mlflow.entities import Metric, Param, Run, RunTag

from osrank.core.hashing import digest
from osrank.results.records import LABELS, CellResult, PlannedCell
from osrank.results.store import CONFIG, MODEL, CellFolder, Sweep
from osrank.tracking.address import sqlite_file
from osrank.tracking.moving import earlier_places
from osrank.tracking.rank_model import save_model, saved_folds
from osrank.tracking.store import TrackingError, client_for, reaching

log = logging.getLogger(__name__)

_MAX_NAME_LENGTH, _MAX_PARAM_LENGTH = 250, 6000  # MLflow's limits
_SUPERSEDED = "(superseded) "
_SHAREABLE = (CONFIG, MODEL)  # a cell's other files name subjects


@dataclass(frozen=True)
class SweepTracking:
    """Plain values, since a launcher sends them to other processes."""

    uri: str
    experiment_id: str
    name: str
    folder: Path
    varied: Sequence[str]  # the swept labels and settings, which runs are named by
    tags: Mapping[str, str] = field(default_factory=dict)  # the user's own, for every run

    @contextmanager
    def cell_run(self, cell: PlannedCell) -> Iterator["CellRun"]:
        """A run that ends FAILED or KILLED if the block does. A lost store never stops the work."""
        run = CellRun(self, cell)
        try:
            run.start()
            yield run
        except BaseException as error:
            run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise

    def claim_moved_runs(self) -> None:
        """Take over the runs that this folder logged before it was moved along with the store."""
        if database := sqlite_file(self.uri):
            with reaching(self.uri):
                client = client_for(self.uri)
                experiment = client.get_experiment(self.experiment_id)
                for place in set(earlier_places(experiment, database, self.folder)) - {self.folder}:
                    for run in self._find(f"tags.sweep_id = '{_sweep_id(place)}'"):
                        client.set_tag(run.info.run_id, "sweep_id", self.sweep_id)

    def supersede(self, sweep: Sweep) -> dict[str, Run]:
        """Withdraw each finished run that would pass for a planned cell's, and is not its result.

        Such a run goes among MLflow's deleted ones, so that no chart or search takes it in.
        Returns the runs of the sweep's results, by cell.
        """
        keys = [*LABELS, *self.varied]
        places = {tuple(map(_params(cell).get, keys)) for cell in sweep.plan.cells}
        inputs, current = {result.id: result.inputs for result in sweep.results}, {}
        own = f"tags.sweep_id = '{self.sweep_id}' AND tags.kind = 'cell'"
        for run in self._find(f"{own} AND status = 'FINISHED'"):  # the newest first
            cell = run.data.tags["cell"]
            if cell not in current and inputs.get(cell, "") == run.data.tags.get("inputs"):
                current[cell] = run
            elif tuple(map(run.data.params.get, keys)) in places:
                name = _SUPERSEDED + run.info.run_name.removeprefix(_SUPERSEDED)
                with reaching(self.uri):
                    client = client_for(self.uri)
                    client.update_run(run.info.run_id, name=name[:_MAX_NAME_LENGTH])
                    client.set_tag(run.info.run_id, "kind", "superseded")
                    client.delete_run(run.info.run_id)
        return current

    def log_missing(self, sweep: Sweep) -> None:
        """Leave each finished cell with just one run, even one made with the server down."""
        current = self.supersede(sweep)
        for result in sweep.results:
            if result.id in current:
                self._refresh(current[result.id], result)
                continue
            with self.cell_run(result) as run:
                run.finish(result, sweep.folder.cell(result.id))
            if run.problem:
                raise run.problem

    def _refresh(self, run: Run, cell: PlannedCell) -> None:
        """Give a run the user's new tags, and its name in a sweep that now varies other things."""
        name = cell.title(self.varied)[:_MAX_NAME_LENGTH]
        own_words = set(cell.title([*LABELS, *cell.settings]).split())
        renamed_by_user = not own_words.issuperset(run.info.run_name.split())
        with reaching(self.uri):
            self.log(run.info.run_id, tags=self.tags.items() - run.data.tags.items())
            if name != run.info.run_name and not renamed_by_user:
                client_for(self.uri).update_run(run.info.run_id, name=name)

    def log_summary(self, sweep: Sweep, files: Iterable[Path]) -> None:
        """One run that holds the report, in place of an earlier one of the same folder."""
        earlier = self._find(f"tags.sweep_id = '{self.sweep_id}' AND tags.kind = 'summary'")
        label = ", simulated" if sweep.simulated else ""
        label += ", partial" if sweep.unfinished else ""
        with reaching(self.uri):
            client = client_for(self.uri)
            run_id = self.create_run(f"{self.name} (summary{label})", {"kind": "summary"})
            counts = {"cells/planned": len(sweep.plan.cells), "cells/finished": len(sweep.results)}
            self.log(run_id, metrics=[(name, count, 0) for name, count in counts.items()])
            for path in files:
                client.log_artifact(run_id, str(path))
            client.set_terminated(run_id, "FAILED" if sweep.unfinished else "FINISHED")
            for run in earlier:
                client.delete_run(run.info.run_id)

    def close_abandoned(self, own_too: bool = False, whole_sweep: bool = False) -> None:
        """Mark as KILLED the open runs of this machine's processes that are gone.

        With `whole_sweep`, all of its jobs have ended, so its runs on other machines count too.
        """
        for run in self._find("status = 'RUNNING'"):
            tags = run.data.tags
            gone = whole_sweep and tags.get("sweep_id") == self.sweep_id
            if tags.get("host") == socket.gethostname() and "process" in tags:
                pid = int(tags["process"].partition("@")[0])
                gone |= _process(pid) != tags["process"] or (own_too and pid == os.getpid())
            if gone:
                with reaching(self.uri):
                    client_for(self.uri).set_terminated(run.info.run_id, "KILLED")

    @property
    def sweep_id(self) -> str:
        return _sweep_id(self.folder)

    def create_run(self, name: str, tags: Mapping[str, str]) -> str:
        common = {
            **self.tags,
            "sweep": self.name,
            "sweep_id": self.sweep_id,
            "host": socket.gethostname(),
            "process": _process(os.getpid()),
        }
        client = client_for(self.uri)
        name = name[:_MAX_NAME_LENGTH]
        run = client.create_run(self.experiment_id, tags=common | dict(tags), run_name=name)
        return str(run.info.run_id)

    def log(
        self,
        run_id: str,
        metrics: Iterable[tuple[str, float, int]] = (),
        params: Iterable[tuple[str, str]] = (),
        tags: Iterable[tuple[str, str]] = (),
    ) -> None:
        """In one call, which MLflow's client splits if a server's limits need that."""
        now = int(time.time() * 1000)
        client_for(self.uri).log_batch(
            run_id,
            [Metric(key, value, now, step) for key, value, step in metrics],
            [Param(key, value) for key, value in params],
            [RunTag(key, value) for key, value in tags],
        )

    def _find(self, condition: str) -> list[Run]:
        with reaching(self.uri):
            search = client_for(self.uri).search_runs
            runs = list(page := search([self.experiment_id], condition))
            while page.token:
                runs += (page := search([self.experiment_id], condition, page_token=page.token))
        return runs


class CellRun:
    """The `Tracker` of one cell. After the store first fails, it does nothing more."""

    def __init__(self, sweep: SweepTracking, cell: PlannedCell) -> None:
        self.sweep, self.cell = sweep, cell
        self.run_id = ""
        self.problem: TrackingError | None = None
        self._logged: set[tuple[str, int]] = set()

    def start(self) -> None:
        cell = self.cell
        with self._attempt():
            tags = {"kind": "cell", "cell": cell.id}
            self.run_id = self.sweep.create_run(cell.title(self.sweep.varied), tags)
            self.sweep.log(self.run_id, params=_params(cell).items())

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self._log([(name, value, step) for name, value in metrics.items()])

    def finish(self, result: CellResult, folder: CellFolder) -> None:
        final = [
            (f"{decider}/{name}", value, 0)
            for decider, metrics in result.metrics.items()
            for name, value in metrics.items()
            if value is not None
        ]
        curves = [
            (name, value, step)
            for name, values in (result.curves | saved_folds(result.curves)).items()
            for step, value in enumerate(values)
        ]
        if not self.problem:  # files first: MLflow loads the run's metrics to find their folder
            with self._attempt(), TemporaryDirectory() as shared:
                for name in result.files.keys() & _SHAREABLE:
                    shutil.copyfile(folder.path / name, Path(shared, name))
                if MODEL in result.files:
                    save_model(folder.path / MODEL, Path(shared, "rank_mlp"))
                client_for(self.sweep.uri).log_artifacts(self.run_id, shared)
        tags = {"simulated": str(result.simulated).lower(), "inputs": result.inputs}
        self._log(final + curves, tags.items())
        self.end("FINISHED")

    def end(self, status: str) -> None:
        if self.run_id and not self.problem:
            with self._attempt():
                client_for(self.sweep.uri).set_terminated(self.run_id, status)

    def _log(
        self, points: Sequence[tuple[str, float, int]], tags: Iterable[tuple[str, str]] = ()
    ) -> None:
        new = [point for point in points if (point[0], point[2]) not in self._logged]
        self._logged.update((name, step) for name, _, step in new)
        if not self.problem:
            with self._attempt():
                self.sweep.log(self.run_id, metrics=new, tags=tags)

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        try:
            with reaching(self.sweep.uri):
                yield
        except TrackingError as error:
            self.problem = error
            log.warning("Going on without tracking: %s", error)


def _sweep_id(folder: Path) -> str:
    return digest(folder)[:16]


def _params(cell: PlannedCell) -> dict[str, str]:
    values = cell.settings | cell.labels
    return {key: str(value)[:_MAX_PARAM_LENGTH] for key, value in values.items()}


def _process(pid: int) -> str:
    """Names a living process, and not a later one that is given the same number."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return f"{pid}@{round(process.create_time() - psutil.boot_time(), 2)}"
    return ""
