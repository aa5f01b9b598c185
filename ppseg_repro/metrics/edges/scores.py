"""ODS, OIS, AP and R50 from counts, as the MATLAB benchmark defines them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.metrics.base import Curve
from ppseg_repro.metrics.edges.protocol import even_thresholds
from ppseg_repro.metrics.ranking import f_measure

_EPSILON = np.finfo(float).eps


class Point(NamedTuple):
    """A place on a precision-recall curve, in the column order of MATLAB's files."""

    threshold: float
    recall: float
    precision: float
    f: float


def curve_of(counts: NDArray[Any], thresholds: NDArray[Any] | None = None) -> Curve:
    """The curve of thresholds×4 counts, by default at evenly spaced thresholds."""
    recall, precision = _rates(counts)
    return Curve(
        even_thresholds(len(counts)) if thresholds is None else thresholds, precision, recall
    )


def best_point(curve: Curve) -> Point:
    """The highest F, among 100 linear steps from each threshold to the next."""
    rows = np.stack([curve.thresholds, curve.recall, curve.precision])
    if rows.shape[1] > 1:
        share = np.linspace(0, 1, 100)
        rows = (rows[:, 1:, None] * share + rows[:, :-1, None] * (1 - share)).reshape(3, -1)
    f = f_measure(rows[2], rows[1])
    # On a plateau, rounding must not decide: the lowest threshold does.
    best = np.argmax(f >= f.max() - 1e-12)
    return Point._make([*rows[:, best].tolist(), float(f[best])])


def best_of(counts: NDArray[Any]) -> NDArray[Any]:
    """From maps×thresholds×4 counts of one image: at each threshold, those of the highest F."""
    return counts[f_measure(*_rates(counts)).argmax(axis=0), np.arange(counts.shape[1])]


def image_terms(counts: NDArray[Any]) -> NDArray[Any]:
    """A row for each image of images×thresholds×4 counts: these, then those of its best F."""
    best = counts[np.arange(len(counts)), f_measure(*_rates(counts)).argmax(axis=1)]
    return np.hstack([counts.reshape(len(counts), -1), best])


def score_terms(pooled: NDArray[Any], thresholds: NDArray[Any] | None = None) -> dict[str, float]:
    """Every score, from the sum or the mean of `image_terms`."""
    rows = pooled.reshape(-1, 4)
    curve = curve_of(rows[:-1], thresholds)
    ods = best_point(curve)
    ois_recall, ois_precision = _rates(rows[-1])
    return {
        "ods": ods.f,
        "ois": float(f_measure(ois_precision, ois_recall)),
        "ap": _average_precision(curve),
        "r50": _recall_at_half_precision(curve),
        "ods_threshold": ods.threshold,
        "ods_recall": ods.recall,
        "ods_precision": ods.precision,
        "ois_recall": float(ois_recall),
        "ois_precision": float(ois_precision),
    }


def _rates(counts: NDArray[Any]) -> tuple[Any, Any]:
    """Recall and precision; either is zero where there is nothing to count."""
    rates = counts[..., 0::2] / np.maximum(counts[..., 1::2], _EPSILON)
    return rates[..., 0], rates[..., 1]


def _average_precision(curve: Curve) -> float:
    recall, first = np.unique(curve.recall, return_index=True)
    # 101 samples over 100, and none beyond the curve's ends: published figures are computed so.
    samples = np.interp(np.linspace(0, 1, 101), recall, curve.precision[first], left=0, right=0)
    return float(samples.sum() / 100) if len(recall) > 1 else 0.0


def _recall_at_half_precision(curve: Curve) -> float:
    """Where the curve first reaches precision 0.5, coming from the lowest threshold.

    MATLAB sorts the points by precision first, which lets a few stray pixels decide.
    """
    reaching = np.flatnonzero(curve.precision >= 0.5)
    if reaching.size == 0:
        return 0.0
    crossing = slice(max(reaching[0] - 1, 0), reaching[0] + 1)
    return float(np.interp(0.5, curve.precision[crossing], curve.recall[crossing]))
