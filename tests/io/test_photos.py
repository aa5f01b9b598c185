import gzip
import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from ppseg_repro.errors import UserError
from ppseg_repro.io.images import as_photo, image_size, read_photo, write_image

PHOTO = np.random.default_rng(0).integers(256, size=(12, 20, 3), dtype=np.uint8)
GREY = PHOTO[..., 0]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("舌 1.PNG", Image.fromarray(PHOTO)),
        ("rgba.png", Image.fromarray(PHOTO).convert("RGBA")),
        ("cmyk.tif", Image.fromarray(PHOTO).convert("CMYK")),
        ("plain.bmp", Image.fromarray(PHOTO)),
    ],
)
def test_colour_photos(tmp_path, name, image):
    image.save(tmp_path / name)
    photo = read_photo(tmp_path / name)
    assert np.array_equal(photo, PHOTO) and photo.flags.writeable


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("grey.png", GREY),
        ("deep.png", GREY.astype(np.uint16) * 257),
        ("shifted.tif", GREY.astype(np.uint16) << 8),
        ("float.tif", GREY.astype(np.float32) / 255),
    ],
)
def test_grey_photos(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.array_equal(read_photo(tmp_path / name), np.dstack([GREY] * 3))


def test_gzipped_ppm(tmp_path):
    ppm = io.BytesIO()
    Image.fromarray(PHOTO).save(ppm, "PPM")
    (tmp_path / "a.ppm.gz").write_bytes(gzip.compress(ppm.getvalue()))
    assert np.array_equal(read_photo(tmp_path / "a.ppm.gz"), PHOTO)


def test_hidden_pixels_stay_hidden():
    alpha = np.where(GREY > 100, 255, 0).astype(np.uint8)
    expected = np.where(alpha[..., None], PHOTO, 255)
    assert np.array_equal(as_photo(np.dstack([PHOTO, alpha])), expected)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_exif_orientation(tmp_path, suffix, orientation):
    image = Image.fromarray(np.dstack([GREY] * 3))
    image.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image))
    path = tmp_path / f"turned{suffix}"
    image.save(path, exif=image.getexif(), **({} if suffix == ".tif" else {"quality": 100}))
    assert image_size(path) == upright.shape[:2]
    assert np.abs(read_photo(path).astype(int) - upright).mean() < 3


def test_black_single_pixel(tmp_path):
    write_image(tmp_path / "dot.png", np.zeros((1, 1), np.uint8))
    assert read_photo(tmp_path / "dot.png").tolist() == [[[0, 0, 0]]]


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".gif", ".bmp"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_files_are_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(PHOTO).resize((80, 80)).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UserError, match=path.name):
        read_photo(path)


@pytest.mark.parametrize("side", [8000, 60000])
def test_huge_photo_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
    with pytest.raises(UserError, match="huge.pgm.*50 megapixels"):
        read_photo(tmp_path / "huge.pgm")


def test_stack_is_not_taken_for_its_first_page(tmp_path):
    page = Image.fromarray(GREY)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    with pytest.raises(UserError, match="several pages"):
        read_photo(tmp_path / "stack.tif")


@pytest.mark.parametrize("array", [PHOTO / 255, PHOTO * 1.0, PHOTO.astype(int), PHOTO.tolist()])
def test_arrays_of_any_depth(array):
    assert np.array_equal(as_photo(array), PHOTO)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (PHOTO.transpose(2, 0, 1), "channels last"),
        (PHOTO / 128 - 1, "normalised"),
        (PHOTO * np.nan, "nan"),
    ],
)
def test_arrays_that_are_no_photo(array, cause):
    with pytest.raises(UserError, match=cause):
        as_photo(array)
