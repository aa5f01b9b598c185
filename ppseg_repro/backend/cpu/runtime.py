"""Threads and memory for the kernels."""

import ctypes
import math
import threading
from pathlib import Path

import numba
import numpy as np

from ppseg_repro.backend.cpu.simd import LANES

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_threads = 1
_local = threading.local()


def set_threads(count: int) -> None:
    global _threads
    _threads = count
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


def join_openmp(library: Path) -> None:
    """Makes Numba use this OpenMP library. Two pools of spinning threads starve each other."""
    if library.exists():
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]


def threads() -> int:
    return _threads


def keep_freed_memory() -> None:
    """Stops glibc from unmapping large blocks, which each step would then fault in again."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def pointer(array: np.ndarray) -> int:
    """The address of a contiguous array, sooner than `array.ctypes` gives it."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))


def empty(*shape: int) -> np.ndarray:
    """An uninitialised float32 array that starts on a cache line."""
    memory = np.empty(math.prod(shape) + LANES, np.float32)
    return np.ndarray(shape, np.float32, memory, -pointer(memory) % (4 * LANES))


def scratch(floats: int) -> np.ndarray:
    """Working memory, valid until this thread's next call. It grows to the largest request."""
    if getattr(_local, "floats", 0) < floats:
        _local.memory, _local.floats = empty(floats), floats
        _local.memory.fill(0)
    return _local.memory[:floats]


def aligned(array: np.ndarray) -> np.ndarray:
    is_aligned = array.flags.c_contiguous and pointer(array) % (4 * LANES) == 0
    return array if is_aligned and array.dtype == np.float32 else copy(array)


def copy(array: np.ndarray) -> np.ndarray:
    result = empty(*array.shape)
    result[...] = array
    return result
