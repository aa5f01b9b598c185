"""Opens image files."""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import atomic_path
from ppseg_repro.io.photos import (
    DEEP_MODES,
    MAX_PIXELS,
    Photo,
    as_bytes,
    as_photo,
    channels_of,
    check_pixel_count,
    white_level_of,
)
from ppseg_repro.runtime import in_parallel

UPRIGHT, QUARTER_TURNS = 1, (5, 6, 7, 8)
"""Values of EXIF's orientation."""

# Listed so that a file is never handed to a plug-in that runs a program, as PostScript's does.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "PPM", "TIFF", "WEBP", "AVIF")
_MAX_UNZIPPED_BYTES = 7 * MAX_PIXELS
_Tag = ExifTags.Base
_TIFF_RGB, _TIFF_CMYK, _TIFF_PLANES = 2, 5, 2
_TIFF_ALPHAS = ((1,), (2,))
_MIRRORED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
"""For each orientation, after rows and columns are swapped for a quarter turn."""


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
    except KeyError as error:
        raise UserError(f"{path} cannot be read as {kind}: it lacks {error}.") from error
    except Exception as error:
        raise UserError(f"{path} cannot be read as {kind}: {error}") from error


def decode(path: str | Path) -> Image.Image | NDArray[np.uint16]:
    """The image in its own mode, upright. Pillow has none for 16-bit colour: that is H×W×C."""
    with _header(path) as image:
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise UserError(f"{path} holds several pages. Save each as a file of its own.")
        if _has_deep_colour(image):
            return _upright(_deep_colour(image), _orientation(image))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def image_size(path: str | Path) -> tuple[int, int]:
    """The upright height and width, without decoding."""
    with _header(path) as image:
        exif = Image.Image.getexif(image)
        # Pillow's versions differ in whether a TIFF's size is already upright; its tags never are.
        tags = (_Tag.ImageWidth, _Tag.ImageLength)
        width, height = [exif[tag] for tag in tags] if image.format == "TIFF" else image.size
        return (width, height) if _orientation(image) in QUARTER_TURNS else (height, width)


def exif_orientation(path: str | Path) -> int:
    """How the stored pixels are turned or mirrored for viewing: `UPRIGHT`, or 2 to 8."""
    with _header(path) as image:
        return _orientation(image)


def colour_profile(path: str | Path) -> bytes | None:
    """The file's ICC profile."""
    with _header(path) as image:
        return image.info.get("icc_profile") or None


def read_photo(path: str | Path, white_level: int | None = None) -> NDArray[np.uint8]:
    """H×W×3 8-bit RGB, as a viewer shows it: upright, and over white where it is transparent.

    Args:
        path: An image file.
        white_level: The stored value of white in a 16-bit file, such as 4095. By default, that of
            the lowest camera depth that holds the photo's values.
    """
    pixels = channels_of(decode(path), path)
    if pixels.dtype.kind in "ui" and pixels.itemsize > 1 and pixels.shape[2] % 2:
        levels = (white_level or white_level_of(pixels)) + 1
        if (
            pixels.min() >= 0 and pixels.max() < levels
        ):  # The top 8 bits, however they were widened.
            pixels = (pixels.astype(np.uint32) * 256 // levels).astype(np.uint8)
    return as_bytes(as_photo(pixels, path, white_level))


def read_precise_photo(path: str | Path, white_level: int | None = None) -> Photo:
    """As `read_photo`, but float32 from 0 to 255 where the file has more than 8 bits."""
    return as_photo(decode(path), path, white_level)


def settle_white_level(paths: Iterable[Path]) -> int | None:
    """One white level for a set's 16-bit photos, if it has any. So a dark one stays dark."""
    return max(filter(None, in_parallel(_white_level, paths)), default=None)


def write_image(path: str | Path, pixels: NDArray[Any]) -> None:
    """Write 8-bit grey, RGB or RGBA, or 16-bit grey, in the format that the suffix names."""
    with atomic_path(path) as temporary:
        Image.fromarray(pixels).save(temporary, compress_level=1, quality=92)


def _white_level(path: Path) -> int | None:
    with suppress(UserError):  # The file is refused when it is read as a photo.
        with _header(path) as image:
            is_deep = image.mode in DEEP_MODES[:-1] or _has_deep_colour(image)
        return white_level_of(channels_of(decode(path), path)) if is_deep else None
    return None


@contextmanager
def _header(path: str | Path) -> Iterator[ImageFile.ImageFile]:
    with reading(path, "an image"), _opened(Path(path)) as stream:
        _refuse_extra_bands(stream, path)
        image = Image.open(stream, formats=_FORMATS)
        check_pixel_count(image.height, image.width, path)
        yield image


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".gz":
        return path.open("rb")
    # Pillow would size a gzip stream by the file behind it, and find it truncated.
    with gzip.open(path) as stream:
        return BytesIO(stream.read(_MAX_UNZIPPED_BYTES))


def _refuse_extra_bands(stream: IO[bytes], path: str | Path) -> None:
    """Pillow would take a near-infrared band for alpha, or drop it."""
    start = stream.read(16)
    if start[:4] not in TiffImagePlugin.PREFIXES:
        return
    tags = TiffImagePlugin.ImageFileDirectory_v2(start if b"+" in start[2:4] else start[:8])
    stream.seek(tags.next)
    tags.load(stream)
    bands, kind = tags.get(_Tag.SamplesPerPixel, 1), tags.get(_Tag.PhotometricInterpretation, 1)
    colours = 1 if kind in (0, 1, 3) else 4 if kind == _TIFF_CMYK else 3
    if bands > colours + (tags.get(_Tag.ExtraSamples) in _TIFF_ALPHAS):
        raise UserError(
            f"{path} has {bands} bands, and does not mark band {colours + 1} as alpha. "
            "Save the bands to use as an RGB or a grey image."
        )


def _orientation(image: Image.Image) -> int:
    turn = Image.Image.getexif(image).get(_Tag.Orientation)  # PNG's own method decodes the pixels.
    return int(turn) if turn and turn in range(2, 9) else UPRIGHT


def _has_deep_colour(image: Any) -> bool:
    if image.mode in DEEP_MODES or image.format not in ("TIFF", "PNG", "PPM"):
        return False
    if image.format == "TIFF":
        tags = image.tag_v2
        return (
            tags.get(_Tag.PhotometricInterpretation) == _TIFF_RGB and 16 in tags[_Tag.BitsPerSample]
        )
    codec, _, _, layout = image.tile[0]
    return str(layout).endswith(";16B") or (codec, layout) == ("ppm", ("RGB", 65535))


def _deep_colour(image: Any) -> NDArray[np.uint16]:
    import imagecodecs  # Slow to import, and seldom needed.

    image.fp.seek(0)
    content = image.fp.read()
    if image.format == "PPM":
        pixels = np.frombuffer(content, ">u2", 3 * image.height * image.width, image.tile[0][2])
        return pixels.reshape(image.height, image.width, 3).astype(np.uint16)
    if image.format == "PNG":
        return imagecodecs.png_decode(content)
    pixels = imagecodecs.tiff_decode(content)
    in_planes = image.tag_v2.get(_Tag.PlanarConfiguration) == _TIFF_PLANES
    return np.moveaxis(pixels, 0, 2) if in_planes else pixels


def _upright(pixels: NDArray[np.uint16], orientation: int) -> NDArray[np.uint16]:
    turned = pixels.swapaxes(0, 1) if orientation in QUARTER_TURNS else pixels
    return np.flip(turned, _MIRRORED_AXES.get(orientation, ()))
