"""Adam's update of a large parameter in one vectorised pass, on Paddle's own optimiser state."""

import math
from typing import Any

import numpy as np
import paddle
from numba import prange
from paddle.optimizer import Adam

from ppseg_repro.backend.cpu.simd import LANES, address, fma, kernel, load, square_root, store
from ppseg_repro.backend.cpu.tensors import array_of

_SMALLEST = 1 << 14
_STATE = "moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"


@kernel
def _update(
    weight: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    beta1: float,
    beta2: float,
    rate: float,
    epsilon: float,
) -> None:
    for step in prange(len(weight) // LANES):
        at = step * LANES
        g = load(address(gradient) + at)
        m = fma(beta1, load(address(mean) + at), (1 - beta1) * g)
        v = fma(beta2, load(address(square) + at), (1 - beta2) * g * g)
        store(address(mean) + at, m)
        store(address(square) + at, v)
        change = rate * m / (square_root(v) + epsilon)
        store(address(weight) + at, load(address(weight) + at) - change)


def update(optimizer: Adam, block: Any, entry: Any) -> None:
    """Stands in for `Adam._append_optimize_op`, which follows clipping and weight decay."""
    weight, gradient = entry["params"] if isinstance(entry, dict) else entry
    size = math.prod(weight.shape)
    plain = weight.dtype == paddle.float32 and gradient.is_dense()
    if size < _SMALLEST or size % LANES or not plain or getattr(optimizer, "_amsgrad", False):
        Adam._append_optimize_op(optimizer, block, entry)
        return
    if isinstance(entry, dict):
        optimizer._update_param_group(entry)
    beta1, beta2 = (float(np.float32(beta)) for beta in (optimizer._beta1, optimizer._beta2))
    state = [optimizer._get_accumulator(name, weight) for name in _STATE]
    *arrays, power1, power2 = (array_of(each).ravel() for each in (weight, gradient, *state))
    correction = math.sqrt(1 - power2[0])
    rate = float(optimizer._create_param_lr((weight, gradient))) * correction / (1 - power1[0])
    _update(*arrays, beta1, beta2, float(rate), float(optimizer._epsilon) * correction)
    power1 *= beta1
    power2 *= beta2
