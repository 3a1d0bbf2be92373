"""Datasets and matchers, opened once for all the cells that a process runs."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from osrank.core.hardware import resolve_device
from osrank.core.records import Dataset
from osrank.datasets.groups import select_group
from osrank.datasets.reading import read_dataset
from osrank.embeddings.contract import Screened, VectorSource
from osrank.embeddings.sources import open_source
from osrank.experiments.settings import RunSettings

KEPT = 16  # of each sort; a paper's grid needs four matchers by four groups

_Value = TypeVar("_Value")


class Inputs:
    def __init__(self) -> None:
        self._kept: dict[str, dict[Hashable, Any]] = {}

    def dataset(self, settings: RunSettings) -> Dataset:
        key = settings.dataset.model_dump_json()
        return self._once("dataset", key, lambda: read_dataset(settings.dataset))

    def source(self, settings: RunSettings) -> VectorSource:
        def open_it() -> VectorSource:
            dataset, device = self.dataset(settings), resolve_device(settings.device)
            return open_source(dataset, settings.dataset, settings.matcher, settings.align, device)

        return self._once("source", _source_key(settings), open_it)

    def check(self, settings: RunSettings) -> None:
        """Try the networks, once for all the cells that share them."""
        self._once("check", _source_key(settings), self.source(settings).check)

    def screened(self, settings: RunSettings) -> Screened:
        def screen() -> Screened:
            samples = select_group(self.dataset(settings), settings.group)
            return self.source(settings).screen(samples)

        key = settings.model_dump_json(include={"dataset", "group", "align"})
        return self._once("screened", key, screen)

    def _once(self, sort: str, key: Hashable, make: Callable[[], _Value]) -> _Value:
        kept = self._kept.setdefault(sort, {})
        value: _Value = kept.pop(key) if key in kept else make()
        kept[key] = value
        if len(kept) > KEPT:
            del kept[next(iter(kept))]
        return value


def _source_key(settings: RunSettings) -> str:
    return settings.model_dump_json(include={"dataset", "matcher", "align", "device"})
