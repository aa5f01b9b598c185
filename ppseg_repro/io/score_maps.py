"""Reads and checks predictions: maps of foreground probability."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.folders import IMAGE_SUFFIXES
from ppseg_repro.io.planes import ARRAY_SUFFIXES, Content, read_plane

SCORE_MAP_SUFFIXES = IMAGE_SUFFIXES + ARRAY_SUFFIXES

_ROUNDING = 1e-4
"""How far resampling or averaging in floats may carry a probability past 0 or 1."""


def read_score_map(path: str | Path, ones_are_white: bool = True) -> NDArray[np.floating]:
    """H×W in [0, 1]. An 8-bit level k gives exactly k/255 in double precision, as in MATLAB."""
    return as_probabilities(read_stored_map(path, ones_are_white))


def read_stored_map(path: str | Path, ones_are_white: bool = True) -> NDArray[Any]:
    """H×W checked scores at the file's own depth: uint8, uint16, or floats in [0, 1].

    Integers that are all 0 or 1 are a binary mask, unless `ones_are_white` is false.
    """
    plane = read_plane(path, Content.SCORES)
    if plane.dtype.kind in "ui":
        high = plane.max()
        if high == 1 and ones_are_white and plane.min() >= 0:
            return plane.astype(np.uint8) * np.uint8(255)
        if plane.dtype != np.uint8 and plane.min() >= 0 and high <= 65535:
            # A wide type often holds 8-bit levels. Only in a 16-bit map can less be just faint.
            sixteen_bit = plane.dtype == np.uint16 or Path(path).suffix not in ARRAY_SUFFIXES
            eight_bit = high == 255 or (high < 255 and not sixteen_bit)
            return plane.astype(np.uint8 if eight_bit else np.uint16)
    return check_stored_map(plane, path)


def are_binary_masks(paths: Iterable[Path]) -> bool:
    """Whether a set has no greys. Only then is a map of 0 and 1 a mask, and not nearly black."""
    for path in paths:
        plane = read_plane(path, Content.SCORES)
        if not ((plane == 0) | (plane == 1) | (plane == 255) | (plane == white_of(plane))).all():
            return False
    return True


def check_score_map(scores: ArrayLike, name: str | Path) -> NDArray[np.floating]:
    """H×W floats in [0, 1], from booleans, 8- or 16-bit levels, or probabilities."""
    return as_probabilities(check_stored_map(scores, name))


def check_stored_map(scores: ArrayLike, name: str | Path, axes: int = 2) -> NDArray[Any]:
    """As `check_score_map`, but 8- and 16-bit levels stay integers, which count faster."""
    scores = np.asarray(scores)
    if scores.ndim != axes or scores.size == 0 or scores.dtype.kind not in "buif":
        wanted = "D×" * (axes - 2) + "H×W"
        raise UserError(
            f"{name} holds {scores.dtype} of shape {scores.shape}, not {wanted} scores."
        )
    if scores.dtype in (np.uint8, np.uint16):
        return scores
    if scores.dtype == bool:
        return scores * np.uint8(255)
    low, high = float(scores.min()), float(scores.max())
    if not np.isfinite([low, high]).all():
        raise UserError(f"{name} holds NaN or infinite values. Did the model diverge?")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        advice = "If they are logits, apply a sigmoid."
        if low >= 0 and high <= 255:
            advice = f"If they are grey levels, divide by 255. {advice}"
        raise UserError(f"{name} has values from {low:g} to {high:g}, outside [0, 1]. {advice}")
    if scores.dtype not in (np.float32, np.float64):
        scores = scores.astype(np.float32 if scores.itemsize <= 4 else np.float64)
    return scores.clip(0, 1) if low < 0 or high > 1 else scores


def white_of(stored: NDArray[Any]) -> int:
    """The stored value that means certainty."""
    return int(np.iinfo(stored.dtype).max) if stored.dtype.kind == "u" else 1


def as_probabilities(stored: NDArray[Any]) -> NDArray[np.floating]:
    """A checked map of any depth, in [0, 1]."""
    return stored / white_of(stored) if stored.dtype.kind == "u" else stored


def check_same_size(
    a_shape: Sequence[int],
    b_shape: Sequence[int],
    a_name: str | Path,
    b_name: str | Path,
    transposed_fix: str = "",
    resized_fix: str = "",
) -> None:
    """Refuse two shapes that differ. The fixes name a command's flags."""
    if tuple(a_shape) == tuple(b_shape):
        return
    a_size, b_size = ("×".join(map(str, shape[::-1])) for shape in (a_shape, b_shape))
    sizes = f"{a_name} is {a_size} pixels, but {b_name} is {b_size}"
    if sorted(a_shape) == sorted(b_shape):
        raise UserError(f"{sizes}: one is transposed or rotated. {transposed_fix}".strip())
    raise UserError(f"{sizes}. {resized_fix or 'They must have the same size.'}")
