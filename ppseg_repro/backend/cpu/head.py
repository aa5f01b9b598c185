"""A 1x1 convolution from N x H x W x C storage to a few N x K x H x W planes, such as logits."""

import numpy as np
from numba import prange

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.simd import (
    LANES,
    address,
    fma,
    kernel,
    load,
    splat,
    store,
    sum_of_lanes,
)
from ppseg_repro.backend.cpu.tensors import Operation, as_rows


@kernel
def _project(x: np.ndarray, filters: np.ndarray, bias: np.ndarray, y: np.ndarray) -> None:
    images, height, width, channels = x.shape
    for line in prange(images * height):
        image, row = divmod(np.int64(line), height)
        for k in range(len(filters)):
            weights = address(filters) + k * channels
            for column in range(width):
                pixel, total = address(x) + (line * width + column) * channels, splat(0)
                for c in range(0, channels, LANES):
                    total = fma(load(pixel + c), load(weights + c), total)
                y[image, k, row, column] = sum_of_lanes(total) + bias[k]


@kernel
def _gradients(
    x: np.ndarray, filters: np.ndarray, dy: np.ndarray, dx: np.ndarray, dfilters: np.ndarray
) -> None:
    """Adds to `dfilters`, which has a copy for each line of pixels."""
    images, height, width, channels = x.shape
    for line in prange(images * height):
        image, row = divmod(np.int64(line), height)
        for k in range(len(filters)):
            weights = address(filters) + k * channels
            sums = address(dfilters) + (line * len(filters) + k) * channels
            for column in range(width):
                g, pixel = dy[image, k, row, column], (line * width + column) * channels
                for c in range(0, channels, LANES):
                    out = address(dx) + pixel + c
                    store(out, fma(g, load(weights + c), load(out) if k else splat(0)))
                    store(sums + c, fma(g, load(address(x) + pixel + c), load(sums + c)))


def project(weight: np.ndarray, bias: np.ndarray, x: np.ndarray) -> Operation:
    """A 1x1 convolution from N x H x W x C maps to a few contiguous planes."""
    lines, inputs = runtime.as_lines(x), weight.shape[1]
    filters = np.zeros((len(weight), x.shape[-1]), np.float32)
    filters[:, :inputs] = weight.reshape(-1, inputs)
    y = runtime.empty(len(x), len(weight), *x.shape[1:-1])
    _project(lines, filters, bias, as_rows(y))

    def backward(dy: np.ndarray) -> list[np.ndarray]:
        dx, dy = runtime.empty(*x.shape), as_rows(dy)
        dfilters = np.zeros((len(x) * lines.shape[1], *filters.shape), np.float32)
        _gradients(lines, filters, dy, runtime.as_lines(dx), dfilters)
        return [dfilters.sum(0)[:, :inputs].reshape(weight.shape), dy.sum((0, 2, 3)), dx]

    return [y], backward
