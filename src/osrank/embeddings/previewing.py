"""Chooses and degrades the faces of a contact sheet. No matcher is needed."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from PIL import Image

from osrank.align.aligners import Aligner
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL, Sample
from osrank.degrade.apply import degrade
from osrank.degrade.settings import SYNTHETIC, Captured, Condition
from osrank.degrade.sheet import contact_sheet
from osrank.embeddings.extraction import image_seed
from osrank.embeddings.locating import Locator

log = logging.getLogger(__name__)

_MAX_CAPTURED = 4  # columns for conditions that were photographed
_MAX_FAILURES = 50  # subjects without a usable photo, before giving up


def preview(
    samples: Sequence[Sample], aligner: Aligner, chosen: Condition, seed: int, count: int
) -> Image.Image:
    """The first `count` subjects' latest photos, with the very pixels that a run would embed."""
    conditions = _columns(samples, chosen)
    rows = list(islice(_rows(samples, Locator(aligner), conditions, seed), count))
    if not rows:
        raise OsrankError("found no face to show; if the images are ready crops, set align=none")
    return contact_sheet(conditions, rows)


def _columns(samples: Sequence[Sample], chosen: Condition) -> list[Condition]:
    """Every synthetic condition, `chosen` at its own strength, then the photographed ones."""
    names = sorted({sample.condition for sample in samples} - {ORIGINAL})
    captured: list[Condition] = [Captured(name=name) for name in names[:_MAX_CAPTURED]]
    if isinstance(chosen, Captured):
        if chosen.name not in names:
            raise OsrankError(f"no photo has the condition {chosen.name}; choose another condition")
        captured = captured if chosen in captured else [*captured, chosen]
    return [
        chosen if kind == chosen.kind else usual for kind, usual in SYNTHETIC.items()
    ] + captured


def _rows(
    samples: Sequence[Sample], locator: Locator, conditions: Sequence[Condition], seed: int
) -> Iterator[tuple[str, list[Pixels | None]]]:
    failures = 0
    for _, own in groupby(samples, lambda sample: sample.subject):
        latest = {sample.condition: sample for sample in own}
        faces = {}
        for sample, found in zip(latest.values(), locator.locate([*latest.values()]), strict=True):
            if found.failure:
                log.warning("Left out %s: %s", sample.key, found.failure)
            else:
                own_seed = image_seed(seed, found.content.hex())
                faces[sample.condition] = locator.crop(sample, found), own_seed
        if ORIGINAL in faces:
            yield latest[ORIGINAL].key, [_view(faces, condition) for condition in conditions]
        elif (failures := failures + 1) == _MAX_FAILURES:
            return


def _view(faces: dict[str, tuple[Pixels, int]], condition: Condition) -> Pixels | None:
    face = faces.get(condition.name if isinstance(condition, Captured) else ORIGINAL)
    return None if face is None else degrade(face[0], condition, face[1])
