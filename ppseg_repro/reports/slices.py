"""Pictures of a volume: three slices through one voxel, with outlines."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.io.classes import IGNORE_INDEX
from ppseg_repro.metrics.base import Array
from ppseg_repro.reports.pictures import class_colours

GAP = 4


class Slices:
    """An axial, a coronal and a sagittal slice side by side, in true proportions.

    They pass through a voxel where `marked` is busiest. The patient's right is on the right.
    """

    def __init__(self, marked: Array, spacing: Sequence[float], side: int = 256) -> None:
        self._place, self._side = _busiest(marked), side
        extents = np.multiply(marked.shape, spacing)
        pixels = np.maximum(1, np.rint(extents * self._side / extents.max())).astype(int)
        self._picks = [
            ((np.arange(count) + 0.5) * side / count).astype(int)
            for side, count in zip(marked.shape, pixels, strict=True)
        ]

    def of(self, volume: Array) -> Array:
        """H×W values of a D×H×W volume. Between the slices they are 0."""
        strip = np.zeros((self._side, 3 * self._side + 2 * GAP), volume.dtype)
        for axis, at in enumerate(self._place):
            rows, columns = (picks for other, picks in enumerate(self._picks) if other != axis)
            plane = volume[(*[slice(None)] * axis, at)][np.ix_(rows[::-1], columns)]
            top, left = ((self._side - side) // 2 for side in plane.shape)
            left += axis * (self._side + GAP)
            strip[top : top + len(rows), left : left + len(columns)] = plane
        return strip

    def outlined(self, voxels: Array, classes: Array | None = None) -> NDArray[np.uint8]:
        """H×W×3: the scan's greys under each class's outline."""
        values, shown = self.of(voxels), self.of(np.broadcast_to(True, voxels.shape))
        low, high = np.percentile(values[shown], [0.5, 99.5])
        greys = shown * np.clip((values - low) / (high - low or 1), 0, 1) * 255
        picture = np.repeat(greys.astype(np.uint8)[..., None], 3, axis=2)
        if classes is not None:
            labels = self.of(classes).astype(np.uint8)
            drawn = outlines(labels)
            picture[drawn] = class_colours()[labels[drawn]]
        return picture


def outlines(labels: Array) -> NDArray[np.bool_]:
    """The pixels of an H×W map's classes that touch another class."""
    padded = np.pad(labels, 1)
    around = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    return (np.stack(around) != labels).any(axis=0) & (labels != 0) & (labels != IGNORE_INDEX)


def _busiest(marked: Array) -> list[int]:
    if not marked.any():
        return [side // 2 for side in marked.shape]
    place = []
    for _ in range(marked.ndim):
        counts = [np.count_nonzero(part) for part in marked]
        most = np.flatnonzero(np.equal(counts, max(counts)))
        place.append(int(most[len(most) // 2]))
        marked = marked[place[-1]]
    return place
