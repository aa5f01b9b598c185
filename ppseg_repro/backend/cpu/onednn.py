"""Any convolution or transposed convolution, through the oneDNN library in Paddle's wheel."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle

from ppseg_repro.backend.cpu import activation, runtime

LIBRARY = Path(paddle.__file__).parent / "libs" / "libdnnl.so.3"

# Constants of the C API, version 3.
_CPU = _IN_ORDER = _ANY_LAYOUT = _DIRECT = 1
_FLOAT32, _TRAINING, _ARGUMENT_LAYOUT = 3, 64, 255
_SOURCE, _RESULT, _FILTERS, _GRADIENT_OF = 1, 17, 33, 128
_ARGUMENTS = {
    "forward": (_SOURCE, _FILTERS, _RESULT),
    "backward_data": (_GRADIENT_OF + _SOURCE, _FILTERS, _GRADIENT_OF + _RESULT),
    "backward_weights": (_SOURCE, _GRADIENT_OF + _FILTERS, _GRADIENT_OF + _RESULT),
}
Shape = tuple[int, ...]


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


@cache
def library() -> ctypes.CDLL | None:
    """The oneDNN that Paddle's wheel brings, if it does."""
    try:
        loaded = ctypes.CDLL(str(LIBRARY))
    except OSError:
        return None
    loaded.dnnl_version.restype = ctypes.POINTER(c_int)
    loaded.dnnl_primitive_desc_query_md.restype = c_void_p
    loaded.dnnl_memory_desc_get_size.restype = c_size_t
    return loaded


def version() -> str:
    """oneDNN's version."""
    return ".".join(map(str, _function("version")()[:3]))


def _function(name: str) -> Any:
    return getattr(library(), f"dnnl_{name}")


def _call(name: str, *arguments: Any) -> None:
    if status := _function(name)(*arguments):
        raise RuntimeError(f"dnnl_{name} failed with status {status}. Try --stock_kernels.")


class _Handle(c_void_p):
    """An object of the library's, which is destroyed with its handle."""


def _create(kind: str, constructor: str, *arguments: Any) -> _Handle:
    handle = _Handle()
    _call(constructor, byref(handle), *arguments)
    weakref.finalize(handle, _function(f"{kind}_destroy"), c_void_p(handle.value)).atexit = False
    return handle


@cache
def _engine() -> _Handle:
    return _create("engine", "engine_create", _CPU, c_size_t(0))


@cache
def _stream() -> _Handle:
    return _create("stream", "stream_create", _engine(), _IN_ORDER)


def _dims(values: Sequence[int]) -> Any:
    return (c_int64 * 12)(*values)


def _layout(shape: Shape, axes: Shape | None) -> _Handle:
    """A dense array of `shape` whose `axes` are oneDNN's dimensions; None leaves it the choice."""
    if axes is None:
        arguments = 4, _dims(shape), _FLOAT32, _ANY_LAYOUT
        return _create("memory_desc", "memory_desc_create_with_tag", *arguments)
    strides = _dims([int(np.prod(shape[axis + 1 :])) for axis in axes])
    arguments = 4, _dims([shape[axis] for axis in axes]), _FLOAT32, strides
    return _create("memory_desc", "memory_desc_create_with_strides", *arguments)


class _Primitive:
    def __init__(self, description: _Handle, roles: Sequence[int]) -> None:
        self._description = description
        self._handle = _create("primitive", "primitive_create", description)
        query = _function("primitive_desc_query_md")
        self.layouts = [c_void_p(query(description, _ARGUMENT_LAYOUT, role)) for role in roles]
        self._memories = [
            _create("memory", "memory_create", layout, _engine(), None) for layout in self.layouts
        ]
        self._arguments = (_Argument * len(roles))(*map(_Argument, roles, self._memories))

    def __call__(self, *arrays: np.ndarray) -> None:
        for memory, array in zip(self._memories, arrays, strict=True):
            _call("memory_set_data_handle", memory, c_void_p(runtime.pointer(array)))
        _call("primitive_execute", self._handle, _stream(), len(arrays), self._arguments)


class Geometry(NamedTuple):
    """(vertical, horizontal) pairs. `extra` is a transposed convolution's output padding."""

    stride: Shape
    dilation: Shape
    padding: Shape
    extra: Shape = (0, 0)


@lru_cache(maxsize=256)
def _prepare(
    direction: str, geometry: Geometry, shapes: tuple[Shape, ...], _threads: int
) -> tuple[_Primitive, _Primitive, int]:
    """The convolution, the reordering of its filters, and the floats that those then take."""
    source, result = (_layout(shape, (0, 3, 1, 2)) for shape in shapes[::2])
    filters, padding = _layout(shapes[1], None), _dims(geometry.padding)
    gaps = _dims([each - 1 for each in geometry.dilation])
    window = result, _dims(geometry.stride), gaps, padding, padding

    def describe(name: str, *arguments: Any) -> _Handle:
        constructor = f"convolution_{name}_primitive_desc_create"
        return _create("primitive_desc", constructor, _engine(), *arguments, None)

    description = describe("forward", _TRAINING, _DIRECT, source, filters, None, *window)
    if direction != "forward":
        no_bias = [None] * (direction == "backward_weights")
        description = describe(direction, _DIRECT, source, filters, *no_bias, *window, description)
    convolution = _Primitive(description, _ARGUMENTS[direction])
    plain, packed = _layout(shapes[1], (0, 1, 2, 3)), convolution.layouts[1]
    given, wanted = (packed, plain) if direction == "backward_weights" else (plain, packed)
    ends = given, _engine(), wanted, _engine()
    reorder = _create("primitive_desc", "reorder_primitive_desc_create", *ends, None)
    floats = _function("memory_desc_get_size")(packed) // 4
    return convolution, _Primitive(reorder, (_SOURCE, _RESULT)), floats


def _run(
    direction: str, geometry: Geometry, source: np.ndarray, filters: np.ndarray, result: np.ndarray
) -> None:
    """Computes the result, the source or the filters from the other two."""
    shapes = source.shape, filters.shape, result.shape
    convolution, reorder, floats = _prepare(direction, geometry, shapes, runtime.threads())
    packed = runtime.scratch(floats)
    if direction != "backward_weights":
        reorder(filters, packed)
    convolution(source, packed, result)
    if direction == "backward_weights":
        reorder(packed, filters)


class Direct(NamedTuple):
    """Has the methods of `Winograd`, for one source.

    A transposed convolution, with C x K filters, is a convolution's gradient for its input.
    """

    geometry: Geometry
    transposed: bool

    def output_size(self, size: Sequence[int], window: Sequence[int]) -> list[int]:
        sides = []
        for side, taps, stride, dilation, padding, extra in zip(
            size, window, *self.geometry, strict=True
        ):
            overhang = dilation * (taps - 1) + 1 - 2 * padding
            grown, shrunk = (side - 1) * stride + overhang + extra, (side - overhang) // stride + 1
            sides.append(grown if self.transposed else shrunk)
        return sides

    def forward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, affine: np.ndarray, floor: float
    ) -> np.ndarray:
        (x,) = sources
        size = self.output_size(x.shape[1:3], filters.shape[2:])
        y = runtime.empty(len(x), *size, filters.shape[self.transposed])
        if self.transposed:
            _run("backward_data", self.geometry, y, filters, x)
        else:
            _run("forward", self.geometry, x, filters, y)
        activation.activate(y, affine, activation.KEEP_ALL, floor, y)
        return y

    def backward(
        self, sources: Sequence[np.ndarray], filters: np.ndarray, dy: np.ndarray, to_sources: bool
    ) -> tuple[list[np.ndarray], np.ndarray]:
        (x,) = sources
        dx, dfilters = runtime.empty(*x.shape), runtime.empty(*filters.shape)
        source, result = (dy, x) if self.transposed else (x, dy)
        _run("backward_weights", self.geometry, source, dfilters, result)
        if to_sources and self.transposed:
            _run("forward", self.geometry, dy, filters, dx)
        elif to_sources:
            _run("backward_data", self.geometry, dx, filters, dy)
        return [dx] if to_sources else [], dfilters
