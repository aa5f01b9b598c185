"""Non-maximum suppression as in Dollár's toolbox, and the crispness that it measures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.io.score_maps import check_score_map
from ppseg_repro.metrics.edges.jit import kernel, step
from ppseg_repro.metrics.edges.protocol import ORIENTATION_RADIUS, Suppression

_HED = Suppression()
_FOR_CRISPNESS = Suppression(smoothing=False, radius=2)
_ROUNDS_TO_ZERO = 0.499 / 255


def suppress_non_maxima(edge_map: ArrayLike, settings: Suppression = _HED) -> NDArray[np.float64]:
    """Keep the ridges of an H×W map, rounded to multiples of 1/255."""
    strength = np.asarray(check_score_map(edge_map, "the edge map"), np.float32)
    ridges = _ridges(strength, settings, _ROUNDS_TO_ZERO)
    levels = np.add(ridges * np.float32(255), 0.5, dtype=np.float64)
    return np.divide(np.floor(levels, out=levels), 255, out=levels)


def crispness(edge_map: ArrayLike) -> float:
    """The share of a map's sum that NMS leaves (Ye et al. 2023). NaN for a blank map."""
    strength = np.asarray(check_score_map(edge_map, "the edge map"), np.float32)
    total = float(strength.sum())
    return float(_ridges(strength, _FOR_CRISPNESS, 0).sum()) / total if total else float("nan")


def _ridges(
    strength: NDArray[np.float32], settings: Suppression, faintest: float
) -> NDArray[np.float32]:
    # Single precision and this order of operations decide roundings as the MATLAB toolbox does.
    if min(strength.shape) == 1:  # A single row or column has no orientation, and is thin already.
        return strength
    strength = _smooth(strength, 1) if settings.smoothing else np.array(strength, order="C")
    ridges, normals = np.empty_like(strength), _normals(strength)
    _keep_ridges(strength, *normals, settings.radius, np.float32(settings.margin), faintest, ridges)
    _fade_border(ridges, settings.border)
    return ridges


def _normals(strength: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The x and y of a unit vector across the edge at each pixel, from second derivatives."""
    smooth = _smooth(strength, ORIENTATION_RADIUS)
    dx, dy, dxx, dxy, dyy = np.empty((5, *smooth.shape), np.float32)
    _gradients(smooth, dx, dy)
    _gradients(dx, dxx, smooth)
    _gradients(dy, dxy, dyy)
    _normalise(dxx.ravel(), dxy.ravel(), dyy.ravel())
    return dxx, dyy


@kernel
def _gradients(image: Any, across: Any, down: Any) -> None:
    """Central differences, and one-sided ones at the border."""
    height, width = image.shape
    for y in range(height):
        row, above, below = image[y], image[max(y - 1, 0)], image[min(y + 1, height - 1)]
        share = np.float32(0.5 if 0 < y < height - 1 else 1)
        for x in range(width):
            down[y, x] = (below[x] - above[x]) * share
        for x in range(width - 2):
            across[y, x + 1] = (row[x + 2] - row[x]) * np.float32(0.5)
        across[y, 0], across[y, width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]


@kernel
def _normalise(dxx: Any, dxy: Any, dyy: Any) -> None:
    """Turns `dxx` and `dyy` into the normal's x and y."""
    for place in range(len(dxx)):
        x = np.float64(dxx[place] + np.float32(1e-5))
        y = np.float64(dyy[place]) * ((dxy[place] < 0) * 1.0 - (dxy[place] > 0) * 1.0)
        scale = 1 / max(np.sqrt(x * x + y * y), 1e-30)
        dxx[place], dyy[place] = x * scale, y * scale


def _smooth(image: NDArray[np.float32], radius: int) -> NDArray[np.float32]:
    """A triangle filter with mirrored borders, along the rows and then along the columns."""
    height, width = image.shape
    ramp = radius + 1 - np.abs(np.arange(-radius, radius + 1))
    taps = (ramp / ramp.sum()).astype(np.float32)
    padded = np.ascontiguousarray(np.pad(image, radius, "symmetric"))
    across = np.zeros(padded.size - 2 * radius, np.float32)
    _convolve(padded.ravel(), taps, 1, across)
    down = np.zeros((height, padded.shape[1]), np.float32)
    _convolve(across, taps, padded.shape[1], down.ravel()[: -2 * radius])
    return np.ascontiguousarray(down[:, :width])


@kernel
def _convolve(values: Any, taps: Any, spacing: int, sums: Any) -> None:
    for index, tap in enumerate(taps):
        shifted = values[(len(taps) - 1 - index) * spacing :]
        for place in range(len(sums)):
            sums[place] += tap * shifted[place]


@kernel
def _keep_ridges(
    strength: Any, right: Any, down: Any, radius: int, margin: Any, faintest: float, ridges: Any
) -> None:
    """Zero each pixel that is weaker than the map within `radius` along the edge's normal."""
    for y in range(strength.shape[0]):
        for x in range(strength.shape[1]):
            value, row, column = strength[y, x], np.float32(y), np.float32(x)
            for distance in range(1, radius + 1):
                if value <= faintest:
                    break
                dy, dx = np.float32(distance) * down[y, x], np.float32(distance) * right[y, x]
                ahead = _sample(strength, row + dy, column + dx)
                behind = _sample(strength, row - dy, column - dx)
                value = value if value * margin >= max(ahead, behind) else np.float32(0)
            ridges[y, x] = value


@step
def _sample(image: Any, y: Any, x: Any) -> Any:
    """Bilinear interpolation, clamped to the image."""
    top, above, below = _straddle(y, image.shape[0])
    left, before, after = _straddle(x, image.shape[1])
    return (
        image[top, left] * before * above
        + image[top, left + 1] * after * above
        + image[top + 1, left] * before * below
        + image[top + 1, left + 1] * after * below
    )


@step
def _straddle(position: Any, size: int) -> tuple[Any, Any, Any]:
    """The index before a position, its weight, and the weight of the next."""
    position = min(max(position, np.float32(0)), np.float32(size - 1.001))
    index = np.uint32(min(int(position), size - 2))
    fraction = position - np.float32(index)
    return index, np.float32(1) - fraction, fraction


def _fade_border(image: NDArray[np.float32], border: int) -> None:
    depth = min(border, min(image.shape) // 2)
    ramp = np.arange(depth, dtype=np.float32) / np.float32(depth)
    for view in (image, image.T) if depth else ():
        view[:, :depth] *= ramp
        view[:, -depth:] *= ramp[::-1]
