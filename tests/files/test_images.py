import io
import os
import re
import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pillow_heif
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


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("kind", [".png", ".tiff", ".pnm"])
def test_fewer_bits_in_a_16_bit_file_are_scaled_by_their_own_depth(kind, bits):
    colour = np.dstack([RAMP, RAMP.T, RAMP // 2])
    opaque = np.dstack([colour[..., ::-1], np.full_like(RAMP, 255)])
    for stored, want in [(RAMP, grey(RAMP)), (colour[..., ::-1], colour), (opaque, colour)]:
        if kind != ".pnm" or stored is not opaque:
            levels = np.rint(stored / 255 * (2**bits - 1)).astype(np.uint16)
            assert np.array_equal(decode_image(cv2.imencode(kind, levels)[1].tobytes()), want)


def test_twelve_bits_of_colour_come_out_upright():
    levels = np.rint(STORED[6][..., ::-1] / 255 * 4095).astype(np.uint16)
    png, exif = cv2.imencode(".png", levels)[1].tobytes(), b"eXIf" + oriented(6).tobytes()[6:]
    chunk = struct.pack(">I", len(exif) - 4) + exif + struct.pack(">I", zlib.crc32(exif))
    assert np.array_equal(decode_image(png[:33] + chunk + png[33:]), PIXELS)
    # The tag for a predictor, which OpenCV always writes, makes way for the orientation.
    tiff = cv2.imencode(".tiff", levels, [cv2.IMWRITE_TIFF_PREDICTOR, 1])[1].tobytes()
    unused, turn = (struct.pack("<HHII", tag, 3, 1, n) for tag, n in [(317, 1), (274, 6)])
    assert np.array_equal(decode_image(tiff.replace(unused, turn)), PIXELS)


def exif_block(*entries):
    """Tags as a careless writer leaves them. The bytes of -1/0 follow them, at offset 50."""
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0\x03\0" + packed + bytes(4) + struct.pack("<ii", -1, 0)


@pytest.mark.filterwarnings("ignore:Tag data")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "resolution", [(2, 3, b"72"), (10, 1, b"\x32"), (2, 1, b""), (1, 1, b"7"), (5, 9, b"\xff\xff")]
)
@pytest.mark.parametrize("orientation", [(3, 1, b"\6"), (1, 1, b"\6"), (2, 2, b"6")])
def test_odd_tags_leave_a_photo_whole_and_upright(kind, resolution, orientation):
    exif = exif_block((0x112, *orientation), (0x11A, *resolution), (0x128, 3, 1, b"\2"))
    want = np.rot90(decode_image(encoded(STORED[6], kind)), -1)
    assert np.array_equal(decode_image(encoded(STORED[6], kind, exif=exif)), want)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_tags_that_cannot_be_read_are_ignored(kind):
    got = decode_image(encoded(PIXELS, kind, exif=b"Exif\0\0no tags at all"))
    assert np.array_equal(got, decode_image(encoded(PIXELS, kind)))


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 1}, {"progressive": True}])
def test_a_jpeg_needs_all_of_its_pixels_but_no_end_marker(options):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    data = encoded(noise, "JPEG", **options)
    whole = decode_image(data)
    for unfinished in (data[:-1], data[:-2], data[:-2] + bytes(500)):
        assert np.array_equal(decode_image(unfinished), whole)
    # A progressive file that stops between two scans is a whole picture with less detail.
    scans = [found.start() for found in re.finditer(rb"\xff[\xc4\xda]", data)][3:]
    for end in range(3, len(data) - 2):
        if "progressive" in options and any(-1 <= end - start <= 1 for start in scans):
            continue
        for padding in (b"", bytes(5000)):
            with pytest.raises(UnusableImageError, match="damaged or truncated"):
                decode_image(data[:end] + padding)


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_comes_out_upright(orientation, bits):
    upright = np.dstack([RAMP, RAMP.T, RAMP // 2]).repeat(4, 0).repeat(6, 1)
    stored = np.ascontiguousarray(np.rot90(upright) if orientation == 6 else upright)
    mode, levels = ("RGB", stored) if bits == 8 else ("RGB;16", stored.astype("<u2") * 257)
    data, exif = io.BytesIO(), oriented(orientation).tobytes()
    pillow_heif.encode(mode, stored.shape[1::-1], levels.tobytes(), data, quality=95, exif=exif)
    assert np.abs(decode_image(data.getvalue()) - upright.astype(int)).mean() < 4
    with pytest.raises(UnusableImageError, match="damaged or truncated"):
        decode_image(data.getvalue()[:-100])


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
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(50), "damaged"),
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
