"""Where osrank keeps what it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """OSRANK_CACHE, or else the user's cache folder. Not created here."""
    chosen = os.environ.get("OSRANK_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("osrank")
