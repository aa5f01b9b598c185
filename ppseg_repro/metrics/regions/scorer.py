"""Scores a set of segmentations or hierarchies."""

from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.score_maps import check_same_size, check_score_map
from ppseg_repro.io.segmentations import Hierarchy, Segmentations
from ppseg_repro.metrics.base import Array, Result, Truth
from ppseg_repro.metrics.edges.protocol import MAX_THRESHOLDS, even_thresholds
from ppseg_repro.metrics.regions.merging import merge_regions
from ppseg_repro.metrics.regions.overlaps import (
    AREA,
    BEST_COVERED,
    COVERED,
    COVERING,
    RAND,
    TRUE_AREA,
    VARIATION,
    count_levels,
    overlaps_of,
)

MAX_CELLS = 500_000_000
"""A hierarchy's pixels times its thresholds."""


class Measurement(NamedTuple):
    """One image's share of the scores."""

    counts: NDArray[np.float64]
    """Levels×`overlaps.COLUMNS`."""
    is_hierarchy: bool
    true_regions: int


class RegionScorer:
    """Covering, PRI and VI ([Arbeláez et al. 2011](https://doi.org/10.1109/TPAMI.2010.161)).

    A prediction is a `Hierarchy`, or H×W or levels×H×W region numbers. A truth's label is
    annotators×H×W or H×W region numbers.

    Args:
        thresholds: At how many evenly spaced thresholds a hierarchy is cut.
    """

    key: ClassVar[str] = "covering_ods"
    logged: ClassVar[tuple[str, ...]] = ("covering_ods", "pri_ods", "vi_ods")

    def __init__(self, thresholds: int = 99) -> None:
        if not (isinstance(thresholds, Integral) and 1 <= thresholds <= MAX_THRESHOLDS):
            raise UserError(
                f"thresholds is {thresholds!r}, but must be from 1 to {MAX_THRESHOLDS}."
            )
        self._thresholds: Array = even_thresholds(thresholds)
        self._names: list[str] = []
        self._measurements: list[Measurement] = []

    def add(self, name: str, prediction: Any, truth: Truth) -> None:
        """Count one image."""
        self.record(name, self.measure(name, prediction, truth))

    def measure(self, name: str, prediction: Any, truth: Truth) -> Measurement:
        """The counting of `add`, which threads may do at once."""
        true = Segmentations.of(truth.label, f"The truth of {name}").labels
        if not isinstance(prediction, Hierarchy | Segmentations):
            prediction = Segmentations.of(prediction, name)
        self.check(prediction, true, name, "its truth")
        if isinstance(prediction, Hierarchy):
            finest, owners = merge_regions(check_score_map(prediction.ucm2, name), self._thresholds)
            overlaps = overlaps_of(finest, true)
            levels = [(overlaps, each) for each in owners]
        else:
            numbered = (np.unique(each.ravel(), return_inverse=True) for each in prediction.labels)
            levels = [
                (overlaps_of(regions, true), np.arange(len(values), dtype=np.int32))
                for values, regions in numbered
            ]
        regions = len(levels[0][0].starts) - 1
        return Measurement(
            count_levels(levels, len(true)), isinstance(prediction, Hierarchy), regions
        )

    def check(
        self,
        prediction: Hierarchy | Segmentations,
        truth: Array,
        name: str | Path,
        truth_name: str | Path,
    ) -> None:
        """Refuse a prediction that does not fit annotators×H×W truth, or is too large."""
        _, height, width = truth.shape
        if isinstance(prediction, Segmentations):
            check_same_size(prediction.labels.shape[1:], (height, width), name, truth_name)
            return
        ucm2 = np.asarray(prediction.ucm2)
        check_same_size(
            ucm2.shape, (2 * height + 1, 2 * width + 1), name, f"a ucm2 for {truth_name}"
        )
        if height * width * len(self._thresholds) > MAX_CELLS:
            raise UserError(
                f"{name} is past the limit of {MAX_CELLS // 10**6} million pixels times "
                "thresholds. Lower --thresholds."
            )
        if (ucm2[1::2, 1::2] > self._thresholds[0]).any():
            raise UserError(f"{name} is no ucm2: it has contours on its pixels, not only between.")

    def record(self, name: str, measurement: Measurement) -> None:
        """Keep what `measure` gave."""
        kinds = [_kind(each) for each in (*self._measurements[:1], measurement)]
        if kinds[0] != kinds[-1]:
            raise UserError(
                f"{name} holds {kinds[-1]}, and {self._names[0]} {kinds[0]}. All must be alike."
            )
        self._names.append(name)
        self._measurements.append(measurement)

    def result(self) -> Result:
        """The scores of the images added so far."""
        if not self._names:
            raise UserError("There are no segmentations to score.")
        counts = np.stack([each.counts for each in self._measurements])
        is_hierarchy = self._measurements[0].is_hierarchy
        levels = self._thresholds if is_hierarchy else np.arange(1.0, counts.shape[1] + 1)
        curves = self.curves(counts.mean(axis=0))
        chosen = {
            f"{key}_threshold": float(levels[_best(key, each)]) for key, each in curves.items()
        }
        own = self.curves(counts)
        images, best = np.arange(len(counts)), _best("covering", own["covering"])
        per_image = {
            "threshold": levels[best],
            "covering": own["covering"][images, best],
            "covering_precision": (counts[..., COVERING] / counts[..., AREA])[images, best],
            "pri": own["pri"].max(axis=1),
            "vi": own["vi"].min(axis=1),
        }
        protocol = {
            "levels": "thresholds" if is_hierarchy else "segmentations",
            "thresholds": len(levels),
            "truth_regions": sum(each.true_regions for each in self._measurements),
        }
        scores = self.summarise(counts) | chosen
        return Result(
            "RegionScorer",
            scores,
            protocol,
            list(self._names),
            counts,
            chosen["covering_threshold"],
            per_image=per_image,
        )

    @staticmethod
    def curves(counts: Array) -> dict[str, Array]:
        """Each measure at each level, from …×levels×`COLUMNS`."""
        covering = counts[..., COVERED] / counts[..., TRUE_AREA]
        return {"covering": covering, "pri": counts[..., RAND], "vi": counts[..., VARIATION]}

    @staticmethod
    def summarise(counts: Array) -> dict[str, float]:
        """The main scores of any selection of a result's counts."""
        return RegionScorer.scores_of(RegionScorer.terms(counts).mean(axis=0))

    @staticmethod
    def terms(counts: Array) -> Array:
        """For each image, its counts and then a row with each measure at its own best level."""
        own = counts.max(axis=1, keepdims=True)
        own[:, 0, VARIATION] = counts[..., VARIATION].min(axis=1)
        return np.concatenate([counts, own], axis=1).reshape(len(counts), -1)

    @staticmethod
    def scores_of(means: Array) -> dict[str, float]:
        """The scores, from the mean of `terms` over images."""
        rows = means.reshape(-1, BEST_COVERED + 1)
        scores: dict[str, float] = {}
        for key, curve in RegionScorer.curves(rows).items():
            scores |= {f"{key}_ods": curve[_best(key, curve[:-1])], f"{key}_ois": curve[-1]}
            if key == "covering":
                scores["covering_best"] = rows[0, BEST_COVERED] / rows[0, TRUE_AREA]
        return {key: float(value) for key, value in scores.items()}


def _best(key: str, curves: Array) -> Any:
    return curves.argmin(axis=-1) if key == "vi" else curves.argmax(axis=-1)


def _kind(measurement: Measurement) -> str:
    return "a ucm2" if measurement.is_hierarchy else f"{len(measurement.counts)} segmentations"
