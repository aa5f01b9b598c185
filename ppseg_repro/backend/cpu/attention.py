"""CBAM's passes over N x H x W x C maps. Its gates, which are small, stay Paddle's layers.

The three operations form a chain in which each hands the map on unchanged. Backward, the last
one therefore allocates the map's gradient and the other two add to it in place.
"""

import numpy as np
from numba import prange

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.simd import (
    LANES,
    address,
    if_less,
    kernel,
    load,
    max_of_lanes,
    maximum,
    splat,
    store,
    sum_of_lanes,
)
from ppseg_repro.backend.cpu.tensors import Operation


@kernel
def _pool_lines(x: np.ndarray, sums: np.ndarray, peaks: np.ndarray) -> None:
    images, height, width, channels = x.shape
    for line in prange(images * height):
        total, peak = address(sums) + line * channels, address(peaks) + line * channels
        for pixel in range(line * width, (line + 1) * width):
            for c in range(0, channels, LANES):
                value = load(address(x) + pixel * channels + c)
                store(total + c, load(total + c) + value)
                store(peak + c, maximum(value, load(peak + c)))


@kernel
def _add_by_channel(dx: np.ndarray, addends: np.ndarray) -> None:
    images, height, width, channels = dx.shape
    for line in prange(images * height):
        addend = address(addends) + line // height * channels
        for pixel in range(line * width, (line + 1) * width):
            for c in range(0, channels, LANES):
                at = address(dx) + pixel * channels + c
                store(at, load(at) + load(addend + c))


def pool_over_pixels(x: np.ndarray) -> Operation:
    """The map, and each channel's mean and maximum as N x C x 1 x 1."""
    images, height, width, channels = x.shape
    sums = np.zeros((images, height, channels), np.float32)
    peaks = np.full_like(sums, -np.inf)
    _pool_lines(x, sums, peaks)

    def backward(dx: np.ndarray, dmean: np.ndarray, dpeak: np.ndarray) -> list[np.ndarray]:
        _add_by_channel(dx, dmean / np.float32(height * width))
        image, channel = np.ogrid[:images, :channels]
        row = peaks.argmax(1)
        dx[image, row, x[image, row, :, channel].argmax(2), channel] += dpeak[:, :, 0, 0]
        return [dx]

    pooled = sums.sum(1) / np.float32(height * width), peaks.max(1)
    return [x, *(each[:, :, None, None] for each in pooled)], backward


@kernel
def _pool_channels(x: np.ndarray, gates: np.ndarray, mean: np.ndarray, peak: np.ndarray) -> None:
    images, height, width, channels = x.shape
    for line in prange(images * height):
        gate = address(gates) + line // height * channels
        for pixel in range(line * width, (line + 1) * width):
            total, largest = splat(0), splat(-np.inf)
            for c in range(0, channels, LANES):
                value = load(address(x) + pixel * channels + c) * load(gate + c)
                total, largest = total + value, maximum(value, largest)
            mean[pixel], peak[pixel] = sum_of_lanes(total) / channels, max_of_lanes(largest)


@kernel
def _unpool_channels(
    x: np.ndarray,
    gates: np.ndarray,
    peak: np.ndarray,
    dmean: np.ndarray,
    dpeak: np.ndarray,
    dx: np.ndarray,
    dgates: np.ndarray,
) -> None:
    """`dx` comes in as the gradient of x * gates, and leaves as that of x."""
    images, height, width, channels = x.shape
    for line in prange(images * height):
        gate, dgate = address(gates) + line // height * channels, address(dgates) + line * channels
        for pixel in range(line * width, (line + 1) * width):
            for c in range(0, channels, LANES):
                at = pixel * channels + c
                value, factor = load(address(x) + at), load(gate + c)
                g = load(address(dx) + at) + dmean[pixel]
                g += if_less(value * factor, peak[pixel], 0, dpeak[pixel])
                store(address(dx) + at, g * factor)
                store(dgate + c, load(dgate + c) + g * value)


def pool_over_channels(x: np.ndarray, gates: np.ndarray) -> Operation:
    """The map, standing for x * gates, and that product's mean and maximum as N x 1 x H x W."""
    images, height, width, channels = x.shape
    mean, peak = (runtime.empty(images, 1, height, width) for _ in range(2))
    _pool_channels(x, gates, mean.ravel(), peak.ravel())

    def backward(dx: np.ndarray, dmean: np.ndarray, dpeak: np.ndarray) -> list[np.ndarray]:
        dgates = np.zeros((images, height, channels), np.float32)
        shared = dmean.ravel() / np.float32(channels)
        _unpool_channels(x, gates, peak.ravel(), shared, dpeak.ravel(), dx, dgates)
        return [dx, dgates.sum(1).reshape(gates.shape)]

    return [x, mean, peak], backward


@kernel
def _scale(x: np.ndarray, gates: np.ndarray, pixel_gates: np.ndarray, y: np.ndarray) -> None:
    images, height, width, channels = x.shape
    for line in prange(images * height):
        gate = address(gates) + line // height * channels
        for pixel in range(line * width, (line + 1) * width):
            for c in range(0, channels, LANES):
                at = pixel * channels + c
                store(address(y) + at, load(address(x) + at) * load(gate + c) * pixel_gates[pixel])


@kernel
def _unscale(
    x: np.ndarray,
    gates: np.ndarray,
    pixel_gates: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
    dpixel_gates: np.ndarray,
) -> None:
    images, height, width, channels = x.shape
    for line in prange(images * height):
        gate = address(gates) + line // height * channels
        for pixel in range(line * width, (line + 1) * width):
            total = splat(0)
            for c in range(0, channels, LANES):
                at = pixel * channels + c
                g = load(address(dy) + at)
                total += g * load(address(x) + at) * load(gate + c)
                store(address(dx) + at, g * pixel_gates[pixel])
            dpixel_gates[pixel] = sum_of_lanes(total)


def scale(gates: np.ndarray, x: np.ndarray, pixel_gates: np.ndarray) -> Operation:
    """x * gates * pixel_gates. `pool_over_channels` differentiates the first product."""
    y = runtime.empty(*x.shape)
    _scale(x, gates, pixel_gates.ravel(), y)

    def backward(dy: np.ndarray) -> list[np.ndarray]:
        dx, dpixel_gates = runtime.empty(*x.shape), runtime.empty(*pixel_gates.shape)
        _unscale(x, gates, pixel_gates.ravel(), dy, dx, dpixel_gates.ravel())
        return [dx, dpixel_gates]

    return [y], backward
