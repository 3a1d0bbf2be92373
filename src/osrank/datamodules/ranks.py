"""Rank curation: a trial's searches, and those of them that may be trained on."""

from collections.abc import Set

import numpy as np
from lightning.pytorch import LightningDataModule

from osrank.core.arrays import Ints
from osrank.datamodules.embeddings import EmbeddingDataModule
from osrank.search.searches import Searches


class RankDataModule(LightningDataModule):
    """`setup` turns each probe into its searches, whose ranks are counted when first asked for."""

    searches: Searches

    def __init__(self, embeddings: EmbeddingDataModule) -> None:
        super().__init__()
        self.embeddings, self.trial = embeddings, embeddings.trial

    def prepare_data(self) -> None:
        self.embeddings.prepare_data()

    def setup(self, stage: str = "fit") -> None:
        self.embeddings.setup(stage)
        self.searches = Searches(self.embeddings.probes, self.trial.probe, self.trial.mated)

    def training_rows(self, barred: Set[str], by_probe: bool) -> tuple[Searches, Ints]:
        """The training searches, less any of `barred` subjects, and the unit of each.

        Searches that share a unit stay in one fold: with `by_probe`, a probe's two.
        """
        trial = self.trial
        allowed = np.array([probe.subject not in barred for probe in trial.probes])
        rows = ~trial.is_test & allowed[trial.probe]
        units = trial.probe if by_probe else np.arange(len(rows))
        return self.searches.select(rows), units[rows]
