"""A transformer's attention: our fused kernel in float32, and oneDNN's products in bfloat16."""

from collections.abc import Callable

import numpy as np

from ppseg_repro.backend.cpu import fused_attention, primitives, runtime
from ppseg_repro.backend.cpu.primitives import multiply

Traced = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""A result, and the function from its gradient to that of the input."""

_SCORES_A_THREAD = 200_000
_MOST_ROWS = 700
"""Of queries in a piece. Each piece lays the keys and values out anew, so it needs many."""


def attend(qkv: np.ndarray, images: int, heads: int, differentiable: bool) -> Traced:
    """From tokens × (queries, keys, values) to tokens × channels."""
    tokens, width, dtype = len(qkv) // images, qkv.shape[1] // (3 * heads), qkv.dtype.type
    is_fused = dtype is np.float32
    padded = runtime.round_up(tokens) if is_fused else tokens

    def by_head(x: np.ndarray) -> np.ndarray:
        parts = x.reshape(images, tokens, -1, heads, width).transpose(2, 0, 3, 1, 4)
        stacks = runtime.empty(*parts.shape[:3], padded, width, dtype=dtype)
        stacks[..., :tokens, :], stacks[..., tokens:, :] = parts, 0
        return stacks.reshape(-1, images * heads, padded, width)

    def by_token(x: np.ndarray) -> np.ndarray:
        parts = x.reshape(-1, images, heads, padded, width).transpose(1, 3, 0, 2, 4)
        return np.ascontiguousarray(parts[:, :tokens]).reshape(images * tokens, -1)

    if is_fused:
        mixed, backward = fused_attention.attend(by_head(qkv), tokens)
    else:
        mixed, backward = in_pieces(by_head(qkv), differentiable)
    return by_token(mixed), lambda dy: by_token(backward(by_head(dy)[0]))


def _transposed(stack: np.ndarray) -> np.ndarray:
    return stack.swapaxes(1, 2)


def in_pieces(qkv: np.ndarray, differentiable: bool) -> Traced:
    """Of 3 × heads × tokens × channels, a few heads at a time, whose scores stay in the cache.

    Unless `differentiable`, memory is linear in the number of tokens.
    """
    (_, heads, tokens, width), dtype = qkv.shape, qkv.dtype.type
    factor, step = width**-0.5, max(1, _SCORES_A_THREAD * runtime.threads() // tokens**2)
    groups = [slice(first, first + step) for first in range(0, heads, step)]
    rows = tokens if differentiable else -(-tokens // -(-tokens // _MOST_ROWS))
    queries, keys, values = qkv
    mixed, kept = runtime.empty(*queries.shape, dtype=dtype), []
    for group in groups:
        for first in range(0, tokens, rows):
            piece = group, slice(first, first + rows)
            scores = runtime.empty(*queries[piece].shape[:2], tokens)
            multiply(queries[piece], _transposed(keys[group]), scores, factor=factor)
            shares = runtime.empty(*scores.shape, dtype=dtype)
            primitives.softmax(scores, shares)
            multiply(shares, values[group], mixed[piece])
            kept += [shares] * differentiable

    def backward(dmixed: np.ndarray) -> np.ndarray:
        gradients = runtime.empty(*qkv.shape, dtype=dtype)
        dqueries, dkeys, dvalues = gradients
        for group, shares in zip(groups, kept, strict=True):
            multiply(_transposed(shares), dmixed[group], dvalues[group])
            dscores = primitives.product(dmixed[group], _transposed(values[group]), dtype)
            primitives.softmax_gradient(dscores, dscores, shares)
            multiply(dscores, keys[group], dqueries[group], factor=factor)
            multiply(_transposed(dscores), queries[group], dkeys[group], factor=factor)
        return gradients

    return mixed, backward
