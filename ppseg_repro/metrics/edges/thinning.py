"""Cuts a map at every threshold and thins each cut, as MATLAB's `bwmorph(..., 'thin', Inf)` does.

A cut is a bitmap with 64 pixels of a row to a word, so one evaluation of the thinning rule (Lam,
Lee and Suen 1992) decides 64 pixels. A word is looked at again only after its neighbourhood
changed, so a thick map costs its area, and not its area times its thickness.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.metrics.edges.jit import kernel, step

_MARGIN = 2  # Blank rows above and below, so that every word has eight neighbours.
_ONE, _LAST = np.uint64(1), np.uint64(63)


class _Worklist(NamedTuple):
    """The words that may still lose pixels."""

    words: NDArray[np.int32]
    passes_due: NDArray[np.uint8]
    """By word: how many of the two alternating passes have yet to see it as it is now."""
    changed: NDArray[np.int32]
    deleted: NDArray[np.uint64]
    """The pixels that the current pass deletes from each of `changed`."""


def thin_cuts(
    edge_map: NDArray[Any], thresholds: NDArray[np.float64], thinning: bool = True
) -> NDArray[np.uint64]:
    """Thresholds×H×words: `edge_map >= threshold`, by default thinned, for each threshold.

    There is one threshold, or they rise evenly through [0, 1]. Column x of a cut is bit `x % 64`
    of word `x // 64`.
    """
    height, width = edge_map.shape
    stride = width // 64 + 1  # At least one blank bit parts a row from the next.
    size = (height + 2 * _MARGIN) * stride
    cuts = np.zeros((len(thresholds), size), np.uint64)
    _mark_highest_cuts(np.ascontiguousarray(edge_map, np.float64), thresholds, cuts, stride)
    worklist = _Worklist(*(np.zeros(size, kind) for kind in ("i4", "u1", "i4", "u8")))
    if thinning:
        _fill_and_thin(cuts, stride, np.zeros(size, np.uint64), worklist)
    else:
        np.bitwise_or.accumulate(cuts[::-1], axis=0, out=cuts[::-1])
    return cuts.reshape(len(thresholds), -1, stride)[:, _MARGIN:-_MARGIN]


def unpack(cut: NDArray[np.uint64], width: int) -> NDArray[np.bool_]:
    """One of `thin_cuts` as H×W booleans."""
    return np.unpackbits(cut.view(np.uint8), axis=1, count=width, bitorder="little").view(bool)


@kernel
def _mark_highest_cuts(edge_map: Any, thresholds: Any, cuts: Any, stride: int) -> None:
    """Set each pixel in the highest cut that keeps it."""
    last = len(thresholds) - 1
    for y in range(edge_map.shape[0]):
        for x in range(edge_map.shape[1]):
            value = edge_map[y, x]
            if value >= thresholds[0]:
                # Evenly spaced thresholds make the first guess right or one too high.
                level = min(int(value * (last + 2)), last)
                while value < thresholds[level]:
                    level -= 1
                cuts[level, (y + _MARGIN) * stride + (x >> 6)] |= _ONE << np.uint64(x & 63)


@kernel
def _fill_and_thin(cuts: Any, stride: int, kept: Any, worklist: _Worklist) -> None:
    """From the top down, add the pixels of the higher cuts to each cut, and thin it."""
    for level in range(len(cuts) - 1, -1, -1):
        cut = cuts[level]
        added = np.uint64(0)
        for word in range(len(cut)):
            added |= cut[word]
            kept[word] |= cut[word]
        source = kept if added or level == len(cuts) - 1 else cuts[level + 1]
        for word in range(len(cut)):
            cut[word] = source[word]
        if added:
            _thin(cut, stride, worklist)


@step
def _thin(cut: Any, stride: int, worklist: _Worklist) -> None:
    words, passes_due, changed, deleted = worklist
    listed = 0
    for word in range(len(cut)):
        listed = _enlist(word, cut, worklist, listed)
    first_pass = True
    while listed:
        still_listed = changes = 0
        # Writing first and counting after avoids branches that no processor could predict.
        for index in range(listed):
            word = words[index]
            changed[changes], deleted[changes] = word, _deletable(cut, word, stride, first_pass)
            changes += deleted[changes] != 0
            passes_due[word] -= 1
            words[still_listed] = word
            still_listed += passes_due[word] != 0
        listed = still_listed
        for index in range(changes):
            word, pixels = changed[index], deleted[index]
            cut[word] ^= pixels
            for beside in range(
                word - np.int64(pixels & _ONE), word + 1 + np.int64(pixels >> _LAST)
            ):
                listed = _enlist(beside - stride, cut, worklist, listed)
                listed = _enlist(beside, cut, worklist, listed)
                listed = _enlist(beside + stride, cut, worklist, listed)
        first_pass = not first_pass


@step
def _enlist(word: int, cut: Any, worklist: _Worklist, listed: int) -> int:
    """Have both passes look at a word, unless it is blank. Returns the list's new length."""
    at, occupied = np.uint64(word), cut[np.uint64(word)] != 0
    worklist.words[np.uint64(listed)] = word
    listed += occupied & (worklist.passes_due[at] == 0)
    if occupied:
        worklist.passes_due[at] = 2
    return listed


@step
def _row_of_three(cut: Any, word: int) -> tuple[Any, Any, Any]:
    """The western neighbours of a word's pixels, the pixels, and their eastern neighbours."""
    before, middle, after = cut[np.uint64(word - 1)], cut[np.uint64(word)], cut[np.uint64(word + 1)]
    return middle << _ONE | before >> _LAST, middle, middle >> _ONE | after << _LAST


@step
def _tally(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any]:
    """For each bit: whether at least one, at least two, and all of four are set."""
    return a | b | c | d, a & b | c & d | (a | b) & (c | d), a & b & c & d


@step
def _deletable(cut: Any, word: int, stride: int, first_pass: bool) -> Any:
    """The pixels of a word that this pass deletes."""
    nw, n, ne = _row_of_three(cut, word - stride)
    w, centre, e = _row_of_three(cut, word)
    sw, s, se = _row_of_three(cut, word + stride)
    # The neighbours form one piece, so deleting the pixel disconnects nothing.
    some, several, _ = _tally(~e & (ne | n), ~n & (nw | w), ~w & (sw | s), ~s & (se | e))
    # However they are paired off, two or three pairs are occupied: not a line's end, nor inside.
    _, two_odd, all_odd = _tally(e | ne, n | nw, w | sw, s | se)
    _, two_even, all_even = _tally(ne | n, nw | w, sw | s, se | e)
    # The two passes peel from opposite sides.
    sheltered = (ne | n | ~se) & e if first_pass else (sw | s | ~nw) & w
    return centre & some & ~several & two_odd & two_even & ~(all_odd & all_even) & ~sheltered
