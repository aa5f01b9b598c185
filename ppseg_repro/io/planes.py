"""Reads a mask or a score map down to one plane of numbers, however it was saved."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppseg_repro.errors import UserError
from ppseg_repro.io.images import DEEP_MODES, check_pixel_count, open_image, reading

ARRAY_SUFFIXES = (".npy", ".mat")

_GREY_SPREAD = 16
"""How far a grey's channels may differ: dithered palettes and JPEG tint it a little."""
_LABEL_PALETTES = (
    [0, 0, 0, 128, 0, 0],  # PASCAL VOC and LabelMe
    [128, 0, 0, 0, 128, 0],  # PaddleSeg's pseudo-colour
)


def read_plane(path: str | Path, *, graded_colour: bool, indexed: bool = False) -> NDArray[Any]:
    """H×W brightness, or class indices where the file has a labelling tool's palette.

    `graded_colour` admits shades of one colour, as an anti-aliased mask has and a heat map has not.
    With `indexed`, the caller expects several classes, which a colour alone cannot name.
    """
    if Path(path).suffix.lower() in ARRAY_SUFFIXES:
        return _read_array(Path(path))
    image = open_image(path)
    if indexed and image.format == "JPEG":
        raise UserError(f"{path} is a JPEG, which alters class indices. Save labels as PNG.")
    if image.mode == "P" and _has_class_palette(image, indexed):
        return np.asarray(image)
    if image.mode in DEEP_MODES or image.mode == "L":
        return np.asarray(image)
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    if image.has_transparency_data:
        image = _without_alpha(image.convert("RGBA"))
    if image.mode == "P" and _is_grey(_palette(image)[np.flatnonzero(image.histogram())]):
        return np.asarray(image.convert("L"))
    colours = np.asarray(image.convert("RGB"))
    if _is_grey(colours):
        return np.asarray(image.convert("L"))
    if indexed:
        raise UserError(
            f"{path} is in colour, and colours do not say which class is which. "
            "Save class indices as a grey or palette PNG."
        )
    return _strength_of_one_colour(colours, path, graded_colour, lossy=image.format == "JPEG")


def _read_array(path: Path) -> NDArray[Any]:
    with reading(path, "an array"):
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            array = _only_matrix(path)
    if array.ndim > 2:
        array = array.squeeze()
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise UserError(f"{path} holds {array.dtype} of shape {array.shape}, not H×W numbers.")
    check_pixel_count(array.shape[0], array.shape[1], path)
    return np.array(array, order="C")


def _only_matrix(path: Path) -> NDArray[Any]:
    from scipy.io import loadmat, whosmat  # Slow to import, and seldom needed.

    matrices = {name: shape for name, shape, _ in whosmat(path) if sum(n > 1 for n in shape) > 1}
    if len(matrices) != 1:
        raise UserError(f"{path} must hold one matrix, but holds {sorted(matrices) or 'none'}.")
    ((name, shape),) = matrices.items()
    check_pixel_count(shape[0], shape[1], path)
    return loadmat(path, variable_names=[name])[name]


def _palette(image: Image.Image) -> NDArray[Any]:
    palette = np.zeros(768, np.uint8)
    listed = image.getpalette() or []
    palette[: len(listed)] = listed
    return palette.reshape(256, 3)


def _has_class_palette(image: Image.Image, indexed: bool) -> bool:
    """Whether the indices are the classes. Elsewhere they are an encoder's arbitrary choice."""
    if (image.getpalette() or [])[:6] in _LABEL_PALETTES:
        return True
    # Judged by the palette, not by the colours in use: a file may lack any of its set's classes.
    palette = _palette(image)
    if indexed:
        return not _is_grey(palette)
    if image.format != "PNG" or any(image.histogram()[2:]) or _is_grey(palette[:2]):
        return False
    # Of two colours, black is the background wherever it is in the palette.
    return bool(palette[:2].max(axis=1).min() > _GREY_SPREAD)


def _is_grey(colours: NDArray[Any]) -> bool:
    red, green, blue = (colours[..., channel].astype(np.int16) for channel in range(3))
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) <= _GREY_SPREAD)


def _without_alpha(image: Image.Image) -> Image.Image:
    """Transparent is background. One paint on a transparent layer is foreground, even black."""
    alpha = image.getchannel("A")
    opacity = np.asarray(alpha)
    if opacity.min() == opacity.max() > 0:
        return image.convert("RGB")
    paint = np.asarray(image)[opacity >= max(int(opacity.max()) // 2, 1), :3]
    if paint.size == 0 or np.ptp(paint, axis=0).max() <= _GREY_SPREAD:
        return alpha
    return Image.composite(image.convert("RGB"), Image.new("RGB", image.size), alpha)


def _strength_of_one_colour(
    colours: NDArray[Any], path: str | Path, graded: bool, lossy: bool
) -> NDArray[np.uint8]:
    """Brightness of a picture painted in one colour on a dark ground, that colour being 255."""
    strength = np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])
    peak = int(strength.max())
    painted = strength > peak // 2
    hues = colours[painted] / strength[painted, None].astype(np.float32)
    strays = (np.abs(hues - np.median(hues, axis=0)).max(axis=1) > 0.5).mean()
    flat = Image.fromarray(colours).getcolors(2) is not None
    if flat and strays == 0 and hues.std(axis=0).max() < 0.01:
        return painted * np.uint8(255)
    if flat or not graded or strays > (0.05 if lossy else 0):
        raise UserError(
            f"{path} has several colours, so its foreground is not clear: is it a photo, an "
            "overlay, a heat map or a mask of several classes? Save it in grey, white on black."
        )
    return np.rint(strength * np.float32(255 / peak)).astype(np.uint8)
