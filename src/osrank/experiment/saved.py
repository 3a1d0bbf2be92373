"""A finished cell, opened again: its deciders, its searches, and its answers on new lists."""

import logging
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from osrank.core.errors import OsrankError
from osrank.core.hashing import digest
from osrank.core.options import Config, Options, flattened, merged, read_yaml
from osrank.datasets import Scores
from osrank.deciders import Decider, FittedDecider, State
from osrank.experiment.lists import ListDecision, decide_lists
from osrank.protocols import Trial
from osrank.results import store
from osrank.results.records import CellResult
from osrank.search import Searches

if TYPE_CHECKING:
    from osrank.experiment.cell import Cell

log = logging.getLogger(__name__)

Folder = str | os.PathLike[str]

LISTS = "score lists"  # what is known of them is saved under this name, beside the deciders


def load_decider(cell_folder: Folder, name: str, config_dir: Folder | None = None) -> FittedDecider:
    """A decider as a cell fitted it. Under several trials, it is the first one's.

    One that holds for the cell's own gallery only is fitted again from the cell's data, since
    results keep no face vectors.
    """
    return SavedCell.open(cell_folder, config_dir).decider(name)


def identity(decider: Decider, saved: Config) -> str:
    """Changes with its code and its files, but not with settings that were added since `saved`."""
    name, contents, code = decider.identity()
    then = flattened(saved)
    return digest([name, {key: value for key, value in contents.items() if key in then}, code])


@dataclass(frozen=True)
class SavedCell:
    folder: Path
    result: CellResult
    config: Config
    options: Options

    @classmethod
    def open(cls, cell_folder: Folder, config_dir: Folder | None = None) -> Self:
        """The folder of a run that has just one cell serves too."""
        folder, options = Path(cell_folder).expanduser(), Options.at(config_dir)
        if (folder / "sweep.json").is_file():
            sweep = store.SweepFolder(folder).load()
            folder = (
                sweep.folder.cell(sweep.plan.cells[0].id).path
                if len(sweep.plan.cells) == 1
                else folder
            )
        result = store.CellFolder(folder).load()
        if result is None:
            raise OsrankError(f"{folder} holds no finished cell; name a folder under OUT/cells")
        return cls(folder, result, read_yaml(folder / store.CONFIG), options)

    def best_validated(self) -> str:
        """The decider with the highest `val_accuracy`, which no test search enters."""
        metrics = self.result.metrics
        return max(metrics, key=lambda name: metrics[name].get("val_accuracy") or 0)

    def decider(self, name: str) -> FittedDecider:
        result = self.result
        if name not in result.metrics:
            choices = ", ".join(result.metrics)
            raise OsrankError(f"{self.folder} has no decider {name}; choose from {choices}")
        state, saved = self._state(name), self.config["deciders"][name]
        decider = Decider.restore(saved, self.options)
        changed = OsrankError(f"decider {name} or its data has changed since; run the sweep again")
        if state.pop("identity") != identity(decider, saved):
            raise changed
        if state:
            rule = decider.rule(result.traits.labelled, listed=bool(self._state(LISTS)))
            return rule.resume(decider.scorer, None, state)

        from osrank.experiment.evaluation import combine

        cell = self._cell({name: saved})
        trials = cell.inputs.trials(cell.settings)
        fitted = [decider.fit(cell.given_to(decider, cell.prepare(trial).data)) for trial in trials]
        again = combine([{"threshold": each.threshold} for each in fitted])["threshold"]
        if not math.isclose(again or 0, result.metrics[name]["threshold"] or 0, abs_tol=1e-4):
            raise changed
        return fitted[0]

    def decide(self, name: str, path: Path, settings: Mapping[str, Any]) -> list[ListDecision]:
        """The lists at `path` are read as the cell's own were, but for these `dataset` settings."""
        if not (known := self._state(LISTS)):
            raise OsrankError(
                f"{self.folder} was fitted on vectors, not on score lists; run dataset=scores on "
                "labelled lists from the same matcher, or use 'osrank identify' for faces"
            )
        if (decider := self.decider(name)).threshold is None:
            raise OsrankError(
                f"{name} has no threshold in {self.folder}; choose another --decider, or fit it "
                "under protocol=inout on more subjects"
            )
        own = self.config["dataset"] if self.config["dataset"]["kind"] == "scores" else {}
        changes = merged(own, {**settings, "kind": "scores", "path": path.expanduser()})
        names, lists = Scores.restore(changes, self.options).read_unlabelled(
            bool(known["distances"])
        )
        return decide_lists(decider, known, names, lists, path)

    def searches(self, trial_name: str | None = None) -> tuple[Trial, Searches]:
        """A trial's searches, made again from the cell's data."""
        config = self.config
        cell = self._cell(config.get("deciders", {}) if config["decider"] else {})
        trials = {trial.name: trial for trial in cell.inputs.trials(cell.settings)}
        if trial_name not in trials and (trial_name or len(trials) > 1):
            choices = f"choose --trial from {', '.join(trials)}" if any(trials) else "leave it out"
            raise OsrankError(f"{self.folder} has no trial {trial_name or 'of its own'}; {choices}")
        if cell.inputs.digest(cell.settings) != self.result.inputs:
            log.warning(
                "osrank or the data has changed, so this may differ from the cell's results"
            )
        trial = trials[trial_name] if trial_name else next(iter(trials.values()))
        return trial, cell.prepare(trial).searches

    def _cell(self, deciders: Config) -> "Cell":
        from osrank.experiment.cell import Cell  # and with it torch and Lightning
        from osrank.experiment.inputs import Inputs
        from osrank.experiment.settings import RunSettings

        settings = RunSettings.restore(self.config | {"deciders": deciders}, self.options)
        return Cell(settings, Inputs(), self.folder.parents[1])

    def _state(self, name: str) -> State:
        if store.DECIDERS not in self.result.files:
            raise OsrankError(f"{self.folder} was saved without its deciders; run the sweep again")
        with np.load(self.folder / store.DECIDERS, allow_pickle=False) as arrays:
            own = (key for key in arrays if key.startswith(f"{name}/"))
            return {key.removeprefix(f"{name}/"): arrays[key] for key in own}
