"""Recognises maps that the default settings would score wrongly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FAINTEST_EDGE = 0.05
_CLEAR_CONTRAST = 0.6


def looks_dark_on_white(edge_map: NDArray[Any]) -> bool:
    """Whether the background, which is most of any map, is at the bright end of its range."""
    background = np.median(edge_map[::3, ::3])
    if background <= 0.5:
        return False
    low, high = edge_map.min(), edge_map.max()
    return bool(background - low > 1.5 * (high - background))


def looks_thinned(edge_map: NDArray[Any]) -> bool:
    """Whether the strong pixels form narrow lines that end in a cliff; a raw ridge slopes away."""
    peak = edge_map.max()
    if peak < _FAINTEST_EDGE:
        return False
    stride = edge_map.shape[1] + 2
    values = np.pad(edge_map, 1, "edge").ravel()
    strong = np.flatnonzero(np.pad(edge_map >= peak / 4, 1))
    lowest = np.minimum.reduce([values[strong + offset] for offset in (-1, 1, -stride, stride)])
    on_rim = np.count_nonzero(lowest < peak / 4)
    on_cliff = np.count_nonzero(lowest < values[strong] / 10)
    # After NMS nearly the whole rim is a cliff; in noise, a third of it.
    return bool(on_cliff > 0.8 * on_rim and on_cliff > 0.4 * len(strong))


def looks_transposed(edge_map: NDArray[Any], truth: NDArray[np.bool_]) -> bool:
    """Whether a square map, whose size cannot show it, is bright on the truth's mirror image."""
    if edge_map.shape[0] != edge_map.shape[1] or not truth.any():
        return False
    boundaries, mean = truth.any(axis=0), edge_map.mean()
    as_given, turned = (view[boundaries].mean() - mean for view in (edge_map, edge_map.T))
    return bool(turned - 2 * max(as_given, 0) > _CLEAR_CONTRAST * edge_map.std() + 1e-6)
