"""Open the MLflow UI, for this machine only."""

import argparse
import os
import socket
import subprocess
import sys
import time
import webbrowser

from osrank.core.errors import OsrankError
from osrank.tracking.address import absolute_uri, runs_page, sqlite_file

LOOPBACK = "127.0.0.1"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="osrank ui", description=__doc__)
    parser.add_argument("overrides", nargs="*", help="tracking.uri=... or tracking.experiment=...")
    parser.add_argument("--port", type=int, default=5000)
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    arguments = parser.parse_intermixed_args(argv)

    from osrank.cli.config import load_settings

    tracking = load_settings(arguments.overrides).tracking
    uri, database = absolute_uri(tracking.uri), sqlite_file(tracking.uri)
    if database and not database.exists():
        raise OsrankError(f"there are no runs in {database}; try `osrank run`, or set tracking.uri")

    from osrank.tracking.store import open_experiment

    experiment = open_experiment(uri, tracking.experiment)
    if not database:
        _show(runs_page(uri, experiment), arguments.no_browser)
        return 0
    if not 0 < arguments.port < 2**16 or _listening(arguments.port):
        raise OsrankError(f"port {arguments.port} cannot be used; choose another with --port")
    with _start_server(uri, arguments.port) as server:
        try:
            while not _listening(arguments.port):
                if server.poll() is not None:
                    raise OsrankError("the MLflow UI did not start; its messages are above")
                time.sleep(0.2)
            _show(
                runs_page(f"http://{LOOPBACK}:{arguments.port}", experiment), arguments.no_browser
            )
            return server.wait()
        finally:
            _stop(server)


def _start_server(uri: str, port: int) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", uri, "--workers", "1"]
    command += ["--host", LOOPBACK, "--port", str(port), "--uvicorn-opts", "--log-level warning"]
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}  # two processes, not sixteen
    return subprocess.Popen(command, env=os.environ | light)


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
