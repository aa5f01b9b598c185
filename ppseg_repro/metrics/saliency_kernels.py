"""The per-pixel work of the saliency measures, in Numba. Threads may call these at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.runtime import cached_jit

Array = NDArray[Any]
kernel = cached_jit(nogil=True, error_model="numpy")

# Weighted F (Margolin et al. 2014): a 7×7 Gaussian of sigma 5 spreads errors on the object, and
# a false alarm's weight rises from 1 to 2 with its distance, halving the gap every 5 pixels.
_RADIUS = 3
_GAUSSIAN = np.exp(-(np.arange(-_RADIUS, _RADIUS + 1) ** 2) / 50)
_GAUSSIAN = (_GAUSSIAN / _GAUSSIAN.sum()).astype(np.float32)
_FAR = 128
"""From this distance on, the weight is 2 to within 2e-8."""
WEIGHT_BY_SQUARED_DISTANCE = 2 - 0.5 ** (np.sqrt(np.arange(_FAR**2 + 1)) / 5)


@kernel
def quadrant_histograms(levels: Array, truth: Array) -> Array:
    """4×(background, object)×256 counts, in the quadrants about the object's centroid."""
    height, width = truth.shape
    area = row_sum = column_sum = 0
    for y in range(height):
        for x in range(width):
            area += truth[y, x]
            row_sum += y * truth[y, x]
            column_sum += x * truth[y, x]
    # MATLAB rounds the centroid half up, and gives its row and column to the top left.
    top = int(row_sum / max(area, 1) + 1.5)
    left = int(column_sum / max(area, 1) + 1.5)
    counts = np.zeros((4, 2, 256), np.int64)
    for y in range(height):
        for x in range(width):
            counts[2 * (y >= top) + (x >= left), truth[y, x], levels[y, x]] += 1
    return counts


@kernel
def _nearest_rows(truth: Array) -> Array:
    """For each pixel, the row of the nearest object pixel in its column; far off if none."""
    height, width = truth.shape
    rows = np.empty((height, width), np.int32)
    last = np.full(width, -2 * (height + _FAR), np.int32)
    for y in range(height):
        for x in range(width):
            last[x] = y if truth[y, x] else last[x]
            rows[y, x] = last[x]
    last[:] = 3 * (height + _FAR)
    for y in range(height - 1, -1, -1):
        for x in range(width):
            last[x] = y if truth[y, x] else last[x]
            rows[y, x] = last[x] if last[x] - y < y - rows[y, x] else rows[y, x]
    return rows


@kernel
def _lower_envelope(rows: Array, y: int, columns: Array, heights: Array) -> int:
    """List the columns that hold the nearest object pixel of some point on row `y`.

    Column c offers the parabola (x − c)² + height; one that its neighbours cover is dropped.
    Returns how many are left (Maurer et al. 2003). Only background points are served.
    """
    count = 0
    for x in range(len(rows)):
        inside = 0 < x < len(rows) - 1 and rows[x - 1] == rows[x] == rows[x + 1] == y
        if inside or abs(rows[x] - y) >= _FAR:
            continue
        height = (rows[x] - y) ** 2
        while count >= 2:
            before, after = columns[count - 1] - columns[count - 2], x - columns[count - 1]
            span = before + after
            excess = span * heights[count - 1] - after * heights[count - 2] - before * height
            if excess <= before * after * span:
                break
            count -= 1
        columns[count], heights[count] = x, height
        count += 1
    return count


@kernel
def _spread_errors(levels: Array, truth: Array, stretch: Array, weights: Array) -> tuple:
    """Each pixel's nearest object pixel's error, zero-padded, and the weighted false alarms."""
    height, width = truth.shape
    rows = _nearest_rows(truth)
    errors = np.zeros((height + 2 * _RADIUS, width + 2 * _RADIUS), np.float32)
    columns, heights = np.empty(width, np.int64), np.empty(width, np.int64)
    false_alarms = 0.0
    for y in range(height):
        count, best = _lower_envelope(rows[y], y, columns, heights), 0
        for x in range(width):
            if truth[y, x]:
                errors[y + _RADIUS, x + _RADIUS] = 1 - stretch[levels[y, x]]
                continue
            squared = _FAR**2 if count == 0 else (x - columns[best]) ** 2 + heights[best]
            while best + 1 < count:
                rival = (x - columns[best + 1]) ** 2 + heights[best + 1]
                if rival >= squared:
                    break
                best, squared = best + 1, rival
            if squared <= 2 * _RADIUS**2:  # Only these are within the Gaussian's reach.
                nearest = levels[rows[y, columns[best]], columns[best]]
                errors[y + _RADIUS, x + _RADIUS] = 1 - stretch[nearest]
            false_alarms += stretch[levels[y, x]] * weights[min(squared, _FAR**2)]
    return errors, false_alarms


@kernel
def weighted_errors(levels: Array, truth: Array, stretch: Array, weights: Array) -> tuple:
    """Weighted F's misses and false alarms. `stretch` gives each level's score."""
    height, width = truth.shape
    errors, false_alarms = _spread_errors(levels, truth, stretch, weights)
    blurred_down = np.empty(width + 2 * _RADIUS, np.float32)
    misses = np.zeros(width)
    for y in range(height):
        if not truth[y].any():
            continue
        for x in range(len(blurred_down)):
            total = np.float32(0)
            for tap in range(2 * _RADIUS + 1):
                total += _GAUSSIAN[tap] * errors[y + tap, x]
            blurred_down[x] = total
        for x in range(width):
            total = np.float32(0)
            for tap in range(2 * _RADIUS + 1):
                total += _GAUSSIAN[tap] * blurred_down[x + tap]
            misses[x] += truth[y, x] * min(total, errors[y + _RADIUS, x + _RADIUS])
    missed = 0.0
    for miss in misses:
        missed += miss
    return missed, false_alarms


@kernel
def boundary(mask: Array) -> Array:
    """The mask XOR its erosion by a 3×3 square. The image's frame is no boundary."""
    height, width = mask.shape
    edge = np.empty((height, width), np.bool_)
    solid = np.ones(width + 2, np.uint8)
    for y in range(height):
        above, below = mask[max(y - 1, 0)], mask[min(y + 1, height - 1)]
        for x in range(width):
            solid[x + 1] = above[x] & mask[y, x] & below[x]
        for x in range(width):
            edge[y, x] = mask[y, x] ^ (solid[x] & solid[x + 1] & solid[x + 2])
    return edge


@kernel
def _is_near(edge: Array, y: int, x: int, radius: int) -> bool:
    height, width = edge.shape
    for row in range(max(y - radius, 0), min(y + radius + 1, height)):
        for column in range(max(x - radius, 0), min(x + radius + 1, width)):
            if edge[row, column] and (row - y) ** 2 + (column - x) ** 2 <= radius**2:
                return True
    return False


@kernel
def count_near(points: Array, edge: Array, radius: int) -> int:
    """How many of the flat indices `points` lie within `radius` of an edge pixel."""
    count = 0
    for point in points:
        y, x = divmod(point, edge.shape[1])
        count += _is_near(edge, y, x, radius)
    return count
