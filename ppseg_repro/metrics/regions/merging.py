"""Follows a contour map's regions as they merge, so that only its finest level is labelled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ppseg_repro.runtime import cached_jit

kernel = cached_jit(nogil=True, error_model="numpy")


def merge_regions(
    ucm2: NDArray[Any], thresholds: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """H×W finest regions, and thresholds×finest: which of them stands for the region it is in.

    The regions at t are the 8-connected components of `ucm2 <= t`. No pixel is above the lowest t.
    """
    grid = np.pad(ucm2, 1, constant_values=np.inf)  # A frame that never opens.
    nodes, count = ndimage.label(grid <= thresholds[0], np.ones((3, 3), bool))
    finest = nodes[2:-2:2, 2:-2:2].copy()
    cracks = np.flatnonzero((nodes == 0) & (grid <= thresholds[-1]))
    levels = np.searchsorted(thresholds, grid.ravel()[cracks]).astype(np.uint16)
    order = np.argsort(levels, kind="stable")
    ends = np.searchsorted(levels[order], np.arange(len(thresholds)), side="right")
    owners = np.empty((len(thresholds), count + 1), np.int32)
    _open_cracks(nodes.ravel(), grid.shape[1], cracks[order], ends, owners)
    return finest, owners


@kernel
def _root(parents: Any, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _open_cracks(nodes: Any, width: int, cracks: Any, ends: Any, owners: Any) -> None:
    """Union-find, in which the smaller number stands for a pair. So a finest region always does."""
    finest = owners.shape[1]
    parents = np.arange(finest + len(cracks))
    for level in range(len(ends)):
        for index in range(ends[level - 1] if level else 0, ends[level]):
            place = cracks[index]
            nodes[place] = finest + index
            for row in (place - width, place, place + width):
                for neighbour in (row - 1, row, row + 1):
                    if nodes[neighbour]:
                        a, b = _root(parents, nodes[place]), _root(parents, nodes[neighbour])
                        parents[max(a, b)] = min(a, b)
        for region in range(finest):
            owners[level, region] = _root(parents, region)
