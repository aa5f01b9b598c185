"""Scorers by the name that configs and results give them."""

import importlib
from typing import Any

from ppseg_repro.errors import UserError

SCORERS = {
    "EdgeScorer": "ppseg_repro.metrics.edges",
    "MaskScorer": "ppseg_repro.metrics.masks",
    "RegionScorer": "ppseg_repro.metrics.regions",
    "SaliencyScorer": "ppseg_repro.metrics.saliency",
    "VolumeScorer": "ppseg_repro.metrics.volumes",
}
"""Each bundled scorer's module, imported only when it is asked for."""
_REGISTERED: dict[str, type] = {}


def register_scorer[T: type](scorer: T) -> T:
    """A class decorator: lets a config's `metric.type` name a `Scorer` of your own."""
    if scorer.__name__ in SCORERS:
        raise UserError(f"There already is a metric named {scorer.__name__}.")
    _REGISTERED[scorer.__name__] = scorer
    return scorer


def scorer_class(name: str) -> Any:
    """The class, which follows `base.Scorer`."""
    if name in SCORERS:
        return getattr(importlib.import_module(SCORERS[name]), name)
    if name not in _REGISTERED:
        known = ", ".join([*SCORERS, *_REGISTERED])
        raise UserError(f"There is no metric {name!r}. Choose from {known}.")
    return _REGISTERED[name]
