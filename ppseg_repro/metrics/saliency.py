"""Scores saliency maps: F- and E-measures, MAE, S-measure, and two measures of the boundary."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.score_maps import check_same_size, check_stored_map, white_of
from ppseg_repro.metrics.base import Chart, Curve, Result, Truth, mean_scores
from ppseg_repro.metrics.pixel_scorer import PixelScorer
from ppseg_repro.metrics.ranking import at_least, ratio
from ppseg_repro.metrics.saliency_cuts import BETA_SQUARED, cut_scores, f_measure

BOUNDARY_BAND = 0.02
"""Boundary IoU's, as a share of the diagonal."""
BOUNDARY_TOLERANCE = 3
MEAN_SCORES = ("mae", "weighted_f", "s_measure", "relax_f")
"""An image's counts are these four, then its background's and its object's 256-bin histograms."""

_LEVELS = np.arange(256)


class Measurement(NamedTuple):
    """One image's share of the scores."""

    counts: NDArray[np.float32]
    scores: dict[str, Any]
    """Its entries of a result's `image_scores`."""


class SaliencyScorer(PixelScorer[Measurement]):
    """The measures of [U2-Net](https://arxiv.org/abs/2005.09007)'s tables, and CODToolbox's.

    Maps are rounded to 8 bits and stretched to [0, 1].

    Args:
        checked: Whether maps that are plainly inverted or transposed are refused.
    """

    worst_by: ClassVar[str] = "S-measure"
    key: ClassVar[str] = "max_f"
    logged: ClassVar[tuple[str, ...]] = ("max_f", "mae", "s_measure")

    def measure(self, name: str, prediction: NDArray[Any], truth: Truth) -> Measurement:
        """The counting of `add`, which threads may do at once."""
        what = f"The prediction for {name}"
        levels = _eight_bits(check_stored_map(prediction, what))
        check_same_size(levels.shape, truth.label.shape, what, "its truth")
        if truth.label.dtype != bool and ((truth.label != 0) & (truth.label != 1)).any():
            raise UserError(
                f"The truth of {name} has values other than 0 and 1. The saliency measures take "
                "a binary mask, with no ignored pixels."
            )
        self.check.look_at(name, levels, truth)
        return _measure(np.require(levels, requirements=["C", "W"]), truth.label != 0)

    def result(self) -> Result:
        """The scores of the images added so far."""
        self._conclude()
        counts = np.stack([each.counts for each in self._measurements])
        image_scores = {
            key: np.array([each.scores[key] for each in self._measurements])
            for key in self._measurements[0].scores
        }
        terms = self.terms(counts)
        means = terms.mean(axis=0)
        precision, recall = _curves_in(means)
        protocol = {
            "maps": "8 bits, each stretched to [0, 1]",
            "max_f": "of precision and recall averaged over images, at 256 thresholds",
            "beta_squared": BETA_SQUARED,
            "boundary_tolerance": BOUNDARY_TOLERANCE,
            "truth_pixels": int(_histograms_in(counts)[:, 1].sum()),
        }
        best = int(f_measure(precision, recall).argmax())
        scores = self.scores_of(means) | mean_scores(image_scores) | {"max_f_threshold": best / 255}
        columns = {
            key: each.reshape(len(counts), -1).max(axis=1) for key, each in image_scores.items()
        }
        del columns["max_image_mean_f"]  # Of one image, that is max F.
        title, dot = f"max F {scores['max_f']:.4f} at the dot", (recall[best], precision[best])
        return Result(
            "SaliencyScorer",
            scores,
            protocol,
            list(self._names),
            counts,
            0.5,  # Max F's own threshold holds only for stretched maps, and for this set.
            Curve(_LEVELS / 255, precision, recall),
            {"max_f": f_measure(*_curves_in(terms)).max(axis=-1)}
            | _mean_scores_in(terms)
            | columns,
            {"pr_curve": Chart(recall, precision, ("Recall", "Precision"), title, dot)},
            image_scores,
        )

    @staticmethod
    def summarise(counts: NDArray[Any]) -> dict[str, float]:
        """The main scores of any selection of a result's counts."""
        return SaliencyScorer.scores_of(SaliencyScorer.terms(counts).mean(axis=0))

    @staticmethod
    def terms(counts: NDArray[Any]) -> NDArray[np.float64]:
        """For each image, the four mean scores, then precision and recall at each threshold."""
        false, true = at_least(_histograms_in(counts)).swapaxes(0, 1)
        curves = ratio(true, true + false), ratio(true, true[:, :1])
        return np.hstack([counts[:, : len(MEAN_SCORES)], *curves])

    @staticmethod
    def scores_of(means: NDArray[Any]) -> dict[str, float]:
        """The scores, from the mean of `terms` over images."""
        scores = {"max_f": f_measure(*_curves_in(means)).max()} | _mean_scores_in(means)
        return {key: float(value) for key, value in scores.items()}

    def quality(self, measurement: Measurement) -> float:
        """The image's S-measure."""
        return float(_mean_scores_in(measurement.counts)["s_measure"])

    def scored_mask(self, prediction: NDArray[Any], axes: int = 2) -> NDArray[Any]:
        """Where the stretched map is above one half."""
        return salient_pixels(prediction)


def salient_pixels(stored: NDArray[Any]) -> NDArray[np.bool_]:
    """Where the stretched map is above one half."""
    levels = _eight_bits(stored)
    low, span = _range_of(levels)
    return levels > low + span // 2


def _mean_scores_in(terms: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {key: terms[..., index] for index, key in enumerate(MEAN_SCORES)}


def _curves_in(terms: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return terms[..., -512:-256], terms[..., -256:]


def _histograms_in(counts: NDArray[Any]) -> NDArray[Any]:
    return counts[:, len(MEAN_SCORES) :].reshape(-1, 2, 256).astype(np.float64)


def _eight_bits(stored: NDArray[Any]) -> NDArray[np.uint8]:
    """The measures are defined on saved maps: the S-measure tells a faint 0.001 from a true 0."""
    if stored.dtype == np.uint8:
        return stored
    return np.rint(stored * (255 / white_of(stored))).astype(np.uint8)


def _range_of(levels: NDArray[Any]) -> tuple[int, int]:
    """The level that becomes 0, and the span that becomes 1. A flat map stays as it is."""
    low, high = int(levels.min()), int(levels.max())
    return (low, high - low) if high > low else (0, 255)


def _measure(levels: NDArray[np.uint8], truth: NDArray[np.bool_]) -> Measurement:
    from ppseg_repro.metrics import saliency_kernels as kernels  # Comparing needs no Numba.

    low, span = _range_of(levels)
    offsets = (_LEVELS - low).clip(0, span)
    stretch = offsets / span
    marks = np.ascontiguousarray(truth).view(np.uint8)
    quadrants = kernels.quadrant_histograms(levels, marks)
    background, foreground = histograms = quadrants.sum(axis=0)
    area = int(foreground.sum())
    mae = (background @ stretch + foreground @ (1 - stretch)) / truth.size
    misses, false_alarms = kernels.weighted_errors(
        levels, marks, stretch, kernels.WEIGHT_BY_SQUARED_DISTANCE
    )
    weighted_f = 2 * (area - misses) / (2 * area - misses + false_alarms) if area else 0.0
    s_measure = _s_measure(quadrants, stretch) if 0 < area < truth.size else 1 - mae
    salient = salient_pixels(levels).view(np.uint8)
    relax_f = _relaxed_f(salient, marks)
    stretched = [np.bincount(offsets * 255 // span, counts, 256) for counts in histograms]
    counts = np.concatenate([[mae, weighted_f, s_measure, relax_f], *stretched], dtype=np.float32)
    return Measurement(
        counts, cut_scores(histograms, low, span) | {"boundary_iou": _boundary_iou(salient, marks)}
    )


def _boundary_iou(predicted: NDArray[np.uint8], truth: NDArray[np.uint8]) -> float:
    """The IoU of the masks' rims (Cheng et al. 2021). Here the image's frame is a boundary."""
    depth = max(1, round(BOUNDARY_BAND * math.hypot(*truth.shape)))
    ours, theirs = (
        mask ^ _eroded(_eroded(mask, depth, 0), depth, 1) for mask in (predicted, truth)
    )
    either = np.count_nonzero(ours | theirs)
    return np.count_nonzero(ours & theirs) / either if either else 1.0


def _eroded(mask: NDArray[np.uint8], depth: int, axis: int) -> NDArray[np.uint8]:
    """Along one axis, by runs of doubling length."""
    runs, length, eroded = np.moveaxis(mask, axis, 0), 1, np.zeros_like(mask)
    if len(runs) > 2 * depth:
        while more := min(length, 2 * depth + 1 - length):
            runs, length = runs[:-more] & runs[more:], length + more
        np.moveaxis(eroded, axis, 0)[depth:-depth] = runs
    return eroded


def _s_measure(quadrants: NDArray[Any], stretch: NDArray[Any]) -> float:
    """The mean of object and region similarity (Fan et al. 2017), from the histograms alone."""
    background, foreground = quadrants.sum(axis=0)
    objects = _object_score(foreground, stretch) + _object_score(background, 1 - stretch)
    regions = sum(_region_score(quadrant, stretch) for quadrant in quadrants if quadrant.any())
    return max(0.0, (objects + regions) / 2 / quadrants.sum())


def _moments(counts: NDArray[Any], values: NDArray[Any]) -> tuple[int, float, float]:
    """Size, mean and sample variance; exactly 0 where all values are equal."""
    size = int(counts.sum())
    mean = float((counts / size) @ values)
    return size, mean, float(counts @ (values - mean) ** 2) / max(size - 1, 1)


def _object_score(counts: NDArray[Any], values: NDArray[Any]) -> float:
    """How high and even the values are, times their number."""
    size, mean, variance = _moments(counts, values)
    return size * 2 * mean / (mean**2 + 1 + variance**0.5)


def _region_score(quadrant: NDArray[Any], stretch: NDArray[Any]) -> float:
    """A quadrant's structural similarity, times its size."""
    size, mean, variance = _moments(quadrant[0] + quadrant[1], stretch)
    area = int(quadrant[1].sum())
    if area in (0, size):
        return size * (variance == 0)
    share = area / size
    truth_variance = area * (1 - share) / (size - 1)
    covariance = float(quadrant[1] @ (stretch - mean)) / (size - 1)
    spread = (mean**2 + share**2) * (variance + truth_variance)
    return size * 4 * mean * share * covariance / spread


def _relaxed_f(predicted: NDArray[np.uint8], truth: NDArray[np.uint8]) -> float:
    from ppseg_repro.metrics.saliency_kernels import boundary, count_near

    boundaries = boundary(predicted), boundary(truth)
    points = [np.flatnonzero(edge) for edge in boundaries]
    if not any(map(len, points)):  # Each is empty or full.
        return float(predicted.flat[0] == truth.flat[0])
    precision, recall = (
        count_near(own, other, BOUNDARY_TOLERANCE) / max(len(own), 1)
        for own, other in zip(points, boundaries[::-1], strict=True)
    )
    return float(f_measure(precision, recall))
