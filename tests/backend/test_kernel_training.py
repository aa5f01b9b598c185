"""Whole networks and their optimiser on the fast kernels."""

import copy
import gc
import hashlib
import multiprocessing
import os
import subprocess
import sys
import weakref
import zlib  # noqa: F401  Before Paddle, as in conftest.py: this file also runs as a script.
from pathlib import Path
from unittest import mock

import numpy as np
import paddle
import pytest
from paddleseg.models import UNet

from ppseg_repro.backend import kernels
from ppseg_repro.backend.cpu import adam, direct, onednn, resampling, runtime, winograd
from ppseg_repro.models import HEDCBAM, VGG16, NestedUNet, SalientU2NetP, SDUNet
from ppseg_repro.models.layers import ConvUnit

pytestmark = pytest.mark.skipif(not kernels.available(), reason="this Paddle has no oneDNN")
WIDTHS = (16, 16, 32, 32, 48)
NETWORKS = {
    "HED-CBAM": lambda: HEDCBAM(VGG16(widths=WIDTHS)),
    "frozen, decoder": lambda: HEDCBAM(VGG16(widths=WIDTHS, frozen_blocks=2), decoder_channels=24),
    "SD-UNet": lambda: SDUNet(batch_norm=True),
    "U-Net++": lambda: NestedUNet(num_classes=3, widths=WIDTHS),
    "U2-NETP": SalientU2NetP,
    "PaddleSeg's UNet": lambda: UNet(2),
}


def build(name):
    paddle.seed(0)
    model = NETWORKS[name]()
    for parameter in model.parameters():
        if not parameter.numpy().any():  # Heads that start at zero would stop every gradient.
            parameter.set_value(0.05 * paddle.randn(parameter.shape))
    return model


def backward(model, seed=0):
    paddle.seed(seed)
    outputs = model(paddle.randn([2, 3, 21, 18]))
    sum((output * output).mean() for output in outputs).backward()
    return outputs


def joined(tensors):
    return np.concatenate([each.numpy().ravel() for each in tensors if each is not None])


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_and_gradients_equal_stock(name, fast_path):
    stock = build(name)
    if name in ("U2-NETP", "PaddleSeg's UNet"):
        stock.eval()  # Statistics of their deepest maps' few pixels would amplify rounding.
    fast = copy.deepcopy(stock)
    kernels.accelerate(fast)
    assert list(fast.state_dict()) == list(stock.state_dict())
    np.testing.assert_allclose(joined(backward(fast)), joined(backward(stock)), atol=1e-4)
    assert (paddle.nn.Conv2D if name == "PaddleSeg's UNet" else ConvUnit) in fast_path.computed
    assert ConvUnit not in fast_path.declined
    found, expected = (joined(p.grad for p in model.parameters()) for model in (fast, stock))
    assert np.linalg.norm(found - expected) < 2e-3 * np.linalg.norm(expected)


def training_digest(threads=2):
    kernels.set_threads(threads)
    digest = hashlib.sha256()
    for name in "SD-UNet", "frozen, decoder":
        model = build(name)
        optimizer = paddle.optimizer.Adam(parameters=model.parameters())
        kernels.accelerate(model)
        kernels.accelerate_optimizer(optimizer)
        for step in range(2):
            backward(model, step)
            optimizer.step()
            optimizer.clear_grad()
        digest.update(joined(model.state_dict().values()))
    return digest.hexdigest()


@pytest.fixture(scope="module")
def other_process():
    """The threads that it started and its digest. It loads the kernels from Numba's cache."""
    training_digest()  # Fills that cache.
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    return subprocess.check_output([sys.executable, __file__], env=environment, text=True).split()


def test_two_threads_means_one_more_thread(other_process):
    training_digest()
    assert other_process[-2] == "1"


def test_training_repeats_bit_for_bit_also_from_cached_kernels(other_process):
    assert training_digest() == other_process[-1]


def test_a_forked_worker_runs_after_the_kernels():
    training_digest()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(np.dot, (np.ones(9), np.ones(9))).get(30) == 9


@pytest.mark.proves_its_own_path
def test_adam_equals_stock_and_resumes(monkeypatch):
    updates = mock.Mock(wraps=adam._update)
    monkeypatch.setattr(adam, "_update", updates)

    def train(fast, resume_at=None):
        generator = np.random.default_rng(0)
        paddle.seed(0)
        first, second = paddle.nn.Linear(128, 160), paddle.nn.Linear(160, 128)
        groups = [
            {"params": first.parameters(), "learning_rate": 0.1, "weight_decay": 0.01},
            {"params": second.parameters()},
        ]
        optimizer = None
        for step in range(4):
            if step in (0, resume_at):
                state = optimizer.state_dict() if optimizer else None
                optimizer = paddle.optimizer.Adam(0.01, parameters=list(map(dict, groups)))
                if fast:
                    kernels.accelerate_optimizer(optimizer)
                if state:
                    optimizer.set_state_dict(state)
            x = paddle.to_tensor(generator.standard_normal((64, 128), np.float32))
            (second(first(x)) ** 2).sum().backward()
            with paddle.utils.unique_name.guard():  # The state is keyed by generated names.
                optimizer.step()
            optimizer.clear_grad()
        return joined([first.weight, second.weight])

    np.testing.assert_allclose(train(True), train(False), atol=1e-5)
    assert np.array_equal(train(True), train(True, resume_at=2))
    assert updates.called


def test_caches_stay_bounded_over_many_image_sizes():
    model = paddle.nn.Conv2D(16, 16, 1)
    kernels.accelerate(model)
    for cache in direct._prepare, winograd.plan, winograd.tile_corners, resampling._interpolation:
        assert cache.cache_info().maxsize is not None
    limit = direct._prepare.cache_info().maxsize
    with paddle.no_grad():
        first = model(paddle.ones([1, 16, 1, 1])).numpy()
        for width in range(2, limit + 10):
            model(paddle.ones([1, 16, 1, width]))
        assert np.array_equal(model(paddle.ones([1, 16, 1, 1])).numpy(), first)
    assert direct._prepare.cache_info().currsize == limit


@pytest.mark.parametrize("differentiate", [False, True])
def test_activations_are_freed_without_the_garbage_collector(monkeypatch, differentiate):
    model = build("SD-UNet")
    kernels.accelerate(model)
    backward(model)  # Grows the scratch memory, which stays.
    allocate, maps = runtime.empty, []

    def tracked(*shape):
        array = allocate(*shape)
        maps.extend([weakref.ref(array)] * (shape[:3] == (2, 21, 18)))
        return array

    monkeypatch.setattr(runtime, "empty", tracked)
    gc.disable()
    try:
        outputs = backward(model) if differentiate else model(paddle.ones([2, 3, 21, 18]))
        del outputs
        assert maps and not any(reference() is not None for reference in maps)
    finally:
        gc.enable()


@pytest.mark.proves_its_own_path
def test_a_paddle_without_onednn_keeps_its_stock_kernels(monkeypatch, tmp_path, fast_path):
    monkeypatch.setattr(onednn, "LIBRARY", tmp_path / "missing.so")
    monkeypatch.setattr(onednn, "library", onednn.library.__wrapped__)
    stock, model = build("SD-UNet"), build("SD-UNet")
    kernels.accelerate(model)
    assert not kernels.available() and "stock" in kernels.describe()
    assert np.array_equal(joined(backward(model)), joined(backward(stock)))
    assert not fast_path.computed


if __name__ == "__main__":
    training_digest(threads=1)
    before = set(Path("/proc/self/task").iterdir())
    result = training_digest()
    print(len(set(Path("/proc/self/task").iterdir()) - before), result)
