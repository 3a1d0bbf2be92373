"""Identifications for other programs, and as a page."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from osrank.cli import gallery_text as text
from osrank.core.terminal import printable
from osrank.files.images import decode_image, thumbnail
from osrank.files.spreadsheet import csv_text
from osrank.gallery.answers import Identification

_FACE_COLUMNS = ("probe", "face", "decision", "subject", "reason", "stranger_share", "condition")
_MORE_COLUMNS = ("conflict", "method", "fpir", "lowest_fpir")
_BOX_COLUMNS = ("x", "y", "width", "height")
_CANDIDATE_COLUMNS = ("subject", "image", "score", "rank", "other_ranks")


def json_lines(answers: Sequence[Identification]) -> Iterator[str]:
    for answer in answers:
        fields = asdict(answer)
        del fields["picture"]
        yield json.dumps(fields, allow_nan=False)


def as_csv(answers: Sequence[Identification]) -> str:
    """A row for each face, with its candidates side by side."""
    most = max((len(answer.candidates) for answer in answers), default=0)
    header = [*_FACE_COLUMNS, *_MORE_COLUMNS, *_BOX_COLUMNS]
    header += [f"candidate_{n}_{name}" for n in range(1, most + 1) for name in _CANDIDATE_COLUMNS]
    header.append("extrapolated")
    rows = []
    for answer in answers:
        row = [getattr(answer, name) for name in (*_FACE_COLUMNS, *_MORE_COLUMNS)]
        row += answer.box or [None] * len(_BOX_COLUMNS)
        for each in answer.candidates:
            others = " ".join(map(str, each.other_ranks))
            row += [each.subject, each.image, each.score, each.rank, others]
        row += [*[None] * (len(header) - len(row) - 1), answer.extrapolated]
        rows.append([printable(cell) if isinstance(cell, str) else cell for cell in row])
    return csv_text(header, rows)


def as_page(answers: Sequence[Identification], crops: Mapping[str, bytes], fpir: float) -> str:
    """One self-contained HTML file."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("osrank.cli", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("identify.html").render(
        answers=answers,
        pictures={image: thumbnail(decode_image(png)) for image, png in crops.items()},
        closing=list(text.closing(answers, fpir)),
        text=text,
    )
