"""Attention in float32 whose scores never leave the first-level cache.

As in FlashAttention (Dao et al. 2022), the softmax is summed chunk by chunk, and the backward pass
computes the scores again. A vector's lanes are tokens, so no sum runs across lanes.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import prange

from ppseg_repro.backend.cpu import runtime
from ppseg_repro.backend.cpu.simd import (
    LANES,
    Address,
    Vector,
    address,
    gather,
    inline,
    kernel,
    load,
    matrix_product,
    maximum,
    power_of_two,
    routine,
    scatter,
    splat,
    store,
)
from ppseg_repro.models.blocks.transformer import HEAD_WIDTH as WIDTH

_CHUNK = 96
"""Tokens that meet a panel of LANES others at once. A multiple of every block's rows."""
_PANEL, _SCORES = WIDTH * LANES, _CHUNK * LANES
_FACTOR = WIDTH**-0.5
_TO_EXPONENT = _FACTOR / math.log(2)
_LEAST_EXPONENT = -60
"""Smaller shares count for nothing, and their products would be subnormal, which is slow."""


@inline
def _share(score: Vector, peak: Vector) -> Vector:
    return power_of_two(maximum(score - peak, _LEAST_EXPONENT))


@routine
def _read_panel(rows: Address, panel: Address, factor: float) -> None:
    """From LANES × WIDTH to WIDTH × LANES."""
    for channel in range(WIDTH):
        store(panel + channel * LANES, gather(rows + channel, WIDTH) * factor)


@routine
def _write_panel(panel: Address, rows: Address, factor: Vector) -> None:
    for channel in range(WIDTH):
        scatter(rows + channel, WIDTH, load(panel + channel * LANES) * factor)


@routine
def _compare(rows: Address, count: int, panel: Address, scores: Address) -> None:
    """scores = rows panel."""
    matrix_product(rows, WIDTH, 1, panel, scores, (count, WIDTH, LANES), False)


@routine
def _mix(rows: Address, count: int, shares: Address, panel: Address, add: bool) -> None:
    """panel (+)= rows' shares."""
    matrix_product(rows, 1, WIDTH, shares, panel, (WIDTH, count, LANES), add)


@kernel
def _forward(
    qkv: np.ndarray, tokens: int, mixed: np.ndarray, softmaxes: np.ndarray, scratch: np.ndarray
) -> None:
    """`softmaxes` gets each query's highest score and the reciprocal of its shares' sum."""
    panels = qkv.shape[2] // LANES
    tasks, parts = qkv.shape[1] * panels, len(scratch)
    for part in prange(parts):
        queries = address(scratch[part])
        sums, scores = queries + _PANEL, queries + 2 * _PANEL
        for task in range(tasks * np.int64(part) // parts, tasks * (np.int64(part) + 1) // parts):
            head, first = task // panels, task % panels * LANES
            _read_panel(address(qkv[0, head, first]), queries, _TO_EXPONENT)
            peak, total = splat(-np.inf), splat(0)
            for start in range(0, tokens, _CHUNK):
                count, earlier = min(_CHUNK, tokens - start), peak
                _compare(address(qkv[1, head, start]), count, queries, scores)
                for key in range(count):
                    peak = maximum(load(scores + key * LANES), peak)
                fading, added = _share(earlier, peak), splat(0)
                for key in range(count):
                    share = _share(load(scores + key * LANES), peak)
                    store(scores + key * LANES, share)
                    added += share
                total = total * fading + added
                for channel in range(WIDTH if start else 0):
                    store(sums + channel * LANES, load(sums + channel * LANES) * fading)
                _mix(address(qkv[2, head, start]), count, scores, sums, start > 0)
            _write_panel(sums, address(mixed[head, first]), 1 / total)
            store(address(softmaxes[0, head]) + first, peak)
            store(address(softmaxes[1, head]) + first, 1 / total)


@kernel
def _backward(
    qkv: np.ndarray,
    tokens: int,
    dmixed: np.ndarray,
    softmaxes: np.ndarray,
    gradients: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Here the lanes are keys. `softmaxes[2]` is each query's result times its gradient."""
    _, heads, padded, _ = qkv.shape
    for part in prange(len(scratch)):
        keys = address(scratch[part])
        values, dkeys, dvalues = keys + _PANEL, keys + 2 * _PANEL, keys + 3 * _PANEL
        key_squares, shares = keys + 4 * _PANEL, keys + 5 * _PANEL
        dscores, dqueries = shares + _SCORES, shares + 2 * _SCORES
        for head in range(np.int64(part), heads, len(scratch)):
            for first in range(0, tokens, LANES):
                _read_panel(address(qkv[1, head, first]), keys, _TO_EXPONENT)
                _read_panel(address(qkv[2, head, first]), values, 1)
                for column in range(0, WIDTH, LANES):
                    for key in range(LANES):
                        row = load(address(qkv[1, head, first + key]) + column)
                        store(key_squares + (column + key) * LANES, row)
                for start in range(0, tokens, _CHUNK):
                    count = min(_CHUNK, tokens - start)
                    queries, dresults = address(qkv[0, head, start]), address(dmixed[head, start])
                    _compare(queries, count, keys, shares)
                    _compare(dresults, count, values, dscores)
                    for query in range(count):
                        at, token = query * LANES, start + query
                        share = _share(load(shares + at), softmaxes[0, head, token])
                        share *= softmaxes[1, head, token]
                        store(shares + at, share)
                        store(
                            dscores + at, share * (load(dscores + at) - softmaxes[2, head, token])
                        )
                    _mix(dresults, count, shares, dvalues, start > 0)
                    _mix(queries, count, dscores, dkeys, start > 0)
                    shape = count, min(LANES, tokens - first), LANES
                    for column in range(0, WIDTH, LANES):
                        square = key_squares + column * LANES
                        sums = dqueries + (column * padded + start * LANES)
                        matrix_product(dscores, LANES, 1, square, sums, shape, first > 0)
                _write_panel(dkeys, address(gradients[1, head, first]), splat(_FACTOR))
                _write_panel(dvalues, address(gradients[2, head, first]), splat(1))
            for token in range(tokens):
                for column in range(0, WIDTH, LANES):
                    row = load(dqueries + (column * padded + token * LANES)) * _FACTOR
                    store(address(gradients[0, head, token]) + column, row)


def _scratch(floats: int) -> np.ndarray:
    return runtime.scratch(runtime.threads() * floats).reshape(-1, floats)


def attend(qkv: np.ndarray, tokens: int) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """`qkv` is 3 × heads × tokens × WIDTH, with zeros up to a multiple of LANES tokens."""
    mixed, softmaxes = runtime.empty(*qkv.shape[1:]), runtime.empty(*qkv.shape[:3])
    _forward(qkv, tokens, mixed, softmaxes, _scratch(2 * _PANEL + _SCORES))

    def backward(dmixed: np.ndarray) -> np.ndarray:
        gradients = runtime.empty(*qkv.shape)
        np.einsum("htc,htc->ht", mixed, dmixed, out=softmaxes[2])
        scratch = _scratch(5 * _PANEL + 2 * _SCORES + mixed[0].size)
        _backward(qkv, tokens, dmixed, softmaxes, gradients, scratch)
        return gradients

    return mixed, backward
