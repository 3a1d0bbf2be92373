import numpy as np
import pytest
import torch

from osrank.conditions import condition_named
from osrank.matchers.network import Preprocessing
from osrank.training import GalleryDataModule
from osrank.training.settings import BatchNorm

NOISE = np.random.default_rng(0).integers(256, size=(1, 112, 112, 3), dtype=np.uint8)


def data(crops, seed=0, labels=None, **settings):
    labels = np.arange(len(crops)) if labels is None else labels
    chosen, preprocessing = BatchNorm(**settings), Preprocessing(width=96)
    degraded = [condition_named(name) for name in chosen.degraded]
    return GalleryDataModule(crops, labels, preprocessing, chosen, seed, degraded)


@pytest.mark.parametrize(
    ("count", "size", "sizes"),
    [(8, 4, [4, 4]), (10, 4, [4, 4, 2]), (9, 4, [4, 5]), (3, 128, [3]), (2, 1, [1, 1])],
)
def test_an_epoch_holds_each_image_once(count, size, sizes):
    batches = list(data(NOISE.repeat(count, axis=0), batch_size=size).train_dataloader())
    assert [inputs.shape for inputs, _ in batches] == [(n, 3, 112, 96) for n in sizes]
    assert sorted(torch.cat([labels for _, labels in batches]).tolist()) == list(range(count))


def test_pixels_depend_on_seed_image_and_epoch_alone():
    crops = NOISE.repeat(12, axis=0)

    def epoch(number, **settings):
        batches = data(crops, degraded=["noise"], **settings).train_dataloader()
        batches.sampler.set_epoch(number)
        pairs = (pair for batch in batches for pair in zip(*batch, strict=True))
        return {int(label): inputs.numpy().tobytes() for inputs, label in pairs}

    first = epoch(0)
    assert epoch(0, batch_size=5) == first
    assert len({*first.values(), *epoch(1).values(), *epoch(0, seed=1).values()}) == 36
    assert list(epoch(1)) != list(first)


def test_cuts_keep_70_percent_and_half_are_mirrored():
    rows, columns = np.mgrid[:224, :224].astype(np.uint8)
    module = data(np.stack([columns, rows, rows], axis=-1)[None])
    cuts = np.array([module.augmented(0, epoch) for epoch in range(200)], int)
    widths = cuts[:, 0, -1, 0] - cuts[:, 0, 0, 0]
    areas = (abs(widths) + 1) * (cuts[:, -1, 0, 1] - cuts[:, 0, 0, 1] + 1) / 224**2
    assert 0.69 < areas.min() < 0.72 and 0.95 < areas.max() <= 1
    assert 0.4 < (widths < 0).mean() < 0.6


@pytest.mark.parametrize(("degraded", "share"), [([], 0), (["blur", "downsample"], 2 / 3)])
def test_degraded_copies_share_the_epochs_with_the_clean_crop(degraded, share):
    module = data(NOISE, degraded=degraded)
    smooth = [module.augmented(0, epoch).std() < 25 for epoch in range(120)]
    assert np.mean(smooth) == pytest.approx(share, abs=0.1)


def test_the_watched_images_are_few_and_clean():
    batches = data(NOISE.repeat(300, axis=0), labels=np.arange(300) % 60).val_dataloader()
    inputs, labels = map(torch.cat, zip(*batches, strict=True))
    assert np.unique(labels, return_counts=True)[1].tolist() == [4] * 48
    assert (inputs.numpy() == Preprocessing(width=96)(NOISE)).all()
