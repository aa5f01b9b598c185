"""The BSDS boundary benchmark: NMS, thinning, one-to-one matching, and ODS, OIS and AP."""

from collections.abc import Mapping
from pathlib import Path

from ppseg_repro.metrics.base import Curve, Result
from ppseg_repro.metrics.edges.counts import thin_edges
from ppseg_repro.metrics.edges.nms import crispness, suppress_non_maxima
from ppseg_repro.metrics.edges.scorer import EdgeScorer, evaluate_edges

__all__ = [
    "EdgeScorer",
    "crispness",
    "evaluate_edges",
    "save_edge_result",
    "suppress_non_maxima",
    "thin_edges",
]


def save_edge_result(
    result: Result,
    folder: str | Path,
    label: str = "this run",
    others: Mapping[str, Curve] | None = None,
) -> None:
    """Write what `eval_bsds` writes, with this curve under `label` among the `others`."""
    # The one import that runs up the layers: users know this function by its place here.
    from ppseg_repro.scoring.output import Output

    Output(Path(folder), label=label, overlays=others or {}).save(result)
