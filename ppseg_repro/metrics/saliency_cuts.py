"""CODToolbox's F- and E-measures of one map, at 256 thresholds and at its adaptive one."""

from functools import partial

import numpy as np

from ppseg_repro.metrics import ranking
from ppseg_repro.metrics.base import Array
from ppseg_repro.metrics.ranking import at_least, ratio

BETA_SQUARED = 0.3

# MATLAB's 1:-1/255:0 counts inwards from both ends. Its last digits decide every tie with a level.
_STEPS = np.arange(128) * (1 / 255)
_THRESHOLDS = np.concatenate([_STEPS, (1 - _STEPS)[::-1]])
_EPSILON = np.finfo(float).eps


f_measure = partial(ranking.f_measure, beta_squared=BETA_SQUARED)


def cut_scores(histograms: Array, low: int, span: int) -> dict[str, Array]:
    """From the background's and the object's 256 levels, of which `low` is 0 and `low + span` 1."""
    values = (np.arange(256) / 255 - low / 255) * (1 / ((low + span) / 255 - low / 255))
    values = values.clip(0, 1)
    values[low + span :] = 1
    adaptive = min(2 * histograms.sum(axis=0) @ values / histograms.sum(), 1)
    thresholds = np.append(_THRESHOLDS, adaptive)
    kept = np.pad(at_least(histograms), ((0, 0), (0, 1)))
    false, true = kept[:, np.searchsorted(values, thresholds, side="left")]
    f = f_measure(ratio(true, true + false), ratio(true, kept[1, 0]))
    e = _e_measure(kept[:, np.searchsorted(values, thresholds, side="right")], kept[:, 0])
    return {
        "max_image_mean_f": f[:-1].astype(np.float32),
        "mean_f": f[:-1].mean(),
        "adaptive_f": f[-1],
        "max_e": e[:-1].astype(np.float32),
        "mean_e": e[:-1].mean(),
        "adaptive_e": e[-1],
    }


def _e_measure(marked: Array, areas: Array) -> Array:
    """Fan et al. 2018. A cut has four kinds of pixel, each with one alignment of cut and truth."""
    pixels, predicted = areas.sum(), marked.sum(axis=0)
    if not areas.all():
        return (predicted if areas[1] else pixels - predicted) / max(pixels - 1, 1)
    total = np.zeros(len(predicted))
    for truth in (0, 1):
        for cut, count in ((1, marked[truth]), (0, areas[truth] - marked[truth])):
            a, b = cut - predicted / pixels, truth - areas[1] / pixels
            total += count * (2 * a * b / (a**2 + b**2 + _EPSILON) + 1) ** 2 / 4
    return total / (pixels - 1)
