"""One image's region measures, from the pixels that predicted and true regions share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.metrics.regions.merging import kernel

COLUMNS = COVERED, TRUE_AREA, COVERING, AREA, RAND, VARIATION, BEST_COVERED = range(7)
"""Of an image's counts: the true regions' areas times their best IoU, and those areas; the same
for the predicted regions; PRI; VI; and the first again, with each region's best level."""


class Overlaps(NamedTuple):
    """Pairs of a true and a predicted region that share pixels, sorted by the true one."""

    starts: NDArray[np.int64]
    """True region g, counted through all annotators, has the pairs from `starts[g]` on."""
    regions: NDArray[np.int64]
    pixels: NDArray[Any]


def overlaps_of(regions: NDArray[np.integer], truth: NDArray[np.integer]) -> Overlaps:
    """For H×W regions numbered from 0 or 1, and annotators×H×W true ones numbered anyhow."""
    flat, count = regions.ravel(), int(regions.max()) + 1
    changes = flat[1:] != flat[:-1]
    keys, lengths, known = [], [], 0
    for labels in truth.reshape(len(truth), -1):
        # Runs of equal pixels are far fewer than the pixels, and only they are sorted.
        firsts = np.flatnonzero(np.concatenate([[True], changes | (labels[1:] != labels[:-1])]))
        values, numbers = np.unique(labels[firsts], return_inverse=True)
        keys.append((numbers + known) * count + flat[firsts])
        lengths.append(np.diff(firsts, append=len(flat)))
        known += len(values)
    pairs, places = np.unique(np.concatenate(keys), return_inverse=True)
    starts = np.searchsorted(pairs, np.arange(known + 1) * count)
    return Overlaps(starts, pairs % count, np.bincount(places, np.concatenate(lengths)))


def count_levels(
    levels: list[tuple[Overlaps, NDArray[np.int32]]], annotators: int
) -> NDArray[np.float64]:
    """Levels×`COLUMNS`. A level is its overlaps, and which region each of their regions is in."""
    counts, best = np.zeros((len(levels), len(COLUMNS))), np.zeros(len(levels[0][0].starts) - 1)
    for row, (overlaps, owners) in zip(counts, levels, strict=True):
        _count(overlaps, owners, annotators, row, best)
    counts[:, BEST_COVERED] = best.sum()
    return counts


@kernel
def _count(overlaps: Overlaps, owners: Any, annotators: int, row: Any, best: Any) -> None:
    """Fills `row`, and raises each true region's `best` covered area.

    With n for the shared areas, a for the predicted and b for the true ones, N pixels give
    Rand = 1 - (Σa² + Σb² - 2 Σn²) / (N² - N) and VI = (Σ a log a + Σ b log b - 2 Σ n log n) / N.
    """
    starts, regions, pixels = overlaps
    areas, shared, matches = np.zeros(len(owners)), np.zeros(len(owners)), np.zeros(len(owners))
    for pair in range(len(regions)):
        areas[owners[regions[pair]]] += pixels[pair]
    areas /= annotators
    squares = information = 0.0
    for true in range(len(best)):
        size = match = 0.0
        for pair in range(starts[true], starts[true + 1]):
            shared[owners[regions[pair]]] += pixels[pair]
            size += pixels[pair]
        for pair in range(starts[true], starts[true + 1]):
            region = owners[regions[pair]]
            both = shared[region]
            if both > 0:
                iou = both / (size + areas[region] - both)
                match, matches[region] = max(match, iou), max(matches[region], iou)
                squares -= 2 * both**2
                information -= 2 * both * np.log2(both)
                shared[region] = 0
        squares += size**2
        information += size * np.log2(size)
        row[COVERED] += size * match
        row[TRUE_AREA] += size
        best[true] = max(best[true], size * match)
    for region in np.flatnonzero(areas):
        squares += annotators * areas[region] ** 2
        information += annotators * areas[region] * np.log2(areas[region])
        row[COVERING] += areas[region] * matches[region]
    total = row[AREA] = row[TRUE_AREA] / annotators
    row[RAND] = 1 - squares / annotators / max(total**2 - total, 1)
    row[VARIATION] = max(information, 0) / annotators / total
