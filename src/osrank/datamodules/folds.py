"""Rank rows, cut into folds and batches."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from osrank.core.arrays import Ints, Mask
from osrank.core.hashing import generator

PADDING = -1  # the label of a row that only fills a batch
STEPS_AT_ONCE = 256


def assign_folds(mated: Mask, units: Ints, folds: int, seed: int) -> Ints:
    """Deal whole units to folds at random, keeping mated and non-mated rows in balance."""
    _, unit_of = np.unique(units, return_inverse=True)
    mated_share = np.bincount(unit_of, weights=mated) / np.bincount(unit_of)
    order = np.lexsort((generator(seed, "folds").random(len(mated_share)), mated_share))
    fold_of: Ints = np.argsort(order) % folds
    return fold_of[unit_of]


class FoldDataModule(LightningDataModule):
    """Serves every fold's rows side by side: a model trains on all folds but its own."""

    def __init__(
        self, features: Tensor, mated: Mask, units: Ints, folds: int, batch_size: int, seed: int
    ) -> None:
        super().__init__()
        self.folds = min(folds, len(np.unique(units)))
        self.fold_of = assign_folds(mated, units, self.folds, seed)
        self.batch_size = batch_size
        self.streams = [generator(seed, "batches", fold) for fold in range(self.folds)]
        # Row -1 is the padding.
        self.features = torch.cat([features, features[:1]])
        self.labels = torch.tensor(np.append(mated, PADDING))

    def train_dataloader(self) -> "_Epochs":
        return _Epochs(self)

    def val_dataloader(self) -> torch.utils.data.DataLoader[tuple[Tensor, Tensor]]:
        rows = _padded([np.flatnonzero(self.fold_of == fold) for fold in range(self.folds)], 1)
        return torch.utils.data.DataLoader([self.take(rows)], batch_size=None)  # type: ignore[arg-type]

    def shuffled_steps(self) -> Tensor:
        """One epoch's row numbers, as (steps, folds, batch)."""
        rows = [
            stream.permutation(np.flatnonzero(self.fold_of != fold))
            for fold, stream in enumerate(self.streams)
        ]
        batch = min(self.batch_size, len(self.fold_of))
        return _padded(rows, batch).view(self.folds, -1, batch).transpose(0, 1).contiguous()

    def take(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self.features[rows], self.labels[rows]


class _Epochs:
    """Each pass is a freshly shuffled epoch, in runs of steps."""

    def __init__(self, data: FoldDataModule) -> None:
        self.data = data

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return map(self.data.take, self.data.shuffled_steps().split(STEPS_AT_ONCE))


def _padded(rows: Sequence[Ints], multiple: int) -> Tensor:
    width = -(-max(map(len, rows)) // multiple) * multiple
    table = np.full((len(rows), width), PADDING)
    for line, values in zip(table, rows, strict=True):
        line[: len(values)] = values
    return torch.from_numpy(table)
