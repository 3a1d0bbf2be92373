"""Where an experiment reports its progress, without knowing about MLflow."""

from collections.abc import Mapping
from typing import Protocol


class Tracker(Protocol):
    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        """Record numbers, such as one epoch's loss."""
