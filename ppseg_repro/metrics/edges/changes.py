"""Turns a stack of cuts into the pixels that come and go from one cut to the next."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from ppseg_repro.metrics.edges.jit import kernel


class Changes(NamedTuple):
    """A walk through the cuts from the last to the first, starting from a blank map."""

    ids: NDArray[np.int32]
    """H×W: a number for each pixel that is in any cut, in order of appearance; -1 elsewhere."""
    toggled: NDArray[np.int32]
    """The ids of the pixels that appear, and `~id` of those that vanish, step after step."""
    starts: NDArray[np.int64]
    """Step i is `toggled[starts[i]:starts[i + 1]]`."""
    seen: NDArray[np.int64]
    """By step: how many ids have been given out."""
    present: NDArray[np.int64]
    """By step: how many pixels the cut has."""


def list_changes(cuts: NDArray[np.uint64], width: int) -> Changes:
    """The changes between `thin_cuts`, highest threshold first."""
    steps, height, _ = cuts.shape
    flips = cuts[::-1].copy()
    flips[1:] ^= cuts[:0:-1]
    changes = Changes(
        ids=np.full((height, width), -1, np.int32),
        toggled=np.empty(_count_bits(flips.ravel()), np.int32),
        starts=np.zeros(steps + 1, np.int64),
        seen=np.empty(steps, np.int64),
        present=np.empty(steps, np.int64),
    )
    _record(flips, np.zeros(height * width, bool), changes)
    return changes


@kernel
def _count_bits(words: Any) -> int:
    count = 0
    for word in words:
        while word:
            word &= word - np.uint64(1)
            count += 1
    return count


@kernel
def _record(flips: Any, is_present: Any, changes: Changes) -> None:
    recorded = seen = present = 0
    for step in range(flips.shape[0]):
        for y in range(flips.shape[1]):
            for word in range(flips.shape[2]):
                bits = flips[step, y, word]
                while bits:
                    x = word * 64 + np.int64(trailing_zeros(bits))
                    bits &= bits - np.uint64(1)
                    if changes.ids[y, x] < 0:
                        changes.ids[y, x] = seen
                        seen += 1
                    pixel = changes.ids[y, x]
                    is_present[pixel] = appears = not is_present[pixel]
                    changes.toggled[recorded] = pixel if appears else ~pixel
                    recorded += 1
                    present += 1 if appears else -1
        changes.starts[step + 1] = recorded
        changes.seen[step], changes.present[step] = seen, present
