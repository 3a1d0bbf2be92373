"""The one image reader: encoded bytes to upright 8-bit RGB."""

import io
import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from osrank.core.arrays import Pixels
from osrank.core.errors import UnusableImageError

MAX_PIXELS = 250_000_000  # the largest phone cameras give 200 million
MAX_IMAGE_BYTES = 512 * 2**20
BACKGROUND = (255, 255, 255)  # shows through transparent pixels

# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_HEIF_BRANDS = tuple(
    b"ftyp" + brand for brand in b"heic heix heim heis hevc hevx mif1 msf1".split()
)
_DEPTHS = (8, 10, 12, 14, 16)  # bits that a 16-bit file may really use
_FOURTEEN_BITS = 64  # their white, when 16 are taken to 8
DAMAGED = "damaged or truncated image"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_EXIF_SEGMENT = re.compile(rb"\xff\xe1(..)Exif\0\0", re.DOTALL)
# Arbitrary coded data around each restart marker, in case the file was cut just before one.
_JPEG_FILLERS = [
    b"".join(bytes([*codes, 0xFF, 0xD0 + (first + n) % 8]) for n in range(9))
    for codes, first in [(range(90, 218), 0), (range(254, 126, -1), 4)]
]

# Pillow refuses an image at twice this number, from its header alone, and warns in between.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")  # odd tags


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
        return _decode_jpeg(data) if data.startswith(JPEG_START) else _decode(data)
    except UnusableImageError:
        raise
    except Image.DecompressionBombError as error:
        raise UnusableImageError(f"image over {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:  # each of Pillow's decoders fails in its own way
        if isinstance(error, UnidentifiedImageError) and not _has_image_signature(data):
            raise UnusableImageError("not an image" if data else "empty file") from error
        raise UnusableImageError(DAMAGED, str(error)) from error


def _has_image_signature(data: bytes) -> bool:
    return data.startswith((JPEG_START, b"\x89PNG")) or data[4:12] in _HEIF_BRANDS


def _decode(data: bytes) -> Pixels:
    with open_image(data) as image:
        deep_colour = _has_deep_colour(image)
        image.load()
        return np.array(upright_rgb(image, _read_deep_colour(data, image) if deep_colour else None))


def upright_rgb(image: Image.Image, pixels: Image.Image | None = None) -> Image.Image:
    """A loaded image, or `pixels` in its place, turned as the image's tags say."""
    turn, picture = _turn(image), _as_rgb(image if pixels is None else pixels)
    return picture if turn is None else picture.transpose(turn)


def open_image(data: bytes) -> ImageFile.ImageFile:
    if data[4:12] in _HEIF_BRANDS:
        from pillow_heif import register_heif_opener

        register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
        return Image.open(io.BytesIO(data), formats=("AVIF", "HEIF"))
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        exif = _EXIF_SEGMENT.search(data) if data.startswith(JPEG_START) else None
        if not exif:
            raise
    # Pillow gives up on a JPEG whose resolution tag is malformed, so it sees the tags only later.
    hidden = data[: exif.end(1)] + b"Skip" + data[exif.end(1) + 4 :]
    image = Image.open(io.BytesIO(hidden), formats=_FORMATS)
    image.info["exif"] = data[exif.end(1) : exif.start(1) + int.from_bytes(exif[1])]
    return image


def _decode_jpeg(data: bytes) -> Pixels:
    """A JPEG with no end marker is whole if no pixel depends on what is put after its last byte."""
    if data.endswith(bytes(8)):  # a failed copy may end in zeros, which would decode as pixels
        data = data.rstrip(b"\0")
        data += b"\0" * data.endswith(b"\xff")  # in coded data, a zero follows every 255
    with suppress(OSError):
        return _decode(data)
    pixels = _decode(data + _JPEG_END)
    for filler in _JPEG_FILLERS:
        if not np.array_equal(pixels, _decode(data.removesuffix(b"\xff") + filler + _JPEG_END)):
            raise UnusableImageError(DAMAGED)
    return pixels


def _turn(image: Image.Image) -> Image.Transpose | None:
    """What makes the image upright. `ImageOps.exif_transpose` fails on any odd tag beside it."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return _TURNS.get(orientation[0] if isinstance(orientation, bytes) else int(orientation))
    except Exception:  # the pixels are good without their tags
        return None


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether the file has colour of 16 bits, of which Pillow keeps only the upper eight."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF", "PPM"):
        return False
    return any(word in str(image.tile[0].args) for word in (";16", "65535"))


def _read_deep_colour(data: bytes, shallow: Image.Image) -> Image.Image:
    if np.asarray(shallow)[..., :3].max() > _FOURTEEN_BITS:  # all 16 bits are in use
        return shallow
    import cv2

    # Pillow has turned a TIFF upright while loading it, and no other kind of file.
    as_loaded = 0 if shallow.format == "TIFF" else cv2.IMREAD_IGNORE_ORIENTATION
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | as_loaded
    levels = np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), flags))
    image = Image.fromarray(_eight_bits(levels[..., ::-1]))
    if shallow.mode == "RGBA":
        alpha = np.asarray(shallow.getchannel("A"))
        if alpha.max() > _FOURTEEN_BITS:  # or else it too was saved with fewer bits
            image.putalpha(Image.fromarray(alpha))
    return image


def _eight_bits(levels: np.ndarray) -> Pixels:
    """Cameras save 10 to 14 bits in a file of 16, and only the brightest level shows how many."""
    brightest = int(levels.max())
    if levels.min() < 0 or brightest >> _DEPTHS[-1]:
        raise UnusableImageError("32-bit pixels; save it with 8 or 16 bits")
    white = next(2**depth - 1 for depth in _DEPTHS if brightest < 2**depth)
    return np.asarray((levels.astype(np.uint32) * 255 + white // 2) // white, np.uint8)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise UnusableImageError("floating-point pixels; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion would clip these to white
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def encode_png(pixels: Pixels) -> bytes:
    import cv2

    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def thumbnail(crop: Pixels) -> bytes:
    """A JPEG to look at."""
    import cv2

    bgr = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()
