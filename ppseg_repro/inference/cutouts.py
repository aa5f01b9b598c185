"""A photo's subject on a transparent or a plain background."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ppseg_repro.inference.matting import matte
from ppseg_repro.inference.tiles import Floats
from ppseg_repro.io.images import colour_profile, decode, reading
from ppseg_repro.io.photos import as_bytes, channels_of, colours_and_alpha
from ppseg_repro.reports.pictures import cut_out

COLOUR_SPACE = slice(16, 20)
"""Where an ICC profile says what it describes."""


def cut_out_photo(
    path: Path,
    white_level: int | None,
    opacity: Floats,
    seen_size: Sequence[int] | None,
    background: Sequence[int] | None,
) -> Image.Image:
    """From the file's own colours, which the model saw laid over white.

    With the `seen_size` at which the model saw the photo, the outline is refined.
    """
    image, profile = decode(path), colour_profile(path) or b""
    space = profile[COLOUR_SPACE]
    if space == b"CMYK" and isinstance(image, Image.Image) and image.mode == "CMYK":
        image = _in_srgb(image, profile, path)  # A PNG cannot hold CMYK.
    colours, alpha = colours_and_alpha(channels_of(image, path), path, white_level)
    colours = as_bytes(colours)
    is_grey = space == b"GRAY" and (colours == colours[..., :1]).all()
    is_grey = is_grey and not (background and len(set(background)) > 1)
    if seen_size:
        colours, opacity = matte(colours, opacity, seen_size)
    opacity = opacity if alpha is None else opacity * (alpha / np.float32(255))
    picture = Image.fromarray(cut_out(colours[..., :1] if is_grey else colours, opacity))
    if background:
        mode = picture.mode.removesuffix("A")
        plain = Image.new(mode, picture.size, tuple(background[: len(mode)]))
        picture = Image.composite(picture.convert(mode), plain, picture.getchannel("A"))
    if is_grey or space == b"RGB ":
        picture.info["icc_profile"] = profile
    return picture


def _in_srgb(image: Image.Image, profile: bytes, path: Path) -> Image.Image:
    from PIL import ImageCms

    with reading(path, "a photo with a colour profile"):
        ends = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, *ends, outputMode="RGB") or image
