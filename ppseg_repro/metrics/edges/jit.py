"""How the evaluator's kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Kernels release the GIL, so that images are scored on plain threads. They never allocate, which
# lets them drop Numba's reference counting: it would cost more than most searches do.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and cache beside the source or else in the user's cache folder.

    The cache is keyed by source file, so a kernel calls only functions of its own module.
    """
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither place is writable.
        return numba.njit(**_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel, inlined into it and not callable from Python."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
