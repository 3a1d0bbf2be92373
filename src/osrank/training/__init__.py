"""LightningModules and DataModules that any Trainer can run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from osrank.training.datamodules import EmbeddingDataModule, GalleryDataModule, RankDataModule
    from osrank.training.rank_mlp import RankMLP

__all__ = ["EmbeddingDataModule", "GalleryDataModule", "RankDataModule", "RankMLP"]
_MODULES = {
    "EmbeddingDataModule": "datamodules",
    "GalleryDataModule": "datamodules",
    "RankDataModule": "datamodules",
    "RankMLP": "rank_mlp",
}


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that reading settings does not import torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
