"""The fixed open-set split of LFW, for the scripts that measure the adapted decider."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from osrank.align import Yunet
from osrank.conditions import Original
from osrank.core.arrays import Ints, Mask, Vectors, unit
from osrank.core.records import ORIGINAL, Dataset, Sample
from osrank.deciders import Decider, TargetFpir
from osrank.deciders.calibration import Calibrated
from osrank.deciders.contract import FitData
from osrank.deciders.decider import copy_conditions
from osrank.embedding import CachedPhotos
from osrank.embedding.photos import open_photos
from osrank.files.images import FileImage
from osrank.matchers import Matcher
from osrank.matchers.settings import Mobilefacenet, Onnx
from osrank.metrics.rates import Outcomes, dir_at_far
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.neighbours import Hits
from osrank.search.searches import Probes, Searches

SHARED = Path(__file__).resolve().parents[2] / "shared"
MATCHER = Onnx(weights=SHARED / "models/mobilefacenet_ms1m.onnx")
SECOND_MATCHER = Mobilefacenet(weights=SHARED / "models/mobilefacenet_casia.safetensors")
ALIGN = Yunet(weights=SHARED / "models/face_detection_yunet_2023mar.onnx")
CONDITIONS = (ORIGINAL, "blur", "downsample")
ENROLLED = 4


class Lfw:
    """Rows of the saved embeddings. Subjects are numbered in name order."""

    def __init__(self, matcher: Matcher = MATCHER) -> None:
        self.matcher = matcher  # of the photos
        saved = {name: np.load(SHARED / f"lfw/embeddings/{name}.npz") for name in CONDITIONS}
        self.raw = {name: file["embedding"].astype(np.float32) for name, file in saved.items()}
        self.vectors = {name: unit(raw) for name, raw in self.raw.items()}
        self.keys = saved[ORIGINAL]["key"]
        self.subject = np.unique(saved[ORIGINAL]["subject"], return_inverse=True)[1]
        with (SHARED / "lfw/open_set.csv").open(encoding="utf-8") as file:
            role_of = {row["key"]: row["role"] for row in csv.DictReader(file)}
        role = np.array([role_of[key] for key in self.keys])
        self.probes = np.flatnonzero(role != "gallery")
        self.strangers = np.flatnonzero(role == "stranger")
        gallery = np.flatnonzero(role == "gallery")
        self.gallery = gallery[np.argsort(self.subject[gallery], kind="stable")]

    def views(self, rows: Ints) -> dict[str, Vectors]:
        return {name: vectors[rows] for name, vectors in self.vectors.items()}

    def true_subject(self, rows: Ints) -> Ints:
        own = np.full(self.subject.max() + 1, NOBODY)
        own[self.subject[self.gallery]] = np.arange(len(self.gallery)) // ENROLLED
        return own[self.subject[rows]]

    def saved_test(self, condition: str) -> "Test":
        """Each probe is searched once: 1,819 mated searches and 5,326 strangers."""
        rows, own = self.probes, self.true_subject(self.probes)
        vectors, chosen = self.vectors[condition][rows], self.subject[rows] % 2 == 0
        return Test(vectors, own, np.arange(len(rows)), own != NOBODY, chosen)

    def photo_test(self, condition: str) -> "Test":
        """Only 533 strangers have photos, so mated probes also search with their subject out."""
        rows, own = self.photo_probes, self.true_subject(self.photo_probes)
        probe = np.concatenate([np.flatnonzero(own != NOBODY), np.arange(len(rows))])
        mated = np.arange(len(probe)) < len(probe) - len(rows)
        chosen = self.subject[rows][probe] % 2 == 0
        return Test(self.embed(rows, [condition])[condition], own, probe, mated, chosen)

    @cached_property
    def photo_probes(self) -> Ints:
        return np.array([row for row in self.probes if row in self._samples])

    def embed(self, rows: Ints, names: Sequence[str]) -> dict[str, Vectors]:
        """From the photos, through osrank's cache."""
        copies = copy_conditions(tuple(set(names) - {ORIGINAL}))
        conditions = [copies.get(name, Original()) for name in names]
        vectors = self._source.vectors([self._samples[row] for row in rows], conditions, 0)
        return dict(zip(names, map(unit, vectors), strict=True))

    @cached_property
    def _samples(self) -> dict[int, Sample]:
        return {
            row: Sample(key, str(self.subject[row]), FileImage(path))
            for row, key in enumerate(self.keys.tolist())
            for folder in ("images", "strangers")
            if (path := SHARED / "lfw" / folder / key).exists()
        }

    @cached_property
    def _source(self) -> CachedPhotos:
        return open_photos(Dataset("lfw", list(self._samples.values())), self.matcher, ALIGN, "cpu")


@dataclass(frozen=True)
class Test:
    vectors: Vectors
    true_subject: Ints
    probe: Ints
    mated: Mask
    chosen: Mask  # searches of every second subject: the only ones that any choice was made on

    def searches(self, gallery: Enrolled) -> Searches:
        return Searches(Probes(gallery, self.vectors, self.true_subject), self.probe, self.mated)

    def fnir(self, hits: Hits) -> list[float]:
        """Per cent at FPIR 1%: on the chosen subjects, on the rest, and on all."""
        parts = (self.chosen, ~self.chosen, np.ones_like(self.chosen))
        outcomes = (Outcomes(self.mated[p], hits.score[p], hits.mate_rank[p]) for p in parts)
        return [100 * (1 - dir_at_far(each, 0.01)) for each in outcomes]


def calibrate(
    name: str,
    views: Mapping[str, Vectors],
    sizes: Sequence[int],
    groups: Sequence[str] = (),
    unrecognisable: Vectors | None = None,
    fpir: float = 0.01,
) -> tuple[Calibrated, Enrolled]:
    copies = {each: view for each, view in views.items() if each != ORIGINAL}
    gallery = Enrolled(views[ORIGINAL], np.array(sizes), groups, copies)
    scorer = Decider.option(name, adapted={"conditions": list(copies)}).scorer
    everyone = np.ones(len(sizes), bool)
    decider = TargetFpir().fit(
        scorer, FitData(gallery, everyone, everyone, fpir, seed=0, unrecognisable=unrecognisable)
    )
    return decider, gallery


def print_row(label: str, *cells: Sequence[float]) -> None:
    text = (" / ".join(f"{value:.2f}" for value in cell) for cell in cells)
    print(f"| {label} | {' | '.join(text)} |", flush=True)
