"""Scores a set of edge maps on all cores."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import as_edge_truth
from ppseg_repro.io.score_maps import check_same_size, check_score_map
from ppseg_repro.metrics.base import Result, Truth
from ppseg_repro.metrics.edges.checks import MapChecks
from ppseg_repro.metrics.edges.counts import count_matches, thin_edges
from ppseg_repro.metrics.edges.protocol import EdgeProtocol
from ppseg_repro.metrics.edges.scores import Point, best_point, curve_of, image_terms, score_terms
from ppseg_repro.runtime import OrderedPool

Counts = NDArray[np.int64]


class EdgeScorer:
    """The BSDS boundary benchmark ([Arbeláez et al. 2011](https://doi.org/10.1109/TPAMI.2010.161)).

    Images are counted in the background as they are added.

    Args:
        nms: Whether the maps are thinned by non-maximum suppression first.
        max_dist: The tolerance, as a share of the diagonal.
        thresholds: How many evenly spaced thresholds are scored.
        workers: Threads. By default, one a core.
    """

    key: ClassVar[str] = "ods"
    logged: ClassVar[tuple[str, ...]] = ("ods", "ois", "ap")

    def __init__(
        self,
        nms: bool = True,
        max_dist: float = 0.0075,
        thresholds: int = 99,
        workers: int | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise UserError(f"workers is {workers}, but must be at least 1.")
        self.protocol = EdgeProtocol(nms, max_dist, thresholds)
        self._pool: OrderedPool[tuple[str, Counts]] = OrderedPool(workers)
        self._names: list[str] = []
        self._counts: list[Counts] = []

    def add(self, name: str, prediction: NDArray[Any], truth: Truth) -> None:
        """Count an H×W map against annotators×H×W (or H×W) boundaries, however odd it looks."""
        edge_map, boundaries = self._checked(name, prediction, truth)
        edge_map = edge_map.copy()  # The caller may reuse its buffer.
        for counted in self._pool.submit(
            lambda: (name, count_matches(edge_map, boundaries, self.protocol))
        ):
            self.record(*counted)

    def measure(self, name: str, prediction: NDArray[Any], truth: Truth) -> Counts:
        """One image's thresholds×4 counts, in the caller's thread."""
        return count_matches(*self._checked(name, prediction, truth), self.protocol)

    def record(self, name: str, measurement: Counts) -> None:
        """Keep what `measure` gave."""
        self._names.append(name)
        self._counts.append(measurement)

    def result(self) -> Result:
        """ODS, OIS, AP and R50 of the images added so far."""
        for counted in self._pool.drain():
            self.record(*counted)
        if not self._names:
            raise UserError("There are no edge maps to score.")
        counts = np.stack(self._counts)
        scores = score_terms(image_terms(counts).sum(axis=0))
        best = [best_point(curve_of(each)) for each in counts]
        return Result(
            metric="EdgeScorer",
            scores=scores,
            protocol=self.protocol.describe(),
            names=list(self._names),
            counts=counts,
            threshold=scores["ods_threshold"],
            curve=curve_of(counts.sum(axis=0)),
            per_image=dict(zip(Point._fields, zip(*best, strict=True), strict=True)),
        )

    @staticmethod
    def summarise(counts: NDArray[Any]) -> dict[str, float]:
        """The main scores of images×thresholds×4 counts."""
        return EdgeScorer.scores_of(image_terms(counts).sum(axis=0))

    terms = staticmethod(image_terms)

    @staticmethod
    def scores_of(pooled_terms: NDArray[Any]) -> dict[str, float]:
        """The main scores, from the sum or the mean of `terms` over images."""
        scores = score_terms(pooled_terms)
        return {key: scores[key] for key in ("ods", "ois", "ap", "r50")}

    binarise = staticmethod(thin_edges)

    def _checked(
        self, name: str, prediction: NDArray[Any], truth: Truth
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        edge_map = check_score_map(prediction, name)
        boundaries = as_edge_truth(truth.label, f"the truth of {name}")
        check_same_size(edge_map.shape, boundaries.shape[1:], name, "its truth")
        self.protocol.check_size(boundaries, f"the truth of {name}")
        return edge_map, boundaries


def evaluate_edges(
    maps: Iterable[ArrayLike],
    truths: Iterable[ArrayLike],
    *,
    nms: bool | None = None,
    invert: bool | None = None,
    transpose: bool | None = None,
    max_dist: float = 0.0075,
    thresholds: int = 99,
    workers: int | None = None,
) -> Result:
    """Score H×W maps against H×W or annotators×H×W boundaries; either may be a generator.

    Maps are probabilities, or 8- or 16-bit levels. The keywords are `eval_bsds`'s flags, with its
    checks: while `nms`, `invert` or `transpose` is None, a map that raises the question is refused.
    """
    scorer = EdgeScorer(nms is not False, max_dist, thresholds, workers)
    checks, peaks = MapChecks(nms, invert, transpose), []
    for index, (stored, truth) in enumerate(zip_longest(maps, truths)):
        if stored is None or truth is None:
            raise UserError(f"There is no {'map' if stored is None else 'truth'} number {index}.")
        name = f"map {index}"
        edge_map = check_score_map(stored, name)
        boundaries = as_edge_truth(truth, f"the truth of {name}")
        peaks.append(edge_map.max())
        scorer.add(
            name, checks.oriented(edge_map, boundaries, name, "its truth"), Truth(boundaries)
        )
        if np.count_nonzero(boundaries) > boundaries.size / 2:
            raise UserError(f"The truth of {name} is mostly boundary. Its background must be 0.")
    if max(peaks, default=0) in (1 / 255, 1 / 65535):
        raise UserError("The maps hold only the grey levels 0 and 1. Give binary maps as booleans.")
    return scorer.result()
