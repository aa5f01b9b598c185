"""Switches a model and its optimiser to the fast CPU kernels. See docs/cpu-kernels.md."""

from types import MethodType

import paddle
from paddle import nn

from ppseg_repro.backend.cpu import adam, layers, onednn, runtime
from ppseg_repro.backend.cpu.simd import AVX512


def available() -> bool:
    """Whether this Paddle ships oneDNN. Without it, nothing here changes a model."""
    return onednn.library() is not None


def describe() -> str:
    if not available():
        return "Paddle's stock kernels (this Paddle has no oneDNN)"
    return f"Winograd kernels{' for AVX-512' * AVX512} and oneDNN {onednn.version()}"


def set_threads(count: int) -> None:
    """Paddle, oneDNN and Numba share one pool of OpenMP threads."""
    paddle.base.core.set_num_threads(count)
    runtime.join_openmp(onednn.LIBRARY.with_name("libiomp5.so"))
    runtime.set_threads(count)


def accelerate(model: nn.Layer) -> None:
    """Replace the `forward` of each layer that has a fast one. Classes and state are unchanged."""
    if not available():
        return
    set_threads(runtime.threads())
    runtime.keep_freed_memory()
    for layer in model.sublayers(include_self=True):
        if type(layer) in layers.FORWARDS:
            layer.forward = MethodType(layers.forward, layer)


def accelerate_optimizer(optimizer: paddle.optimizer.Optimizer) -> None:
    """Speed up Adam. Its state stays Paddle's, and other optimisers stay as they are."""
    if available() and type(optimizer) is paddle.optimizer.Adam:
        optimizer._append_optimize_op = MethodType(adam.update, optimizer)
