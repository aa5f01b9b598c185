"""Scores a set of edge maps on all cores."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import as_edge_truth
from ppseg_repro.io.score_maps import check_same_size, check_score_map
from ppseg_repro.io.segmentations import Segmentations
from ppseg_repro.metrics.base import Result, Truth, mean_scores
from ppseg_repro.metrics.edges.checks import MapChecks
from ppseg_repro.metrics.edges.counts import count_line_matches, count_matches, thin_edges
from ppseg_repro.metrics.edges.nms import crispness
from ppseg_repro.metrics.edges.protocol import choose_protocol, looks_like_nyud
from ppseg_repro.metrics.edges.scores import (
    Point,
    best_of,
    best_point,
    curve_of,
    image_terms,
    score_terms,
)
from ppseg_repro.runtime import OrderedPool

Counts = NDArray[np.int64]
Source = Literal["map", "best of several", "segmentations", "annotators"]


class Candidates(NamedTuple):
    """Several H×W maps of one image, of which the truth picks the best at each threshold."""

    maps: Sequence[NDArray[Any]]


class Annotators:
    """Stands for a prediction: each annotator's boundaries are scored against the others'."""


class Measurement(NamedTuple):
    """One image's share of the scores."""

    counts: Counts
    """Thresholds×4."""
    truth_pixels: int
    source: Source = "map"
    maps: int = 1
    crispness: float = math.nan


class EdgeScorer:
    """The BSDS boundary benchmark ([Arbeláez et al. 2011](https://doi.org/10.1109/TPAMI.2010.161)).

    Images are counted in the background as they are added. A setting of None is the protocol's.

    Args:
        nms: Whether the maps are thinned by non-maximum suppression first.
        max_dist: The tolerance, as a share of the diagonal.
        thresholds: How many evenly spaced thresholds are scored.
        workers: Threads. By default, one a core.
        protocol: The name of published settings. By default "bsds", and then truth that looks
            like NYUD's is refused unless `max_dist` is given.
        thinning: Whether each cut is thinned to lines of one pixel.
        nms_smoothing: Whether a map is smoothed before NMS.
        nms_radius: How far NMS looks across an edge.
        nms_border: The depth of the frame that NMS fades.
        nms_margin: The factor by which a neighbour may be stronger.
    """

    key: ClassVar[str] = "ods"
    logged: ClassVar[tuple[str, ...]] = ("ods", "ois", "ap")

    def __init__(
        self,
        nms: bool | None = None,
        max_dist: float | None = None,
        thresholds: int | None = None,
        workers: int | None = None,
        protocol: str | None = None,
        *,
        thinning: bool | None = None,
        nms_smoothing: bool | None = None,
        nms_radius: int | None = None,
        nms_border: int | None = None,
        nms_margin: float | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise UserError(f"workers is {workers}, but must be at least 1.")
        self.protocol = choose_protocol(
            protocol,
            nms=nms,
            max_dist=max_dist,
            thresholds=thresholds,
            thinning=thinning,
            nms_smoothing=nms_smoothing,
            nms_radius=nms_radius,
            nms_border=nms_border,
            nms_margin=nms_margin,
        )
        self._chose_tolerance = protocol is not None or max_dist is not None
        self._pool: OrderedPool[tuple[str, Measurement]] = OrderedPool(workers)
        self._names: list[str] = []
        self._measurements: list[Measurement] = []

    def add(self, name: str, prediction: NDArray[Any], truth: Truth) -> None:
        """Count an H×W map against annotators×H×W (or H×W) boundaries, however odd it looks."""
        boundaries = self._boundaries(name, truth)
        # A copy, since the caller may reuse its buffer.
        edge_map = self._map(name, prediction, boundaries).copy()
        for counted in self._pool.submit(lambda: (name, self._measure(edge_map, boundaries))):
            self.record(*counted)

    def measure(self, name: str, prediction: Any, truth: Truth) -> Measurement:
        """The counting of `add`, in the caller's thread. `prediction` may also be a `Candidates`,
        `Segmentations` or `Annotators`."""
        boundaries = self._boundaries(name, truth)
        pixels = np.count_nonzero(boundaries)
        if isinstance(prediction, Candidates):
            each = [
                self._measure(self._map(name, one, boundaries), boundaries)
                for one in prediction.maps
            ]
            return Measurement(
                best_of(np.stack([one.counts for one in each])),
                pixels,
                "best of several",
                len(each),
            )
        if isinstance(prediction, Segmentations):
            outlines = self.protocol.cropped(prediction.outlines())
            check_same_size(outlines.shape[1:], boundaries.shape[1:], name, "its truth")
            counts = count_line_matches(outlines, boundaries, self.protocol)
            return Measurement(counts, pixels, "segmentations", len(counts))
        if isinstance(prediction, Annotators):
            return Measurement(self._count_annotators(name, boundaries), pixels, "annotators")
        return self._measure(self._map(name, prediction, boundaries), boundaries)

    def record(self, name: str, measurement: Measurement) -> None:
        """Keep what `measure` gave."""
        first = self._measurements[0] if self._names else measurement
        if (first.source, first.maps) != (measurement.source, measurement.maps):
            raise UserError(
                f"{name} has {measurement.maps} ({measurement.source}) where {self._names[0]} has "
                f"{first.maps} ({first.source}). All predictions must be of one kind and number."
            )
        self._names.append(name)
        self._measurements.append(measurement)

    def result(self) -> Result:
        """ODS, OIS, AP, R50 and crispness of the images added so far."""
        for counted in self._pool.drain():
            self.record(*counted)
        if not self._names:
            raise UserError("There are no edge maps to score.")
        each_counts, pixels, (source, *_), (maps, *_), crisp = zip(*self._measurements, strict=True)
        counts = np.stack(each_counts)
        levels = np.arange(1.0, maps + 1) if source == "segmentations" else None
        scores = score_terms(image_terms(counts).sum(axis=0), levels)
        best = [best_point(curve_of(each, levels)) for each in counts]
        image_scores = {"crispness": np.array(crisp)} if source == "map" else {}
        protocol = self.protocol.describe() | {"truth_pixels": sum(pixels)}
        if source in ("segmentations", "annotators"):
            protocol |= {"nms": False, "thresholds": counts.shape[1]}
        if source == "segmentations":
            protocol["levels"] = source
        if source == "annotators":
            protocol["human"], scores["ap"], scores["r50"] = True, math.nan, math.nan
        if source == "best of several":
            protocol |= {"best_of": maps, "name": f"{protocol['name']}, best of {maps}"}
        return Result(
            metric="EdgeScorer",
            scores=scores | mean_scores(image_scores),
            protocol=protocol,
            names=list(self._names),
            counts=counts,
            threshold=scores["ods_threshold"],
            curve=curve_of(counts.sum(axis=0), levels),
            per_image=dict(zip(Point._fields, zip(*best, strict=True), strict=True)) | image_scores,
            image_scores=image_scores,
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

    def _boundaries(self, name: str, truth: Truth) -> NDArray[np.bool_]:
        boundaries = self.protocol.cropped(as_edge_truth(truth.label, f"the truth of {name}"))
        if not self._chose_tolerance and looks_like_nyud(name, boundaries.shape):
            raise UserError(
                f"The truth of {name} looks like NYUD's, which papers score at a wider tolerance. "
                "Name the protocol: nyud, or bsds if it is another set."
            )
        self.protocol.check_size(boundaries, f"the truth of {name}")
        return boundaries

    def _map(
        self, name: str, prediction: NDArray[Any], boundaries: NDArray[np.bool_]
    ) -> NDArray[Any]:
        edge_map = self.protocol.cropped(check_score_map(prediction, name))
        check_same_size(edge_map.shape, boundaries.shape[1:], name, "its truth")
        return edge_map

    def _measure(self, edge_map: NDArray[Any], boundaries: NDArray[np.bool_]) -> Measurement:
        counts = count_matches(edge_map, boundaries, self.protocol)
        return Measurement(counts, int(counts[0, 1]), crispness=crispness(edge_map))

    def _count_annotators(self, name: str, boundaries: NDArray[np.bool_]) -> Counts:
        if len(boundaries) < 2:
            raise UserError(f"The truth of {name} has one annotator, and a human score takes two.")
        return np.sum(
            [
                count_line_matches(
                    drawing[None], np.delete(boundaries, index, axis=0), self.protocol
                )
                for index, drawing in enumerate(boundaries)
            ],
            axis=0,
        )


def evaluate_edges(
    maps: Iterable[ArrayLike],
    truths: Iterable[ArrayLike],
    *,
    nms: bool | None = None,
    invert: bool | None = None,
    transpose: bool | None = None,
    workers: int | None = None,
    **settings: Any,
) -> Result:
    """Score H×W maps against H×W or annotators×H×W boundaries; either may be a generator.

    Maps are probabilities, or 8- or 16-bit levels. The keywords are `eval_bsds`'s flags, with its
    checks: while `nms`, `invert` or `transpose` is None, a map that raises the question is refused.
    """
    scorer = EdgeScorer(nms, workers=workers, **settings)
    checks, peaks = MapChecks(scorer.protocol, nms, invert, transpose), []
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
