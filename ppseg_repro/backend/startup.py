"""Imports Paddle and PaddleSeg for a command, without the work that no command needs."""

import gc
import importlib
import sys
from types import ModuleType
from typing import Any


def import_paddleseg() -> None:
    """Call this before anything else imports PaddleSeg."""
    if "paddleseg" in sys.modules or "sklearn" in sys.modules:
        return
    gc.disable()  # The collector would walk the new modules again and again, and once more at exit.
    # For one function PaddleSeg imports scikit-learn, with pandas: half of its start-up.
    stand_ins = {name: _ImportedOnUse(name) for name in ("sklearn", "sklearn.metrics")}
    vars(stand_ins["sklearn"])["metrics"] = stand_ins["sklearn.metrics"]
    sys.modules.update(stand_ins)
    try:
        import paddleseg  # noqa: F401

        importlib.import_module("ppseg_repro.backend.device")
    finally:
        for name in stand_ins:
            del sys.modules[name]
        gc.freeze()
        gc.enable()


class _ImportedOnUse(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)
