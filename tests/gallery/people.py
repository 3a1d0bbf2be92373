"""Simulated people, and ways to look inside a gallery's folder."""

import json

import numpy as np

from osrank.cli.main import main
from osrank.core.arrays import unit
from osrank.core.hashing import generator
from osrank.core.records import Dataset, Sample

WIDTH = 64


def face(name, number, width=WIDTH):
    """A simulated vector. Two of one person have a cosine of about 0.75."""
    person = generator("person", name).normal(size=width)
    return (person + 0.58 * generator("image", name, number).normal(size=width)).astype(np.float32)


def names(count, prefix="p"):
    return [f"{prefix}{number:03}" for number in range(count)]


def people(subjects, images=range(4), width=WIDTH, group=""):
    rows = [(name, number) for name in subjects for number in images]
    samples = [
        Sample(f"{name}/{number}.jpg", name, row=row, group=group)
        for row, (name, number) in enumerate(rows)
    ]
    vectors = np.stack([face(name, number, width) for name, number in rows])
    return Dataset("simulated", samples, vectors={"original": vectors})


def save(path, dataset):
    np.savez(
        path,
        embedding=dataset.vectors["original"],
        key=[sample.key for sample in dataset.samples],
        subject=[sample.subject for sample in dataset.samples],
    )
    return path


def stored(vector):
    """The bytes that a gallery keeps for this vector."""
    return unit(vector[None]).tobytes()


def files(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".lock"
    }


def holds(folder, *needles):
    return any(needle in content for content in files(folder).values() for needle in needles)


def run(capsys, *arguments):
    """The command's status, output and messages, without starting a process."""
    status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


def objects(output):
    return [json.loads(line) for line in output.splitlines()]
