"""Hydra on osrank's configs. It is the only module that uses Hydra's internals.

`@hydra.main` would hide what a sweep needs: its cells before the first one runs, several grids in
one command, and a start from Python.
"""

import datetime
import difflib
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from osrank.core.errors import OsrankError
from osrank.core.options import CHAIN, HOME, Config, Options, chained, read_yaml

log = logging.getLogger(__name__)

CONFIG_NAME = "config"
PART_GROUPS = ("dataset", "align", "condition", "matcher", "protocol", "finetune")

Task = Callable[[DictConfig], Any]


class PartFiles(FileConfigSource):
    """A folder of config files, in which each part learns the name of its file."""

    @staticmethod
    def scheme() -> str:
        return "osrank"

    def load_config(self, config_path: str) -> ConfigResult:
        group, _, name = config_path.removesuffix(".yaml").rpartition("/")
        config: Config
        if self._is_chain(config_path):
            steps = [f"{step}@{step}" for step in chained(name)]
            config, header = {"defaults": steps, "_target_": CHAIN}, self._get_header_dict("")
        else:
            path = Path(self.path, self._normalize_file_name(config_path))
            config, header = read_yaml(path), self._get_header_dict(path.read_text("utf-8-sig"))
        if header["package"] is None and group in PART_GROUPS:
            config = {"kind": name} | config
        elif header["package"] is None and group == "decider":  # several stand side by side
            config = {name: Options(Path(self.path)).read(group, name) | {"kind": name}}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(config), header)

    def is_config(self, config_path: str) -> bool:
        return self._is_chain(config_path) or super().is_config(config_path)

    def _is_chain(self, config_path: str) -> bool:
        group, _, name = config_path.rpartition("/")
        return group == "condition" and "+" in name and not super().is_config(config_path)


class HydraApp:
    def __init__(self, options: Options) -> None:
        Plugins.instance().register(PartFiles)
        version.setbase("1.3")
        path = create_config_search_path(None)
        for folder in reversed(list(options.folders())):
            path.prepend("main" if folder == HOME / "conf" else "user", f"osrank://{folder}")
        self.options, self.hydra = options, Hydra("osrank", ConfigLoaderImpl(path))
        # Cells are composed one by one, and must agree on a folder that is named by the time.
        OmegaConf.register_new_resolver("now", datetime.datetime.now().strftime, replace=True)

    def compose(self, overrides: Sequence[str], multirun: bool = False) -> DictConfig:
        """With `multirun`, the swept overrides are passed over."""
        mode = RunMode.MULTIRUN if multirun else RunMode.RUN
        return self.hydra.compose_config(CONFIG_NAME, list(overrides), mode)

    def parse(self, overrides: Sequence[str]) -> list[Override]:
        return OverridesParser.create(self.hydra.config_loader).parse_overrides(list(overrides))

    @staticmethod
    def is_grid(config: DictConfig) -> bool:
        """Whether the sweeper runs every combination, so that its cells are known ahead."""
        return bool(config.hydra.sweeper._target_.endswith(f".{BasicSweeper.__name__}"))

    @staticmethod
    def combinations(overrides: list[Override]) -> list[list[str]]:
        return BasicSweeper.split_arguments(overrides, max_batch_size=None)[0]

    def launch(self, overrides: Sequence[str], jobs: Sequence[Sequence[str]], task: Task) -> int:
        """Run `task` for each job's overrides, through the launcher that `overrides` choose.

        Gives the number of jobs that a cluster lost, as by killing them, once all have ended.
        Hydra's sweeper is passed over, as it would compose every job once more to check it.
        """
        config = self.compose(overrides, multirun=True)
        context = HydraContext(self.hydra.config_loader, callbacks := Callbacks(config))
        callbacks.on_multirun_start(config=config, config_name=CONFIG_NAME)
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        size = config.hydra.sweeper.get("max_batch_size") or max(len(jobs), 1)
        with _outliving_lost_jobs(config) as lost:
            for start in range(0, len(jobs), size):
                for job in launcher.launch(jobs[start : start + size], start):
                    with suppress(LostJobError):
                        _ = job.return_value  # raises if the job did
        callbacks.on_multirun_end(config=config, config_name=CONFIG_NAME)
        return len(lost)

    def search(self, overrides: Sequence[str], task: Task) -> None:
        """Let a sweeper such as Optuna choose the jobs, by what `task` returns."""
        with _outliving_lost_jobs(self.compose(overrides, multirun=True)):
            self.hydra.multirun(CONFIG_NAME, task, list(overrides))

    def show_config(
        self, overrides: list[str], which: str, package: str | None, resolve: bool
    ) -> None:
        self.hydra.show_cfg(CONFIG_NAME, overrides, which, package, resolve)

    def show_info(self, overrides: list[str], topic: str, multirun: bool) -> None:
        mode = RunMode.MULTIRUN if multirun else RunMode.RUN
        self.hydra.show_info(topic, CONFIG_NAME, overrides, mode)

    def complete(self, request: list[str]) -> None:
        """Answer a request such as `install=bash`, or a shell's `query=bash`."""
        try:
            self.hydra.shell_completion(CONFIG_NAME, request)
        except ValueError as error:
            raise OsrankError(
                "give -sc install=SHELL or uninstall=SHELL: bash, zsh or fish"
            ) from error


class LostJobError(OsrankError):
    """A job on a cluster ended without an answer."""


@contextmanager
def _outliving_lost_jobs(config: DictConfig) -> Iterator[list[str]]:
    """Yields a list that gathers the ids of such jobs.

    Hydra's launcher gives up at the first of them, and keeps its handles on those that still run.
    It has no hook, so the call by which it waits for each job is wrapped.
    """
    lost: list[str] = []
    if "submitit" not in config.hydra.launcher._target_:
        yield lost
        return
    from submitit.core.core import Job
    from submitit.core.utils import UncompletedJobError

    def results(job: Any) -> list[Any]:
        try:
            return usual(job)
        except UncompletedJobError:
            lost.append(job.job_id)
            error = LostJobError(f"job {job.job_id} was lost; its log is {job.paths.stderr}")
            log.error("%s", error)
            return [JobReturn(status=JobStatus.FAILED, _return_value=error)]

    usual, Job.results = Job.results, results  # type: ignore[method-assign, assignment]
    try:
        yield lost
    finally:
        Job.results = usual  # type: ignore[method-assign]


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Turn Hydra's errors into one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise OsrankError(_explain(error)) from error


def _explain(error: Exception) -> str:
    """Hydra's message in one line, with the nearest setting where one was mistyped."""
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, OverrideParseException):
        return f"cannot read the override {error.override!r}; write KEY=VALUE, or quote the value"
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return f"there is no {group}={option}; choose from {', '.join(error.options)}"
    if first_line.startswith(("Ambiguous value", "Sweep parameters")):
        return f"{first_line}; several values need `osrank run -m`"
    if mistyped := re.match(r"Could not override '(.+?)'", first_line):
        return f"there is no setting {mistyped[1]}; {_nearest(mistyped[1], error.__cause__)}"
    return first_line or str(error.__cause__).partition("\n")[0]


def _nearest(key: str, cause: BaseException | None) -> str:
    """Offers only settings beneath the last part of `key` that was right."""
    node, wrong = getattr(cause, "parent_node", None), str(getattr(cause, "key", ""))
    steps = key.split(".")
    if isinstance(node, DictConfig) and wrong in steps:
        at = len(str(getattr(cause, "full_key", wrong)).split(".")) - 1
        names = list(_settable(OmegaConf.to_container(node)))
        cutoff = 0.75 if len(names) > 1 else 0.5
        if close := difflib.get_close_matches(".".join(steps[at:]), names, n=1, cutoff=cutoff):
            return f"did you mean {'.'.join([*steps[:at], close[0]])}?"
    return "`osrank run --cfg job` with your other overrides lists them all"


def _settable(values: Any, prefix: str = "") -> Iterator[str]:
    """Every single setting, and every config group, which is a mapping with a `kind`."""
    for key, value in values.items():
        if not isinstance(value, dict) or "kind" in value:
            yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _settable(value, f"{prefix}{key}.")
