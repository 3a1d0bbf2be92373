"""Small sweeps, and reading what they leave."""

import csv
import socket
import time

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import ViewType

from tests.commands import in_process

# A simulated study of 100 subjects, trained briefly.
SMALL = ("group=cf", "dataset.scale=0.1", "mlp.epochs=2")


def run_ok(*arguments, cwd):
    done = in_process("run", *arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tracked(folder, uri=None, kind="cell"):
    """The MLflow runs of sweeps that were started in `folder`, oldest first."""
    client = MlflowClient(uri or f"sqlite:///{folder / 'outputs' / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("osrank").experiment_id
    view = ViewType.DELETED_ONLY if kind == "superseded" else ViewType.ACTIVE_ONLY
    runs = client.search_runs([experiment], f"tags.kind = '{kind}'", view, order_by=["start_time"])
    return list(runs)


def save_vectors(path, subjects=40, images=5, seed=0, name="person{}", edit=None):
    """Simulated saved embeddings."""
    random = np.random.default_rng(seed)
    names = np.repeat([name.format(subject) for subject in range(subjects)], images)
    centres = np.repeat(random.normal(size=(subjects, 32)), images, axis=0)
    vectors = centres + 0.7 * random.normal(size=centres.shape)
    if edit:
        edit(vectors)
    keys = [f"{subject}/{row % images}.jpg" for row, subject in enumerate(names)]
    np.savez(path, embedding=vectors.astype(np.float32), key=keys, subject=names)
    return path


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
