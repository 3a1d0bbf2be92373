"""Training paper 1's classifier by cross-validation."""

import numpy as np
import torch

from osrank.core.arrays import Ints, Mask
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.datamodules.folds import FoldDataModule
from osrank.models.rank_mlp import RankMLP
from osrank.models.settings import MlpSettings
from osrank.models.trained_mlp import TrainedMlp, rank_features
from osrank.models.trainer import fit, make_trainer


def train_rank_mlp(
    ranks: Ints, mated: Mask, units: Ints, settings: MlpSettings, seed: int, device: Device
) -> TrainedMlp:
    """Train one model a fold and keep the best. Rows that share a unit stay in one fold."""
    features = torch.tensor(rank_features(ranks, settings.features), dtype=torch.float32)
    data = FoldDataModule(features, mated, units, settings.folds, settings.batch_size, seed)
    if data.folds < 2:
        raise OsrankError("too few subjects to train rank_mlp; add some or choose another decider")
    model = RankMLP(ranks.shape[1], data.folds, settings, seed)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on tensors this small, more threads only spin
    try:
        fit(make_trainer(device, settings.epochs), model, data)
    finally:
        torch.set_num_threads(threads)
    trained = model.best_fold()
    if not all(np.isfinite(values).all() for values in trained.weights.values()):
        raise OsrankError("rank_mlp diverged in training; lower mlp.learning_rate")
    return trained
