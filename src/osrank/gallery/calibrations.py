"""The decider of one state of a gallery: fitted once, and then kept beside it."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from osrank import __version__, deciders
from osrank.core.arrays import Vectors
from osrank.core.errors import OsrankError
from osrank.core.hashing import digest, file_digest
from osrank.deciders.calibration import Calibrated
from osrank.deciders.catalogue import build_decider
from osrank.deciders.contract import State, Training
from osrank.deciders.settings import AdaptedSettings, DeciderSettings
from osrank.files.atomic import replacing
from osrank.gallery.snapshot import Snapshot

log = logging.getLogger(__name__)

GalleryDecider = Literal["adapted", "rank_mlp", "max_score", "cosine", "nac"]
DEFAULT_FPIR = 0.01


def check_decider(name: str) -> None:
    if name not in get_args(GalleryDecider):
        known = ", ".join(get_args(GalleryDecider))
        raise OsrankError(f"a gallery has no decider {name!r}; choose from {known}")


def calibrate(snapshot: Snapshot, name: str, extra: Mapping[str, Vectors]) -> Calibrated:
    """`extra` are strangers beyond the stored ones. A calibration that saw them is not kept."""
    settings = DeciderSettings(adapted=AdaptedSettings(conditions=tuple(snapshot.conditions[1:])))
    decider = build_decider(name, settings, labelled=False)
    assert isinstance(decider, Calibrated)
    stem = snapshot.store.derived(snapshot.manifest, f"{name}-{_code_version()}")
    if not extra and (state := _load(stem)):
        decider.restore(snapshot.enrolled, state)
        return decider
    decider.fit(_training(snapshot, extra))
    if not extra:
        _keep(decider.state(), snapshot, stem)
    return decider


def _training(snapshot: Snapshot, extra: Mapping[str, Vectors]) -> Training:
    strangers = snapshot.stranger_vectors()
    for name, vectors in extra.items():
        strangers[name] = np.vstack([strangers[name], vectors]) if name in strangers else vectors
    tuning = snapshot.manifest.tuning
    seen = {*map(digest, tuning.subjects if tuning else ()), *snapshot.manifest.recipe.tuned_on}
    return Training(
        gallery=snapshot.enrolled,
        subjects=np.ones(len(snapshot.subjects), bool),
        unseen=np.array([not seen or digest(name) not in seen for name in snapshot.subjects]),
        fpir=DEFAULT_FPIR,
        seed=0,
        strangers=strangers,
    )


def _load(stem: Path) -> State | None:
    for path in stem.parent.glob(f"{stem.name}.*.npz"):
        with suppress(OSError):  # a writer may delete it at any moment
            if path.name == _sealed(stem, path).name:
                with np.load(path, allow_pickle=False) as arrays:
                    return dict(arrays)
            log.warning("The saved calibration is damaged, so the gallery is calibrated again")
    return None


def _keep(state: State, snapshot: Snapshot, stem: Path) -> None:
    """Under the lock, or it might bring back a subject who was removed meanwhile.

    A gallery that is read-only, full or busy goes without.
    """
    with suppress(OsrankError), snapshot.store.writing(wait=False) as manifest:
        if manifest.state == snapshot.manifest.state:
            with replacing(stem, private=True) as draft, draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **state)
            stem.replace(_sealed(stem, stem))


def _sealed(stem: Path, content: Path) -> Path:
    """A calibration's name ends in its checksum."""
    return stem.with_name(f"{stem.name}.{file_digest(content)[:16]}.npz")


@cache
def _code_version() -> str:
    """Other deciders than those that fitted a calibration must not use it."""
    sources = sorted(Path(deciders.__file__).parent.glob("*.py"))
    return digest(__version__, list(map(file_digest, sources)))[:8]
