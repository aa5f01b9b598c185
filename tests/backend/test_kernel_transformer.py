"""The transformer's fast path against Paddle's own operators."""

from contextlib import nullcontext

import numpy as np
import paddle
import pytest

from ppseg_repro.backend import kernels
from ppseg_repro.backend.cpu import primitives
from ppseg_repro.backend.device import select_device
from ppseg_repro.models import DINOv2, PyramidNet
from ppseg_repro.models.blocks.transformer import AdaptedLinear, Block, TokenMap, fold_adapters

needs_bfloat16 = pytest.mark.skipif(not kernels.has_bfloat16(), reason="needs bfloat16 products")


def outputs_and_gradients(model, images, precision=nullcontext):
    with precision():
        outputs = model(images)
    rng = np.random.default_rng(1)
    sum(
        (y * paddle.to_tensor(rng.normal(size=y.shape), "float32")).sum() for y in outputs
    ).backward()
    found = {
        name: p.grad.numpy().copy() for name, p in model.named_parameters() if not p.stop_gradient
    }
    model.clear_gradients()
    return found | {index: y.numpy() for index, y in enumerate(outputs)}


def errors(found, expected):
    assert found.keys() == expected.keys()
    return {
        key: np.linalg.norm(found[key] - each) / np.linalg.norm(each)
        for key, each in expected.items()
    }


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "settings", [{}, {"frozen_blocks": 2, "cell": 8}, {"tuning": "full"}], ids=str
)
def test_outputs_and_gradients_are_paddles(settings, threads, tiny_encoder, disturb, fast_path):
    model, images = disturb(DINOv2(**tiny_encoder, **settings)), paddle.randn([2, 3, 50, 70])
    expected = outputs_and_gradients(model, images)
    kernels.accelerate(model)
    kernels.set_threads(threads)
    assert max(errors(outputs_and_gradients(model, images), expected).values()) < 1e-4
    assert {Block, AdaptedLinear, TokenMap} <= fast_path.computed


def test_the_whole_networks_gradients_are_paddles(tiny_encoder, disturb):
    model, images = disturb(PyramidNet(DINOv2(**tiny_encoder), 3)), paddle.randn([2, 3, 37, 50])
    expected = outputs_and_gradients(model, images)
    kernels.accelerate(model)
    assert max(errors(outputs_and_gradients(model, images), expected).values()) < 5e-3


@needs_bfloat16
@pytest.mark.parametrize("tuning", ["adapters", "full"])
def test_bfloat16_is_near_float32_and_repeats(tuning, tiny_encoder, disturb):
    model, images = disturb(DINOv2(**tiny_encoder, tuning=tuning)), paddle.randn([2, 3, 50, 70])
    kernels.accelerate(model)
    exact = outputs_and_gradients(model, images, select_device("cpu", precision="fp32").autocast)
    first, second = (
        outputs_and_gradients(model, images, select_device("cpu").autocast) for _ in "12"
    )
    assert 1e-3 < max(errors(first, exact).values()) < 0.06
    assert not any(errors(second, first).values())
    assert not any(errors(outputs_and_gradients(model, images), exact).values())


def test_matrices_that_onednn_lays_out_give_the_same(tiny_encoder, disturb, monkeypatch):
    model, images = disturb(DINOv2(**tiny_encoder)), paddle.randn([2, 3, 50, 70])
    expected = outputs_and_gradients(model, images)
    monkeypatch.setattr(primitives, "_takes_any_matrix", lambda *_: False)
    kernels.accelerate(model)
    for _ in "12":
        assert max(errors(outputs_and_gradients(model, images), expected).values()) < 1e-4


@pytest.mark.parametrize("tuning", ["adapters", "full"])
def test_kept_matrices_never_go_stale(tuning, tiny_encoder, disturb):
    fast, plain = (DINOv2(**tiny_encoder, tuning=tuning) for _ in "12")
    images = paddle.randn([1, 3, 40, 40])
    kernels.accelerate(fast)
    fast(images)
    fast.set_state_dict(disturb(plain).state_dict())
    expected = plain(images)[-1].numpy()
    np.testing.assert_allclose(fast(images)[-1].numpy(), expected, atol=2e-4)
    fold_adapters(fast)
    np.testing.assert_allclose(fast(images)[-1].numpy(), expected, atol=2e-4)
