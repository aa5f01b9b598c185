"""A transformer's attention, in pieces whose scores stay in the cache."""

from collections.abc import Callable

import numpy as np

from ppseg_repro.backend.cpu import primitives, runtime
from ppseg_repro.backend.cpu.primitives import multiply

_SCORES_A_THREAD = 200_000
_MOST_ROWS = 700
"""Of queries in a piece. Each piece lays the keys and values out anew, so it needs many."""


def _transposed(stack: np.ndarray) -> np.ndarray:
    return stack.swapaxes(1, 2)


def attend(
    qkv: np.ndarray, images: int, heads: int, differentiable: bool
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """From tokens × (queries, keys, values) to tokens × channels; and the way back for gradients.

    Unless `differentiable`, memory is linear in the number of tokens.
    """
    tokens, width, dtype = len(qkv) // images, qkv.shape[1] // (3 * heads), qkv.dtype.type
    factor, budget = width**-0.5, _SCORES_A_THREAD * runtime.threads()

    def by_head(x: np.ndarray) -> np.ndarray:
        parts = x.reshape(images, tokens, -1, heads, width).transpose(2, 0, 3, 1, 4)
        return np.ascontiguousarray(parts).reshape(-1, images * heads, tokens, width)

    def by_token(x: np.ndarray) -> np.ndarray:
        parts = x.reshape(-1, images, heads, tokens, width).transpose(1, 3, 0, 2, 4)
        return np.ascontiguousarray(parts).reshape(images * tokens, -1)

    step = max(1, budget // tokens**2)
    groups = [slice(first, first + step) for first in range(0, images * heads, step)]
    rows = tokens if differentiable else -(-tokens // -(-tokens // _MOST_ROWS))
    queries, keys, values = by_head(qkv)
    mixed, kept = runtime.empty(*queries.shape, dtype=dtype), []
    for group in groups:
        for first in range(0, tokens, rows):
            piece = group, slice(first, first + rows)
            scores = runtime.empty(*queries[piece].shape[:2], tokens)
            multiply(queries[piece], _transposed(keys[group]), scores, factor=factor)
            shares = scores if dtype is np.float32 else runtime.empty(*scores.shape, dtype=dtype)
            primitives.softmax(scores, shares)
            multiply(shares, values[group], mixed[piece])
            kept += [shares] * differentiable

    def backward(dy: np.ndarray) -> np.ndarray:
        (dmixed,), gradients = by_head(dy), runtime.empty(3, *queries.shape, dtype=dtype)
        dqueries, dkeys, dvalues = gradients
        for group, shares in zip(groups, kept, strict=True):
            multiply(_transposed(shares), dmixed[group], dvalues[group])
            dscores = primitives.product(dmixed[group], _transposed(values[group]), dtype)
            primitives.softmax_gradient(dscores, dscores, shares)
            multiply(dscores, keys[group], dqueries[group], factor=factor)
            multiply(_transposed(dscores), queries[group], dkeys[group], factor=factor)
        return by_token(gradients)

    return by_token(mixed), backward
