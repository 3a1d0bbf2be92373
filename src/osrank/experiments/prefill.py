"""Filling the cache for some cells, one share at a time."""

from collections.abc import Sequence

from osrank.core.errors import OsrankError
from osrank.datasets.groups import select_group
from osrank.degrade.settings import Original
from osrank.embeddings.photos import PhotoVectors
from osrank.experiments.cohort import draw_cohort
from osrank.experiments.inputs import Inputs
from osrank.experiments.lineup import copies_to_enrol
from osrank.experiments.settings import RunSettings


def find_faces(cells: Sequence[RunSettings], inputs: Inputs, shard: int, shards: int) -> None:
    """The first step: a cell's gallery can be drawn only once every photo has been looked at."""
    distinct = {cell.model_dump_json(include={"dataset", "group", "align"}): cell for cell in cells}
    for cell in distinct.values():
        photos_of(cell, inputs).usable(
            select_group(inputs.dataset(cell), cell.group)[shard::shards]
        )


def embed(cells: Sequence[RunSettings], inputs: Inputs, shard: int, shards: int) -> None:
    """The second step: just the images and conditions that the cells will ask for."""
    for cell in cells:
        photos = photos_of(cell, inputs)
        conditions = [Original(), *copies_to_enrol(cell, photos).values()]
        for trial in draw_cohort(cell, inputs).trials:
            photos.prefill(trial.gallery_samples, conditions, cell.seed, shard, shards)
            photos.prefill(trial.probe_samples, [cell.condition], cell.seed, shard, shards)


def photos_of(cell: RunSettings, inputs: Inputs) -> PhotoVectors:
    source = inputs.source(cell)
    if not isinstance(source, PhotoVectors):
        raise OsrankError(f"dataset={cell.dataset.label} has no photos to embed; choose another")
    return source
