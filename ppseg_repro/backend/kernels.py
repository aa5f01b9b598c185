"""Switches a model and its optimiser to the fast CPU kernels. See docs/cpu-kernels.md."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import MethodType

import numba
import numpy as np
import paddle
from paddle import Tensor, nn

from ppseg_repro.backend.cpu import adam, layers, onednn, primitives, runtime
from ppseg_repro.backend.cpu.simd import AVX512, MULTIPLIES_BFLOAT16
from ppseg_repro.backend.cpu.tensors import array_of, tensor_of
from ppseg_repro.backend.internals import set_math_threads
from ppseg_repro.backend.muon import MuonWithAdamW

_OPENMP = onednn.LIBRARY.with_name("libiomp5.so")


def available() -> bool:
    """Whether this Paddle ships oneDNN. Without it, nothing here changes a model."""
    return onednn.library() is not None


def describe() -> str:
    """The kernels in use, for a log line."""
    if not available():
        return "Paddle's stock kernels (this Paddle has no oneDNN)"
    return f"Winograd kernels{' for AVX-512' * AVX512} and oneDNN {onednn.version()}"


def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 faster than float32."""
    return available() and MULTIPLIES_BFLOAT16


def bfloat16_products() -> AbstractContextManager[None]:
    """Transformer blocks that start here multiply in bfloat16, with sums in float32."""
    return runtime.products_in(runtime.BFLOAT16)


def set_threads(count: int) -> None:
    """For the calling thread. Paddle, oneDNN and Numba share one pool of OpenMP threads."""
    if available():
        runtime.join_openmp(_OPENMP)
        runtime.set_threads(count)
    set_math_threads(count)  # Last, as Numba's start resets the pool's size.


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """`set_threads` for a while."""
    library = runtime.join_openmp(_OPENMP) if available() else None
    before = library and (library.omp_get_max_threads(), numba.get_num_threads(), runtime.threads())
    set_threads(count)
    try:
        yield
    finally:
        if before:
            runtime.set_threads(before[2])
            numba.set_num_threads(before[1])
            set_math_threads(before[0])


def is_reentrant(model: nn.Layer) -> bool:
    """Whether threads may run it at once.

    Other people's layers may keep state in `forward`, and all threads share the choice of a card.
    """
    homes = {type(layer).__module__ for layer in model.sublayers(include_self=True)}
    is_ours = all(home.startswith(("ppseg_repro.", "paddle.nn.")) for home in homes)
    runtime.join_openmp(_OPENMP)
    return is_ours and not paddle.is_compiled_with_cuda() and numba.threading_layer() != "workqueue"


def accelerate(model: nn.Layer) -> None:
    """Replace the `forward` of each layer that has a fast one. Classes and state are unchanged."""
    if not available():
        return
    runtime.join_openmp(_OPENMP)
    for layer in model.sublayers(include_self=True):
        if type(layer) in layers.FORWARDS:
            layer.forward = MethodType(layers.forward, layer)


def accelerate_optimizer(optimizer: paddle.optimizer.Optimizer) -> None:
    """Speed up Adam and Muon. Their state stays Paddle's, and other optimisers stay as they are."""
    if not available():
        return
    if type(optimizer) is paddle.optimizer.Adam:
        optimizer._append_optimize_op = MethodType(adam.update, optimizer)
    elif isinstance(optimizer, MuonWithAdamW):
        optimizer.matmul = _matmul


def _matmul(x: Tensor, y: Tensor, transpose_y: bool = False) -> Tensor:
    """Paddle's own goes through MKL, which is several times slower on AMD's processors."""
    right = array_of(y).swapaxes(-1, -2) if transpose_y else array_of(y)
    return tensor_of(primitives.product(array_of(x), right, np.float32))
