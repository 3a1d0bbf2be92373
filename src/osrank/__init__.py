"""Open-set face identification: is the top match really in the gallery?"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# These libraries contact outside hosts unless told not to before they are imported.
os.environ.update(
    NO_ALBUMENTATIONS_UPDATE="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
)

if TYPE_CHECKING:
    from osrank.core.errors import OsrankError
    from osrank.experiment.saved import load_decider
    from osrank.gallery.gallery import Gallery
    from osrank.results.table import load_results
    from osrank.sweep.running import run
    from osrank.training.datamodules import RankDataModule
    from osrank.training.rank_mlp import RankMLP

__all__ = [
    "Gallery",
    "OsrankError",
    "RankDataModule",
    "RankMLP",
    "load_decider",
    "load_results",
    "run",
]
_HOMES = {
    "Gallery": "gallery.gallery",
    "OsrankError": "core.errors",
    "RankDataModule": "training.datamodules",
    "RankMLP": "training.rank_mlp",
    "load_decider": "experiment.saved",
    "load_results": "results.table",
    "run": "sweep.running",
}


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that the command starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'osrank' has no attribute {name!r}")
    return getattr(import_module(f"osrank.{_HOMES[name]}"), name)
