"""One image's matches at every threshold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppseg_repro.metrics.edges.changes import list_changes
from ppseg_repro.metrics.edges.graph import build_graph, tolerance_disc
from ppseg_repro.metrics.edges.matching import match_cuts
from ppseg_repro.metrics.edges.nms import suppress_non_maxima
from ppseg_repro.metrics.edges.protocol import EdgeProtocol, even_thresholds, settle_ties
from ppseg_repro.metrics.edges.thinning import thin_cuts, unpack


def count_matches(
    edge_map: NDArray[Any], truth: NDArray[np.bool_], protocol: EdgeProtocol
) -> NDArray[np.int64]:
    """Thresholds×4: MATLAB's cntR, sumR, cntP and sumP, for an H×W map and annotators×H×W truth.

    These are the matched and all true pixels, summed over annotators; then the predicted pixels
    that any annotator matches, and all predicted pixels.
    """
    if protocol.nms:
        edge_map = suppress_non_maxima(edge_map, protocol.suppression)
    thresholds = settle_ties(even_thresholds(protocol.thresholds))
    return _count_cuts(thin_cuts(edge_map, thresholds, protocol.thinning), truth, protocol)


def count_line_matches(
    drawings: NDArray[np.bool_], truth: NDArray[np.bool_], protocol: EdgeProtocol
) -> NDArray[np.int64]:
    """As `count_matches`, with a row for each of N×H×W line drawings in place of a threshold."""
    cuts = [thin_cuts(each, np.array([0.5]), protocol.thinning) for each in drawings]
    return _count_cuts(np.concatenate(cuts), truth, protocol)


def _count_cuts(
    cuts: NDArray[np.uint64], truth: NDArray[np.bool_], protocol: EdgeProtocol
) -> NDArray[np.int64]:
    steps, changes = len(cuts), list_changes(cuts, truth.shape[2])
    seen = int(changes.seen[-1])
    disc = tolerance_disc(protocol.radius(truth.shape[1:]))

    recalled = np.zeros(steps, np.int64)
    matched_by_anyone = np.zeros((steps // 8 + 1, seen), np.uint8)
    for annotation in truth:
        graph = build_graph(annotation, changes.ids, seen, disc)
        recalled += match_cuts(graph, changes, matched_by_anyone)[0]
        del graph  # Or two would be held while the next is built.
    right = [
        np.count_nonzero(matched_by_anyone[step // 8, :known] & (1 << step % 8))
        for step, known in enumerate(changes.seen)
    ]
    true = np.full(steps, np.count_nonzero(truth))
    return np.column_stack([recalled, true, right, changes.present])[::-1]


def thin_edges(edge_map: NDArray[Any], threshold: float) -> NDArray[np.bool_]:
    """The one-pixel-wide lines that the benchmark scores: NMS, then `>= threshold`, thinned."""
    ridges = suppress_non_maxima(edge_map)
    lowest = settle_ties(np.array([max(threshold, 1e-6)]))
    return unpack(thin_cuts(ridges, lowest)[0], ridges.shape[1])
