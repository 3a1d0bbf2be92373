"""Progress bars."""

from typing import Any

from tqdm import tqdm


def progress(description: str, total: int, unit: str = "image") -> "tqdm[Any]":
    """A bar on standard error, shown only on a terminal and once the work has taken a second."""
    return tqdm(desc=description, total=total, unit=unit, delay=1, leave=False, disable=None)
