import io
import os
import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from osrank.core.errors import UnusableImageError
from osrank.files.images import MAX_IMAGE_BYTES, FileImage, decode_image
from tests.datasets.damage import damaged

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
# How a camera stores the upright picture under each EXIF orientation.
STORED = {
    1: PIXELS,
    2: PIXELS[:, ::-1],
    3: PIXELS[::-1, ::-1],
    4: PIXELS[::-1],
    5: PIXELS.swapaxes(0, 1),
    6: np.rot90(PIXELS),
    7: PIXELS[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PIXELS, -1),
}


def encoded(image, kind="PNG", **options):
    data = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(data, kind, **options)
    return data.getvalue()


def oriented(number):
    exif = Image.Exif()
    exif[0x0112] = number
    return exif


def grey(levels):
    return np.dstack([levels] * 3)


def png_of_size(width, height):
    data = encoded(PIXELS)
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(orientation):
    stored, exif = STORED[orientation], oriented(orientation)
    for kind in ("PNG", "TIFF"):
        assert np.array_equal(decode_image(encoded(stored, kind, exif=exif)), PIXELS)
    jpeg = encoded(stored, "JPEG", exif=exif, subsampling=0)
    by_opencv = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    assert np.allclose(decode_image(jpeg), by_opencv, atol=2)


@pytest.mark.parametrize(("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")])
def test_16_bit_grey_is_scaled_not_clipped(kind, dtype):
    levels = (RAMP.astype(int) * 257).astype(dtype)
    assert np.array_equal(decode_image(encoded(levels, kind)), grey(RAMP))


@pytest.mark.parametrize(("top", "dtype"), [(255, "u1"), (1023, ">u2"), (65535, ">u2")])
def test_pgm_is_scaled_by_its_own_maximum(top, dtype):
    levels = np.rint(RAMP / 255 * top).astype(dtype)
    assert np.array_equal(decode_image(b"P5 16 16 %d\n" % top + levels.tobytes()), grey(RAMP))


def test_grey_and_palette_become_rgb():
    assert np.array_equal(decode_image(encoded(RAMP)), grey(RAMP))
    indexed = Image.fromarray(np.array([[0, 1]], np.uint8))
    indexed.putpalette([200, 0, 0, 0, 0, 100])
    assert decode_image(encoded(indexed, "GIF")).tolist() == [[[200, 0, 0], [0, 0, 100]]]
    assert decode_image(encoded(indexed, transparency=0)).tolist() == [[[255] * 3, [0, 0, 100]]]


@pytest.mark.parametrize("channels", [2, 4])
def test_hidden_colours_stay_hidden(channels):
    pixels = np.zeros((1, 3, channels), np.uint8)
    pixels[..., -1] = 0, 51, 255
    assert decode_image(encoded(pixels)).tolist() == [[[255] * 3, [204] * 3, [0] * 3]]


def test_cmyk_is_not_taken_for_alpha():
    red = encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG")
    assert np.allclose(decode_image(red), (255, 0, 0), atol=2)


def test_a_phone_photo_is_read_whole():
    pixels = decode_image(encoded(Image.new("RGB", (4000, 3000), "blue"), "JPEG", exif=oriented(6)))
    assert (pixels.shape, pixels.dtype) == ((4000, 3000, 3), np.uint8)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (encoded(np.full((4, 4), 0.5, np.float32), "TIFF"), "floating-point"),
        (encoded(np.full((4, 4), 2**20, np.int32), "TIFF"), "32-bit"),
        (encoded(np.tile(PIXELS, (9, 9, 1)), "JPEG")[:-300], "truncated"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(50), "HEIC"),
        (b"<html>", "not an image"),
        (encoded(PIXELS, "EPS"), "not an image"),
        (b"", "empty"),
        (png_of_size(16_000, 15_626), "over 250 megapixels"),
        (png_of_size(16_320, 12_240), "truncated"),  # 200 megapixels are within the limit
    ],
    ids=range(9),
)
def test_an_unusable_image_says_why(data, reason):
    with pytest.raises(UnusableImageError) as refusal:
        decode_image(data)
    assert reason in refusal.value.reason


@pytest.mark.filterwarnings("ignore")
@given(st.data(), st.sampled_from(["JPEG", "PNG", "WEBP"]))
def test_damage_gives_pixels_or_a_refusal(data, kind):
    with suppress(UnusableImageError):
        assert decode_image(data.draw(damaged(encoded(PIXELS, kind)))).shape[2] == 3


def test_a_file_is_refused_if_missing_or_huge(tmp_path):
    image = FileImage(tmp_path / "a.jpg")
    assert image.stamp() is None
    with pytest.raises(UnusableImageError, match="file not found"):
        image.read()
    image.path.touch()
    os.truncate(image.path, MAX_IMAGE_BYTES + 1)
    with pytest.raises(UnusableImageError, match="over 512 MiB"):
        image.read()


def test_the_stamp_changes_when_a_file_is_replaced_by_a_like_one(tmp_path):
    one, other = tmp_path / "a.jpg", tmp_path / "b.jpg"
    for path in (one, other):
        path.write_text(path.name)
        os.utime(path, (1, 1))
    before = FileImage(one).stamp()
    assert FileImage(str(one)).stamp() == before
    other.replace(one)
    assert FileImage(one).stamp() != before
