"""DataModules of a trial's vectors, of rank rows, and of a gallery's crops."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler, TensorDataset

from osrank.conditions import Condition, Original
from osrank.core.arrays import Ints, Pixels, Vectors, lengths_of, unit
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.hashing import derive_seed, generator
from osrank.core.records import ORIGINAL, Sample, no_garbage_collection
from osrank.core.schema import MlpSettings
from osrank.embedding import VectorSource
from osrank.protocols import Trial
from osrank.search import NOBODY, Enrolled, Probes, Searches
from osrank.training.settings import Tuning

Batch = tuple[Tensor, Tensor]  # inputs and labels

PADDING = -1  # the label of a row that only fills a validation batch
ROWS_AT_ONCE = 8192  # vectors or rank rows in one Lightning step
WATCHED_SUBJECTS, WATCHED_IMAGES = 48, 4

_MLP = MlpSettings()


class EpochSampler(Sampler[Any]):
    """Yields `plan(epoch)`. The Trainer sets the epoch, so a resumed run has the same order."""

    def __init__(self, plan: Callable[[int], Sequence[Any]]) -> None:
        self.plan, self.epoch, self.length = plan, 0, len(plan(0))

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        yield from self.plan(self.epoch)  # lazily: a Trainer makes the iterator first


def loader(dataset: Dataset[Any], batches: Sampler[Any] | Sequence[Any]) -> DataLoader[Batch]:
    """Indexes `dataset` with whole batches, and leaves torch's global generator alone."""
    return DataLoader(dataset, batch_size=None, sampler=batches, generator=torch.Generator())


def _in_order(inputs: ArrayLike, labels: ArrayLike) -> DataLoader[Batch]:
    rows = TensorDataset(torch.as_tensor(inputs), torch.as_tensor(labels))
    return loader(rows, torch.arange(len(rows)).split(ROWS_AT_ONCE))


class EmbeddingDataModule(LightningDataModule):
    """One trial's vectors. `setup` lays them out as `probes` of a gallery, and their `searches`.

    The probes are under `condition`, and the trial's `degraded` images under `degradation`.
    `copies` are further conditions to enrol the gallery under.
    """

    probes: Probes
    searches: Searches
    embedded: Vectors  # the probes' images, side by side and not yet pooled

    def __init__(
        self,
        source: VectorSource,
        trial: Trial,
        condition: Condition,
        copies: Mapping[str, Condition],
        seed: int,
        device: Device,
        degradation: Condition | None = None,
    ) -> None:
        super().__init__()
        self.source, self.trial, self.condition, self.copies = source, trial, condition, copies
        self.seed, self.device, self.degradation = seed, device, degradation

    def prepare_data(self) -> None:
        """Fill the source's cache for several processes to read. One process needs only `setup`."""
        if self.trainer is not None and self.trainer.world_size > 1:
            self._vectors()

    @no_garbage_collection()
    def setup(self, stage: str = "test") -> None:
        if hasattr(self, "searches"):
            return
        trial, (enrolled, searched) = self.trial, self._vectors()
        clean, *copies = (unit(pool(v, trial.gallery) if trial.pooled else v) for v in enrolled)
        # The length of a pooled vector says nothing of its images' quality.
        views = zip([ORIGINAL, *self.copies], enrolled, strict=True)
        gallery = Enrolled(
            vectors=clean,
            sizes=np.array([1 if trial.pooled else len(images) for images in trial.gallery]),
            groups=[images[0].group for images in trial.gallery],
            copies=dict(zip(self.copies, copies, strict=True)),
            fused=self.source.fuse(trial.gallery),
            device=self.device,
            names=trial.subjects,
            lengths={name: lengths_of(view) for name, view in views if not trial.pooled},
        )
        index_of = {name: index for index, name in enumerate(trial.subjects)}
        own = np.array([index_of.get(probe.subject, NOBODY) for probe in trial.probes])
        vectors = pool(searched, [probe.samples for probe in trial.probes])
        lengths = None if trial.pooled else lengths_of(vectors)
        self.embedded = searched
        self.probes = Probes(gallery, unit(vectors), own, lengths=lengths)
        self.searches = Searches(self.probes, trial.probe, trial.mated)

    def train_dataloader(self) -> DataLoader[Batch]:
        """The gallery's unit vectors (N, D), and the subject of each (N,)."""
        return _in_order(self.probes.gallery.vectors, self.probes.gallery.subject_of)

    def test_dataloader(self) -> DataLoader[Batch]:
        """The probes' unit vectors (N, D), and their subjects (N,): -1 if not enrolled."""
        return _in_order(self.probes.vectors, self.probes.true_subject)

    predict_dataloader = test_dataloader

    def _vectors(self) -> tuple[list[Vectors], Vectors]:
        trial, conditions = self.trial, [Original(), *self.copies.values()]
        source, samples = self.source, trial.gallery_samples
        enrolled = source.enrolled(samples, conditions, self.seed, self.degradation, trial.degraded)
        return enrolled, source.vectors(trial.probe_samples, [self.condition], self.seed)[0]


def pool(vectors: Vectors, templates: Sequence[Sequence[Sample]]) -> Vectors:
    """One vector a template: the mean within each still or video, summed. Zero if it is empty."""
    if all(len(samples) == 1 for samples in templates):
        return vectors
    pooled = np.zeros((len(templates), vectors.shape[1]), np.float32)
    rows = iter(vectors)
    for total, samples in zip(pooled, templates, strict=True):
        media = defaultdict(list)
        for sample in samples:
            media[sample.media or sample.key].append(next(rows))
        for frames in media.values():
            total += np.mean(frames, axis=0)
    return pooled


class RankDataModule(LightningDataModule):
    """Ranks (N, width) and labels (N,), split into a test share and cross-validation folds.

    Rows with the same `cv_groups` value stay together. Each fold's model trains on the other folds
    and is validated on its own, and the loaders serve all the models side by side.
    """

    def __init__(
        self,
        ranks: ArrayLike,
        labels: ArrayLike,
        cv_groups: ArrayLike | None = None,
        test_share: float = 0.2,
        folds: int = _MLP.folds,
        batch_size: int = _MLP.batch_size,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if not 0 <= test_share < 1 or folds < 2 or batch_size < 1:
            raise OsrankError("use 0 <= test_share < 1, folds >= 2 and batch_size >= 1")
        values, mated, group_of = _checked(ranks, labels, cv_groups)
        self.ranks, self.labels = torch.tensor(values), torch.tensor(mated)
        self.width, self.batch_size, self.seed = values.shape[1], batch_size, seed

        # Groups in random order within each share of mated rows, so that dealing them stratifies.
        share = np.bincount(group_of, weights=mated) / np.bincount(group_of)
        order = np.lexsort((generator(seed, "folds").random(len(share)), share))
        tested = int(np.ceil(test_share * len(order)))
        order = np.delete(order, ((np.arange(tested) + 0.5) * len(order) / tested).astype(int))
        self.folds = min(folds, len(order))
        if self.folds < 2:
            raise OsrankError(
                "too few subjects to train rank_mlp; add some or choose another decider"
            )
        fold_of_group = np.full(len(share), -1)
        fold_of_group[order] = np.arange(len(order)) % self.folds
        self.fold_of = fold_of_group[group_of]  # -1 for a test row

    @classmethod
    def from_ranks(cls, ranks: ArrayLike, labels: ArrayLike, **options: Any) -> Self:
        """A label of 1 means in the gallery. `options` are the constructor's."""
        return cls(ranks, labels, **options)

    def train_dataloader(self) -> DataLoader[Batch]:
        """Runs of mini-batches: labels (steps, folds, batch), and ranks with a last axis more."""
        return loader(TensorDataset(self.ranks, self.labels), EpochSampler(self._shuffled))

    def val_dataloader(self) -> DataLoader[Batch]:
        """Ranks (folds, rows, width) and labels (folds, rows), padded to the largest fold."""
        own = [torch.from_numpy(np.flatnonzero(self.fold_of == f)) for f in range(self.folds)]
        rows = torch.nn.utils.rnn.pad_sequence(own, batch_first=True, padding_value=PADDING)
        labels = self.labels[rows].masked_fill(rows == PADDING, PADDING)
        return loader(TensorDataset(self.ranks[rows], labels), [slice(None)])

    def test_dataloader(self) -> DataLoader[Batch]:
        """Ranks (rows, width) and labels (rows,) that nothing is fitted or selected on."""
        rows = torch.from_numpy(self.fold_of < 0)
        if not rows.any():
            raise OsrankError("no rows are held out for testing; set test_share above 0")
        return _in_order(self.ranks[rows], self.labels[rows])

    predict_dataloader = test_dataloader

    @property
    def steps(self) -> int:
        """The optimiser steps in one epoch."""
        return sum(map(len, self._shuffled(0)))

    def _shuffled(self, epoch: int) -> list[Tensor]:
        """An epoch's row numbers. A fold's first rows come round again to fill its last batch."""
        random, used = generator(self.seed, "batches", epoch), self.fold_of >= 0
        own = [np.flatnonzero(used & (self.fold_of != fold)) for fold in range(self.folds)]
        most = max(map(len, own))
        batch = min(self.batch_size, most)
        table = [np.resize(random.permutation(rows), (-(-most // batch), batch)) for rows in own]
        return list(torch.from_numpy(np.stack(table, 1)).split(max(1, ROWS_AT_ONCE // batch)))


def _checked(
    ranks: ArrayLike, labels: ArrayLike, cv_groups: ArrayLike | None
) -> tuple[Vectors, Ints, Ints]:
    """Ranks, labels and each row's group number, as arrays."""
    try:
        values, mated = (
            np.asarray(a.detach().cpu() if isinstance(a, Tensor) else a).astype(np.float32)
            for a in (ranks, labels)
        )
    except (TypeError, ValueError) as error:
        raise OsrankError(f"ranks and labels must be arrays of numbers ({error})") from error
    if values.ndim != 2 or not values.size or mated.shape != (len(values),):
        raise OsrankError(
            f"ranks have shape {values.shape} and labels {mated.shape}; give (N, width) and (N,)"
        )
    if not (np.isfinite(values) & (values >= 1)).all():
        raise OsrankError("ranks must be finite and count from 1; leave out rows with padding")
    if set(np.unique(mated).tolist()) != {0, 1}:
        raise OsrankError("labels must be 1 (in the gallery) or 0 (not), and both must occur")
    groups = np.arange(len(mated)) if cv_groups is None else np.asarray(cv_groups)
    if groups.shape != mated.shape:
        raise OsrankError(f"cv_groups has shape {groups.shape}; give one value for each row")
    return values, mated.astype(np.int64), np.unique(groups, return_inverse=True)[1]


class GalleryDataModule(LightningDataModule):
    """Crops (N, S, S, 3) and their subjects' numbers (N,), as augmented batches.

    An image is clean or under one of the `degraded` conditions, equally often, and then gets the
    random cut and mirror of Park et al. Order and pixels depend only on the seed and the epoch.
    With `settings.micro_batch`, each batch comes in `parts`, for `accumulate_grad_batches`.
    """

    def __init__(
        self,
        crops: Pixels,
        labels: Ints,
        preprocessing: Callable[[Pixels], Vectors],
        settings: Tuning,
        seed: int = 0,
        degraded: Sequence[Condition] = (),
    ) -> None:
        import albumentations  # slow to import, and only this class needs it

        super().__init__()
        self.crops, self.labels, self.preprocessing = crops, labels, preprocessing
        self.seed, self.degraded = seed, degraded
        cut = albumentations.RandomResizedCrop(
            size=crops.shape[1:3], scale=(settings.min_crop_area, 1), ratio=(3 / 4, 4 / 3)
        )
        self._transform = albumentations.Compose([cut, albumentations.HorizontalFlip(p=0.5)])

        # A last image that would be alone joins the batch before it: it has no batch statistics.
        count, size = len(crops), settings.batch_size
        batches = np.split(np.arange(count), range(size, count - (count % size == 1), size))
        self.parts = -(-min(size, count) // (settings.micro_batch or size))
        pairs = [(p, b) for b in batches for p in np.array_split(b, min(self.parts, len(b)))]
        self._places = [part for part, _ in pairs]
        # The Trainer averages the parts' losses, so these make the average that of the images.
        self.loss_weights = [self.parts * len(part) / len(batch) for part, batch in pairs]

    def train_dataloader(self) -> DataLoader[Batch]:
        """Network inputs (batch, 3, H, W) and labels (batch,)."""
        return loader(_Images(self), EpochSampler(self._shuffled))

    def val_dataloader(self) -> DataLoader[Batch]:
        """Clean images of a few of the same subjects: cheap enough to embed after every epoch."""
        subjects = generator(self.seed, "watched subjects").permutation(np.unique(self.labels))
        rows = np.concatenate(
            [np.flatnonzero(self.labels == s)[:WATCHED_IMAGES] for s in subjects[:WATCHED_SUBJECTS]]
        )
        size = len(self._places[0])
        return loader(
            _Images(self), [(None, p) for p in np.split(rows, range(size, len(rows), size))]
        )

    def augmented(self, image: int, epoch: int) -> Pixels:
        crop, draw = self.crops[image], generator(self.seed, "gallery condition", epoch, image)
        if choice := int(draw.integers(len(self.degraded) + 1)):
            crop = self.degraded[choice - 1].apply(crop, int(draw.integers(2**63)))
        self._transform.set_random_seed(derive_seed(self.seed, "gallery cut", epoch, image))
        result: Pixels = self._transform(image=crop)["image"]
        return result

    def _shuffled(self, epoch: int) -> list[tuple[int, Ints]]:
        order = generator(self.seed, "gallery order", epoch).permutation(len(self.crops))
        return [(epoch, order[places]) for places in self._places]


class _Images(Dataset[Batch]):
    """Indexed by an epoch, or None for clean images, and the rows of one batch."""

    def __init__(self, data: GalleryDataModule) -> None:
        self.data = data

    def __getitem__(self, index: tuple[int | None, Ints]) -> Batch:
        data, (epoch, rows) = self.data, index
        crops = [
            data.crops[r] if epoch is None else data.augmented(r, epoch) for r in rows.tolist()
        ]
        return torch.from_numpy(data.preprocessing(np.stack(crops))), torch.tensor(
            data.labels[rows]
        )
