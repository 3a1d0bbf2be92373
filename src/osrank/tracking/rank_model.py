"""A cell's rank MLP as an MLflow model: `mlflow.pyfunc.load_model("runs:/ID/rank_mlp")`."""

import platform
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from osrank.core.arrays import Floats, Ints
from osrank.core.errors import OsrankError
from osrank.core.hashing import generator
from osrank.training.trained_mlp import TrainedMlp, read_safetensors

SUBSAMPLES = 16


def save_model(weights: Path, folder: Path) -> None:
    """Write MLflow's description directly, since its own function takes seconds."""
    folder.mkdir()
    shutil.copyfile(weights, folder / weights.name)
    flavor = {
        "loader_module": __name__,
        "data": weights.name,
        "python_version": platform.python_version(),
    }
    (folder / "MLmodel").write_text(
        yaml.safe_dump({"flavors": {"python_function": flavor}}), "utf-8"
    )


def saved_folds(curves: Mapping[str, list[float]]) -> dict[str, list[float]]:
    """For each network, `mlp/saved/fold` and that fold's curves, as in `mlp/saved/loss`.

    `RankMLP` keeps the first of the folds that validated best in the last epoch.
    """
    accuracies: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for name, values in curves.items():
        if found := re.fullmatch(r"(mlp\w*)/fold(\d+)/val_accuracy", name):
            accuracies[found[1]][int(found[2])] = values[-1]
    marked: dict[str, list[float]] = {}
    for network, by_fold in accuracies.items():
        fold = max(sorted(by_fold), key=by_fold.__getitem__)
        marked[f"{network}/saved/fold"] = [fold]
        for name, values in curves.items():
            if name.startswith(f"{network}/fold{fold}/"):
                marked[name.replace(f"/fold{fold}/", "/saved/")] = values
    return marked


@dataclass(frozen=True)
class RankModel:
    networks: dict[int, TrainedMlp]  # by their number of ranks

    def predict(self, ranks: Any, params: Any = None) -> Floats:
        """From ranks (N, width), padded with 0 or NaN, to P(in the gallery) (N,)."""
        values = _ascending(ranks)
        counts, log_odds = np.isfinite(values).sum(axis=1), np.zeros(len(values))
        for count in np.unique(counts).tolist():
            log_odds[counts == count] = self._log_odds(values[counts == count, :count])
        return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))

    def _log_odds(self, ranks: Ints) -> Floats:
        count, fewest = ranks.shape[1], min(self.networks)
        if count in self.networks:
            return self.networks[count].log_odds(ranks)
        if count < fewest:
            raise OsrankError(f"a row has {count} ranks; give each at least {fewest}")
        # Average over subsets of the subject's images, as if the others were not enrolled.
        width = max(width for width in self.networks if width < count)
        keys = generator("rank subsamples", count).random((SUBSAMPLES, count))
        subsets = np.sort(keys.argsort(axis=1)[:, :width])
        each = [self.networks[width].log_odds(ranks[:, s] - s + np.arange(width)) for s in subsets]
        return np.asarray(np.mean(each, axis=0))


def _ascending(ranks: Any) -> Any:
    """Sorted rows, with infinity as padding. Of a table, any `rank_N` columns are taken."""
    if hasattr(ranks, "columns") and len((named := ranks.filter(regex=r"^rank_\d+$")).columns):
        ranks = named
    try:
        values = np.asarray(ranks, np.float64)
    except (TypeError, ValueError) as error:
        raise OsrankError(f"ranks must be a table of numbers ({error})") from error
    padding = np.isnan(values) | (values == 0)
    if values.ndim != 2 or not (padding | (np.isfinite(values) & (values >= 1))).all():
        raise OsrankError("give ranks of shape (N, width) that count from 1, padded with 0 or NaN")
    return np.sort(np.where(padding, np.inf, values))


def _load_pyfunc(path: str) -> RankModel:
    """MLflow calls this by name."""
    return RankModel(read_safetensors(Path(path)))
