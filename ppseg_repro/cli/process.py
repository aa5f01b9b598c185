"""Tunes the whole process for a command. The library itself leaves its host alone."""

import ctypes
import gc
import importlib
import os
import sys
import warnings
from types import ModuleType
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_IDLE_WARNINGS = (
    "No ccache found",  # Nothing here compiles C++.
    r"\s*Non compatible API",  # For PyTorch users, whenever Paddle's own `max` is called.
    "Value do not have 'place' interface",  # From Paddle's own operators, in an export.
    "When training, we now always track global mean",
    "invalid escape sequence",  # In PaddleSeg's docstrings, where pip has not compiled them.
)
_SELDOM_USED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("sklearn", "sklearn.metrics", "requests", "httpx"), ()),
    "paddle.utils.cpp_extension": (),
    "paddle.utils.cpp_extension.extension_utils": (),
    "scipy.ndimage": ("distance_transform_edt", "shift"),
    "scipy.optimize": ("linear_sum_assignment",),
}
"""What Paddle and PaddleSeg spend much of their start on, and the functions taken by name."""


def prepare_for_paddle() -> None:
    """Call this before anything imports PaddleSeg."""
    for message in _IDLE_WARNINGS:
        warnings.filterwarnings("ignore", message)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    _keep_freed_memory()
    if "paddleseg" not in sys.modules:
        _import_paddleseg_quickly()
    import cv2

    cv2.setNumThreads(1)  # Its pool would compete with the model's, and does not survive a fork.


def _keep_freed_memory() -> None:
    """Stop glibc from unmapping large blocks, which each step would then fault in again."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)  # Other threads' arenas would give theirs back.


def _import_paddleseg_quickly() -> None:
    gc.disable()  # The collector would walk the new modules again and again, and once more at exit.
    stand_ins = {name: _ImportedOnUse(name) for name in _SELDOM_USED if name not in sys.modules}
    for name, stand_in in stand_ins.items():
        parent, _, child = name.rpartition(".")
        if parent in stand_ins:
            vars(stand_ins[parent])[child] = stand_in
    sys.modules.update(stand_ins)
    try:
        importlib.import_module("paddleseg")
        importlib.import_module("ppseg_repro.backend.device")
    finally:
        _withdraw_stand_ins()
        gc.freeze()
        gc.enable()


def _withdraw_stand_ins() -> None:
    for name in _SELDOM_USED:
        if isinstance(sys.modules.get(name), _ImportedOnUse):
            del sys.modules[name]


class _ImportedOnUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in _SELDOM_USED[self.__name__]:
            return lambda *given, **named: self._real(name)(*given, **named)
        return self._real(name)

    def _real(self, name: str) -> Any:
        _withdraw_stand_ins()
        return getattr(importlib.import_module(self.__name__), name)
