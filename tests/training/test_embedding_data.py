"""A trial's vectors, alone and under a Trainer."""

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule, Trainer

from osrank.conditions import condition_named
from osrank.core.arrays import unit
from osrank.core.records import Sample
from osrank.embedding import VectorSource
from osrank.protocols.trial import Probe, Trial
from osrank.training import EmbeddingDataModule

VECTORS = np.random.default_rng(0).normal(size=(8, 5)).astype(np.float32)


class Source:
    """Gives a sample the row that its key names, and counts the rows that it gives."""

    enrolled = VectorSource.enrolled

    computed = 0

    def vectors(self, samples, conditions, seed):
        self.computed += len(samples) * len(conditions)
        return [VECTORS[[int(sample.key) for sample in samples]] for _ in conditions]

    def fuse(self, subjects):
        return None


@pytest.fixture
def data():
    samples = [Sample(key=str(row), subject=name) for row, name in enumerate("aabbccbz")]
    probes = [Probe(sample.key, sample.subject, "", (sample,)) for sample in samples[6:]]
    trial = Trial.searched_once([samples[0:2], samples[2:4], samples[4:6]], probes)
    return EmbeddingDataModule(Source(), trial, condition_named("blur"), {}, 0, "cpu")


def test_the_hooks_keep_no_early_state_and_compute_each_vector_once(data):
    before = dict(vars(data))
    data.prepare_data()
    assert vars(data) == before
    data.setup("fit")
    data.setup("test")
    assert data.source.computed == 8 and data.searches.mated.tolist() == [True, False]
    ((vectors, subjects),) = data.train_dataloader()
    np.testing.assert_array_equal(vectors, unit(VECTORS[:6]))
    assert subjects.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_a_trainer_gets_the_probes(data):
    class Echo(LightningModule):
        def forward(self, batch):
            return batch

    ((vectors, subjects),) = Trainer(accelerator="cpu", logger=False).predict(Echo(), data)
    assert torch.equal(vectors, torch.tensor(unit(VECTORS[6:]))) and subjects.tolist() == [1, -1]
    assert data.source.computed == 8
