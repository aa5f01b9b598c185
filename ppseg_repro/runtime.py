"""What the machine offers: its processor, its cores, and a place to cache compiled code."""

import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


def processor_name() -> str:
    """On Linux with its family and widest vectors, as virtual machines give only a brand."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", text, flags=re.MULTILINE))
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    vectors = "AVX-512" if "avx512f" in text else "AVX2" if "avx2" in text else "no AVX2"
    return f"{fields['model name']} (family {fields.get('cpu family')}, {vectors})"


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
