"""The one image reader: encoded bytes to upright 8-bit RGB."""

import io
import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from osrank.core.arrays import Pixels
from osrank.core.errors import UnusableImageError

MAX_PIXELS = 250_000_000  # the largest phone cameras give 200 million
MAX_IMAGE_BYTES = 512 * 2**20
BACKGROUND = (255, 255, 255)  # shows through transparent pixels

# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")

# Pillow refuses an image at twice this number, from its header alone, and warns in between.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True, slots=True)
class FileImage:
    """An image file. Readers give the path as text: a million Path objects take seconds."""

    path: str | Path

    def read(self) -> bytes:
        path = Path(self.path)
        try:
            if path.stat().st_size > MAX_IMAGE_BYTES:
                raise UnusableImageError(f"file over {MAX_IMAGE_BYTES >> 20} MiB", str(path))
            return path.read_bytes()
        except FileNotFoundError as error:
            raise UnusableImageError("file not found", str(path)) from error
        except OSError as error:
            raise UnusableImageError("file cannot be read", f"{path}: {error.strerror}") from error

    def stamp(self) -> str | None:
        return file_stamp(self.path)


@dataclass(frozen=True, slots=True)
class BytesImage:
    """An encoded image in memory."""

    data: bytes = field(repr=False)

    def read(self) -> bytes:
        return self.data

    def stamp(self) -> None:
        return None


def file_stamp(path: str | Path) -> str | None:
    """A text that changes when the file is written or replaced; None if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    identity = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return f"{os.fspath(path)!a}{identity}"


def decode_image(data: bytes) -> Pixels:
    """Decode by content, whatever the file was called. Raises UnusableImageError."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return np.array(_as_rgb(image))
    except UnusableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise UnusableImageError(f"image over {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        if data[4:12] in _HEIC_BRANDS:
            raise UnusableImageError("HEIC is not supported; export it as JPEG") from error
        raise UnusableImageError("not an image" if data else "empty file") from error
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise UnusableImageError("damaged or truncated image", str(error)) from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise UnusableImageError("floating-point pixels; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion would clip these to white
        levels = np.asarray(image)
        if levels.min() < 0 or levels.max() > 65535:
            raise UnusableImageError("32-bit pixels; save it with 8 or 16 bits")
        image = Image.fromarray(((levels.astype(np.uint32) + 128) // 257).astype(np.uint8))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
