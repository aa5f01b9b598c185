"""Convolution between a few N x C x H x W planes, where vectors along channels would be empty.

Each channel's images are padded and laid end to end, so a filter's tap is a fixed offset.
"""

import numpy as np
from numba import prange

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.simd import LANES, address, kernel, load, splat, store, sum_of_lanes
from ppseg_repro.backend.cpu.tensors import Operation


@kernel
def _correlate(x: np.ndarray, filters: np.ndarray, offsets: np.ndarray, y: np.ndarray) -> None:
    margin = offsets[-1]
    for step in prange((x.shape[1] - 2 * margin) // LANES):
        at = margin + step * LANES
        for output in range(len(y)):
            total = splat(0)
            for channel in range(len(x)):
                centre = address(x) + channel * x.shape[1] + at
                for tap in range(len(offsets)):
                    total += filters[output, channel, tap] * load(centre + offsets[tap])
            store(address(y) + output * y.shape[1] + at, total)


@kernel
def _filter_gradient(x: np.ndarray, dy: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    margin, length = offsets[-1], x.shape[1]
    for tap in prange(len(offsets)):
        for output in range(len(dy)):
            for channel in range(len(x)):
                shifted, total = address(x) + channel * length + offsets[tap], splat(0)
                for at in range(margin, length - margin, LANES):
                    total += load(shifted + at) * load(address(dy) + output * length + at)
                out[output, channel, tap] = sum_of_lanes(total)


def convolve(weight: np.ndarray, bias: np.ndarray, x: np.ndarray) -> Operation:
    """With an odd, square window, keeping the maps' size."""
    images, _, height, width = x.shape
    radius = weight.shape[2] // 2
    taps = np.arange(-radius, radius + 1)
    offsets = (taps[:, None] * (width + radius) + taps).ravel()
    margin, floats = int(offsets[-1]), images * (height + radius) * (width + radius)
    length = runtime.round_up(floats) + 2 * margin

    def inside(flat: np.ndarray) -> np.ndarray:
        grid = flat[:, margin : margin + floats].reshape(len(flat), images, -1, width + radius)
        return grid[:, :, :height, :width].swapaxes(0, 1)

    def laid_out(maps: np.ndarray) -> np.ndarray:
        flat = np.zeros((maps.shape[1], length), np.float32)
        inside(flat)[...] = maps
        return flat

    def correlate(flat: np.ndarray, filters: np.ndarray) -> np.ndarray:
        result = runtime.empty(len(filters), length)
        _correlate(flat, np.ascontiguousarray(filters), offsets, result)
        return inside(result)

    flat_x, filters = laid_out(x), weight.reshape(*weight.shape[:2], -1)

    def backward(dy: np.ndarray) -> list[np.ndarray]:
        flat_dy, dfilters = laid_out(dy), np.empty_like(filters)
        _filter_gradient(flat_x, flat_dy, offsets, dfilters)
        dx = correlate(flat_dy, filters.swapaxes(0, 1)[:, :, ::-1])
        return [dfilters.reshape(weight.shape), dy.sum((0, 2, 3)), dx]

    return [correlate(flat_x, filters) + bias[:, None, None]], backward
