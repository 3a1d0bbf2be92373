"""What a Hydra launcher runs for each cell, in this process or another."""

import logging
import os
import socket
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from omegaconf import DictConfig

from osrank.core.errors import OsrankError
from osrank.core.hashing import digest, outside_code_digest
from osrank.core.options import Options
from osrank.core.terminal import prepare_process
from osrank.experiment.inputs import Inputs
from osrank.experiment.settings import RunSettings, cell_code
from osrank.results.records import CellResult, PlannedCell
from osrank.results.store import CellFolder, DamagedResultError, SweepFolder
from osrank.sweep.composing import as_values, to_settings
from osrank.tracking.runs import SweepTracking

log = logging.getLogger(__name__)


@lru_cache(maxsize=1)
def inputs_for(_launch: str) -> Inputs:
    """Shared by the cells of one launch that land in one process."""
    return Inputs()


@dataclass(frozen=True)
class Job:
    launch: str
    options: Options
    modules: frozenset[str]  # where the sweep's parts are defined
    folder: SweepFolder
    tracking: SweepTracking
    places: dict[str, int]  # of each cell in the whole sweep, from 1; empty if none is known ahead
    code: str = ""  # of the process that started the sweep
    process: tuple[str, int] = field(default_factory=lambda: (socket.gethostname(), os.getpid()))

    def own_code(self) -> str:
        return digest(cell_code(), outside_code_digest(self.modules))

    def __call__(self, config: DictConfig) -> CellResult | None:
        """A failure is logged and saved here, so that the other cells go on."""
        if self.process != (socket.gethostname(), os.getpid()):
            prepare_process()
        settings = to_settings(as_values(config, self.options), self.options)
        cell = settings.planned()
        folder, heading = self.folder.cell(cell.id), cell.title(self.tracking.varied)
        if self.places:
            heading = f"[{self.places[cell.id]}/{len(self.places)}] {heading}"
        else:
            self.folder.add_to_plan(cell)
        try:
            result = self._finish(settings, cell, folder)
        except SystemExit as stop:
            # submitit sits out Slurm's SIGTERM until the signal to requeue, and Lightning does not.
            if type(stop).__name__ == "SIGTERMException" and "SUBMITIT_FOLDER" in os.environ:
                return self(config)
            raise
        except Exception as error:
            expected = isinstance(error, OsrankError | OSError)
            message = str(error) if expected else traceback.format_exc()
            log.error("%s: FAILED: %s", heading, message)
            with suppress(OsrankError, OSError):  # the disk may be the very cause
                folder.fail(message)
            return None
        log.info("%s: done", heading)
        return None if self.places else result

    def objective(self, maximise: bool, config: DictConfig) -> float:
        """A cell's validation accuracy, or its validation error for a sweeper that minimises."""
        if (result := self(config)) is None:
            raise OsrankError("a cell failed, which ends the search; its cause is above")
        name = config.objective or next(iter(result.metrics))
        if (accuracy := result.metrics.get(name, {}).get("val_accuracy")) is None:
            raise OsrankError(
                f"{name} has no val_accuracy in {result.id}, so it cannot be optimised"
            )
        return accuracy if maximise else 1 - accuracy

    def _finish(self, settings: RunSettings, cell: PlannedCell, folder: CellFolder) -> CellResult:
        if self.own_code() != self.code:  # a job can start much later, and on another machine
            raise OsrankError(
                "this job has other source or libraries than the command that started the sweep; "
                "give both the same installation, and run again"
            )
        inputs = inputs_for(self.launch)
        with suppress(DamagedResultError):  # a search may come to a cell again, or Slurm requeue it
            if (saved := folder.load()) and saved.inputs == inputs.digest(settings):
                return saved
        with self.tracking.cell_run(cell) as run:
            from osrank.experiment.cell import Cell  # and with it torch and Lightning

            folder.clear()
            inputs.check(settings)
            result = folder.save(*Cell(settings, inputs, self.folder.path, run).run())
            run.finish(result, folder)
        return result
