"""Recognises maps that the default settings would score wrongly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FAINTEST_EDGE = 0.05
_CLIFF = 0.1
_THIN_SHARE = 0.7


def looks_dark_on_white(edge_map: NDArray[Any]) -> bool:
    """Whether the background, which is most of any map, is at the bright end of its range."""
    background = np.median(edge_map[::3, ::3])
    if background <= 0.5:
        return False
    low, high = edge_map.min(), edge_map.max()
    return bool(background - low > 1.5 * (high - background))


def looks_thinned(edge_map: NDArray[Any]) -> bool:
    """Whether most strong pixels border on a nearly black one, as a smooth ridge's do not."""
    peak = edge_map.max()
    if peak < _FAINTEST_EDGE:
        return False
    width = edge_map.shape[1]
    values = np.pad(edge_map, 1, "edge").ravel()
    strong = np.flatnonzero(np.pad(edge_map >= peak / 4, 1))
    beside = [values[strong + offset] for offset in (-1, 1, -width - 2, width + 2)]
    return bool(np.mean(np.minimum.reduce(beside) < _CLIFF * values[strong]) > _THIN_SHARE)
