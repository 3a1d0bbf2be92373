"""The pages of `identify --html` and `gallery check --html`: private, self-contained files."""

import base64
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path, PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from osrank import __version__
from osrank.cli import gallery_text
from osrank.conditions import SIDE
from osrank.core.hardware import in_threads
from osrank.core.terminal import printable
from osrank.files.atomic import write_atomically
from osrank.files.images import decode_image, thumbnail
from osrank.gallery.answers import Info
from osrank.gallery.gallery import Gallery
from osrank.gallery.identification import shrunk


def enrolled_pictures(
    gallery: Gallery, image_ids: Iterable[str], small: Collection[str] = ()
) -> dict[str, bytes]:
    """A JPEG of each image that has a crop. The `small` ones are as large as a matcher's input."""

    def as_jpeg(image_id: str) -> bytes:
        crop = decode_image(crops[image_id])
        return thumbnail(shrunk(crop, SIDE) if image_id in small else crop)

    crops = gallery.crops(image_ids)
    return dict(zip(crops, in_threads(as_jpeg, crops), strict=True))


def write_page(path: Path, template: str, gallery: Gallery, info: Info, **values: object) -> None:
    """Each face's picture is stored once, as a CSS class, however often the page shows it."""
    classes: dict[bytes, str] = {}
    environment = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["data_url"] = _data_url
    environment.globals |= {
        "class_of": lambda jpeg: classes.setdefault(jpeg, f"p{len(classes)}"),
        "text": gallery_text,
    }
    page = environment.get_template(template).render(
        folder=str(gallery.folder),
        info=info,
        weights=info.weights and PurePath(info.weights).name,
        date=datetime.now().astimezone().strftime("%Y-%m-%d at %H:%M (UTC%z)"),
        version=__version__,
        classes=classes,
        **values,
    )
    write_atomically(path, page, private=True)


def _data_url(jpeg: bytes) -> Markup:
    return Markup(f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}")
