"""Chooses where a dataset's vectors come from."""

import logging
from typing import TYPE_CHECKING

from osrank.align.settings import AlignSettings, Landmarks, NoAlign
from osrank.core.errors import OsrankError
from osrank.core.hardware import Device
from osrank.core.records import Dataset
from osrank.datasets.settings import DatasetSettings, Simulation
from osrank.embeddings.contract import VectorSource
from osrank.embeddings.ready import SavedVectors, SimulatedVectors
from osrank.matchers.settings import MatcherSettings, NetworkSettings, Saved, Simulated

if TYPE_CHECKING:
    from osrank.embeddings.photos import PhotoVectors

log = logging.getLogger(__name__)


def open_source(
    dataset: Dataset,
    dataset_settings: DatasetSettings,
    matcher_settings: MatcherSettings,
    align_settings: AlignSettings,
    device: Device,
) -> VectorSource:
    """Cheap: nothing is decoded and no network is built."""
    if isinstance(dataset_settings, Simulation):
        if not isinstance(matcher_settings, Simulated):
            raise OsrankError(
                f"simulated data has no photos for matcher {matcher_settings.label}; name a "
                "dataset, such as dataset=folders dataset.root=DIR, or use matcher=sim_good"
            )
        return SimulatedVectors(dataset_settings, matcher_settings)
    if dataset.vectors:
        if not isinstance(matcher_settings, Saved):
            raise OsrankError(
                f"dataset {dataset.name} holds saved vectors, which matcher "
                f"{matcher_settings.label} cannot embed; use matcher=saved, "
                "with matcher.name=NAME to say what made them"
            )
        return SavedVectors(dataset, matcher_settings)
    return open_photos(dataset, matcher_settings, align_settings, device)


def open_photos(
    dataset: Dataset, matcher: MatcherSettings, align: AlignSettings, device: Device
) -> "PhotoVectors":
    """The same, for callers that need pixels."""
    from osrank.align.aligners import load_aligner
    from osrank.embeddings.photos import PhotoVectors
    from osrank.matchers.loading import load_matcher

    if not isinstance(matcher, NetworkSettings):
        raise OsrankError(
            f"dataset {dataset.name} holds photos, which matcher {matcher.label} cannot embed; "
            "choose a network, such as matcher=adaface or matcher=onnx matcher.weights=FILE"
        )
    aligner = load_aligner(alignment_for(dataset, align))
    return PhotoVectors(dataset, aligner, load_matcher(matcher, device), device)


def alignment_for(dataset: Dataset, align: AlignSettings) -> AlignSettings:
    """`align`, unless the dataset's images are ready crops."""
    if dataset.aligned and not isinstance(align, NoAlign):
        log.info("Dataset %s holds ready crops, so align=%s is not used", dataset.name, align.kind)
        return NoAlign()
    if isinstance(align, Landmarks) and not any(sample.landmarks for sample in dataset.samples):
        raise OsrankError(
            f"align=landmarks, but dataset {dataset.name} has no landmarks; "
            "give a manifest the columns x1,y1 ... x5,y5, or use align=yunet"
        )
    return align
