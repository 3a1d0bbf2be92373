"""The frames of an animation, or the pages of a TIFF."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice

from PIL import Image, ImageSequence, TiffImagePlugin

from osrank.core.errors import UnusableImageError
from osrank.files.images import DAMAGED, JPEG_START, open_image, upright_rgb

_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101  # a TIFF page's tag, and its flags
_MOST_PREVIEWS = 100


def frame_numbers(data: bytes, most: int) -> Sequence[int]:
    """Up to `most` of a file's frames, from 0. A file that is no image counts as one.

    So does a JPEG, whose further pictures are previews, or maps of depth or brightness.
    """
    if data.startswith(JPEG_START):
        return [0]
    numbers: list[int] = []
    try:
        with open_image(data) as image:
            numbers.append(0)
            if not isinstance(image, TiffImagePlugin.TiffImageFile):
                return range(min(getattr(image, "n_frames", 1), most))
            for _ in islice(ImageSequence.Iterator(image), 1, most + _MOST_PREVIEWS):
                if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
                    numbers.append(image.tell())
    except Exception:  # the next frame is listed, so that reading it names the damage
        numbers.append(numbers[-1] + 1 if numbers else 0)
    return numbers[:most]


def has_several_frames(data: bytes) -> bool:
    return len(frame_numbers(data, 2)) > 1


def split_frames(data: bytes, numbers: Sequence[int]) -> Iterator[bytes | UnusableImageError]:
    """Each of those frames as an upright image of its own, or else why it cannot be read."""
    with open_image(data) as image:
        for number in numbers:
            try:
                yield _frame(image, number)
            except UnusableImageError as error:
                yield error
            except Exception as error:  # each of Pillow's decoders fails in its own way
                yield UnusableImageError(DAMAGED, str(error))


def _frame(image: Image.Image, number: int) -> bytes:
    image.seek(number)
    image.load()
    upright_rgb(image).save(file := io.BytesIO(), "PPM")
    return file.getvalue()
