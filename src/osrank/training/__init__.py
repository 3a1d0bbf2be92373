"""LightningModules and DataModules that any Trainer can run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from osrank.training.datamodules import EmbeddingDataModule, GalleryDataModule, RankDataModule
    from osrank.training.distiller import CameraDataModule, Distiller
    from osrank.training.fine_tuner import GalleryFineTuner
    from osrank.training.rank_mlp import RankMLP
    from osrank.training.trainer import SafetensorsIO

__all__ = [
    "CameraDataModule",
    "Distiller",
    "EmbeddingDataModule",
    "GalleryDataModule",
    "GalleryFineTuner",
    "RankDataModule",
    "RankMLP",
    "SafetensorsIO",
]
_MODULES = {
    "CameraDataModule": "distiller",
    "Distiller": "distiller",
    "EmbeddingDataModule": "datamodules",
    "GalleryDataModule": "datamodules",
    "GalleryFineTuner": "fine_tuner",
    "RankDataModule": "datamodules",
    "RankMLP": "rank_mlp",
    "SafetensorsIO": "trainer",
}


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that reading settings does not import torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
