"""How the evaluator's kernels are compiled."""

from typing import Any

import numba

from ppseg_repro.runtime import cached_jit

# Kernels release the GIL, so that images are scored on plain threads. They never allocate, which
# lets them drop Numba's reference counting: it would cost more than most searches do.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

kernel = cached_jit(**_OPTIONS)
step: Any = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
"""A part of a kernel in the same module, inlined into it and not callable from Python."""
