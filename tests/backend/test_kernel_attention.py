"""Both attention kernels against the formulas in float64."""

import tracemalloc

import numpy as np
import pytest

from ppseg_repro.backend import kernels
from ppseg_repro.backend.cpu import runtime, self_attention

pytestmark = pytest.mark.proves_its_own_path
WIDTH = 64


def exact(qkv, dmixed):
    """Of 3 × heads × tokens × WIDTH: the result and the gradient."""
    queries, keys, values = qkv.astype(float)
    scores = queries @ keys.swapaxes(1, 2) / 8
    shares = np.exp(scores - scores.max(2, keepdims=True))
    shares /= shares.sum(2, keepdims=True)
    dshares = dmixed @ values.swapaxes(1, 2)
    dscores = shares * (dshares - (shares * dshares).sum(2, keepdims=True)) / 8
    gradients = dscores @ keys, dscores.swapaxes(1, 2) @ queries, shares.swapaxes(1, 2) @ dmixed
    return shares @ values, np.stack(gradients)


def fused(qkv, dmixed):
    """Each head is given as an image of its own."""
    _, heads, tokens, _ = qkv.shape
    runtime.scratch(100_000).fill(np.nan)
    rows = qkv.transpose(1, 2, 0, 3).reshape(heads * tokens, -1)
    mixed, backward = self_attention.attend(rows, heads, 1, True)
    gradients = backward(dmixed.reshape(-1, WIDTH)).reshape(heads, tokens, 3, WIDTH)
    runtime.scratch(100_000).fill(0)
    return mixed.reshape(dmixed.shape), gradients.transpose(2, 0, 1, 3)


def generated(heads, tokens):
    values = np.random.default_rng(tokens).standard_normal((4, heads, tokens, WIDTH), np.float32)
    return values[:3], values[3]


def assert_near(found, expected, share=1e-5):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=share * np.abs(theirs).max())


@pytest.mark.parametrize("tokens", [1, 2, 15, 16, 17, 95, 96, 97, 193, 301])
def test_the_fused_kernel_is_right_and_the_same_on_any_threads(tokens):
    qkv, dmixed = generated(3, tokens)
    alone = fused(qkv, dmixed)
    assert_near(alone, exact(qkv, dmixed))
    kernels.set_threads(2)
    assert_near(fused(qkv, dmixed), alone, share=0)


@pytest.mark.parametrize("offset", [-200, 200])
def test_scores_past_the_range_of_exp(offset):
    qkv, dmixed = generated(2, 203)
    qkv[0, ..., 0], qkv[1, ..., 0] = 8, offset + np.linspace(-60, 60, 203)
    assert_near(fused(qkv, dmixed), exact(qkv, dmixed), share=5e-4)


def test_a_nan_in_a_key_reaches_its_whole_head():
    qkv, dmixed = generated(2, 150)
    qkv[1, 0, 3, 5] = np.nan
    mixed, _ = fused(qkv, dmixed)
    assert np.isnan(mixed[0]).all() and np.isfinite(mixed[1]).all()


def test_a_step_in_float32_keeps_no_scores():
    qkv, dmixed = generated(1, 1500)
    fused(*generated(1, 1500))
    tracemalloc.start()
    fused(qkv, dmixed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500**2 * 4


def test_attention_in_pieces_is_right(monkeypatch):
    monkeypatch.setattr(self_attention, "_SCORES_A_THREAD", 100)
    monkeypatch.setattr(self_attention, "_MOST_ROWS", 11)
    qkv, dmixed = generated(3, 49)
    expected = exact(qkv, dmixed)
    mixed, backward = self_attention.in_pieces(qkv, True)
    assert_near([mixed, backward(dmixed)], expected)
    assert_near([self_attention.in_pieces(qkv, False)[0]], expected[:1])
