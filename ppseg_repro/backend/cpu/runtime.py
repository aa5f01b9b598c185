"""Threads and memory for the kernels."""

import ctypes
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numba
import numpy as np

from ppseg_repro.backend.cpu.simd import LANES

BFLOAT16 = np.uint16
"""NumPy has no bfloat16, and only oneDNN looks at these values."""

_local = threading.local()


def set_threads(count: int) -> None:
    """How many parts the kernels divide this thread's work into."""
    _local.threads = count
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


@cache
def join_openmp(path: Path) -> ctypes.CDLL | None:
    """Starts Numba on this OpenMP library. Two pools of spinning threads starve each other."""
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL) if path.exists() else None
    priority = numba.config.THREADING_LAYER_PRIORITY
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    numba.get_num_threads()
    numba.config.THREADING_LAYER_PRIORITY = priority
    return library


def threads() -> int:
    """What `set_threads` set."""
    return getattr(_local, "threads", 1)


def round_up(count: int, multiple: int = LANES) -> int:
    """The next multiple, by default of a vector's length."""
    return -(-count // multiple) * multiple


def pointer(array: np.ndarray) -> int:
    """The address of a contiguous array, sooner than `array.ctypes` gives it."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))


def empty(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    memory: np.ndarray = np.empty(math.prod(shape) + 2 * LANES, dtype)
    return np.ndarray(shape, dtype, memory, -pointer(memory) % (4 * LANES))


@contextmanager
def products_in(dtype: type) -> Iterator[None]:
    """Transformer blocks that start here multiply in this precision, and so do their gradients."""
    previous, _local.product_type = product_type(), dtype
    try:
        yield
    finally:
        _local.product_type = previous


def product_type() -> type:
    """float32, or `BFLOAT16`."""
    return getattr(_local, "product_type", np.float32)


def scratch(floats: int) -> np.ndarray:
    """Working memory, valid until this thread's next call. It grows to the largest request."""
    if getattr(_local, "floats", 0) < floats:
        _local.memory, _local.floats = empty(floats), floats
        _local.memory.fill(0)
    return _local.memory[:floats]


def aligned(array: np.ndarray) -> np.ndarray:
    """The array, or a copy, as float32 that starts on a cache line."""
    is_aligned = array.flags.c_contiguous and pointer(array) % (4 * LANES) == 0
    return array if is_aligned and array.dtype == np.float32 else copy(array)


def copy(array: np.ndarray) -> np.ndarray:
    """An aligned float32 copy."""
    result = empty(*array.shape)
    result[...] = array
    return result


def as_lines(storage: np.ndarray) -> np.ndarray:
    """N x H x W x C as it is; a volume's slices are laid one below the other."""
    return storage.reshape(len(storage), -1, *storage.shape[-2:])
