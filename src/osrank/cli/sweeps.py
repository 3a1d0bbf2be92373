"""The commands for sweeps: run, embed, report and ui. Each imports its libraries late."""

import argparse
import logging
import os
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from osrank.cli import parser_for
from osrank.core.errors import OsrankError
from osrank.core.options import HOME, Options
from osrank.tracking.address import absolute_uri, runs_page, sqlite_file

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
_COMPARISON = Path("outputs/comparison.html")


def run(argv: Sequence[str]) -> int:
    """Run an experiment, or a sweep of them.

      osrank run                                   simulated data; needs no files or network
      osrank run dataset=folders dataset.root=DIR  a folder of photos for each subject
      osrank run -m condition=original,blur seed=0,1,2 out=outputs/mine
      osrank run multirun=simulated                a ready sweep, open to further overrides

    Running again with the same out= does only the cells that are missing or out of date.
    """
    arguments = _run_parser().parse_intermixed_args(argv)

    from osrank.sweep.composing import allow_real_conditions
    from osrank.sweep.grids import expand, first_cell, split_request
    from osrank.sweep.hydra_app import HydraApp, hydra_errors

    with hydra_errors():
        app = HydraApp(Options.at(arguments.config_dir))
        name, requested = split_request(arguments.overrides)
        multirun = arguments.multirun or name is not None
        allow_real_conditions(requested, app.options)
        if arguments.shell_completion:
            app.complete(arguments.overrides)
        elif arguments.info:
            app.show_info(requested[0], arguments.info, multirun)
        elif arguments.cfg:
            shown = first_cell(app, requested[0]) if multirun else requested[0]
            app.show_config(shown, arguments.cfg, arguments.package, arguments.resolve)
        else:
            grids = expand(app, requested, multirun)

            from osrank.cli.results_text import show_results  # only now, so a typo fails at once
            from osrank.sweep.running import run_sweep

            run_sweep(app, name, grids, show_results)
    return 0


def _run_parser() -> argparse.ArgumentParser:
    groups = [*sorted(set((HOME / "conf").glob("*/")) - {HOME / "conf/common"}), HOME / "multirun"]
    options = [
        f"  {group.name}={' | '.join(names)}"
        for group in groups
        if (names := sorted(path.stem for path in group.glob("*.yaml")))
    ]
    parser = parser_for(run, "\n".join(["choices:", *options]))
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over lists of values")
    parser.add_argument("-c", "--cfg", choices=("job", "hydra", "all"), help="print the settings")
    parser.add_argument("-p", "--package", help="with --cfg: only this part, such as matcher")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: fill in ${...}")
    parser.add_argument(
        "-i", "--info", nargs="?", const="all", choices=_TOPICS, help="print what Hydra knows"
    )
    parser.add_argument(
        "-sc",
        "--shell-completion",
        action="store_true",
        help='complete overrides with Tab, after: eval "$(osrank -sc install=bash)"',
    )
    return parser


def embed(argv: Sequence[str]) -> int:
    """Fill the cache for a sweep before it runs, split over several jobs.

    It takes the overrides of `osrank run -m`, a Hydra launcher among them:

      osrank embed --shards 32 multirun=morph dataset.root=DIR hydra/launcher=slurm_gpu
    """
    parser = parser_for(embed)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("--shards", type=int, default=1, help="the number of jobs")
    parser.add_argument("-m", "--multirun", action="store_true", help="always assumed")
    arguments = parser.parse_intermixed_args(argv)

    from osrank.core.hardware import cache_folder
    from osrank.sweep.running import fill_cache

    fill_cache(arguments.overrides, arguments.shards, Options.at(arguments.config_dir))
    print(f"The vectors are in {cache_folder()}")
    return 0


def report(argv: Sequence[str]) -> int:
    """Rebuild a sweep's report from its saved results, or compare several sweeps."""
    parser = parser_for(
        report, "example: osrank report outputs/lfw --export paper --deciders rank_mlp,nac_tuned"
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="a run's out= folder")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=f"an .html file (default: DIR/report.html, or {_COMPARISON} for several sweeps)",
    )
    parser.add_argument(
        "--export",
        type=Path,
        metavar="DIR",
        help="also save the tables as CSV, Markdown and LaTeX, and the figures as SVG and PDF",
    )
    parser.add_argument(
        "--deciders",
        metavar="A,B",
        help="only these, as results.csv names them; the default file's name gains -selection",
    )
    parser.add_argument(
        "--no-intervals",
        action="store_true",
        help="with --export: leave the intervals out of the Markdown and LaTeX tables",
    )
    arguments = parser.parse_intermixed_args(argv)
    if arguments.no_intervals and not arguments.export:
        raise OsrankError("--no-intervals changes only the exported tables; add --export DIR")
    distinct = {path.resolve(): path for path in map(Path.expanduser, arguments.folders)}
    folders = list(distinct.values())
    default = folders[0] / "report.html" if len(folders) == 1 else _COMPARISON
    deciders = []
    if arguments.deciders is not None:
        deciders = [name.strip() for name in arguments.deciders.split(",")]
        default = default.with_stem(f"{default.stem}-selection")  # The whole report stays.
    out = (arguments.out or default).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise OsrankError(f"cannot write the report into {out}; end its name with .html")

    from osrank.report.build import build_report

    built = build_report(folders, deciders)
    for warning in built.warnings:
        log.warning(warning)
    built.write(out)
    print(f"Wrote {out}")
    if arguments.export:
        built.export(arguments.export.expanduser(), intervals=not arguments.no_intervals)
        print(f"Wrote its tables and figures into {arguments.export}")
    return 0


def ui(argv: Sequence[str]) -> int:
    """Open the MLflow UI, for this machine only."""
    parser = parser_for(ui)
    parser.add_argument("overrides", nargs="*", help="tracking.uri=... or tracking.experiment=...")
    parser.add_argument("--port", type=int, default=5000)
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    arguments = parser.parse_intermixed_args(argv)

    from osrank.sweep.composing import general_settings, load_config

    config = load_config(arguments.overrides, Options.at(arguments.config_dir))
    tracking = general_settings(config).tracking
    assert tracking is not None
    uri, database = absolute_uri(tracking.uri), sqlite_file(tracking.uri)

    from osrank.tracking.store import find_experiment

    experiment = find_experiment(uri, tracking.experiment)
    if not database:
        _show(runs_page(uri, experiment), arguments.no_browser)
        return 0
    if not 0 < arguments.port < 2**16 or _listening(arguments.port):
        raise OsrankError(f"port {arguments.port} cannot be used; choose another with --port")
    with TemporaryFile() as messages, _start_server(uri, arguments.port, messages) as server:
        try:
            while server.poll() is None and not _listening(arguments.port):
                time.sleep(0.2)
            if server.poll() is None:
                address = f"http://{LOOPBACK}:{arguments.port}"
                _show(runs_page(address, experiment), arguments.no_browser)
            if server.wait() == 0:
                return 0
        finally:
            _stop(server)
        messages.seek(0)  # they are only of use after a failure
        log.error("%s", messages.read().decode(errors="replace").strip())
    raise OsrankError("the MLflow UI has stopped; its messages are above")


def _start_server(uri: str, port: int, messages: IO[bytes]) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", uri, "--workers", "1"]
    command += ["--host", LOOPBACK, "--port", str(port), "--uvicorn-opts", "--log-level warning"]
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}  # two processes, not sixteen
    return subprocess.Popen(command, env=os.environ | light, stdout=messages, stderr=messages)


def _stop(server: "subprocess.Popen[bytes]") -> None:
    """MLflow's own process leaves the web server running when it is ended."""
    import psutil

    if server.poll() is None:
        for child in psutil.Process(server.pid).children(recursive=True):
            child.terminate()
        server.terminate()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _show(address: str, quietly: bool) -> None:
    print(f"Runs: {address}", flush=True)
    if not quietly:
        webbrowser.open(address)
