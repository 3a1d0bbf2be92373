"""One part of each kind. docs/extending.md explains them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from osrank.align import Aligner, Face
from osrank.conditions import Condition
from osrank.datasets import Dataset, FileImage, Reader, Sample, arrange
from osrank.deciders import FitData, Scorer, ThresholdRule
from osrank.protocols import Population, Protocol, Split, Trial
from osrank.search import BlindSearches, Matches


class Booth(Reader):
    """One folder of photos with names such as `ada-3.png`."""

    root: Path

    def read(self) -> Dataset:
        photos = sorted(self.root.glob("*-*.*"))
        found = [Sample(p.name, p.stem.rpartition("-")[0], FileImage(p)) for p in photos]
        return Dataset(self.label, *arrange(found))


class Middle(Aligner):
    """A photo booth always has the face in the middle."""

    share: float

    def find(self, image: np.ndarray, landmarks: Sequence[float] | None = None) -> list[Face]:
        height, width = image.shape[:2]
        side = self.share * min(height, width)
        return [Face(box=((width - side) / 2, (height - side) / 2, side, side))]


class Dim(Condition):
    """Too little light."""

    gain: float

    def transform(self, crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.clip(random.poisson(self.gain * crop), 0, 255).astype(np.uint8)


class Net(nn.Module):
    """Untrained, so it knows colours and not faces. `+matcher.weights=FILE` loads a state dict."""

    def __init__(self, depth: int) -> None:
        super().__init__()
        blocks = [
            nn.Sequential(nn.Conv2d(8 if n else 3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Tanh())
            for n in range(depth)
        ]
        self.layers = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(4))

    def forward(self, faces: Tensor) -> Tensor:
        maps = self.layers(faces)
        return (maps - maps.mean((2, 3), keepdim=True)).view(len(faces), -1)


class Earliest(Protocol):
    """Enrol the earliest photos of every second subject, and search with all the other photos."""

    enrolled: int

    def draw(self, population: Population, seed: int) -> Split:
        gallery, probes = [], []
        for number, photos in enumerate(population.subjects().values()):
            known = population.enrollable(photos)[: self.enrolled] if number % 2 else []
            gallery += [known] if known else []
            others = [photo for photo in population.searchable(photos) if photo not in known]
            probes += [population.probe(photo.key, [photo]) for photo in others]
        return Split([Trial.searched_once(gallery, probes)])


class Gap(Scorer):
    """The top score less the mean of the next ones."""

    runners_up: int = 1

    def score(self, searches: BlindSearches) -> Matches:
        matches = searches.by_prototype(k=1 + self.runners_up)
        return matches.scored(matches.top[:, 0] - matches.top[:, 1:].mean(axis=1))


class KeepMates(ThresholdRule):
    """The threshold that accepts this share of the mated training searches."""

    share: float

    def choose(self, scorer: Scorer, data: FitData) -> float:
        scores = scorer.score(data.training.searches).score
        return float(np.quantile(scores[data.training.mated], 1 - self.share))
