"""Every row of the benchmark, in the order of the page."""

from collections.abc import Sequence
from fnmatch import fnmatch

from benchmarks.rows import (
    commands,
    edges,
    hard_edges,
    loading,
    masks,
    prediction,
    regions,
    saliency,
    shipped,
    surfaces,
    training,
)
from ppseg_repro.errors import UserError

ROWS = {
    "edges": edges.ROW,
    "hard_edges": hard_edges.ROW,
    "regions": regions.ROW,
    "train": training.ROW,
    "predict": prediction.ROW,
    "commands": commands.ROW,
    "shipped": shipped.ROW,
    "saliency": saliency.ROW,
    "masks": masks.ROW,
    "surfaces": surfaces.ROW,
    "loading": loading.ROW,
}


def select(patterns: Sequence[str], device: str) -> list[tuple[str, str]]:
    """The rows and cases that ROW or ROW/CASE patterns name; without patterns, all."""
    cases = [
        (name, case)
        for name, row in ROWS.items()
        if device == "cpu" or row.runs_on_gpu
        for case in row.cases
    ]
    chosen = set()
    for pattern in patterns or ["*"]:
        matches = {case for case in cases if pattern == case[0] or fnmatch("/".join(case), pattern)}
        if not matches:
            raise UserError(f"no {device.upper()} case is named {pattern}. See --help.")
        chosen |= matches
    return [case for case in cases if case in chosen]
