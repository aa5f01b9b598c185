"""What follows a convolution, in one pass: scale and shift, dropped elements, ReLU.

Maps are N x H x W x C. `affine` holds each channel's scale and shift, and `floor` is 0 for ReLU
or minus infinity for none. `kept` has one bit an element, or is empty if all are kept.
"""

import numpy as np
from numba import prange

from ppseg_repro.backend.cpu.simd import (
    LANES,
    Vector,
    address,
    fma,
    if_less,
    inline,
    keep_lanes,
    kernel,
    load,
    maximum,
    splat,
    store,
)

KEEP_ALL = np.empty(0, np.uint16)


def identity(channels: int) -> np.ndarray:
    """The scale and shift that change nothing."""
    affine = np.zeros((2, channels), np.float32)
    affine[0] = 1
    return affine


@inline
def _coefficient(table: np.ndarray, row: int, channel: int) -> Vector:
    return load(address(table) + row * table.shape[1] + channel)


@inline
def _scaled(value: Vector, affine: np.ndarray, channel: int) -> Vector:
    return fma(value, _coefficient(affine, 0, channel), _coefficient(affine, 1, channel))


@inline
def _dropped(value: Vector, kept: np.ndarray, at: int) -> Vector:
    return keep_lanes(kept[np.uint64(at) // LANES], value) if len(kept) else value


@kernel
def activate(
    y: np.ndarray, affine: np.ndarray, kept: np.ndarray, floor: float, z: np.ndarray
) -> None:
    """Writes `z`, which may be `y` itself."""
    images, height, width, channels = y.shape
    for line in prange(images * height):
        for pixel in range(line * width, (line + 1) * width):
            for channel in range(0, channels, LANES):
                at = pixel * channels + channel
                value = _dropped(_scaled(load(address(y) + at), affine, channel), kept, at)
                store(address(z) + at, maximum(value, floor))


@kernel
def add(a: np.ndarray, b: np.ndarray, total: np.ndarray) -> None:
    """The sum of two arrays of one shape."""
    for step in prange(a.size // LANES):
        at = step * LANES
        store(address(total) + at, load(address(a) + at) + load(address(b) + at))


@kernel
def moments(y: np.ndarray) -> np.ndarray:
    """Each channel's mean and variance, from sums around each line's first pixel."""
    images, height, width, channels = y.shape
    sums = np.empty((images * height, 3, channels), np.float32)
    for line in prange(images * height):
        for channel in range(0, channels, LANES):
            first = address(y) + line * width * channels + channel
            pivot, total, squares = load(first), splat(0), splat(0)
            for x in range(1, width):
                deviation = load(first + x * channels) - pivot
                total += deviation
                squares += deviation * deviation
            out = address(sums) + line * 3 * channels + channel
            store(out, pivot)
            store(out + channels, total)
            store(out + 2 * channels, squares)
    return _pool_moments(sums, width)


@inline
def _pool_moments(sums: np.ndarray, width: int) -> np.ndarray:
    lines, _, channels = sums.shape
    pooled, count = np.zeros((2, channels)), lines * width
    for line in range(lines):
        for c in range(channels):
            pivot, total = np.float64(sums[line, 0, c]), sums[line, 1, c]
            pooled[0, c] += width * pivot + total
            pooled[1, c] += pivot * (width * pivot + 2 * total) + sums[line, 2, c]
    for c in range(channels):
        pooled[0, c] /= count
        pooled[1, c] = max(pooled[1, c] / count - pooled[0, c] ** 2, 0)
    return pooled


@inline
def _passed(dz: Vector, y: Vector, affine: np.ndarray, floor: float, channel: int) -> Vector:
    return if_less(floor, _scaled(y, affine, channel), dz, 0)


@kernel
def gradient_sums(
    dz: np.ndarray, y: np.ndarray, affine: np.ndarray, kept: np.ndarray, floor: float
) -> np.ndarray:
    """With g as what ReLU and dropping leave of `dz`, the sums of g and of g (y - affine[2])."""
    images, height, width, channels = y.shape
    sums = np.empty((images * height, 2, channels), np.float32)
    for line in prange(images * height):
        for channel in range(0, channels, LANES):
            mean, total, product = _coefficient(affine, 2, channel), splat(0), splat(0)
            for pixel in range(line * width, (line + 1) * width):
                at = pixel * channels + channel
                value = load(address(y) + at)
                g = _passed(
                    _dropped(load(address(dz) + at), kept, at), value, affine, floor, channel
                )
                total += g
                product += g * (value - mean)
            store(address(sums) + line * 2 * channels + channel, total)
            store(address(sums) + (line * 2 + 1) * channels + channel, product)
    return _sum_lines(sums)


@inline
def _sum_lines(sums: np.ndarray) -> np.ndarray:
    total = np.zeros(sums.shape[1:])
    for line in range(len(sums)):
        for row in range(sums.shape[1]):
            for channel in range(sums.shape[2]):
                total[row, channel] += sums[line, row, channel]
    return total


@kernel
def propagate(
    dz: np.ndarray,
    y: np.ndarray,
    affine: np.ndarray,
    kept: np.ndarray,
    floor: float,
    terms: np.ndarray,
) -> np.ndarray:
    """Turns `dz` into terms[0] y + terms[1] + terms[2] g in place, and sums that by channel."""
    images, height, width, channels = y.shape
    sums = np.empty((images * height, 1, channels), np.float32)
    for line in prange(images * height):
        total = address(sums) + line * channels
        for channel in range(0, channels, LANES):
            store(total + channel, 0)
        for pixel in range(line * width, (line + 1) * width):
            for channel in range(0, channels, LANES):
                at = pixel * channels + channel
                value = load(address(y) + at)
                g = _passed(
                    _dropped(load(address(dz) + at), kept, at), value, affine, floor, channel
                )
                result = fma(g, _coefficient(terms, 2, channel), _scaled(value, terms, channel))
                store(address(dz) + at, result)
                store(total + channel, load(total + channel) + result)
    return _sum_lines(sums)[0]
