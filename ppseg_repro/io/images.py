"""Opens image files, and turns photos of any kind into 8-bit RGB."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import atomic_path

MAX_PIXELS = 50_000_000
DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
"""Pillow's grey modes of more than 8 bits, which its own conversions would clip."""
UPRIGHT, QUARTER_TURNS = 1, (5, 6, 7, 8)
"""Values of EXIF's orientation."""

_MAX_UNZIPPED_BYTES = 7 * MAX_PIXELS
# Listed so that a file is never handed to a plug-in that runs a program, as PostScript's does.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "PPM", "TIFF", "WEBP")


def check_pixel_count(height: int, width: int, name: str | Path) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise UserError(
            f"{name} is {width}×{height} pixels; the limits are one pixel and "
            f"{MAX_PIXELS // 10**6} megapixels."
        )


@contextmanager
def reading(path: str | Path, kind: str) -> Iterator[None]:
    """Name the file in whatever a decoder raises: each has its own errors for damaged data."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except Image.DecompressionBombError:
        raise UserError(f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{path} is damaged, or is none of {', '.join(_FORMATS)}.") from None
    except Exception as error:
        raise UserError(f"{path} cannot be read as {kind}: {error}") from error


@contextmanager
def _header(path: str | Path) -> Iterator[Image.Image]:
    with reading(path, "an image"), _opened(Path(path)) as stream:
        image = Image.open(stream, formats=_FORMATS)
        check_pixel_count(image.height, image.width, path)
        yield image


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".gz":
        return path.open("rb")
    # Pillow would size a gzip stream by the file behind it, and find it truncated.
    with gzip.open(path) as stream:
        return BytesIO(stream.read(_MAX_UNZIPPED_BYTES))


def open_image(path: str | Path) -> Image.Image:
    """The decoded image in its own mode, turned upright by its EXIF orientation."""
    with _header(path) as image:
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise UserError(f"{path} holds several pages. Save each as a file of its own.")
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def image_size(path: str | Path) -> tuple[int, int]:
    """The upright height and width, without decoding."""
    with _header(path) as image:
        exif = Image.Image.getexif(image)  # PNG's own method decodes the pixels.
        # Pillow's versions differ in whether a TIFF's size is already upright; its tags never are.
        tags = (ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength)
        width, height = [exif[tag] for tag in tags] if image.format == "TIFF" else image.size
        turned = exif.get(ExifTags.Base.Orientation) in QUARTER_TURNS
    return (width, height) if turned else (height, width)


def exif_orientation(path: str | Path) -> int:
    """How the stored pixels are turned or mirrored for viewing: `UPRIGHT`, or 2 to 8."""
    with _header(path) as image:
        turn = Image.Image.getexif(image).get(ExifTags.Base.Orientation, UPRIGHT)
    return turn if turn in range(2, 9) else UPRIGHT


def read_photo(path: str | Path) -> NDArray[np.uint8]:
    """H×W×3 RGB, as a viewer shows it: upright, and over white where it is transparent."""
    return as_photo(open_image(path), path)


def as_photo(photo: ArrayLike | Image.Image, name: str | Path = "The photo") -> NDArray[np.uint8]:
    """H×W×3 RGB from a Pillow image, or from an H×W or H×W×(1 to 4) array of any depth."""
    if isinstance(photo, Image.Image) and photo.mode not in DEEP_MODES:
        mode = "RGBA" if photo.has_transparency_data else "RGB"
        photo = photo if photo.mode == mode else photo.convert(mode)
    pixels = np.asarray(photo)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise UserError(
            f"{name} has shape {pixels.shape} and type {pixels.dtype}. "
            "A photo is H×W or H×W×3 numbers, channels last."
        )
    check_pixel_count(pixels.shape[0], pixels.shape[1], name)
    pixels = _eight_bits(pixels, name)
    if pixels.shape[2] in (2, 4):
        pixels = _over_white(pixels)
    if pixels.shape[2] == 1:
        pixels = pixels.repeat(3, axis=2)
    return np.require(pixels, requirements=["C", "W"])


def _eight_bits(pixels: NDArray[Any], name: str | Path) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    whole = pixels.dtype.kind in "ui"
    if not (low >= 0 and high <= (65535 if whole else 255)):
        raise UserError(
            f"{name} has values from {low:g} to {high:g}. A photo holds 8- or 16-bit integers, "
            "or floats from 0 to 1 or to 255, not yet normalised."
        )
    if whole:
        return (pixels >> 8 if high > 255 else pixels).astype(np.uint8)
    # Resampling overshoots 1 a little; such a photo is not a black one on the scale of 255.
    return np.rint(np.minimum(pixels, 1) * 255.0 if high < 2 else pixels).astype(np.uint8)


def _over_white(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    image = Image.fromarray(pixels)
    page = Image.new("RGB", image.size, "white")
    page.paste(image.convert("RGB"), mask=image.getchannel("A"))
    return np.asarray(page)


def write_image(path: str | Path, pixels: NDArray[Any]) -> None:
    """Write 8-bit grey, RGB or RGBA, or 16-bit grey, in the format that the suffix names."""
    with atomic_path(path) as temporary:
        Image.fromarray(pixels).save(temporary, compress_level=1, quality=92)
