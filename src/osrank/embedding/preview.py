"""A contact sheet: a face in each row, a condition in each column. No matcher is needed."""

import logging
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from PIL import Image, ImageDraw, ImageFont

from osrank.align import Aligner
from osrank.conditions import (
    SIDE,
    Blur,
    Captured,
    Condition,
    Downsample,
    Jpeg,
    Motion,
    Noise,
    Original,
    Turbulence,
    full_size,
)
from osrank.core.arrays import Pixels
from osrank.core.errors import OsrankError
from osrank.core.records import ORIGINAL, Sample
from osrank.embedding.embedder import image_seed
from osrank.embedding.locating import Located, Locator
from osrank.embedding.redetection import require_detector

log = logging.getLogger(__name__)

_MAX_CAPTURED = 4  # columns for conditions that were photographed
_MAX_FAILURES = 50  # subjects without a usable photo, before giving up

_GAP, _HEADER, _CAPTION = 8, 52, 26
_INK, _FAINT = "#111111", "#555555"


def preview_sheet(
    samples: Sequence[Sample], aligner: Aligner, chosen: Condition, seed: int, count: int
) -> Image.Image:
    """The first `count` subjects' latest photos, with the very pixels that a run would embed."""
    require_detector(aligner, chosen)
    conditions = _columns(samples, chosen)
    rows = list(islice(_rows(samples, Locator(aligner), conditions, seed), count))
    if not rows:
        raise OsrankError("found no face to show; if the images are ready crops, set align=none")
    return contact_sheet(conditions, rows)


def _columns(samples: Sequence[Sample], chosen: Condition) -> list[Condition]:
    """osrank's own conditions, the photographed ones, and `chosen` at its own strength."""
    names = sorted({sample.condition for sample in samples} - {ORIGINAL})
    captured: list[Condition] = [Captured(name=name) for name in names[:_MAX_CAPTURED]]
    if chosen.photographed not in (ORIGINAL, *names):
        raise OsrankError(f"no photo has the condition {chosen.label}; choose another condition")
    usual = [Original(), Blur(), Downsample(), Turbulence(), Jpeg(), Motion(), Noise()]
    return list({each.label: each for each in (*usual, *captured, chosen)}.values())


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
                faces[sample.condition] = sample, found
        if ORIGINAL in faces:
            yield latest[ORIGINAL].key, [_view(locator, faces, each, seed) for each in conditions]
        elif (failures := failures + 1) == _MAX_FAILURES:
            return


def _view(
    locator: Locator, faces: dict[str, tuple[Sample, Located]], condition: Condition, seed: int
) -> Pixels | None:
    if condition.photographed not in faces:
        return None
    sample, found = faces[condition.photographed]
    seed = image_seed(seed, found.content.hex())
    if condition.detects:
        return locator.redetected(sample, found, condition, seed)
    return condition.apply(locator.crop(sample, found), seed)


def contact_sheet(
    conditions: Sequence[Condition], rows: Sequence[tuple[str, Sequence[Pixels | None]]]
) -> Image.Image:
    """Each row is a caption and a crop for each condition; None leaves its place empty."""
    across, down = SIDE + _GAP, SIDE + _CAPTION
    sheet = Image.new("RGB", (_GAP + across * len(conditions), _HEADER + down * len(rows)), "white")
    draw = ImageDraw.Draw(sheet)
    large, small = ImageFont.load_default(20), ImageFont.load_default(14)
    for column, condition in enumerate(conditions):
        left = _GAP + across * column
        draw.text((left, 6), condition.label, _INK, large)
        draw.text((left, 31), condition.strength, _FAINT, small)
    for row, (caption, crops) in enumerate(rows):
        top = _HEADER + down * row
        for column, crop in enumerate(crops):
            if crop is not None:
                sheet.paste(Image.fromarray(full_size(crop)), (_GAP + across * column, top))
        draw.text((_GAP, top + SIDE + 3), caption, _FAINT, small)
    return sheet
