"""Reads ground truth: binary masks, soft masks and class labels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ppseg_repro.errors import UserError
from ppseg_repro.io.planes import read_plane

IGNORE_INDEX = 255

_HALF = 128
_NEAR_BLACK = 16
_MID_GREYS = slice(32, 224)


def read_mask(path: str | Path) -> NDArray[np.bool_]:
    """H×W, true for foreground. Anti-aliased and JPEG edges are cut at half of white."""
    return _binary(*_read_levels(path), path)


def read_soft_mask(path: str | Path) -> NDArray[np.float32]:
    """H×W in [0, 1], keeping grey values."""
    return _stretched(*_read_levels(path), path) / np.float32(255)


def read_salient_mask(path: str | Path) -> NDArray[np.bool_]:
    """H×W, true above 128 as the saliency benchmarks have it. Any greys are allowed."""
    return _stretched(*_read_levels(path), path) > _HALF


def read_labels(path: str | Path, num_classes: int) -> NDArray[np.uint8]:
    """H×W class indices, 255 being ignored.

    With two classes 255 is foreground, unless the file's only other values are 0 and 1.
    """
    if num_classes <= 2:
        levels, counts = _read_levels(path)
        if _marks_ignored_pixels(counts):
            return levels.copy()
        return _binary(levels, counts, path).view(np.uint8)
    labels = read_plane(path, graded_colour=False, indexed=True)
    values = np.flatnonzero(_histogram(labels)) if labels.dtype == np.uint8 else np.unique(labels)
    unknown = np.setdiff1d(values, [*range(num_classes), IGNORE_INDEX])
    if unknown.size:
        raise UserError(
            f"{path} holds {_listed(unknown)}, but {num_classes} classes are numbered 0 to "
            f"{num_classes - 1}, and {IGNORE_INDEX} marks pixels to ignore."
        )
    return labels.astype(np.uint8)


def _read_levels(path: str | Path) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """The file's 8-bit levels, and how many pixels have each."""
    plane = read_plane(path, graded_colour=True)
    if plane.dtype != np.uint8:
        low, high = plane.min(), plane.max()
        if not (low >= 0 and high <= 65535):
            raise UserError(f"{path} has values from {low:g} to {high:g}, which is not a mask.")
        scale = 255.0 if high <= 1 else 1.0 if high <= 255 else 255 / 65535
        plane = np.rint(plane * scale).astype(np.uint8)
    return plane, _histogram(plane)


def _histogram(levels: NDArray[np.uint8]) -> NDArray[Any]:
    return np.array(Image.fromarray(levels).histogram())


def _marks_ignored_pixels(counts: NDArray[Any]) -> bool:
    return bool(counts[1] and counts[IGNORE_INDEX] and not counts[2:IGNORE_INDEX].any())


def _stretched(
    levels: NDArray[np.uint8], counts: NDArray[Any], path: str | Path
) -> NDArray[np.uint8]:
    """The levels with foreground at 255, whichever value the file gave it."""
    values = np.flatnonzero(counts)
    low, high = int(values[0]), int(values[-1])
    if _marks_ignored_pixels(counts):
        raise UserError(
            f"{path} holds both 1 and 255. Pixels cannot be ignored here, so save it with "
            "one value for foreground."
        )
    if low == high and (high < _NEAR_BLACK or high >= _HALF):
        return np.full_like(levels, 255 if high == 1 or high >= _HALF else 0)
    if len(values) == 2 and (low == 0 or low < _HALF <= high):
        return levels if (low, high) == (0, 255) else (levels == high) * np.uint8(255)
    if not low < _HALF <= high:
        raise UserError(
            f"{path} holds {_listed(values)}, so its foreground is not clear. A binary mask is "
            "0 and 1, or black and white; for more classes, set num_classes."
        )
    return levels


def _binary(levels: NDArray[np.uint8], counts: NDArray[Any], path: str | Path) -> NDArray[np.bool_]:
    stretched = _stretched(levels, counts, path)
    values = np.flatnonzero(counts)
    if len(values) > 2 and counts[_MID_GREYS].sum() > levels.size / 2:
        raise UserError(f"{path} is mostly grey, like a photo. A mask is black and white.")
    if 2 < len(values) <= 8 and _has_grey_area(levels, values[1:-1]):
        raise UserError(
            f"{path} has whole areas of {_listed(values)}, so its foreground is not clear. "
            "Save it in black and white, or as class indices 0, 1, 2… and set num_classes."
        )
    return stretched >= _HALF


def _has_grey_area(levels: NDArray[np.uint8], greys: NDArray[Any]) -> bool:
    """Whether a grey fills a 3×3 block, as a third class does and a soft edge does not."""
    for grey in greys[(greys >= _MID_GREYS.start) & (greys < _MID_GREYS.stop)]:
        area = levels == grey
        area = area[:-2] & area[1:-1] & area[2:]
        if (area[:, :-2] & area[:, 1:-1] & area[:, 2:]).any():
            return True
    return False


def _listed(values: NDArray[Any]) -> str:
    if len(values) > 8:
        return f"{len(values)} values from {values[0]:g} to {values[-1]:g}"
    return "the value" + "s" * (len(values) > 1) + " " + ", ".join(f"{v:g}" for v in values)
