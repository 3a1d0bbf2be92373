"""What a Hydra launcher runs for each cell, in this process or another."""

import logging
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from omegaconf import DictConfig

from osrank.cli.config import to_settings
from osrank.cli.main import prepare_process
from osrank.core.errors import OsrankError
from osrank.experiments.checks import check_cell
from osrank.experiments.identity import cell_code, digest_inputs, plan_cell
from osrank.experiments.inputs import Inputs
from osrank.experiments.settings import RunSettings
from osrank.results.records import PlannedCell
from osrank.results.store import CellFolder, DamagedResultError, SweepFolder
from osrank.tracking.runs import SweepTracking

log = logging.getLogger(__name__)


@lru_cache(maxsize=1)
def inputs_for(_launch: str) -> Inputs:
    """Shared by the cells of one launch that land in one process."""
    return Inputs()


@dataclass(frozen=True)
class Job:
    launch: str
    code: str  # of the process that started the sweep
    folder: SweepFolder
    tracking: SweepTracking
    places: dict[str, int]  # of each cell in the whole sweep, from 1

    def __call__(self, config: DictConfig) -> None:
        """A failure is logged and saved here, so that the other cells go on."""
        prepare_process()
        settings = to_settings(config)
        cell = plan_cell(settings)
        folder = self.folder.cell(cell.id)
        heading = f"[{self.places[cell.id]}/{len(self.places)}] {cell.title(self.tracking.varied)}"
        try:
            log.info("%s: %s", heading, self._finish(settings, cell, folder))
        except Exception as error:
            expected = isinstance(error, OsrankError | OSError)
            message = str(error) if expected else traceback.format_exc()
            log.error("%s: FAILED: %s", heading, message)
            with suppress(OsrankError, OSError):  # the disk may be the very cause
                folder.fail(message)

    def _finish(self, settings: RunSettings, cell: PlannedCell, folder: CellFolder) -> str:
        if cell_code() != self.code:  # a job can start much later, and on another machine
            if folder.load():  # the command that started the sweep has vouched for it
                return "already done"
            raise OsrankError(
                "this job has other source or libraries than the command that started the sweep; "
                "give both the same installation, and run again"
            )
        inputs = inputs_for(self.launch)
        with suppress(DamagedResultError):
            saved = folder.load()
            if saved and saved.inputs == digest_inputs(settings, inputs):
                return "already done"
        with self.tracking.cell_run(cell) as run:
            from osrank.experiments.cell import Cell  # and with it torch and Lightning

            folder.clear()
            check_cell(settings, inputs)
            result, files = Cell(settings, inputs, self.folder.path, run).run()
            run.finish(folder.save(result, files), folder)
        return "done"
