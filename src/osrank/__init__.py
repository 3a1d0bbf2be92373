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
    from osrank.gallery.gallery import Gallery

__all__ = ["Gallery", "OsrankError"]
_HOMES = {"Gallery": "osrank.gallery.gallery", "OsrankError": "osrank.core.errors"}


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that the command starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'osrank' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
