"""Filling the cache for some cells, one share at a time."""

from collections.abc import Sequence

from osrank.conditions import Original
from osrank.core.errors import OsrankError
from osrank.core.hardware import resolve_device
from osrank.core.hashing import digest
from osrank.core.parts import plain
from osrank.deciders.oddness import SMALL
from osrank.embedding import CachedPhotos
from osrank.experiment.inputs import Inputs
from osrank.experiment.settings import RunSettings


def locate_faces(cells: Sequence[RunSettings], inputs: Inputs, shard: int, shards: int) -> None:
    """The first step: a cell's gallery can be drawn only once every photo has been looked at."""
    distinct = {digest(plain(cell.dataset), cell.group, plain(cell.align)): cell for cell in cells}
    for cell in distinct.values():
        photos_of(cell, inputs).usable(inputs.samples(cell)[shard::shards])


def embed(cells: Sequence[RunSettings], inputs: Inputs, shard: int, shards: int) -> None:
    """The second step: just the images and conditions that the cells will ask for."""
    for cell in cells:
        resolve_device(cell.device)
        photos, conditions = photos_of(cell, inputs), [Original(), *inputs.copies(cell).values()]
        for trial in inputs.split(cell).trials:
            degraded = [sample for sample in trial.gallery_samples if sample.key in trial.degraded]
            maps = inputs.maps(cell, trial)
            for source, views in ((photos, conditions), (maps, [Original()])):
                if source:
                    source.prefill(trial.gallery_samples, views, cell.seed, shard, shards)
                if source and cell.degradation:
                    damaged = [source.degraded(cell.degradation, each) for each in views]
                    source.prefill(degraded, damaged, cell.seed, shard, shards)
            photos.prefill(trial.probe_samples, [cell.condition], cell.seed, shard, shards)
            if maps and trial.fitted_subjects(cell.protocol.labelled).sum() < SMALL:
                maps.prefill(trial.probe_samples, [cell.condition], cell.seed, shard, shards)
            if shard == 0:
                inputs.references(cell, photos, trial)


def photos_of(cell: RunSettings, inputs: Inputs) -> CachedPhotos:
    source = inputs.source(cell)
    if not isinstance(source, CachedPhotos):
        raise OsrankError(f"dataset={cell.dataset.label} has no photos to embed; choose another")
    return source
