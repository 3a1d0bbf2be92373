"""Real servers on loopback, for as long as a test needs them."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.needs import program
from tests.sweeps import free_port, listening, wait_until


@contextmanager
def serving(command, ready, **options):
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            wait_until(lambda: process.poll() is not None or ready())
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def mlflow_server(store_uri, artifacts, port):
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", store_uri]
    command += ["--artifacts-destination", artifacts, "--host", "127.0.0.1", "--port", port]
    light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving([*command, "--workers", 1], lambda: listening(port), env=light) as process:
        yield process


@contextmanager
def postgres():
    """Yields the URI of an empty database."""
    initdb = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve()
    as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, as_user.get("user", getpass.getuser()))
        options = {"cwd": folder, **as_user}
        subprocess.run([initdb, "-D", "data", "-U", "mlflow", "-A", "trust"], check=True, **options)
        command = [
            initdb.with_name("postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
        ]
        check = [initdb.with_name("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
        with serving(command, lambda: subprocess.run(check).returncode == 0, **options):
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


SLURM_CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=none
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=20000 State=UNKNOWN
PartitionName=cpu Nodes={host} Default=YES State=UP
"""


@contextmanager
def slurm():
    """A cluster of this one machine. Yields the environment that finds it."""
    munged, controller, node = (program(n, "/usr/sbin") for n in ("munged", "slurmctld", "slurmd"))
    host = socket.gethostname().partition(".")[0]
    if os.geteuid() != 0 or not socket.gethostbyname(host).startswith("127."):
        pytest.skip("Slurm needs root, and a host name that resolves to loopback")
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        folder, ports = Path(name), {"controller": free_port(), "node": free_port()}
        (folder / "slurm.conf").write_text(SLURM_CONF.format(host=host, folder=folder, **ports))
        (folder / "munge.key").write_bytes(os.urandom(128))
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        munge = [munged, "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        running.enter_context(serving(munge, (folder / "munge.socket").exists))
        for daemon, port in zip((controller, node), ports.values(), strict=True):
            running.enter_context(serving([daemon, "-D"], lambda p=port: listening(p), env=env))
        yield env
