"""Scorers by the name that configs and results give them."""

import importlib
from typing import Any

from ppseg_repro.errors import UserError

SCORERS = {
    "EdgeScorer": "ppseg_repro.metrics.edges",
    "MaskScorer": "ppseg_repro.metrics.masks",
    "SaliencyScorer": "ppseg_repro.metrics.saliency",
}
"""Each scorer's module, imported only when it is asked for."""


def scorer_class(name: str) -> Any:
    """The class, which follows `base.Scorer`."""
    if name not in SCORERS:
        raise UserError(f"There is no metric {name!r}. Choose from {', '.join(SCORERS)}.")
    return getattr(importlib.import_module(SCORERS[name]), name)
