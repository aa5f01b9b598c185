"""Reads masks that need no declaration: black and white, or class indices."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import IGNORE_INDEX, UnclearLabels, listed
from ppseg_repro.io.planes import (
    Colour,
    Content,
    histogram,
    is_jpeg,
    read_painted_plane,
    read_plane,
)

HALF, WHITE = 128, 255

_NOISE = 16
"""How far lossy compression moves black and white."""
_DARKEST_GRADE = 21
"""PASCAL-S grades salience in twelfths. Darker greys than its first are class numbers."""
_MID_GREYS = slice(32, 224)
_FLAT_SHARE = 0.05


class Greys(NamedTuple):
    """A mask of one class."""

    levels: NDArray[np.uint8]
    """H×W, with the foreground at 255 and soft edges kept."""
    paint: int | Colour | None
    """What the file drew its foreground in. None if it is empty."""


def read_mask(path: str | Path) -> NDArray[np.bool_]:
    """H×W, true for foreground. Anti-aliased and JPEG edges are cut at half of white."""
    return read_greys(path).levels >= HALF


def read_greys(path: str | Path, graded: bool = False) -> Greys:
    """A mask that can mean only one thing. `graded` admits areas of grey, as saliency has."""
    plane, colour = read_painted_plane(path, Content.MASK)
    levels = _eight_bits(plane, path)
    counts = histogram(levels)
    values = np.flatnonzero(counts)
    low, high = int(values[0]), int(values[-1])
    paint = colour or (WHITE if high > WHITE - _NOISE or high == 1 else high)
    if low == high and (high < _NOISE or high >= HALF):
        is_full = high == 1 or high >= HALF
        return Greys(np.full_like(levels, WHITE * is_full), paint if is_full else None)
    if len(values) == 2 and (low == 0 or low < HALF <= high) and (low, high) != (1, IGNORE_INDEX):
        return Greys(
            levels if (low, high) == (0, WHITE) else (levels == high) * np.uint8(WHITE), paint
        )
    if not graded and len(values) > 8 and counts[_MID_GREYS].sum() > levels.size / 2:
        raise UnclearLabels(f"{path} is mostly grey, like a photo. A mask is black and white.")
    if not low < HALF <= high or _holds_numbers(levels, counts, is_jpeg(path), graded):
        raise UnclearLabels(
            f"{path} holds {listed(values.tolist())}, so its foreground is not clear."
        )
    return Greys(levels, colour or WHITE)


def read_labels(path: str | Path, num_classes: int) -> NDArray[np.uint8]:
    """H×W indices of more than two classes, 255 being ignored."""
    labels = read_plane(path, Content.INDICES)
    values = np.flatnonzero(histogram(labels)) if labels.dtype == np.uint8 else np.unique(labels)
    unknown = np.setdiff1d(values, [*range(num_classes), IGNORE_INDEX])
    if unknown.size:
        raise UnclearLabels(
            f"{path} holds {listed(unknown.tolist())}, but {num_classes} classes are numbered 0 to "
            f"{num_classes - 1}, and {IGNORE_INDEX} marks pixels to ignore."
        )
    return labels.astype(np.uint8)


def _eight_bits(plane: NDArray[Any], path: str | Path) -> NDArray[np.uint8]:
    if plane.dtype == np.uint8:
        return plane
    low, high = plane.min(), plane.max()
    if not np.isfinite([low, high]).all():
        raise UserError(f"{path} holds NaN or infinite values, which is not a mask.")
    if low == 0 and ((plane == 0) | (plane == high)).all() and high > WHITE:
        return (plane > 0) * np.uint8(WHITE)
    if low < 0 or not (high <= WHITE or 65535 - 257 * _NOISE <= high <= 65535):
        raise UnclearLabels(
            f"{path} has values from {low:g} to {high:g}, so its foreground is not clear."
        )
    scale = 255.0 if high <= 1 else 1.0 if high <= WHITE else WHITE / 65535
    levels = np.rint(plane * scale).astype(np.uint8)
    if high > WHITE and ((plane == high) | (levels == 0)).all():
        raise UnclearLabels(
            f"{path} holds small numbers and {high}, so its foreground is not clear."
        )
    return levels


def _holds_numbers(
    levels: NDArray[np.uint8], counts: NDArray[Any], is_lossy: bool, graded: bool
) -> bool:
    """Whether its greys number classes or objects, and are not soft edges or noise."""
    values = np.flatnonzero(counts)
    near_white = np.count_nonzero(counts[WHITE - _NOISE : WHITE])
    if not (is_lossy or near_white):
        dark = values[values < _DARKEST_GRADE]
        if len(values) == len(dark) + 1:  # No grey leads from them to white.
            return True
    if not is_lossy and values[-1] < WHITE - _NOISE and len(values) == values[-1] - values[0] + 1:
        return True
    if graded:
        return False
    noise = _NOISE if is_lossy or near_white > 1 else 0
    ground, figure = counts[:HALF].argmax(), values[-1]
    areas = np.flatnonzero(_flat_pixels(levels) > _FLAT_SHARE * counts)
    return bool(((abs(areas - ground) > noise) & (areas < figure - _NOISE)).any())


def _flat_pixels(levels: NDArray[np.uint8]) -> NDArray[Any]:
    """For each level, how many of its pixels have it all around them, as an edge's do not."""
    middle = levels[1:-1]
    flat = (levels[:-2] == middle) & (levels[2:] == middle)
    centre = middle[:, 1:-1]
    flat = flat[:, :-2] & flat[:, 1:-1] & flat[:, 2:]
    flat &= (middle[:, :-2] == centre) & (middle[:, 2:] == centre)
    return np.bincount(centre[flat], minlength=256)
