"""One simulated matcher's scores, written in each layout that vendors and tools use."""

import csv
from dataclasses import dataclass

import numpy as np

from osrank.core.arrays import unit
from osrank.datasets import Scores


@dataclass
class Study:
    scores: np.ndarray  # probes by candidates
    probes: list[tuple[str, str]]  # each one's name and subject
    candidates: list[tuple[str, str]]

    def rows(self, top=None):
        """Probe, subject, candidate, subject, score and rank. Earlier candidates win ties."""
        return [
            (*probe, *self.candidates[at], scores[at].item(), rank)
            for probe, scores in zip(self.probes, self.scores, strict=True)
            for rank, at in enumerate(np.argsort(-scores, kind="stable")[:top], start=1)
        ]


def study(subjects=12, strangers=3, images=3, noise=0.9, seed=0):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(subjects + strangers, 1, 16))
    faces = unit(centres + noise * random.normal(size=(len(centres), images + 1, 16)))
    scores = faces[:, 0] @ faces[:subjects, 1:].reshape(-1, 16).T
    return Study(
        scores.astype(float).round(6),
        [(f"s{s}/0.jpg", f"s{s}") for s in range(len(centres))],
        [(f"s{s}/{n + 1}.jpg", f"s{s}") for s in range(subjects) for n in range(images)],
    )


def write(path, rows, header=None, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return path


HEADER = ["probe", "probe_subject", "candidate", "candidate_subject", "score", "rank"]


def table(folder, data, top=None):
    rows = [row[:5] for row in data.rows(top)]
    np.random.default_rng(0).shuffle(rows)
    return Scores(path=write(folder / "lists.csv", rows, HEADER[:5]))


def spreadsheet(folder, data, top=None):
    """As a European spreadsheet saves it, under a title and with headings of its own."""
    rows = [
        [f" {r[0]}", r[1].upper(), *r[2:4], str(r[4]).replace(".", ",")] for r in data.rows(top)
    ]
    header = ["Search", "Probe Subject", "Candidate", "CANDIDATE-SUBJECT", "Score"]
    rows = [["Run 7"], [], header, *rows[:9], [""] * 5, header, *rows[9:]]
    return Scores(path=write(folder / "l.csv", rows, delimiter=";"), columns={"probe": "Search"})


def distances(folder, data, top=None):
    """Nothing but the mates says that lower is better."""
    rows = [(*row[:4], -row[4]) for row in data.rows(top)]
    return Scores(path=write(folder / "lists.tsv", rows, HEADER[:5], delimiter="\t"))


def frte(folder, data, top=None):
    header = ["searchId", "candidateRank", "searchRetCode", "isAssigned", "templateId", "score"]
    rows = [(r[0], r[5] - 1, 0, 1, r[2], r[4]) for r in data.rows(top)]
    subjects = write(folder / "who.csv", data.probes + data.candidates, ["id", "subject"])
    return Scores(path=write(folder / "out.txt", rows, header, delimiter=" "), subjects=subjects)


def bob(folder, data, top=None):
    header = ["probe_template_id", "probe_subject_id", "bio_ref_template_id", "bio_ref_subject_id"]
    rows = [(*row[:5], "x") for row in data.rows(top)]
    return Scores(path=write(folder / "scores-dev.csv", rows, [*header, "score", "probe_key"]))


def grid(folder, data):
    rows = [(probe[0], *scores) for probe, scores in zip(data.probes, data.scores, strict=True)]
    return Scores(path=write(folder / "matrix.csv", rows, ["", *(c[0] for c in data.candidates)]))


def npz(folder, data):
    (probe, subject), (candidate, owner) = np.array(data.probes).T, np.array(data.candidates).T
    labels = {"probes": probe, "probe_subjects": subject, "candidate": candidate}
    np.savez(folder / "matrix.npz", similarity=data.scores, candidate_subject=owner, **labels)
    return Scores(path=folder / "matrix.npz")


def npy(folder, data):
    np.save(folder / "matrix.npy", data.scores)
    probes = write(folder / "rows.txt", data.probes, delimiter=" ")
    candidates = write(folder / "columns.csv", data.candidates, ["template", "person"])
    return Scores(path=folder / "matrix.npy", probes=probes, candidates=candidates)


LISTS, MATRICES = [table, spreadsheet, distances, frte, bob], [grid, npz, npy]
