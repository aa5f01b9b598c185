"""oneDNN's matrix product, softmax, GELU and layer norm, on float32 or bfloat16 arrays."""

from collections.abc import Callable
from ctypes import c_float
from functools import cached_property, lru_cache

import cv2
import numpy as np

from ppseg_repro.backend.cpu import onednn, runtime
from ppseg_repro.backend.cpu.onednn import (
    GRADIENT_OF,
    RESULT,
    SOURCE,
    TRAINING,
    WEIGHTS,
    Layout,
    Primitive,
    describe,
    layout_of,
)

# Constants of the C API, version 3.
_BIAS, _MEAN, _VARIANCE, _SCALE, _SHIFT, _SCALE_GRADIENT, _SHIFT_GRADIENT = (
    41,
    49,
    50,
    51,
    52,
    255,
    256,
)
_LINEAR, _GELU, _SOFTMAX = 0x26, 0x31, 0x30000
_BACKWARD, _SCALE_AND_SHIFT = 128, 6
_GRADIENTS = GRADIENT_OF + SOURCE, GRADIENT_OF + RESULT


@lru_cache(maxsize=512)
def _prepared(make: Callable[..., Primitive], _threads: int, *arguments: object) -> Primitive:
    return make(*arguments)


def _run(make: Callable[..., Primitive], *arrays: np.ndarray, settings: tuple = ()) -> None:
    _prepared(make, runtime.threads(), *settings, *map(layout_of, arrays))(*arrays)


def _copy(given: Layout, wanted: Layout) -> Primitive:
    return onednn.reordering(given.handle(), wanted.handle())


def converted(x: np.ndarray, dtype: type) -> np.ndarray:
    """`x` in this precision."""
    if x.dtype == dtype:
        return x
    result = runtime.empty(*x.shape, dtype=dtype)
    _run(_copy, np.ascontiguousarray(x), result)
    return result


def _product(add: bool, factor: float, a: Layout, b: Layout, c: Layout, *bias: Layout) -> Primitive:
    steps = onednn.create("post_ops", "post_ops_create")
    if factor != 1:
        onednn.call("post_ops_append_eltwise", steps, _LINEAR, c_float(factor), c_float(0))
    if add:
        onednn.call("post_ops_append_sum", steps, c_float(1), 0, 0)
    layouts = a.handle(), b.handle(), bias[0].handle() if bias else None, c.handle()
    roles = SOURCE, WEIGHTS, RESULT, *[_BIAS] * len(bias)
    return Primitive(describe("matmul", *layouts, steps=steps), roles)


def multiply(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, add: bool = False, factor: float = 1
) -> np.ndarray:
    """c (+)= factor a b, for matrices or stacks of them. `a` and `b` may be transposed views."""
    _run(_product, a, b, c, settings=(add, factor))
    return c


def product(a: np.ndarray, b: np.ndarray, dtype: type) -> np.ndarray:
    """a b, as a new array."""
    return multiply(a, b, runtime.empty(*a.shape[:-1], b.shape[-1], dtype=dtype))


@lru_cache(maxsize=512)
def _takes_any_matrix(primitive: Primitive, rows: int, columns: int) -> bool:
    """Without AVX-512, oneDNN asks for plain float32 rows, and takes a transpose just as fast."""
    plain = Layout((rows, columns), (4 * columns, 4))
    return onednn.same_layout(primitive.layouts[1], plain.handle())


class KeptMatrix:
    """A right-hand factor that is used again and again, kept as oneDNN likes it best."""

    def __init__(self, values: Callable[[], np.ndarray]) -> None:
        self._values = values
        self._packed: dict[bool, tuple[Primitive, np.ndarray]] = {}

    @cached_property
    def _plain(self) -> np.ndarray:
        return self._values()

    def multiply(
        self, a: np.ndarray, c: np.ndarray, add: bool, *bias: np.ndarray, transposed: bool = False
    ) -> np.ndarray:
        """c (+)= a times this or its transpose, plus the row `bias` if there is one."""
        free = Layout((a.shape[1], c.shape[1]), None, a.itemsize)
        layouts = layout_of(a), free, *map(layout_of, (c, *bias))
        primitive = _prepared(_product, runtime.threads(), add, 1, *layouts)
        if _takes_any_matrix(primitive, *free.shape):
            matrix = self._plain.T if transposed else self._plain
            _run(_product, a, matrix, c, *bias, settings=(add, 1))
        else:
            primitive(a, self._packed_for(primitive, a.dtype.type, transposed), c, *bias)
        return c

    def _packed_for(self, primitive: Primitive, dtype: type, transposed: bool) -> np.ndarray:
        wanted, kept = primitive.layouts[1], self._packed.get(transposed)
        if kept and onednn.same_layout(kept[0].layouts[1], wanted):
            return kept[1]
        values = converted(cv2.transpose(self._values()) if transposed else self._values(), dtype)
        packed = runtime.empty(onednn.bytes_of(wanted) // 4 + 1)
        onednn.reordering(layout_of(values).handle(), wanted)(values, packed)
        self._packed[transposed] = primitive, packed
        return packed


def _softmax(x: Layout, y: Layout) -> Primitive:
    arguments = TRAINING, _SOFTMAX, x.handle(), y.handle(), 1
    return Primitive(describe("softmax_forward", *arguments), (SOURCE, RESULT))


def softmax(x: np.ndarray, y: np.ndarray) -> None:
    """Along the last axis."""
    _run(_softmax, _rows(x), _rows(y))


def _softmax_gradient(dx: Layout, dy: Layout, y: Layout) -> Primitive:
    arguments = _SOFTMAX, dx.handle(), dy.handle(), y.handle(), 1, _softmax(dx, y).description
    return Primitive(describe("softmax_backward", *arguments), (*_GRADIENTS, RESULT))


def softmax_gradient(dx: np.ndarray, dy: np.ndarray, y: np.ndarray) -> None:
    """Writes `dx`."""
    _run(_softmax_gradient, _rows(dx), _rows(dy), _rows(y))


def _rows(x: np.ndarray) -> np.ndarray:
    return x.reshape(-1, x.shape[-1])


def _gelu(x: Layout, y: Layout) -> Primitive:
    arguments = TRAINING, _GELU, x.handle(), y.handle(), c_float(0), c_float(0)
    return Primitive(describe("eltwise_forward", *arguments), (SOURCE, RESULT))


def _gelu_gradient(dx: Layout, dy: Layout, x: Layout) -> Primitive:
    arguments = _GELU, dx.handle(), dy.handle(), x.handle(), c_float(0), c_float(0)
    description = describe("eltwise_backward", *arguments, _gelu(x, x).description)
    return Primitive(description, (*_GRADIENTS, SOURCE))


def gelu(x: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The exact GELU, and the function that turns its gradient into that of `x` in place."""
    y = runtime.empty(*x.shape, dtype=x.dtype.type)
    _run(_gelu, x, y)

    def backward(dy: np.ndarray) -> np.ndarray:
        _run(_gelu_gradient, dy, dy, x)
        return dy

    return y, backward


def _norm(epsilon: float, x: Layout, y: Layout, *_: Layout) -> Primitive:
    arguments = TRAINING, x.handle(), y.handle(), None, c_float(epsilon), _SCALE_AND_SHIFT
    roles = SOURCE, RESULT, _MEAN, _VARIANCE, _SCALE, _SHIFT
    return Primitive(describe("layer_normalization_forward", *arguments), roles)


def _norm_gradient(epsilon: float, dx: Layout, dy: Layout, x: Layout, *_: Layout) -> Primitive:
    arguments = _BACKWARD, dx.handle(), dy.handle(), x.handle(), None, c_float(epsilon)
    forward = _norm(epsilon, x, dy).description
    description = describe("layer_normalization_backward", *arguments, _SCALE_AND_SHIFT, forward)
    roles = *_GRADIENTS, SOURCE, _MEAN, _VARIANCE, _SCALE, _SHIFT, _SCALE_GRADIENT, _SHIFT_GRADIENT
    return Primitive(description, roles)


def layer_norm(
    x: np.ndarray, scale: np.ndarray, shift: np.ndarray, epsilon: float, dtype: type
) -> tuple[np.ndarray, Callable[[np.ndarray], list[np.ndarray]]]:
    """Of each row of float32 `x`; and the function that gives the three inputs' gradients."""
    y, moments = runtime.empty(*x.shape, dtype=dtype), runtime.empty(2, len(x))
    _run(_norm, x, y, *moments, scale, shift, settings=(epsilon,))

    def backward(dy: np.ndarray) -> list[np.ndarray]:
        dx, daffine = runtime.empty(*x.shape), runtime.empty(2, len(scale))
        _run(_norm_gradient, dx, dy, x, *moments, scale, shift, *daffine, settings=(epsilon,))
        return [dx, *daffine]

    return y, backward
