"""ROC and PR curves from histograms of scores, which need no sorting and add up over images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.io.score_maps import white_of

# A score's bin is its 16-bit level plus a multiple of its logit. So no two 16-bit levels share a
# bin, and neither do the floats that a confident model crowds against 0 and 1.
_LOGIT_WEIGHT = 512
_LOWEST_LOGIT, _HIGHEST_LOGIT = -40, 18
FINE_BINS = 65535 + _LOGIT_WEIGHT * (_HIGHEST_LOGIT - _LOWEST_LOGIT) + 2
_BLOCK = 1 << 19
"""Pixels counted at once, to bound the temporary arrays."""


def fine_bins(stored: NDArray[Any]) -> NDArray[np.int32]:
    """Each score's place on the one scale that maps of every depth share."""
    score = stored.astype(np.float32) / np.float32(white_of(stored))
    odds = score + np.float32(np.exp(_LOWEST_LOGIT))
    odds /= 1 - score + np.float32(np.exp(-_HIGHEST_LOGIT))
    place = np.log(odds, out=odds)
    place *= _LOGIT_WEIGHT
    place += np.float32(65535) * score + np.float32(1 - _LOGIT_WEIGHT * _LOWEST_LOGIT)
    return place.astype(np.int32)


LEVEL_BINS = fine_bins(np.arange(256, dtype=np.uint8))
"""The fine bin of each 8-bit level."""


def count_scores(stored: NDArray[Any], kinds: NDArray[np.uint8], kind_count: int) -> NDArray[Any]:
    """A histogram for each kind of pixel: 256 bins for an 8-bit map, otherwise `FINE_BINS`."""
    coarse = stored.dtype == np.uint8
    bins = 256 if coarse else FINE_BINS
    counts = np.zeros(kind_count * bins, np.int64)
    stored, kinds = stored.ravel(), kinds.ravel()
    for start in range(0, stored.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        cells = kinds[block] * np.array([bins], np.uint16 if coarse else np.int32)
        cells += stored[block] if coarse else fine_bins(stored[block])
        counts += np.bincount(cells, minlength=counts.size)
    return counts.reshape(kind_count, bins)


def add_histograms(total: NDArray[Any], counts: NDArray[Any]) -> None:
    """Add histograms of either size to fine ones."""
    total[..., LEVEL_BINS if counts.shape[-1] == 256 else slice(None)] += counts


def area_under_roc(histograms: NDArray[Any]) -> float:
    """The chance that a foreground pixel outscores a background one, ties counting half.

    `histograms` is the background's and the foreground's. NaN if either is empty.
    """
    background, foreground = histograms.astype(np.float64)
    pairs = background.sum() * foreground.sum()
    beaten = np.cumsum(background) - background / 2
    return float((foreground * beaten).sum() / pairs) if pairs else float("nan")


def at_least(histograms: NDArray[Any]) -> NDArray[Any]:
    """For each bin, the pixels in it or above it."""
    return np.cumsum(histograms[..., ::-1], axis=-1)[..., ::-1]


def cut(prediction: NDArray[Any], threshold: float) -> NDArray[np.bool_]:
    """Where a map of any depth is at or above the threshold."""
    if prediction.dtype.kind != "u":
        return prediction >= threshold
    return prediction >= int(np.ceil(threshold * white_of(prediction) - 1e-9))


def f_measure(precision: Any, recall: Any, beta_squared: float = 1) -> NDArray[np.float64]:
    """The weighted harmonic mean, and 0 where both are. By default the two count alike."""
    return ratio((1 + beta_squared) * precision * recall, beta_squared * precision + recall)


def ratio(part: Any, whole: Any, otherwise: Any = 0.0) -> NDArray[np.float64]:
    """`part / whole`, and `otherwise` where `whole` is 0."""
    return np.where(whole != 0, part / np.where(whole != 0, whole, 1), otherwise)
