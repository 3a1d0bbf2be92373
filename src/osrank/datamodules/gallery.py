"""A gallery's crops as augmented training batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import albumentations
import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from osrank.core.arrays import Ints, Pixels
from osrank.core.hashing import derive_seed, generator
from osrank.degrade.apply import degrade
from osrank.degrade.settings import Condition, Original
from osrank.matchers.preprocessing import Preprocessing

WATCHED_SUBJECTS = 48
WATCHED_IMAGES = 4  # of each


@dataclass(frozen=True)
class Augmentation:
    """Paper 2's random cut and mirror, after the clean crop or one of `degraded`, equally often."""

    min_crop_area: float = 0.7
    degraded: Sequence[Condition] = ()


class GalleryDataModule(LightningDataModule):
    """An epoch's order and pixels depend only on the seed and the epoch's number.

    The Trainer must reload its loaders every epoch. `first_epoch` is above 0 in a resumed run.
    """

    def __init__(
        self,
        crops: Pixels,
        labels: Ints,
        preprocessing: Preprocessing,
        augmentation: Augmentation,
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__()
        self.crops, self.labels = crops, labels
        self.preprocessing = preprocessing
        self.batch_size, self.seed = batch_size, seed
        self.first_epoch = 0
        self._conditions = (Original(), *augmentation.degraded)
        cut = albumentations.RandomResizedCrop(
            size=crops.shape[1:3], scale=(augmentation.min_crop_area, 1), ratio=(3 / 4, 4 / 3)
        )
        self._transform = albumentations.Compose([cut, albumentations.HorizontalFlip(p=0.5)])

    def train_dataloader(self) -> DataLoader[tuple[Tensor, int]]:
        assert self.trainer is not None
        return self.loader(self.first_epoch + self.trainer.current_epoch)

    def loader(self, epoch: int) -> DataLoader[tuple[Tensor, int]]:
        """Batches of network inputs and labels."""
        order = generator(self.seed, "gallery order", epoch).permutation(len(self.crops))
        # A last image that would be alone joins the batch before it: it has no batch statistics.
        alone = len(order) % self.batch_size == 1
        starts = range(self.batch_size, len(order) - alone, self.batch_size)
        batches = [batch.tolist() for batch in np.split(order, starts)]
        return DataLoader(_Epoch(self, epoch), batch_sampler=batches, generator=torch.Generator())

    def augmented(self, image: int, epoch: int) -> Pixels:
        draw = generator(self.seed, "gallery condition", epoch, image)
        condition = self._conditions[draw.integers(len(self._conditions))]
        crop = degrade(self.crops[image], condition, int(draw.integers(2**63)))
        self._transform.set_random_seed(derive_seed(self.seed, "gallery cut", epoch, image))
        result: Pixels = self._transform(image=crop)["image"]
        return result

    def watched(self) -> tuple[Tensor, Ints]:
        """Clean inputs and labels of a few subjects: cheap enough to embed after every epoch."""
        subjects = generator(self.seed, "watched subjects").permutation(np.unique(self.labels))
        rows = np.concatenate(
            [np.flatnonzero(self.labels == s)[:WATCHED_IMAGES] for s in subjects[:WATCHED_SUBJECTS]]
        )
        return torch.from_numpy(self.preprocessing(self.crops[rows])), self.labels[rows]


class _Epoch(Dataset[tuple[Tensor, int]]):
    def __init__(self, data: GalleryDataModule, epoch: int) -> None:
        self.data, self.epoch = data, epoch

    def __getitem__(self, image: int) -> tuple[Tensor, int]:
        inputs = self.data.preprocessing(self.data.augmented(image, self.epoch)[None])
        return torch.from_numpy(inputs[0]), int(self.data.labels[image])
