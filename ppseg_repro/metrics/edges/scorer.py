"""Scores a set of edge maps on all cores."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ppseg_repro.errors import UserError
from ppseg_repro.io.edge_truth import as_edge_truth
from ppseg_repro.io.score_maps import check_same_size, check_score_map
from ppseg_repro.metrics.base import Curve, Result, Truth
from ppseg_repro.metrics.edges.checks import looks_dark_on_white, looks_thinned
from ppseg_repro.metrics.edges.counts import count_matches, thin_edges
from ppseg_repro.metrics.edges.matlab_files import write_matlab_files
from ppseg_repro.metrics.edges.protocol import EdgeProtocol
from ppseg_repro.metrics.edges.scores import Point, best_point, curve_of, image_terms, score_terms
from ppseg_repro.metrics.results import save_result
from ppseg_repro.reports.curves import plot_pr_curves
from ppseg_repro.reports.tables import PER_IMAGE_FILE, write_columns
from ppseg_repro.runtime import usable_cores

MapAndTruth = tuple[NDArray[Any], NDArray[np.bool_]]

_QUEUED_PER_WORKER = 4


class EdgeScorer:
    """The BSDS boundary benchmark. Images are counted in the background as they are added."""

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
        self._workers = workers or usable_cores()
        self._pool: ThreadPoolExecutor | None = None
        self._queued: deque[tuple[str, Future[NDArray[np.int64]]]] = deque()
        self._names: list[str] = []
        self._counts: list[NDArray[np.int64]] = []

    def add(self, name: str, prediction: NDArray[Any], truth: Truth) -> None:
        """Count an H×W map against annotators×H×W (or H×W) boundaries, however odd it looks."""
        edge_map = check_score_map(prediction, name).copy()  # The caller may reuse its buffer.
        boundaries = as_edge_truth(truth.label, f"the truth of {name}")
        check_same_size(edge_map.shape, boundaries.shape[1:], name, "its truth")
        self.protocol.check_size(boundaries, f"the truth of {name}")
        self.add_lazily(name, lambda: (edge_map, boundaries))

    def add_lazily(self, name: str, load: Callable[[], MapAndTruth]) -> None:
        """Have a worker call `load` for a checked map and truth. Its error comes up later."""
        self._pool = self._pool or ThreadPoolExecutor(self._workers)
        counting = self._pool.submit(lambda: count_matches(*load(), self.protocol))
        self._queued.append((name, counting))
        self._collect(leave=self._workers * _QUEUED_PER_WORKER)

    def result(self) -> Result:
        self._collect(leave=0)
        self._stop_workers()
        if not self._names:
            raise UserError("There are no edge maps to score.")
        counts = np.stack(self._counts)
        scores = score_terms(image_terms(counts).sum(axis=0))
        return Result(
            metric="EdgeScorer",
            scores=scores,
            protocol=self.protocol.describe(),
            names=list(self._names),
            counts=counts,
            threshold=scores["ods_threshold"],
            curve=curve_of(counts.sum(axis=0)),
        )

    def save(self, folder: Path) -> None:
        save_edge_result(self.result(), folder)

    @staticmethod
    def summarise(counts: NDArray[Any]) -> dict[str, float]:
        return EdgeScorer.scores_of(image_terms(counts).sum(axis=0))

    terms = staticmethod(image_terms)

    @staticmethod
    def scores_of(pooled_terms: NDArray[Any]) -> dict[str, float]:
        scores = score_terms(pooled_terms)
        return {key: scores[key] for key in ("ods", "ois", "ap", "r50")}

    @staticmethod
    def binarise(prediction: NDArray[Any], threshold: float) -> NDArray[np.bool_]:
        return thin_edges(prediction, threshold)

    def _collect(self, leave: int) -> None:
        """Wait for images in the order they came, so that no output depends on the workers."""
        try:
            while len(self._queued) > leave:
                name, counting = self._queued[0]
                self._counts.append(counting.result())
                self._names.append(name)
                self._queued.popleft()
        except BaseException:
            self._stop_workers()
            raise

    def _stop_workers(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None


def evaluate_edges(
    maps: Iterable[ArrayLike],
    truths: Iterable[ArrayLike],
    *,
    nms: bool | None = None,
    invert: bool | None = None,
    max_dist: float = 0.0075,
    thresholds: int = 99,
    workers: int | None = None,
) -> Result:
    """Score H×W maps against H×W or annotators×H×W boundaries; either may be a generator.

    Maps are probabilities, or 8- or 16-bit levels. While `nms` is None, NMS is on and a map that
    looks already thinned is refused; while `invert` is None, so is one that looks dark on white.
    """
    scorer = EdgeScorer(nms is not False, max_dist, thresholds, workers)
    peaks = []
    for index, (stored, truth) in enumerate(zip_longest(maps, truths)):
        if stored is None or truth is None:
            raise UserError(f"There is no {'map' if stored is None else 'truth'} number {index}.")
        name = f"map {index}"
        edge_map = check_score_map(stored, name)
        peaks.append(edge_map.max())
        if invert is None and looks_dark_on_white(edge_map):
            raise UserError(f"{name} looks dark on white. Pass invert=True, or invert=False.")
        edge_map = 1 - edge_map if invert else edge_map
        if nms is None and looks_thinned(edge_map):
            raise UserError(f"{name} looks already thinned. Pass nms=False, or nms=True.")
        boundaries = np.asarray(truth)
        scorer.add(name, edge_map, Truth(boundaries))
        if np.count_nonzero(boundaries) > boundaries.size / 2:
            raise UserError(f"The truth of {name} is mostly boundary. Its background must be 0.")
    if max(peaks, default=0) in (1 / 255, 1 / 65535):
        raise UserError("The maps hold only the grey levels 0 and 1. Give binary maps as booleans.")
    return scorer.result()


def save_edge_result(
    result: Result,
    folder: str | Path,
    label: str = "this run",
    others: Mapping[str, Curve] | None = None,
) -> None:
    """Write metrics.json, MATLAB's files, a table, and a plot of this curve among `others`."""
    folder = Path(folder)
    best = [best_point(curve_of(counts)) for counts in result.counts]
    write_matlab_files(result, best, folder)
    columns = dict(zip(Point._fields, zip(*best, strict=True), strict=True))
    write_columns(folder / PER_IMAGE_FILE, {"name": result.names, **columns})
    curves = {**(others or {}), label: curve_of(result.counts.sum(axis=0))}
    ranked = sorted(((best_point(curve).f, name) for name, curve in curves.items()), reverse=True)
    labelled = {f"ODS {f:.3f}  {name}": curves[name] for f, name in ranked}
    plot_pr_curves(labelled, folder / "pr_curve.png")
    save_result(result, folder)  # Last, so that metrics.json stands for a complete folder.
