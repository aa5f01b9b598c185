"""The BSDS boundary benchmark: NMS, thinning, one-to-one matching, and ODS, OIS and AP."""

from ppseg_repro.metrics.edges.counts import thin_edges
from ppseg_repro.metrics.edges.nms import suppress_non_maxima
from ppseg_repro.metrics.edges.scorer import EdgeScorer, evaluate_edges, save_edge_result

__all__ = ["EdgeScorer", "evaluate_edges", "save_edge_result", "suppress_non_maxima", "thin_edges"]
