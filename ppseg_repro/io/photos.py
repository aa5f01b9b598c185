"""Turns pixels of any depth and any channels into RGB from 0 to 255."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ppseg_repro.errors import UserError

MAX_PIXELS = 50_000_000
DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
"""Pillow's grey modes of more than 8 bits, which its own conversions would clip."""
WHITE_LEVELS = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))

Photo = NDArray[Any]
"""H×W×3 RGB from 0 to 255: uint8, or float32 where the source had more than 8 bits."""


def check_pixel_count(height: int, width: int, name: str | Path) -> None:
    """Refuse an image without pixels, or with too many."""
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise UserError(
            f"{name} is {width}×{height} pixels; the limits are one pixel and "
            f"{MAX_PIXELS // 10**6} megapixels."
        )


def check_white_level(level: object) -> int | None:
    """A white level that the user gave, or None."""
    if level is None or (type(level) is int and 0 < level <= WHITE_LEVELS[-1]):
        return level
    raise UserError(f"white_level is the stored value of white, 1 to 65535, not {level!r}.")


def channels_of(photo: ArrayLike | Image.Image, name: str | Path) -> NDArray[Any]:
    """H×W×(1 to 4) values as stored. The last of two or four is alpha."""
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
    return pixels


def white_level_of(pixels: NDArray[Any]) -> int:
    """The lowest camera depth that holds these whole numbers. Cameras flag bad pixels as 65535."""
    colours = _colours(pixels)
    highest = colours.max(initial=0, where=colours < WHITE_LEVELS[-1])
    return next(level for level in WHITE_LEVELS if highest <= level)


def as_photo(
    photo: ArrayLike | Image.Image, name: str | Path = "The photo", white_level: int | None = None
) -> Photo:
    """RGB over white, from a Pillow image or from an H×W or H×W×(1 to 4) array of any depth."""
    colours, alpha = colours_and_alpha(channels_of(photo, name), name, white_level)
    if alpha is None:
        return np.require(colours, requirements=["C", "W"])
    shown = 255 - (255 - colours) * (alpha[..., None] / np.float32(255))
    return as_bytes(shown) if colours.dtype == np.uint8 else shown


def colours_and_alpha(
    pixels: NDArray[Any], name: str | Path, white_level: int | None
) -> tuple[Photo, NDArray[Any] | None]:
    """The colours under any transparency, and H×W alpha from 0 to 255 if there is some."""
    colours = _from_0_to_255(_colours(pixels), name, white_level)
    has_alpha = pixels.shape[2] in (2, 4)
    alpha = _from_0_to_255(pixels[..., -1:], name, None)[..., 0] if has_alpha else None
    return colours.repeat(3, axis=2) if colours.shape[2] == 1 else colours, alpha


def as_bytes(photo: Photo) -> NDArray[np.uint8]:
    """The photo in 8 bits, for pictures."""
    return photo if photo.dtype == np.uint8 else np.rint(photo.clip(0, 255)).astype(np.uint8)


def _colours(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels[..., : 1 if pixels.shape[2] < 3 else 3]


def _from_0_to_255(pixels: NDArray[Any], name: str | Path, white: int | None) -> Photo:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    whole = pixels.dtype.kind in "ui"
    if not (low >= 0 and high <= (WHITE_LEVELS[-1] if whole else 255)):
        raise UserError(
            f"{name} has values from {low:g} to {high:g}. A photo holds 8- or 16-bit integers, "
            "or floats from 0 to 1 or to 255, not yet normalised."
        )
    if whole:
        # A wider type than a camera's often holds 8-bit levels, as Python's lists do.
        is_camera = pixels.itemsize == 2 or high > 255
        white = (white if is_camera else None) or white_level_of(pixels)
    else:
        # Resampling overshoots 1 a little; such a photo is not a black one on the scale of 255.
        white = 1 if high < 2 else 255
    scaled = pixels.astype(np.float32)
    scaled *= 255
    scaled /= white
    return np.minimum(scaled, 255, out=scaled)
