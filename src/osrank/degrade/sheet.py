"""A contact sheet: a face in each row, a condition in each column."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from osrank.core.arrays import Pixels
from osrank.degrade.apply import full_size
from osrank.degrade.settings import SIDE, Condition, strength

_GAP, _HEADER, _CAPTION = 8, 52, 26
_INK, _FAINT = "#111111", "#555555"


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
        draw.text((left, 31), strength(condition), _FAINT, small)
    for row, (caption, crops) in enumerate(rows):
        top = _HEADER + down * row
        for column, crop in enumerate(crops):
            if crop is not None:
                sheet.paste(Image.fromarray(full_size(crop)), (_GAP + across * column, top))
        draw.text((_GAP, top + SIDE + 3), caption, _FAINT, small)
    return sheet
