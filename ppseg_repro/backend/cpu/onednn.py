"""The oneDNN library in Paddle's wheel, through its C API."""

import ctypes
import threading
import weakref
from collections.abc import Sequence
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle

from ppseg_repro.backend.cpu import runtime

LIBRARY = Path(paddle.__file__).parent / "libs" / "libdnnl.so.3"

# Constants of the C API, version 3.
_CPU = _IN_ORDER = _ANY_LAYOUT = _CALLERS_SCRATCHPAD = 1
_ARGUMENT_LAYOUT, _SCRATCHPAD = 255, 80
_DATA_TYPES = {2: 2, 4: 3}  # bfloat16 and float32, by their bytes.
TRAINING = 64
SOURCE, RESULT, WEIGHTS, GRADIENT_OF = 1, 17, 33, 128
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


@cache
def _function(name: str) -> Any:
    return getattr(library(), f"dnnl_{name}")


def call(name: str, *arguments: Any) -> None:
    """Call `dnnl_<name>`."""
    if status := _function(name)(*arguments):
        raise RuntimeError(f"dnnl_{name} failed with status {status}. Try --stock_kernels.")


class Handle(c_void_p):
    """An object of the library's, which is destroyed with its handle."""


def create(kind: str, constructor: str, *arguments: Any) -> Handle:
    """A new object of this kind."""
    handle = Handle()
    call(constructor, byref(handle), *arguments)
    weakref.finalize(handle, _function(f"{kind}_destroy"), c_void_p(handle.value)).atexit = False
    return handle


class _Shared(threading.local):
    """What all of a thread's primitives share."""

    @cached_property
    def stream(self) -> Handle:
        return create("stream", "stream_create", engine(), _IN_ORDER)


_thread = _Shared()
_FIRST_USE = threading.Lock()


@cache
def _engine() -> Handle:
    return create("engine", "engine_create", _CPU, c_size_t(0))


def engine() -> Handle:
    """The CPU. Of threads that ask at once, all get the same."""
    with _FIRST_USE:
        return _engine()


def dims(values: Sequence[int]) -> Any:
    """Sizes, as the C API takes them."""
    return (c_int64 * 12)(*values)


class Layout(NamedTuple):
    """An array without its values. With no strides, oneDNN chooses how it lies in memory."""

    shape: Shape
    strides: Shape | None
    """In bytes."""
    itemsize: int = 4

    def handle(self) -> Handle:
        """oneDNN's description of it."""
        start = len(self.shape), dims(self.shape), _DATA_TYPES[self.itemsize]
        if self.strides is None:
            return create("memory_desc", "memory_desc_create_with_tag", *start, _ANY_LAYOUT)
        strides = dims([each // self.itemsize for each in self.strides])
        return create("memory_desc", "memory_desc_create_with_strides", *start, strides)


def layout_of(array: np.ndarray) -> Layout:
    """Of float32, or of bfloat16 held as uint16."""
    return Layout(array.shape, array.strides, array.itemsize)


def bytes_of(layout: c_void_p) -> int:
    """The memory that an array of this layout takes."""
    return _function("memory_desc_get_size")(layout)


def same_layout(first: c_void_p, second: c_void_p) -> bool:
    """Whether an array that is made for one serves for the other."""
    return bool(_function("memory_desc_equal")(first, second))


def _attributes(steps: Handle | None = None) -> Handle:
    """With the library's own scratchpad, a primitive would be tied to the thread that made it."""
    attributes = create("primitive_attr", "primitive_attr_create")
    call("primitive_attr_set_scratchpad_mode", attributes, _CALLERS_SCRATCHPAD)
    if steps:
        call("primitive_attr_set_post_ops", attributes, steps)
    return attributes


def describe(kind: str, *arguments: Any, steps: Handle | None = None) -> Handle:
    """The description of a primitive, from the arguments of its `dnnl_<kind>` constructor.

    `steps` are what it then does to its result.
    """
    constructor = f"{kind}_primitive_desc_create"
    return create("primitive_desc", constructor, engine(), *arguments, _attributes(steps))


class _Arguments(threading.local):
    """Each thread names its arrays in objects of its own."""

    def __init__(self, roles: Sequence[int], layouts: Sequence[c_void_p]) -> None:
        self.memories = [
            create("memory", "memory_create", layout, engine(), None) for layout in layouts
        ]
        self.table = (_Argument * len(roles))(*map(_Argument, roles, self.memories))


class Primitive:
    """One computation on arrays of fixed layouts, which are given in the order of `roles`."""

    def __init__(self, description: Handle, roles: Sequence[int]) -> None:
        self.description = description
        self._handle = create("primitive", "primitive_create", description)
        query, roles = _function("primitive_desc_query_md"), (*roles, _SCRATCHPAD)
        self.layouts = [c_void_p(query(description, _ARGUMENT_LAYOUT, role)) for role in roles]
        self._scratch_floats = bytes_of(self.layouts[-1]) // 4 + 1
        self._arguments = _Arguments(roles, self.layouts)

    def __call__(self, *arrays: np.ndarray) -> None:
        arrays = *arrays, runtime.empty(self._scratch_floats)
        for memory, array in zip(self._arguments.memories, arrays, strict=True):
            call("memory_set_data_handle", memory, c_void_p(array.ctypes.data))
        call("primitive_execute", self._handle, _thread.stream, len(arrays), self._arguments.table)


def reordering(given: c_void_p, wanted: c_void_p) -> Primitive:
    """Copies an array into another layout or precision."""
    ends = given, engine(), wanted, engine()
    description = create("primitive_desc", "reorder_primitive_desc_create", *ends, _attributes())
    return Primitive(description, (SOURCE, RESULT))
