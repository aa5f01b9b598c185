"""Non-maximum suppression with the settings that HED made the convention."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.io.score_maps import check_score_map
from ppseg_repro.metrics.edges.jit import kernel, step

SMOOTHING_RADIUS = 1
ORIENTATION_RADIUS = 4
MARGIN = 1.01
"""A pixel survives a neighbour that is stronger by up to this factor."""
FADED_BORDER = 5
SETTINGS = {
    "smoothing_radius": SMOOTHING_RADIUS,
    "orientation_radius": ORIENTATION_RADIUS,
    "radius": 1,
    "margin": MARGIN,
    "faded_border": FADED_BORDER,
}


def suppress_non_maxima(edge_map: ArrayLike) -> NDArray[np.float64]:
    """Keep the ridges of an H×W map, smoothed and rounded to multiples of 1/255."""
    # Single precision and this order of operations decide roundings as the MATLAB toolbox does.
    strength = np.asarray(check_score_map(edge_map, "the edge map"), np.float32)
    ridges = strength  # A single row or column has no orientation, and is thin already.
    if min(strength.shape) > 1:
        strength = _smooth(strength, SMOOTHING_RADIUS)
        ridges = np.empty_like(strength)
        _keep_ridges(strength, *_normals(strength), ridges)
        _fade_border(ridges)
    levels = np.add(ridges * np.float32(255), 0.5, dtype=np.float64)
    return np.divide(np.floor(levels, out=levels), 255, out=levels)


def _normals(strength: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The x and y of a vector across the edge at each pixel, from second derivatives."""
    dy, dx = np.gradient(_smooth(strength, ORIENTATION_RADIUS))
    dyy, dxy = np.gradient(dy)
    dyy *= np.sign(-dxy)
    return np.gradient(dx, axis=1) + np.float32(1e-5), dyy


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
def _keep_ridges(strength: Any, normal_x: Any, normal_y: Any, ridges: Any) -> None:
    """Zero each pixel that is weaker than the map one pixel away along the edge's normal."""
    for y in range(strength.shape[0]):
        for x in range(strength.shape[1]):
            value = strength[y, x]
            if value * 255 >= 0.499:  # Anything fainter is rounded to zero anyway.
                dx, dy = np.float64(normal_x[y, x]), np.float64(normal_y[y, x])
                scale = 1 / max(np.sqrt(dx * dx + dy * dy), 1e-30)
                right, down = np.float32(dx * scale), np.float32(dy * scale)
                row, column = np.float32(y), np.float32(x)
                ahead = _sample(strength, row + down, column + right)
                behind = _sample(strength, row - down, column - right)
                value = value if value * np.float32(MARGIN) >= max(ahead, behind) else np.float32(0)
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


def _fade_border(image: NDArray[np.float32]) -> None:
    depth = min(FADED_BORDER, min(image.shape) // 2)
    ramp = np.arange(depth, dtype=np.float32) / np.float32(depth)
    for view in (image, image.T):
        view[:, :depth] *= ramp
        view[:, -depth:] *= ramp[::-1]
