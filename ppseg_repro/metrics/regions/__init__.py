"""The BSDS region benchmark: covering, the Rand index and variation of information."""

from ppseg_repro.metrics.regions.scorer import RegionScorer

__all__ = ["RegionScorer"]
