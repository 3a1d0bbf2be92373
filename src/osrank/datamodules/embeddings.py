"""The vectors of one trial."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from lightning.pytorch import LightningDataModule

from osrank.core.arrays import Vectors, lengths_of, unit
from osrank.core.hardware import Device
from osrank.core.records import ORIGINAL, Sample
from osrank.degrade.settings import Condition, Original
from osrank.embeddings.contract import VectorSource
from osrank.protocols.trial import Trial
from osrank.search.enrolled import NOBODY, Enrolled
from osrank.search.searches import Probes


class EmbeddingDataModule(LightningDataModule):
    """`prepare_data` extracts the vectors, and `setup` lays them out as `probes` of a gallery.

    Only the probes are degraded. `copies` are further conditions to enrol the gallery under.
    """

    probes: Probes

    def __init__(
        self,
        source: VectorSource,
        trial: Trial,
        condition: Condition,
        copies: Mapping[str, Condition],
        seed: int,
        device: Device,
    ) -> None:
        super().__init__()
        self.source, self.trial, self.condition, self.copies = source, trial, condition, copies
        self.seed, self.device = seed, device

    def prepare_data(self) -> None:
        enrolled, searched = self.trial.gallery_samples, self.trial.probe_samples
        conditions = [Original(), *self.copies.values()]
        self.gallery_vectors = self.source.vectors(enrolled, conditions, self.seed)
        (self.probe_vectors,) = self.source.vectors(searched, [self.condition], self.seed)
        self.fused = self.source.fuse(self.trial.gallery)

    def setup(self, stage: str = "test") -> None:
        trial = self.trial
        clean, *copies = (
            unit(pool(vectors, trial.gallery) if trial.pooled else vectors)
            for vectors in self.gallery_vectors
        )
        # The length of a pooled vector says nothing of its images' quality.
        views = zip([ORIGINAL, *self.copies], self.gallery_vectors, strict=True)
        lengths = {name: lengths_of(view) for name, view in views if not trial.pooled}
        gallery = Enrolled(
            vectors=clean,
            sizes=np.array([1 if trial.pooled else len(images) for images in trial.gallery]),
            groups=[images[0].group for images in trial.gallery],
            copies=dict(zip(self.copies, copies, strict=True)),
            fused=self.fused,
            device=self.device,
            lengths=lengths,
        )
        index_of = {name: index for index, name in enumerate(trial.subjects)}
        own = np.array([index_of.get(probe.subject, NOBODY) for probe in trial.probes])
        vectors = pool(self.probe_vectors, [probe.samples for probe in trial.probes])
        probe_lengths = None if trial.pooled else lengths_of(vectors)
        self.probes = Probes(gallery, unit(vectors), own, lengths=probe_lengths)
        del self.gallery_vectors, self.probe_vectors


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
