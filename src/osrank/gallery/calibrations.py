"""The decider of one state of a gallery: fitted once, and then kept beside it."""

from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from functools import cache
from pathlib import Path
from typing import Literal, get_args

from osrank import __version__, deciders
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest, file_digest
from osrank.deciders.calibration import Calibrated
from osrank.deciders.catalogue import build_decider
from osrank.deciders.contract import Training
from osrank.deciders.settings import AdaptedSettings, DeciderSettings
from osrank.gallery import derived
from osrank.gallery.snapshot import Snapshot
from osrank.gallery.store import DamagedError

GalleryDecider = Literal["adapted", "rank_mlp", "max_score", "cosine", "nac"]
RATES = (0.01, 0.001, 0.0001)


def check_decider(name: str) -> None:
    if name not in get_args(GalleryDecider):
        known = ", ".join(get_args(GalleryDecider))
        raise OsrankError(f"a gallery has no decider {name!r}; choose from {known}")


def fitted_rate(fpir: float) -> float:
    """The rate to calibrate for. A stricter one takes a larger sample, so there are only a few."""
    return next((rate for rate in RATES if rate <= fpir), RATES[-1])


def calibrate(
    snapshot: Snapshot, name: str, rate: float, training: Callable[[], Training], keep: bool = True
) -> Calibrated | str:
    """The fitted decider, or why this gallery cannot have it. Only a fit calls `training`."""
    if not snapshot.subjects:
        return "the gallery is empty"
    settings = DeciderSettings(adapted=AdaptedSettings(conditions=tuple(snapshot.conditions[1:])))
    decider = build_decider(name, settings, labelled=False)
    assert isinstance(decider, Calibrated)
    label = f"{name}-{rate}-{_code_version()}"
    if keep and (state := derived.load(snapshot, label)):
        decider.restore(snapshot.enrolled, state)
        return decider
    fit_on = replace(training(), fpir=rate)
    try:
        decider.fit(fit_on)
    except DamagedError:  # the degraded copies are read only now
        raise
    except OsrankError as error:  # such as too few images to train on
        return str(error)
    if keep:
        derived.keep(snapshot, label, decider.state())
    return decider


def rounded_up(rate: float) -> float | None:
    """To two figures, so that the very number that is shown can be asked for. None if it is 1."""
    rounded = float(Context(2, ROUND_CEILING).create_decimal(repr(rate)))
    return rounded if rounded < 1 else None


@cache
def _code_version() -> str:
    """Other deciders than those that fitted a calibration must not use it."""
    sources = sorted(Path(deciders.__file__).parent.glob("*.py"))
    return digest(__version__, list(map(file_digest, sources)))[:8]
