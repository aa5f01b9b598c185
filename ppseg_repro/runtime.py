"""What the machine offers to compiled code: cores, and a place to cache it."""

import os
from collections.abc import Callable
from typing import Any


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cached_jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, cached beside the source, or else in the user's cache folder, or else not.

    The cache is keyed by source file: it misses a change to a function called from another.
    """
    import numba  # Slow to import, and counting cores does not need it.

    def compile_lazily(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither place is writable.
            return numba.njit(**options)(function)

    return compile_lazily
