import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image, TiffImagePlugin

from osrank.core.errors import UnusableImageError
from osrank.files.frames import frame_numbers, has_several_frames, split_frames
from osrank.files.images import decode_image
from tests.fixtures.drawn import picture

PICTURES = [picture(name, 0)[:, :96] for name in "abcd"]


def saved(pictures, kind, **options):
    pillow_heif.register_heif_opener()
    first, *others = map(Image.fromarray, pictures)
    first.save(file := io.BytesIO(), kind, save_all=True, append_images=others, **options)
    return file.getvalue()


def frames(data):
    stills = split_frames(data, frame_numbers(data, 100))
    return [decode_image(each) if isinstance(each, bytes) else each for each in stills]


@pytest.mark.parametrize("kind", ["GIF", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_every_frame_comes_out_in_order(kind):
    data = saved(PICTURES, kind, quality=95)
    errors = [np.abs(a.astype(int) - b).mean() for a, b in zip(frames(data), PICTURES, strict=True)]
    assert max(errors) < 6
    assert has_several_frames(data)
    assert not has_several_frames(saved(PICTURES[:1], kind))
    assert len(frame_numbers(data, 3)) == 3


def test_each_page_is_made_upright_and_given_eight_bits():
    turned = saved([np.rot90(each) for each in PICTURES], "TIFF", tiffinfo={274: 6})
    np.testing.assert_array_equal(frames(turned), PICTURES)
    deep = saved([each[..., 0].astype(np.uint16) * 257 for each in PICTURES], "TIFF")
    np.testing.assert_array_equal(np.array(frames(deep))[..., 0], np.array(PICTURES)[..., 0])


def test_previews_are_not_frames():
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as pages:
        for flags in (0, 1):
            Image.fromarray(PICTURES[0]).save(pages, "TIFF", tiffinfo={254: flags})
            pages.newFrame()
    assert Image.open(file).n_frames == 2
    for data in (file.getvalue(), saved(PICTURES, "MPO"), b"", b"no image"):
        assert not has_several_frames(data)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "TIFF"])
def test_a_cut_file_gives_its_whole_frames_and_names_the_damage(kind):
    data = saved(PICTURES, kind)
    first, second, *rest = frames(data[: int(0.65 * len(data))])
    np.testing.assert_array_equal([first, second], PICTURES[:2])
    assert rest
    assert all(isinstance(each, UnusableImageError) and "damaged" in each.reason for each in rest)
