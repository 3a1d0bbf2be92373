"""The classifier's weights before the first epoch: a row for each subject."""

import logging

import numpy as np
import torch
from torch import Tensor

from osrank.core.arrays import Ints, Vectors, unit
from osrank.core.hashing import derive_seed
from osrank.finetune.settings import Tuning
from osrank.models.margin_loss import MarginLoss, cosines

log = logging.getLogger(__name__)

PROBE_ACCURACY = 0.95
PROBE_BATCH = 256
PROBE_RATE = 1e-3
PROBE_DECAY = 5e-4


def start_classifier(features: Vectors, labels: Ints, settings: Tuning, seed: int) -> Tensor:
    """`features` are the untuned matcher's raw vectors of the gallery; `labels` count from 0."""
    if settings.init == "imprint":
        return imprint(unit(features) if settings.imprint_from == "unit" else features, labels)
    random = torch.Generator().manual_seed(derive_seed(seed, "classifier"))
    weights = torch.empty(int(labels.max()) + 1, features.shape[1])
    torch.nn.init.xavier_uniform_(weights, generator=random)
    if settings.init == "random":
        return weights
    return linear_probe(weights, torch.tensor(features), torch.tensor(labels), settings)


def imprint(features: Vectors, labels: Ints) -> Tensor:
    """The direction of each subject's mean feature."""
    sums = np.zeros((labels.max() + 1, features.shape[1]))
    np.add.at(sums, labels, features)
    return torch.from_numpy(unit(sums))


def linear_probe(start: Tensor, features: Tensor, labels: Tensor, settings: Tuning) -> Tensor:
    """Train the classifier alone until it names 95% of the gallery rightly."""
    weights = start.clone().requires_grad_()
    loss = MarginLoss(settings.loss, settings.scale, settings.margin)
    optimiser = torch.optim.Adam([weights], lr=PROBE_RATE, weight_decay=PROBE_DECAY)
    batches = list(zip(features.split(PROBE_BATCH), labels.split(PROBE_BATCH), strict=True))
    for _ in range(settings.probe_epochs):
        for batch, truth in batches:
            optimiser.zero_grad()
            (loss(cosines(batch, weights), truth) / len(batch)).backward()
            optimiser.step()
        right = sum(int((cosines(x, weights.detach()).argmax(1) == y).sum()) for x, y in batches)
        if right / len(labels) >= PROBE_ACCURACY:
            break
    else:
        log.warning(
            "The linear probe stopped at %.1f%% right; raise finetune.probe_epochs to reach 95%%",
            100 * right / len(labels),
        )
    return weights.detach()
