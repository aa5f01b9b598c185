"""Max pooling, bilinear resizing and cropping, with their gradients."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numba import prange
from scipy import sparse

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.simd import (
    LANES,
    address,
    fma,
    if_less,
    inline,
    kernel,
    load,
    maximum,
    splat,
    store,
)
from ppseg_repro.backend.cpu.tensors import Operation


@inline
def _window(shape: tuple[int, ...], rows: int, line: int, column: int) -> tuple[int, int, int]:
    """A 2 x 2 window's offset, and the steps right and down, which are 0 at an odd map's edge."""
    _, height, width, channels = shape
    image, row = divmod(line, rows)
    right = channels if 2 * column + 1 < width else 0
    down = width * channels if 2 * row + 1 < height else 0
    return ((image * height + 2 * row) * width + 2 * column) * channels, right, down


@kernel
def _pool(x: np.ndarray, y: np.ndarray) -> None:
    images, rows, columns, channels = y.shape
    for line in prange(images * rows):
        for column in range(columns):
            corner, right, down = _window(x.shape, rows, np.int64(line), column)
            out = address(y) + (line * columns + column) * channels
            for channel in range(0, channels, LANES):
                at = address(x) + corner + channel
                upper = maximum(load(at), load(at + right))
                store(
                    out + channel, maximum(upper, maximum(load(at + down), load(at + down + right)))
                )


@kernel
def _unpool(x: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    """The first of equal maxima takes the gradient."""
    images, rows, columns, channels = dy.shape
    for line in prange(images * rows):
        for column in range(columns):
            corner, right, down = _window(x.shape, rows, np.int64(line), column)
            incoming = address(dy) + (line * columns + column) * channels
            for channel in range(0, channels, LANES):
                at, out = address(x) + corner + channel, address(dx) + corner + channel
                a, b, c, d = load(at), load(at + right), load(at + down), load(at + down + right)
                upper, lower, g = maximum(a, b), maximum(c, d), load(incoming + channel)
                g_upper, g_lower = if_less(upper, lower, 0, g), if_less(upper, lower, g, 0)
                # Last to first, because at an edge several of these are one element.
                store(out + down + right, if_less(c, d, g_lower, 0))
                store(out + down, if_less(c, d, 0, g_lower))
                store(out + right, if_less(a, b, g_upper, 0))
                store(out, if_less(a, b, 0, g_upper))


def max_pool(x: np.ndarray) -> Operation:
    """Halves N x H x W x C storage, rounding up."""
    images, height, width, channels = x.shape
    y = runtime.empty(images, (height + 1) // 2, (width + 1) // 2, channels)
    _pool(x, y)

    def backward(dy: np.ndarray) -> list[np.ndarray]:
        dx = runtime.empty(*x.shape)
        _unpool(x, dy, dx)
        return [dx]

    return [y], backward


@kernel
def _blend(
    starts: np.ndarray, sources: np.ndarray, weights: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    """y[i] = M x[i], for a matrix M in compressed sparse rows."""
    _, rows, length = y.shape
    whole = length - length % LANES
    # With few matrices, as along the height, the threads divide the rows too.
    step = 1 if length >= 256 else rows
    for job in prange(len(y) * (rows // step)):
        i, start = divmod(np.int64(job) * step, rows)
        first = address(x) + i * x.shape[1] * length
        for row in range(start, start + step):
            out, terms = address(y) + (i * rows + row) * length, range(starts[row], starts[row + 1])
            for at in range(0, whole, LANES):
                vector = splat(0)
                for k in terms:
                    vector = fma(weights[k], load(first + (sources[k] * length + at)), vector)
                store(out + at, vector)
            for at in range(whole, length):
                total = np.float32(0)
                for k in terms:
                    total += weights[k] * first[sources[k] * length + at]
                out[at] = total


@lru_cache(maxsize=256)
def _interpolation(before: int, after: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The matrix that resizes one axis, with pixel centres at half-integers, and its transpose."""
    rows = np.arange(after)
    position = np.clip((rows + 0.5) * before / after - 0.5, 0, before - 1)
    low = position.astype(int)
    weights = np.concatenate([1 - (position - low), position - low]).astype(np.float32)
    columns = np.concatenate([low, np.minimum(low + 1, before - 1)])
    matrix = sparse.csr_array((weights, (np.tile(rows, 2), columns)), shape=(after, before))
    return matrix, matrix.T.tocsr()


def _along(axis: int, matrix: sparse.csr_array, x: np.ndarray) -> np.ndarray:
    y = runtime.empty(*x.shape[:axis], matrix.shape[0], *x.shape[axis + 1 :])
    outer = math.prod(x.shape[:axis])
    maps = (each.reshape(outer, each.shape[axis], -1) for each in (x, y))
    _blend(matrix.indptr, matrix.indices, matrix.data, *maps)
    return y


def resize(size: Sequence[int], axis: int, x: np.ndarray) -> Operation:
    """Bilinear, to `size`, of maps whose height is `axis` and whose width is the next."""
    vertical, horizontal = (_interpolation(x.shape[axis + i], size[i]) for i in (0, 1))
    y = _along(axis, vertical[0], _along(axis + 1, horizontal[0], x))
    return [y], lambda dy: [_along(axis + 1, horizontal[1], _along(axis, vertical[1], dy))]


def crop(size: Sequence[int], axis: int, x: np.ndarray) -> Operation:
    """The first corner of maps whose own axes start at `axis`."""
    corner, shape = (*[slice(None)] * axis, *map(slice, size)), x.shape

    def backward(dy: np.ndarray) -> list[np.ndarray]:
        dx = runtime.empty(*shape)
        dx.fill(0)
        dx[corner] = dy
        return [dx]

    return [runtime.copy(x[corner])], backward
